/* The one way that SQL reaches a database, whoever wrote it: guard, catalog, engine. */
#ifndef SLUICE_WORKER_TOOLS_SQL_H
#define SLUICE_WORKER_TOOLS_SQL_H

#include "policy/guard.h"
#include "worker/tools/call.h"

struct sql_request {
    struct text text; /* goes into the audit record, unless the trail has a statement already */
    const struct parameter *parameters;
    size_t parameter_count;
    enum guard_mode mode;
    bool must_write; /* a read is the wrong tool's business */
    struct read_order read;
};

bool sql_run(struct call *call, const struct sql_request *request, struct error *error);

/* Makes a parameter of a caller's value. With TYPE_UNKNOWN it understands {"type", "value"}; with
 * a type it checks the value against it. `label` names the value in ERROR_BAD_ARGS. */
bool sql_parameter(struct arena *arena, const struct value *value, enum type_class type,
                   const char *label, struct parameter *parameter, struct error *error);

#endif
