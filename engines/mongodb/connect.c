/* A connection: one socket to one server, logged in, with a session of its own. */
#include "base/clock.h"
#include "engines/mongodb/adapter.h"

#define FAREWELL_TIMEOUT_MS 200
/* The watchdog ends every call long before this. */
#define SOCKET_TIMEOUT_MS (120 * MS_PER_SECOND)
#define SERVER_TIMER_GRACE_NS (50 * NS_PER_MS)
#define DEFAULT_PORT 27017

static mongoc_client_t *create_client(const struct endpoint *endpoint, const char *auth_source)
{
    const char *mechanism = endpoint_option(endpoint, "authMechanism");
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

void mongo_close_link(struct link *link)
{
    if (link->stream != NULL)
        mongo_stream_set_timeout(link->stream, FAREWELL_TIMEOUT_MS);
    mongoc_client_destroy(link->client);
    mongo_stream_close(link->stream);
    *link = (struct link){ 0 };
}

/* The driver logs in with the first command. */
bool mongo_open_link(const struct target *target, const struct member_address *member,
                     int64_t timeout_ms, struct link *link, struct error *error)
{
    link->stream = mongo_stream_open(target, member->name, &member->address, timeout_ms, error);
    if (link->stream == NULL)
        return false;
    link->client = create_client(&target->endpoint, member->auth_source);
    if (link->client == NULL) {
        mongo_close_link(link);
        return error_set(error, ERROR_CONNECTION_FAILED, "The MongoDB driver refused the login.");
    }
    mongo_stream_lend(link->stream, link->client);
    return true;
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
    if (!mongo_find_server(mongo, error))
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
    mongo_close_link(&mongo->link);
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
    if (!mongo_open_link(mongo->target, &mongo->member, CONNECT_TIMEOUT_MS, &link, &ignored))
        return;
    bson_t *command = BCON_NEW("killSessions", "[", BCON_DOCUMENT(mongo->session_id), "]");
    mongoc_client_command_simple(link.client, "admin", command, NULL, NULL, NULL);
    bson_destroy(command);
    mongo_close_link(&link);
}
