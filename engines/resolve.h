/* From a host's name to addresses that the network rule has passed. */
#ifndef SLUICE_ENGINES_RESOLVE_H
#define SLUICE_ENGINES_RESOLVE_H

#include <netinet/in.h>

#include "engines/pool.h"

#define MAX_RESOLVED_ADDRESSES 16

struct resolved_address {
    struct sockaddr_storage socket_address; /* with the port */
    socklen_t length;
    char numeric[INET6_ADDRSTRLEN];
};

struct resolved_host {
    struct resolved_address addresses[MAX_RESOLVED_ADDRESSES];
    size_t count;
};

/* Every address of the name must pass (ERROR_HOST_DENIED). The caller connects to these, and never
 * to the name. A name that does not resolve is ERROR_CONNECTION_FAILED. */
bool resolve_host(const struct endpoint_host *host, const struct address_check *check,
                  struct resolved_host *resolved, struct error *error);

#endif
