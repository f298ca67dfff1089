/* The options that a database URL may carry, and what each means here. */
#include "base/endpoint_parts.h"

#define POSTGRES (1U << ENGINE_POSTGRES)
#define MYSQL (1U << ENGINE_MYSQL)
#define MONGODB (1U << ENGINE_MONGODB)
#define SQLSERVER (1U << ENGINE_SQLSERVER)
#define ALL (POSTGRES | MYSQL | MONGODB | SQLSERVER)

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum meaning {
    KEPT,    /* for the adapter, under the row's first name */
    IGNORED, /* it tunes a client, and sluice sets that itself */
    HOST,
    PORT,
    DATABASE,
    USERNAME,
    PASSWORD,
    TLS_MODE,
    TLS_TRUSTS_ANY, /* true means: encrypt without verifying */
    TLS_AUTHORITY,
    SERVER_OPTIONS,
    LOCAL_FILE,
};

static const struct option {
    unsigned engines;
    enum meaning meaning;
    const char *const *names;
    const char *const *choices;
} options[] = {
    { ALL, HOST, NAMES("host", "serverName") },
    { ALL, PORT, NAMES("port", "portNumber") },
    { ALL, DATABASE, NAMES("database", "dbname", "databaseName", "initial catalog") },
    { ALL, USERNAME, NAMES("user", "username", "user id", "uid") },
    { ALL, PASSWORD, NAMES("password", "pwd") },
    { ALL, TLS_MODE, NAMES("sslmode", "ssl", "tls", "requiressl", "encrypt", "sslaccept") },
    { ALL, TLS_TRUSTS_ANY,
      NAMES("trustServerCertificate", "tlsInsecure", "tlsAllowInvalidCertificates") },
    /* No mode checks the chain without the name, so this waives nothing. */
    { MONGODB, IGNORED, NAMES("tlsAllowInvalidHostnames") },
    { ALL, TLS_AUTHORITY, NAMES("sslrootcert", "ssl-ca", "tlsCAFile", "certificate") },
    { ALL, LOCAL_FILE,
      NAMES("socket", "socketPath", "unix_socket", "localSocket", "pipe", "passfile", "service",
            "sslcert", "sslkey", "sslcrl", "sslcrldir", "sslidentity", "tlsCertificateKeyFile",
            "trustStore", "read_default_file") },
    { ALL, IGNORED,
      NAMES("connect_timeout", "connectTimeoutMS", "connection timeout", "timeout", "loginTimeout",
            "socketTimeout", "socketTimeoutMS", "readTimeout", "writeTimeout", "connection_limit",
            "pool", "pool_timeout", "minPoolSize", "maxPoolSize", "pool_max_conns",
            "pool_min_conns", "tcpKeepAlive") },

    { POSTGRES | SQLSERVER, KEPT, NAMES("schema", "currentSchema", "search_path") },
    { POSTGRES | SQLSERVER, KEPT, NAMES("application_name", "app name") },

    { POSTGRES, KEPT, NAMES("target_session_attrs"),
      NAMES("any", "read-write", "read-only", "primary", "standby", "prefer-standby") },
    { POSTGRES, KEPT, NAMES("channel_binding"), NAMES("disable", "prefer", "require") },
    { POSTGRES, SERVER_OPTIONS, NAMES("options") },
    { POSTGRES, IGNORED,
      NAMES("pgbouncer", "supa", "client_encoding", "fallback_application_name", "keepalives",
            "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout",
            "gssencmode", "sslsni", "sslnegotiation", "sslcompression", "statement_cache_size",
            "prepareThreshold", "uselibpqcompat", "timezone") },

    { MYSQL, IGNORED,
      NAMES("charset", "collation", "characterEncoding", "useUnicode", "parseTime", "loc",
            "timezone", "serverTimezone", "allowPublicKeyRetrieval", "allowNativePasswords",
            "autoReconnect", "reconnect", "compress", "dateStrings", "supportBigNumbers",
            "bigNumberStrings", "interpolateParams") },

    { MONGODB, KEPT, NAMES("authSource") },
    { MONGODB, KEPT, NAMES("authMechanism"),
      NAMES("DEFAULT", "SCRAM-SHA-256", "SCRAM-SHA-1", "PLAIN") },
    { MONGODB, KEPT, NAMES("replicaSet") },
    { MONGODB, KEPT, NAMES("directConnection"), NAMES("true", "false") },
    { MONGODB, KEPT, NAMES("readPreference"),
      NAMES("primary", "primaryPreferred", "secondary", "secondaryPreferred", "nearest") },
    { MONGODB, KEPT, NAMES("srvServiceName") },
    { MONGODB, IGNORED,
      NAMES("appName", "retryWrites", "retryReads", "w", "journal", "wTimeoutMS",
            "serverSelectionTimeoutMS", "maxIdleTimeMS", "waitQueueTimeoutMS",
            "heartbeatFrequencyMS", "localThresholdMS", "compressors", "zlibCompressionLevel",
            "uuidRepresentation", "timeoutMS") },

    { SQLSERVER, IGNORED,
      NAMES("driver", "MultipleActiveResultSets", "persist security info", "packet size",
            "multiSubnetFailover", "hostNameInCertificate") },
};

static const struct tls_word {
    enum tls_mode mode;
    const char *const *words;
} tls_words[] = {
    { TLS_DISABLE, NAMES("disable", "disabled", "false", "0", "no", "off") },
    /* These would fall back to plaintext unseen, so they leave the default. */
    { TLS_UNSET, NAMES("prefer", "preferred", "allow", "optional") },
    { TLS_REQUIRE, NAMES("require", "required", "true", "1", "yes", "on", "mandatory", "trust",
                         "no-verify", "skip-verify", "accept_invalid_certs") },
    { TLS_VERIFY_FULL, NAMES("verify-full", "verify-identity", "verify-ca", "strict") },
};

static bool is_separator(char c)
{
    return c == '_' || c == '-' || c == ' ';
}

/* Equal but for letter case and what stands between words: sslmode, ssl-mode, sslMode. */
static bool is_spelling_of(struct text text, const char *name)
{
    for (size_t i = 0;; i++, name++) {
        while (i < text.length && is_separator(text.data[i]))
            i++;
        while (is_separator(*name))
            name++;
        if (i == text.length || *name == '\0')
            return i == text.length && *name == '\0';
        if (ascii_lower(text.data[i]) != ascii_lower(*name))
            return false;
    }
}

static const char *find_spelling(const char *const *names, struct text text)
{
    while (*names != NULL && !is_spelling_of(text, *names))
        names++;
    return *names;
}

static const struct option *find_option(enum engine_kind engine, struct text name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++) {
        if ((options[i].engines & (1U << engine)) && find_spelling(options[i].names, name))
            return &options[i];
    }
    return NULL;
}

bool endpoint_knows_option(enum engine_kind engine, struct text name)
{
    return find_option(engine, name) != NULL;
}

static bool refuse_unknown(struct endpoint_reader *reader, struct text name)
{
    struct error *error = reader->error;
    if (reader->is_discreet) {
        error_set(error, ERROR_BAD_CONFIG, "The URL has an unknown option after its password.");
        return error_hint(error, "Percent-encode the password, or put it last to see which.");
    }
    struct nearest nearest = { .wanted = name };
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++) {
        if (!(options[i].engines & (1U << reader->endpoint->engine)))
            continue;
        for (const char *const *known = options[i].names; *known != NULL; known++)
            nearest_offer(&nearest, *known);
    }
    error_set(error, ERROR_BAD_CONFIG, "The URL's option \"%.*s\" is unknown for %s.",
              TEXT_ARGS(utf8_clip(name, 64)), engine_names[reader->endpoint->engine]);
    if (name.length > 0 && memmem(name.data, name.length, "SSL", 3) != NULL)
        return error_hint(error, "Use sslmode=require, verify-full or disable.");
    if (nearest.best != NULL)
        return error_hint(error, "Did you mean %s?", nearest.best);
    return error_hint(error, "Take it out of the URL.");
}

static bool refuse_value(struct endpoint_reader *reader, struct text name,
                         const char *const *choices)
{
    struct error *error = reader->error;
    error_set(error, ERROR_BAD_CONFIG, "The URL's option %.*s has a value that is not supported.",
              TEXT_ARGS(name));
    error_hint(error, "Use one of: %s", *choices);
    while (*++choices != NULL)
        error_hint(error, "%s, %s", error->hint, *choices);
    return false;
}

static bool keep(struct endpoint_reader *reader, const char *name, struct text value)
{
    struct value *kept = &reader->endpoint->options;
    const char *string = NULL;
    if (!endpoint_read_string(reader, value, &string))
        return false;
    if (kept->kind != VALUE_OBJECT)
        *kept = value_object();
    value_set(reader->arena, kept, name, value_string(string));
    return true;
}

static bool keep_option(struct endpoint_reader *reader, const struct option *option,
                        struct text value)
{
    if (option->choices == NULL)
        return value.length == 0 || keep(reader, option->names[0], value);
    const char *choice = find_spelling(option->choices, value);
    return choice != NULL ? keep(reader, option->names[0], text_of(choice))
                          : refuse_value(reader, text_of(option->names[0]), option->choices);
}

static bool parse_tls_word(struct text value, enum tls_mode *mode)
{
    for (size_t i = 0; i < ARRAY_LENGTH(tls_words); i++) {
        if (find_spelling(tls_words[i].words, value) != NULL) {
            *mode = tls_words[i].mode;
            return true;
        }
    }
    return false;
}

/* Where options disagree, the strictest wins. */
static bool ask_for_tls(struct endpoint *endpoint, enum tls_mode mode)
{
    if (mode > endpoint->tls)
        endpoint->tls = mode;
    return true;
}

/* To MongoDB's and SQL Server's drivers, and to those that spell it `tls`, a plain yes also asks
 * for the certificate to be checked. */
static bool implies_verification(enum engine_kind engine, struct text name, struct text value)
{
    return find_spelling(NAMES("true", "1", "yes", "on", "mandatory"), value) != NULL &&
           (engine == ENGINE_MONGODB || engine == ENGINE_SQLSERVER || is_spelling_of(name, "tls"));
}

static bool read_tls_mode(struct endpoint_reader *reader, struct text name, struct text value)
{
    enum tls_mode mode = TLS_UNSET;
    if (!parse_tls_word(value, &mode))
        return refuse_value(reader, name, NAMES("require", "verify-full", "disable"));
    reader->implies_verification |= implies_verification(reader->endpoint->engine, name, value);
    return ask_for_tls(reader->endpoint, mode);
}

static bool read_tls_trust(struct endpoint_reader *reader, struct text name, struct text value)
{
    enum tls_mode mode = TLS_UNSET;
    if (!parse_tls_word(value, &mode))
        return refuse_value(reader, name, NAMES("true", "false"));
    reader->trusts_any_certificate = mode != TLS_DISABLE;
    return reader->trusts_any_certificate || ask_for_tls(reader->endpoint, TLS_VERIFY_FULL);
}

void endpoint_settle_tls(struct endpoint_reader *reader)
{
    struct endpoint *endpoint = reader->endpoint;
    /* mongodb+srv says tls=true unless an option says otherwise. */
    if (reader->implies_verification || (endpoint->is_srv && endpoint->tls == TLS_UNSET))
        ask_for_tls(endpoint, reader->trusts_any_certificate ? TLS_REQUIRE : TLS_VERIFY_FULL);
}

/* PostgreSQL's start-up options could undo the settings that the guard assumes. */
static bool read_server_options(struct endpoint_reader *reader, struct text value)
{
    static const char *const search_paths[] = { "-c search_path=", "-csearch_path=",
                                                "-c+search_path=", "--search_path=" };
    for (size_t i = 0; i < ARRAY_LENGTH(search_paths); i++) {
        if (!text_starts_with(value, search_paths[i]))
            continue;
        struct text schema = text_after(value, strlen(search_paths[i]));
        if (endpoint_is_host_name(schema)) /* one plain word */
            return keep(reader, "schema", schema);
    }
    /* These route a client that sends no server name, and libpq sends one. */
    if (text_starts_with(value, "endpoint=") || text_starts_with(value, "project="))
        return true;
    error_set(reader->error, ERROR_BAD_CONFIG,
              "The URL's option \"options\" may only set search_path to one schema.");
    return error_hint(reader->error, "Use the database's `schema` and `timeout` in the policy.");
}

static bool refuse_file(struct endpoint_reader *reader, struct text name, const char *hint)
{
    error_set(reader->error, ERROR_BAD_CONFIG,
              "The URL's option %.*s names a socket or a local file, which a login may not do.",
              TEXT_ARGS(name));
    return error_hint(reader->error, "%s", hint);
}

bool endpoint_read_option(struct endpoint_reader *reader, struct text name, struct text value)
{
    struct endpoint *endpoint = reader->endpoint;
    const struct option *option = find_option(endpoint->engine, name);
    if (option == NULL)
        return refuse_unknown(reader, name);
    reader->is_discreet = option->meaning == PASSWORD;

    switch (option->meaning) {
    case KEPT:
        return keep_option(reader, option, value);
    case IGNORED:
        return true;
    case HOST:
        return endpoint_read_hosts(reader, value);
    case PORT:
        if (endpoint->host_count == 0)
            return error_set(reader->error, ERROR_BAD_CONFIG, "The URL has a port before a host.");
        return endpoint_read_port(reader, value);
    case DATABASE:
        return endpoint_read_string(reader, value, &endpoint->database);
    case USERNAME:
        return endpoint_read_string(reader, value, &endpoint->username);
    case PASSWORD:
        return endpoint_read_string(reader, value, &endpoint->password);
    case TLS_MODE:
        return read_tls_mode(reader, name, value);
    case TLS_TRUSTS_ANY:
        return read_tls_trust(reader, name, value);
    case TLS_AUTHORITY:
        if (text_is(value, "system"))
            return ask_for_tls(endpoint, TLS_VERIFY_FULL);
        return refuse_file(reader, name, "Set the database's `ca_file` in the policy instead.");
    case SERVER_OPTIONS:
        return read_server_options(reader, value);
    case LOCAL_FILE:
        break;
    }
    return refuse_file(reader, name, "Take it out, and connect over TCP with a password.");
}
