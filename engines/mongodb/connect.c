/* Finds the server to use and logs in. A connection is one socket to one server, and the search
 * for it is made here: the driver's own would dial members that the network rule has not seen. */
#include "base/clock.h"
#include "base/number.h"
#include "engines/mongodb/adapter.h"
#include "engines/mongodb/srv.h"

#define CONNECT_TIMEOUT_MS (CONNECT_TIMEOUT_SECONDS * MS_PER_SECOND)
/* For a server that has others behind it in the search. */
#define CANDIDATE_TIMEOUT_MS 2000
#define FAREWELL_TIMEOUT_MS 200
/* The watchdog ends every call long before this. */
#define SOCKET_TIMEOUT_MS (120 * MS_PER_SECOND)
#define ROLE_TRUSTED_NS NS_PER_SECOND
#define SERVER_TIMER_GRACE_NS (50 * NS_PER_MS)
#define DEFAULT_PORT 27017

enum role { ROLE_PRIMARY = 1, ROLE_SECONDARY = 2 };

struct search {
    struct mongo_connection *mongo;
    struct endpoint endpoint; /* its hosts grow as members name each other */
    bool is_direct;
    int64_t until_ns;
    bool reached_any;
};

enum finding { FOUND, NOT_HERE, REFUSED };

static const char *option(const struct endpoint *endpoint, const char *name)
{
    return value_as_string(value_get(&endpoint->options, name));
}

static mongoc_client_t *create_client(const struct endpoint *endpoint, const char *auth_source)
{
    const char *mechanism = option(endpoint, "authMechanism");
    /* The driver never resolves this name: it is handed an open stream. */
    mongoc_uri_t *uri = mongoc_uri_new_for_host_port("server.invalid", DEFAULT_PORT);
    mongoc_uri_set_appname(uri, APPLICATION_NAME);
    mongoc_uri_set_option_as_bool(uri, MONGOC_URI_DIRECTCONNECTION, true);
    mongoc_uri_set_option_as_bool(uri, MONGOC_URI_RETRYREADS, false);
    mongoc_uri_set_option_as_bool(uri, MONGOC_URI_RETRYWRITES, false);
    mongoc_uri_set_option_as_int32(uri, MONGOC_URI_HEARTBEATFREQUENCYMS, INT32_MAX);
    mongoc_uri_set_option_as_int32(uri, MONGOC_URI_SOCKETCHECKINTERVALMS, INT32_MAX);
    if (endpoint->username != NULL) {
        mongoc_uri_set_username(uri, endpoint->username);
        mongoc_uri_set_password(uri, endpoint->password ? endpoint->password : "");
        mongoc_uri_set_auth_source(uri, auth_source);
        if (mechanism != NULL && strcmp(mechanism, "DEFAULT") != 0)
            mongoc_uri_set_auth_mechanism(uri, mechanism);
    }
    mongoc_client_t *client = mongoc_client_new_from_uri(uri);
    mongoc_uri_destroy(uri);
    if (client != NULL)
        mongoc_client_set_error_api(client, MONGOC_ERROR_API_VERSION_2);
    return client;
}

static void close_link(struct link *link)
{
    if (link->stream != NULL)
        mongo_stream_set_timeout(link->stream, FAREWELL_TIMEOUT_MS);
    mongoc_client_destroy(link->client);
    mongo_stream_close(link->stream);
    *link = (struct link){ 0 };
}

/* The driver logs in with the first command. */
static bool open_link(const struct target *target, const struct member_address *member,
                      int64_t timeout_ms, struct link *link, struct error *error)
{
    link->stream = mongo_stream_open(target, member->name, &member->address, timeout_ms, error);
    if (link->stream == NULL)
        return false;
    link->client = create_client(&target->endpoint, member->auth_source);
    if (link->client == NULL) {
        close_link(link);
        return error_set(error, ERROR_CONNECTION_FAILED, "The MongoDB driver refused the login.");
    }
    mongo_stream_lend(link->stream, link->client);
    return true;
}

static bool says_primary(const bson_t *hello)
{
    return bson_number_at(hello, "isWritablePrimary") || bson_number_at(hello, "ismaster");
}

/* Members are spelled host:port or [address]:port. */
static bool read_member(struct arena *arena, const char *spelling, struct endpoint_host *host)
{
    const char *colon = spelling ? strrchr(spelling, ':') : NULL;
    int64_t port = 0;
    if (colon == NULL || !number_to_int64(text_of(colon + 1), &port))
        return false;
    struct text name = { spelling, (size_t)(colon - spelling) };
    if (text_starts_with(name, "[") && text_ends_with(name, "]"))
        name = (struct text){ name.data + 1, name.length - 2 };
    *host = (struct endpoint_host){ arena_copy(arena, name), (int)(uint16_t)port };
    return host->name != NULL && endpoint_is_host_name(name);
}

/* One that does not resolve is passed over later, like any that is down. */
static bool check_host(const struct search *search, const struct endpoint_host *host,
                       struct error *error)
{
    struct resolved_host resolved;
    struct error trouble;
    if (resolve_host(host, &search->mongo->target->addresses, &resolved, &trouble) ||
        trouble.code != ERROR_HOST_DENIED)
        return true;
    *error = trouble;
    return false;
}

static bool add_member(struct search *search, const char *spelling, struct error *error)
{
    struct endpoint *endpoint = &search->endpoint;
    struct endpoint_host host;
    if (!read_member(search->mongo->arena, spelling, &host))
        return true;
    for (size_t i = 0; i < endpoint->host_count; i++) {
        if (endpoint->hosts[i].port == host.port && strcmp(endpoint->hosts[i].name, host.name) == 0)
            return true;
    }
    if (endpoint->host_count >= 2 * MAX_ENDPOINT_HOSTS)
        return true;
    if (!check_host(search, &host, error))
        return error_prefix(error, "The replica set has the member %s. ", spelling);
    struct endpoint_host *added =
        ARENA_PUSH(search->mongo->arena, endpoint->hosts, endpoint->host_count);
    if (added == NULL)
        return error_out_of_memory(error);
    *added = host;
    return true;
}

static bool add_members(struct search *search, const bson_t *hello, struct error *error)
{
    static const char *const lists[] = { "hosts", "passives" };
    if (!add_member(search, bson_string_at(hello, "primary"), error))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        bson_iter_t item;
        for (bool has_list = bson_items_at(hello, lists[i], &item);
             has_list && bson_iter_next(&item);) {
            if (BSON_ITER_HOLDS_UTF8(&item) &&
                !add_member(search, bson_iter_utf8(&item, NULL), error))
                return false;
        }
    }
    return true;
}

static enum finding judge_hello(struct search *search, const bson_t *hello, unsigned roles,
                                struct error *error)
{
    struct mongo_connection *mongo = search->mongo;
    const char *set = bson_string_at(hello, "setName");
    const char *wanted_set = option(&search->endpoint, "replicaSet");
    if (wanted_set != NULL && !text_is(text_of(set), wanted_set)) {
        error_set(error, ERROR_CONNECTION_FAILED, "MongoDB at %s is not in the replica set %s.",
                  mongo->member.name, wanted_set);
        return NOT_HERE;
    }
    if (!search->is_direct && !add_members(search, hello, error))
        return REFUSED;
    mongo->is_replica = set != NULL;
    mongo->is_primary = says_primary(hello);
    mongo->role_checked_ns = clock_now_ns();
    bool is_router = text_is(text_of(bson_string_at(hello, "msg")), "isdbgrid");
    mongo->base.no_rollback = !mongo->is_replica && !is_router;

    unsigned role = !mongo->is_replica                   ? ROLE_PRIMARY | ROLE_SECONDARY
                    : mongo->is_primary                  ? ROLE_PRIMARY
                    : bson_number_at(hello, "secondary") ? ROLE_SECONDARY
                                                         : 0;
    if (search->is_direct || (role & roles))
        return FOUND;
    error_set(error, ERROR_CONNECTION_FAILED, "The replica set has no %s that can be reached.",
              roles == ROLE_SECONDARY ? "secondary" : "primary");
    return NOT_HERE;
}

static enum finding greet(struct search *search, unsigned roles, struct error *error)
{
    struct mongo_connection *mongo = search->mongo;
    bson_error_t cause;
    mongoc_server_description_t *server =
        mongoc_client_select_server(mongo->link.client, false, NULL, &cause);
    if (server == NULL && cause.domain == MONGOC_ERROR_PROTOCOL) {
        error_set(error, ERROR_CONNECTION_FAILED, "%s", cause.message);
        return NOT_HERE;
    }
    if (server == NULL) {
        error_set(error, ERROR_CONNECTION_FAILED,
                  "The server at %s did not answer as MongoDB does.", mongo->member.name);
        error_hint(error, "Check the port, and whether the server requires TLS.");
        return NOT_HERE;
    }
    search->reached_any = true;
    enum finding finding =
        judge_hello(search, mongoc_server_description_hello_response(server), roles, error);
    mongoc_server_description_destroy(server);
    if (finding != FOUND || mongo_run(mongo, "admin", BCON_NEW("ping", BCON_INT32(1)), NULL, error))
        return finding;
    return error->cause == CAUSE_LOGIN_REFUSED ? REFUSED : NOT_HERE;
}

static enum finding try_member(struct search *search, unsigned roles, bool is_last,
                               struct error *error)
{
    struct mongo_connection *mongo = search->mongo;
    int64_t timeout_ms = (search->until_ns - clock_now_ns()) / NS_PER_MS;
    if (!is_last && timeout_ms > CANDIDATE_TIMEOUT_MS)
        timeout_ms = CANDIDATE_TIMEOUT_MS;
    if (timeout_ms <= 0) {
        error_set(error, ERROR_CONNECTION_FAILED, "MongoDB did not answer in time.");
        return REFUSED;
    }
    if (!open_link(mongo->target, &mongo->member, timeout_ms, &mongo->link, error))
        return NOT_HERE;
    enum finding finding = greet(search, roles, error);
    if (finding != FOUND)
        close_link(&mongo->link);
    return finding;
}

/* Without authSource, a user is in the database itself or else in admin. */
static enum finding try_logins(struct search *search, unsigned roles, bool is_last,
                               struct error *error)
{
    struct member_address *member = &search->mongo->member;
    const char *source = option(&search->endpoint, "authSource");
    if (source == NULL && text_is(text_of(option(&search->endpoint, "authMechanism")), "PLAIN"))
        source = "$external";
    member->auth_source = source ? source : search->endpoint.database;
    if (member->auth_source != NULL) {
        enum finding finding = try_member(search, roles, is_last, error);
        if (finding != REFUSED || error->cause != CAUSE_LOGIN_REFUSED || source != NULL)
            return finding;
    }
    member->auth_source = "admin";
    return try_member(search, roles, is_last, error);
}

static enum finding find_server(struct search *search, unsigned roles, struct error *error)
{
    struct mongo_connection *mongo = search->mongo;
    for (size_t i = 0; i < search->endpoint.host_count; i++) {
        struct endpoint_host host = search->endpoint.hosts[i];
        struct resolved_host resolved;
        if (!resolve_host(&host, &mongo->target->addresses, &resolved, error)) {
            if (error->code == ERROR_HOST_DENIED)
                return REFUSED;
            continue;
        }
        for (size_t at = 0; at < resolved.count; at++) {
            bool is_last = i + 1 == search->endpoint.host_count && at + 1 == resolved.count;
            mongo->member = (struct member_address){ host.name, resolved.addresses[at] };
            enum finding finding = try_logins(search, roles, is_last, error);
            if (finding != NOT_HERE)
                return finding;
        }
    }
    return NOT_HERE;
}

/* A pool that may write keeps to the primary, whatever the read preference. */
static bool find_preferred_server(struct search *search, struct error *error)
{
    struct text preference = text_of(option(&search->endpoint, "readPreference"));
    if (search->mongo->target->writable)
        preference = TEXT("primary");
    unsigned any = ROLE_PRIMARY | ROLE_SECONDARY;
    unsigned roles = text_is(preference, "nearest")              ? any
                     : text_starts_with(preference, "secondary") ? ROLE_SECONDARY
                                                                 : ROLE_PRIMARY;
    enum finding finding = find_server(search, roles, error);
    if (finding == NOT_HERE && search->reached_any && text_ends_with(preference, "Preferred"))
        finding = find_server(search, any, error);
    return finding == FOUND;
}

static bool start_session(struct mongo_connection *mongo, struct error *error)
{
    bson_error_t cause;
    mongoc_session_opt_t *options = mongoc_session_opts_new();
    mongoc_session_opts_set_causal_consistency(options, false);
    mongo->session = mongoc_client_start_session(mongo->link.client, options, &cause);
    mongoc_session_opts_destroy(options);
    mongo->in_session = bson_new();
    if (mongo->session == NULL ||
        !mongoc_client_session_append(mongo->session, mongo->in_session, &cause))
        return error_set(error, ERROR_CONNECTION_FAILED, "MongoDB gave no session: %s.",
                         cause.message);
    mongo->session_id = bson_copy(mongoc_client_session_get_lsid(mongo->session));
    return true;
}

static bool establish(struct mongo_connection *mongo, struct error *error)
{
    const struct target *target = mongo->target;
    struct search search = { mongo, .until_ns = clock_now_ns() + CONNECT_TIMEOUT_MS * NS_PER_MS };
    if (!endpoint_copy(mongo->arena, &target->endpoint, &search.endpoint))
        return error_out_of_memory(error);
    if (search.endpoint.is_srv && !mongo_srv_expand(mongo->arena, &search.endpoint, error))
        return false;
    for (size_t i = 1; i < search.endpoint.host_count; i++) {
        if (!check_host(&search, &search.endpoint.hosts[i], error))
            return false;
    }
    search.is_direct = text_is(text_of(option(&search.endpoint, "directConnection")), "true");
    if (!find_preferred_server(&search, error))
        return false;

    mongo->database = target->schema ? target->schema : target->endpoint.database;
    if (mongo->database == NULL) {
        error_set(error, ERROR_CONNECTION_FAILED, "The MongoDB login names no database.");
        error->retryable = false;
        return error_hint(error, "Put it in the URL, as in mongodb://host/shop.");
    }
    mongo->base.is_broken = false; /* as a member that was passed over may have left it */
    mongo->base.socket = mongo_stream_socket(mongo->link.stream);
    mongo_stream_set_timeout(mongo->link.stream, SOCKET_TIMEOUT_MS);
    mongo_stream_serve(mongo->link.stream, &mongo->base);
    return start_session(mongo, error);
}

struct connection *mongo_connect(const struct target *target, struct error *error)
{
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    struct mongo_connection *mongo = arena ? ARENA_NEW(arena, struct mongo_connection) : NULL;
    if (mongo == NULL) {
        arena_destroy(arena);
        error_out_of_memory(error);
        return NULL;
    }
    mongo->arena = arena;
    mongo->target = target;
    if (establish(mongo, error))
        return &mongo->base;
    mongo_disconnect(&mongo->base);
    return NULL;
}

void mongo_disconnect(struct connection *connection)
{
    struct mongo_connection *mongo = mongo_of(connection);
    if (mongo->session != NULL) {
        mongo_stream_set_timeout(mongo->link.stream, FAREWELL_TIMEOUT_MS);
        mongoc_client_session_destroy(mongo->session);
    }
    close_link(&mongo->link);
    bson_destroy(mongo->session_id);
    bson_destroy(mongo->in_session);
    arena_destroy(mongo->arena);
}

void mongo_interrupt(struct connection *connection)
{
    const struct mongo_connection *mongo = mongo_of(connection);
    /* When the server's own timer is due, it spares a login. The watchdog calls again. */
    if (llabs(clock_now_ns() - mongo->server_stops_at_ns) < SERVER_TIMER_GRACE_NS)
        return;
    struct link link = { 0 };
    struct error ignored;
    if (!open_link(mongo->target, &mongo->member, CONNECT_TIMEOUT_MS, &link, &ignored))
        return;
    bson_t *command = BCON_NEW("killSessions", "[", BCON_DOCUMENT(mongo->session_id), "]");
    mongoc_client_command_simple(link.client, "admin", command, NULL, NULL, NULL);
    bson_destroy(command);
    close_link(&link);
}

bool mongo_check_role(struct mongo_connection *mongo, struct error *error)
{
    if (!mongo->is_replica || clock_now_ns() - mongo->role_checked_ns < ROLE_TRUSTED_NS)
        return true;
    bson_t hello;
    if (!mongo_run(mongo, "admin", BCON_NEW("hello", BCON_INT32(1)), &hello, error))
        return false;
    bool is_primary = says_primary(&hello);
    mongo_free_reply(mongo, &hello);
    mongo->role_checked_ns = clock_now_ns();
    return is_primary == mongo->is_primary ||
           mongo_lose(mongo, "the replica set has another primary", error);
}
