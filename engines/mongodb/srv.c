#include "engines/mongodb/srv.h"

#include <arpa/nameser.h>
#include <resolv.h>

#include "base/buffer.h"

#define SRV_PORT_OFFSET 4
#define SRV_TARGET_OFFSET 6

static bool refuse_answer(const char *name, struct error *error)
{
    return error_set(error, ERROR_CONNECTION_FAILED, "The DNS answer for %s is malformed.", name);
}

/* A certificate is checked against the target's name, so DNS must not lead out of the domain. */
static bool shares_domain(struct text target, const char *name)
{
    struct text domain = text_of(name);
    domain.length -= text_ends_with(domain, ".");
    const char *first = memchr(domain.data, '.', domain.length);
    if (first != NULL && first != memrchr(domain.data, '.', domain.length))
        domain = text_after(domain, (size_t)(first - domain.data) + 1);
    if (target.length <= domain.length + 1)
        return false;
    size_t start = target.length - domain.length;
    return target.data[start - 1] == '.' && text_equals_folded(text_after(target, start), domain);
}

static bool read_srv(struct arena *arena, const char *name, const ns_msg *message,
                     const ns_rr *record, struct endpoint *endpoint, struct error *error)
{
    char target[NS_MAXDNAME];
    if (ns_rr_rdlen(*record) <= SRV_TARGET_OFFSET ||
        dn_expand(ns_msg_base(*message), ns_msg_end(*message),
                  ns_rr_rdata(*record) + SRV_TARGET_OFFSET, target, sizeof(target)) < 0 ||
        !endpoint_is_host_name(text_of(target)))
        return refuse_answer(name, error);
    if (!shares_domain(text_of(target), name))
        return error_set(error, ERROR_HOST_DENIED,
                         "An SRV record of %s names %s, which is outside its domain.", name,
                         target);
    if (endpoint->host_count == MAX_ENDPOINT_HOSTS)
        return true;
    const char *copy = arena_strdup(arena, target);
    struct endpoint_host *host = ARENA_PUSH(arena, endpoint->hosts, endpoint->host_count);
    if (copy == NULL || host == NULL)
        return error_out_of_memory(error);
    *host = (struct endpoint_host){ copy, (int)ns_get16(ns_rr_rdata(*record) + SRV_PORT_OFFSET) };
    return true;
}

/* DNS may set these two, unless the URL has. */
static void take_option(struct arena *arena, char *pair, struct value *options)
{
    static const char *const names[] = { "authSource", "replicaSet" };
    const char *key = strsep(&pair, "=");
    for (size_t i = 0; pair != NULL && i < ARRAY_LENGTH(names); i++) {
        if (!text_is_folded(text_of(key), names[i]) || value_get(options, names[i]) != NULL)
            continue;
        if (options->kind != VALUE_OBJECT)
            *options = value_object();
        value_put_string(arena, options, names[i], pair);
    }
}

static void read_txt(struct arena *arena, const ns_rr *record, struct value *options)
{
    struct buffer joined = { .arena = arena };
    const unsigned char *data = ns_rr_rdata(*record);
    size_t size = ns_rr_rdlen(*record);
    for (size_t at = 0; at < size && data[at] < size - at; at += data[at] + 1U)
        buffer_add(&joined, (struct text){ (const char *)data + at + 1, data[at] });
    char *rest = arena_copy(arena, buffer_text(&joined));
    while (rest != NULL)
        take_option(arena, strsep(&rest, "&"), options);
}

bool mongo_srv_read_answer(struct arena *arena, const char *name, struct text answer,
                           struct endpoint *endpoint, struct error *error)
{
    ns_msg message;
    if (ns_initparse((const unsigned char *)answer.data, (int)answer.length, &message) != 0)
        return refuse_answer(name, error);
    for (int i = 0; i < ns_msg_count(message, ns_s_an); i++) {
        ns_rr record;
        if (ns_parserr(&message, ns_s_an, i, &record) != 0)
            return refuse_answer(name, error);
        if (ns_rr_type(record) == ns_t_txt)
            read_txt(arena, &record, &endpoint->options);
        else if (ns_rr_type(record) == ns_t_srv &&
                 !read_srv(arena, name, &message, &record, endpoint, error))
            return false;
    }
    return true;
}

/* Having no record is no failure. */
static bool look_up(struct arena *arena, const char *name, const char *question, ns_type type,
                    struct endpoint *endpoint, struct error *error)
{
    unsigned char *answer = arena_alloc(arena, NS_MAXMSG);
    if (answer == NULL || question == NULL)
        return error_out_of_memory(error);
    int length = res_query(question, ns_c_in, type, answer, NS_MAXMSG);
    return length < 0 || mongo_srv_read_answer(arena, name, (struct text){ (char *)answer, length },
                                               endpoint, error);
}

bool mongo_srv_expand(struct arena *arena, struct endpoint *endpoint, struct error *error)
{
    const char *name = endpoint->hosts[0].name;
    const char *service = value_as_string(value_get(&endpoint->options, "srvServiceName"));
    const char *question = arena_printf(arena, "_%s._tcp.%s", service ? service : "mongodb", name);
    endpoint->hosts = NULL;
    endpoint->host_count = 0;
    if (!look_up(arena, name, question, ns_t_srv, endpoint, error))
        return false;
    if (endpoint->host_count > 0)
        return look_up(arena, name, name, ns_t_txt, endpoint, error);
    error_set(error, ERROR_CONNECTION_FAILED, "DNS gave no SRV record for %s.", question);
    return error_hint(error, "Check the name, or list the hosts in a mongodb:// URL.");
}
