/* The one way that a call reaches MongoDB, whoever shaped it: guard, catalog, engine. */
#ifndef SLUICE_WORKER_TOOLS_MONGODB_H
#define SLUICE_WORKER_TOOLS_MONGODB_H

#include "worker/tools/call.h"

/* Arguments: collection; filter and projection (ARGUMENT_OBJECT); sort (ARGUMENT_ANY); limit,
 * skip, countOnly. */
bool mongodb_tool_find(struct call *call, struct error *error);
/* collection; pipeline (ARGUMENT_DOCUMENTS). */
bool mongodb_tool_aggregate(struct call *call, struct error *error);
/* collection; operation (one of mongodb_write_operations); filter (ARGUMENT_OBJECT); document and
 * update (ARGUMENT_DOCUMENTS); dryRun. */
bool mongodb_tool_modify(struct call *call, struct error *error);
/* db_query on MongoDB, whole: `query` is a string; 50 documents by default, 1,000 at most. */
bool mongodb_tool_db_query(struct call *call, struct error *error);

/* "insertOne" to "deleteMany", ending with NULL. */
extern const char *const mongodb_write_operations[];

enum collection_action {
    COLLECTION_READ,
    COLLECTION_COUNT,
    COLLECTION_CREATE,
    COLLECTION_UPDATE,
    COLLECTION_DELETE,
};

/* A generated tool on a table of the visible catalog. It reads `where`, `columns`, `orderBy`,
 * `limit`, `offset` and `values` from the call, checks them, and sets the trail. */
bool mongodb_tool_generated(struct call *call, const struct catalog_table *collection,
                            enum collection_action action, struct error *error);

#endif
