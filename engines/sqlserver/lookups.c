#include "engines/sqlserver/lookups.h"

#include <dlfcn.h>
#include <netdb.h>

typedef int lookup_function(const char *name, const char *service, const struct addrinfo *hints,
                            struct addrinfo **found);

static _Thread_local struct lookup_watch *current;

void watch_lookups(struct lookup_watch *watch)
{
    current = watch;
}

static int checked_lookup(lookup_function *look_up, const char *name, struct addrinfo **found)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    const struct address_check *check = current->check;
    if (current->has_looked_up) {
        error_set(&current->failure, ERROR_CONNECTION_FAILED,
                  "SQL Server redirected the connection to another host.");
        error_hint(&current->failure,
                   "On Azure SQL, set the connection policy to Default or Proxy.");
        return EAI_FAIL;
    }
    current->has_looked_up = true;
    current->before_lookup();
    int status = look_up(name, NULL, &hints, found);
    if (status != 0) {
        error_set(&current->failure, ERROR_CONNECTION_FAILED, "The host %s does not resolve: %s.",
                  name, gai_strerror(status));
        return status;
    }
    for (const struct addrinfo *each = *found; each != NULL; each = each->ai_next) {
        if (!check->allows(check->context, each->ai_addr, &current->failure)) {
            freeaddrinfo(*found);
            *found = NULL;
            return EAI_FAIL;
        }
    }
    return 0;
}

/* Stands in front of the C library's for the whole process, and changes nothing unless watched. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    lookup_function *look_up = (lookup_function *)dlsym(RTLD_NEXT, "getaddrinfo");
    if (current == NULL)
        return look_up(name, service, hints, found);
    int status = checked_lookup(look_up, name, found);
    current->has_failed |= status != 0;
    return status;
}
