/* Follows masks from collections through the pipelines of views. */
#ifndef SLUICE_POLICY_MONGO_LINEAGE_H
#define SLUICE_POLICY_MONGO_LINEAGE_H

#include "policy/mongo/tree.h"

/* What the documents of a collection or a view are made of. */
struct lineage {
    struct name_list masks; /* none lies inside another */
    bool is_untraceable;    /* a masked value could be anywhere in them */
    bool reads_excluded;
    bool reads_closed;
};

struct tracer {
    struct arena *arena;
    const struct database_policy *database;
    const struct catalog *full;
    struct map known;   /* from a name to its lineage */
    bool *mask_matches; /* for each of the policy's masks: whether a sampled field fits it */
};

struct lineage mongo_trace(struct tracer *tracer, const char *name);
/* Whether a policy entry names the collection, with or without its database, in any letter case. */
bool mongo_entry_names(const struct catalog *catalog, const char *entry, const char *name);

#endif
