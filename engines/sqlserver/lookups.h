/* FreeTDS takes a host's name, not an address, and follows a server's redirection to any other
 * name. Its calls of getaddrinfo are the only place to check where it is about to connect. */
#ifndef SLUICE_ENGINES_SQLSERVER_LOOKUPS_H
#define SLUICE_ENGINES_SQLSERVER_LOOKUPS_H

#include "engines/resolve.h"

struct lookup_watch {
    const struct address_check *check;
    void (*before_lookup)(void);
    bool has_looked_up; /* any further lookup is a redirection, and is refused */
    bool has_failed;
    struct error failure;
};

/* Applies to this thread's lookups, until it is called with NULL. */
void watch_lookups(struct lookup_watch *watch);

#endif
