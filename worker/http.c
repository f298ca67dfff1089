#include "worker/http.h"

#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/number.h"

#define MAX_CONNECTIONS 1024U
#define IDLE_TIMEOUT_SECONDS 120U
#define MAX_EXCHANGE_MEMORY ((size_t)512 << 20)
#define THREAD_STACK_BYTES ((size_t)1 << 20)

struct http_server {
    struct http_options options;
    struct MHD_Daemon *daemon;
};

/* One request, from its headers to its response. */
struct exchange {
    struct arena *arena;
    struct buffer body;
    bool is_too_large;
};

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *http_query(const struct http_request *request, const char *name)
{
    const char *value =
        MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
    return value ? http_unescape(request->arena, text_of(value)) : NULL;
}

const char *http_unescape(struct arena *arena, struct text part)
{
    char *copy = arena_copy(arena, part);
    return copy != NULL && MHD_http_unescape(copy) == strlen(copy) ? copy : NULL;
}

bool http_client_has_left(const struct http_request *request)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    struct pollfd socket = { .fd = info->connect_fd, .events = POLLRDHUP };
    return poll(&socket, 1, 0) > 0;
}

/* A %2F in a name must not become a separator, so handlers unescape after splitting. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context;
    (void)connection;
    return strlen(text);
}

static enum MHD_Result send_response(struct MHD_Connection *connection,
                                     struct http_response *response)
{
    if (response->body.failed)
        return MHD_NO;
    struct text body = buffer_text(&response->body);
    struct MHD_Response *sent =
        MHD_create_response_from_buffer(body.length, (void *)body.data, MHD_RESPMEM_PERSISTENT);
    if (sent == NULL)
        return MHD_NO;
    if (body.length > 0)
        MHD_add_response_header(sent, "Content-Type", response->content_type);
    for (size_t i = 0; i < response->headers.count; i++)
        MHD_add_response_header(sent, response->headers.members[i].key.data,
                                response->headers.members[i].value.text.data);
    enum MHD_Result result = MHD_queue_response(connection, response->status, sent);
    MHD_destroy_response(sent);
    return result;
}

static bool has_token(const struct http_request *request, const char *token)
{
    struct text scheme = TEXT("bearer ");
    struct text given = text_of(http_header(request, "Authorization"));
    return text_equals_folded(utf8_clip(given, scheme.length), scheme) &&
           secrets_are_equal(text_trim(text_after(given, scheme.length)), text_of(token));
}

static void refuse_size(struct http_response *response)
{
    response->status = MHD_HTTP_CONTENT_TOO_LARGE;
    buffer_printf(&response->body,
                  "{\"ok\":false,\"error\":{\"code\":\"limit_exceeded\",\"message\":\"The body is "
                  "larger than the limit of %zu bytes.\",\"retryable\":false}}",
                  MAX_HTTP_BODY_BYTES);
}

/* Fills the response, unless the request may go on to its body. */
static bool admit(const struct http_server *server, const struct http_request *request,
                  struct http_response *response)
{
    uint64_t length = 0;
    if (server->options.token != NULL && !has_token(request, server->options.token)) {
        response->status = MHD_HTTP_UNAUTHORIZED;
        value_put_string(request->arena, &response->headers, "WWW-Authenticate", "Bearer");
        buffer_add(
            &response->body,
            TEXT("{\"ok\":false,\"error\":{\"code\":\"access_denied\",\"message\":\"Send the "
                 "token as Authorization: Bearer TOKEN.\",\"retryable\":false}}"));
        return false;
    }
    number_to_uint64(text_of(http_header(request, "Content-Length")), &length);
    if (length > MAX_HTTP_BODY_BYTES)
        refuse_size(response);
    return length <= MAX_HTTP_BODY_BYTES;
}

static struct exchange *create_exchange(void)
{
    struct arena *arena = arena_create(MAX_EXCHANGE_MEMORY);
    struct exchange *exchange = arena ? ARENA_NEW(arena, struct exchange) : NULL;
    if (exchange == NULL)
        arena_destroy(arena);
    else
        *exchange = (struct exchange){ .arena = arena, .body.arena = arena };
    return exchange;
}

/* Called with the headers, then with each part of the body, then once more. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *part, size_t *part_length, void **state)
{
    (void)version;
    const struct http_server *server = context;
    bool is_first = *state == NULL;
    struct exchange *exchange = *state = is_first ? create_exchange() : *state;
    if (exchange == NULL)
        return MHD_NO;
    if (*part_length > 0) {
        exchange->is_too_large |= exchange->body.length + *part_length > MAX_HTTP_BODY_BYTES;
        if (!exchange->is_too_large)
            buffer_add(&exchange->body, (struct text){ part, *part_length });
        *part_length = 0;
        return exchange->body.failed ? MHD_NO : MHD_YES;
    }

    struct http_request request = { exchange->arena, method, path, .connection = connection };
    struct http_response response = { MHD_HTTP_OK, "application/json",
                                      .body.arena = exchange->arena, .headers = value_object() };
    if (is_first) {
        if (admit(server, &request, &response))
            return MHD_YES;
    } else if (exchange->is_too_large) {
        refuse_size(&response);
    } else {
        request.body = buffer_text(&exchange->body);
        server->options.handle(server->options.context, &request, &response);
    }
    return send_response(connection, &response);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code)
{
    (void)context;
    (void)connection;
    (void)code;
    const struct exchange *exchange = *state;
    if (exchange != NULL)
        arena_destroy(exchange->arena);
    *state = NULL;
}

static struct addrinfo *find_address(const char *listen, struct error *error)
{
    const char *colon = strrchr(listen, ':');
    struct text name = { listen, colon ? (size_t)(colon - listen) : 0 };
    if (text_starts_with(name, "[") && text_ends_with(name, "]"))
        name = (struct text){ name.data + 1, name.length - 2 };
    char host[256] = "";
    uint64_t port;
    struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM }, *found = NULL;
    if (colon != NULL && name.length < sizeof host && number_to_uint64(text_of(colon + 1), &port) &&
        port <= UINT16_MAX) {
        memcpy(host, name.data, name.length);
        if (getaddrinfo(host[0] ? host : NULL, colon + 1, &hints, &found) == 0)
            return found;
    }
    error_set(error, ERROR_BAD_CONFIG,
              "Cannot listen on \"%s\": write HOST:PORT, such as 127.0.0.1:9464.", listen);
    return NULL;
}

static int open_listener(const char *listen_on, struct error *error)
{
    struct addrinfo *address = find_address(listen_on, error);
    if (address == NULL)
        return -1;
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
        bind(listener, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(listener, SOMAXCONN) != 0) {
        error_set(error, ERROR_CONFLICT, "Cannot listen on %s: %m.", listen_on);
        if (listener >= 0)
            close(listener);
        listener = -1;
    }
    freeaddrinfo(address);
    return listener;
}

struct http_server *http_start(const struct http_options *options, struct error *error)
{
    int listener = open_listener(options->listen, error);
    if (listener < 0)
        return NULL;
    struct http_server *server = calloc(1, sizeof *server);
    if (server != NULL) {
        server->options = *options;
        server->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL,
            NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, listener,
            MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_UNESCAPE_CALLBACK,
            keep_escapes, NULL, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
            MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_SECONDS, MHD_OPTION_THREAD_STACK_SIZE,
            THREAD_STACK_BYTES, MHD_OPTION_END);
        if (server->daemon != NULL)
            return server;
    }
    free(server);
    close(listener);
    error_set(error, ERROR_INTERNAL, "Cannot start the HTTP server on %s.", options->listen);
    return NULL;
}

int http_port(const struct http_server *server)
{
    const union MHD_DaemonInfo *info =
        MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT);
    return info->port;
}

void http_stop(struct http_server *server)
{
    if (server != NULL)
        MHD_stop_daemon(server->daemon);
    free(server);
}
