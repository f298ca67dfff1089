#include "vault/lifetime.h"

/* Keeps the sums below within 64 bits. */
#define LONGEST_GRANT_S (INT64_C(10) * 365 * 86400)

static void schedule(struct lifetime *lifetime, int64_t now_ns, int64_t granted_s)
{
    int64_t granted_ns = granted_s > 0 ? earlier(granted_s, LONGEST_GRANT_S) * NS_PER_SECOND : 0;
    lifetime->ends_ns = now_ns + granted_ns;
    /* Replacing at half of the whole life leaves time to drain, and at most two alive at once. */
    lifetime->due_ns = lifetime->is_final
                           ? lifetime->began_ns + (lifetime->ends_ns - lifetime->began_ns) / 2
                           : now_ns + granted_ns / 3;
}

struct lifetime lifetime_begin(int64_t now_ns, int64_t granted_s, bool is_renewable)
{
    struct lifetime lifetime = { now_ns, NEVER_NS, NEVER_NS, granted_s, true };
    if (granted_s > 0) {
        lifetime.is_final = !is_renewable;
        schedule(&lifetime, now_ns, granted_s);
    }
    return lifetime;
}

void lifetime_extend(struct lifetime *lifetime, int64_t now_ns, int64_t granted_s)
{
    lifetime->is_final = granted_s < lifetime->longest_grant_s;
    if (!lifetime->is_final)
        lifetime->longest_grant_s = granted_s;
    schedule(lifetime, now_ns, granted_s);
}
