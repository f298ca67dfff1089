#include "engines/resolve.h"

#include <netdb.h>

#include "base/number.h"

static bool keep_address(const struct addrinfo *found, struct resolved_address *address)
{
    memcpy(&address->socket_address, found->ai_addr, found->ai_addrlen);
    address->length = found->ai_addrlen;
    return getnameinfo(found->ai_addr, found->ai_addrlen, address->numeric,
                       sizeof(address->numeric), NULL, 0, NI_NUMERICHOST) == 0;
}

bool resolve_host(const struct endpoint_host *host, const struct address_check *check,
                  struct resolved_host *resolved, struct error *error)
{
    const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    struct digits port;
    struct addrinfo *list = NULL;
    int status = getaddrinfo(host->name, number_from_int64(&port, host->port).data, &hints, &list);
    if (status != 0)
        return error_set(error, ERROR_CONNECTION_FAILED, "The host %s does not resolve: %s.",
                         host->name, gai_strerror(status));

    bool allowed = true;
    resolved->count = 0;
    for (const struct addrinfo *found = list; found != NULL && allowed; found = found->ai_next) {
        allowed = check->allows(check->context, found->ai_addr, error);
        if (allowed && resolved->count < MAX_RESOLVED_ADDRESSES &&
            keep_address(found, &resolved->addresses[resolved->count]))
            resolved->count++;
    }
    freeaddrinfo(list);
    if (allowed && resolved->count == 0)
        return error_set(error, ERROR_CONNECTION_FAILED, "The host %s has no address.", host->name);
    return allowed;
}
