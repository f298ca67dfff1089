#include "queue/redis/address.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/number.h"

#define DEFAULT_PORT 6379

static bool refuse(struct error *error, const char *fault)
{
    error_set(error, ERROR_BAD_CONFIG, "queue.url %s.", fault);
    return error_hint(error, "Write redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], with %%XX for "
                             "special characters in the password.");
}

/* Ends the string at the first `mark`, and returns what followed, or NULL. */
static char *cut(char *string, char mark)
{
    char *at = strchr(string, mark);
    if (at == NULL)
        return NULL;
    *at = '\0';
    return at + 1;
}

/* In place. A % that starts no escape stands for itself. Nothing gives NULL. */
static const char *unescape(char *string)
{
    if (string == NULL || *string == '\0')
        return NULL;
    char *out = string;
    for (const char *in = string; *in != '\0'; in++) {
        if (*in == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2])) {
            *out++ = (char)strtol((char[]){ in[1], in[2], '\0' }, NULL, 16);
            in += 2;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return string;
}

static bool read_host(char *host, struct redis_address *address, struct error *error)
{
    char *rest = host;
    if (*host == '[') {
        rest = cut(++host, ']');
        if (rest == NULL || (*rest != '\0' && *rest != ':'))
            return refuse(error, "has a malformed IPv6 address");
    }
    const char *port_text = cut(rest, ':');
    int64_t port = DEFAULT_PORT;
    if (*host == '\0')
        return refuse(error, "names no host");
    if (port_text != NULL &&
        (!number_to_int64(text_of(port_text), &port) || port < 1 || port > UINT16_MAX))
        return refuse(error, "has a port that is not a number from 1 to 65535");
    address->host = host;
    address->port = (int)port;
    return true;
}

bool redis_address_parse(struct arena *arena, struct text text, struct redis_address *address,
                         struct error *error)
{
    *address = (struct redis_address){ 0 };
    char *host = arena_copy(arena, text);
    if (host == NULL)
        return error_out_of_memory(error);
    char *at = strrchr(host, '@');
    if (at != NULL) {
        *at = '\0';
        address->password = unescape(cut(host, ':'));
        address->username = unescape(host);
        host = at + 1;
    }
    if (strpbrk(host, "?#") != NULL)
        return refuse(error, "takes no options; the other queue.* keys hold them");
    if (strchr(host, ',') != NULL)
        return refuse(error, "names several Redis hosts, and must name the one primary");
    const char *database = cut(host, '/');
    if (database != NULL && *database != '\0' &&
        (!number_to_int64(text_of(database), &address->database) || address->database < 0))
        return refuse(error, "has a database that is not a number");
    return read_host(host, address, error);
}
