/* When to renew a token or a lease, and when to replace it. */
#ifndef SLUICE_VAULT_LIFETIME_H
#define SLUICE_VAULT_LIFETIME_H

#include "base/clock.h"

#define NEVER_NS INT64_MAX

struct lifetime {
    int64_t began_ns;
    int64_t ends_ns;
    int64_t due_ns; /* of the next renewal, or once it is final, of its replacement */
    int64_t longest_grant_s;
    bool is_final; /* renewing it would gain nothing */
};

/* A grant of 0 seconds never ends. */
struct lifetime lifetime_begin(int64_t now_ns, int64_t granted_s, bool is_renewable);
/* Near its maximum TTL Vault grants less than before, which makes the lifetime final. */
void lifetime_extend(struct lifetime *lifetime, int64_t now_ns, int64_t granted_s);

static inline int64_t earlier(int64_t a_ns, int64_t b_ns)
{
    return a_ns < b_ns ? a_ns : b_ns;
}

#endif
