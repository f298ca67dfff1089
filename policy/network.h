/* The network rule: which addresses a database may have. */
#ifndef SLUICE_POLICY_NETWORK_H
#define SLUICE_POLICY_NETWORK_H

#include <sys/socket.h>

#include "base/arena.h"
#include "base/error.h"

struct network_rule {
    struct network_range *ranges;
    size_t range_count;
    bool allows_private; /* the person at the keyboard named the database */
};

/* Addresses and CIDR ranges. Errors are ERROR_BAD_CONFIG. */
bool network_rule_parse(struct arena *arena, struct name_list allowed, struct network_rule *rule,
                        struct error *error);
/* Private and loopback addresses pass only when listed, link-local ones never.
 * Fails with ERROR_HOST_DENIED. */
bool network_rule_allows(const struct network_rule *rule, const struct sockaddr *address,
                         struct error *error);

#endif
