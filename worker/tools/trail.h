/* What tools that write their own statements tell the audit record. */
#ifndef SLUICE_WORKER_TOOLS_TRAIL_H
#define SLUICE_WORKER_TOOLS_TRAIL_H

#include "worker/tools/call.h"

/* Error hints list the columns of these tables too. */
void call_note_table(struct call *call, const struct catalog *catalog,
                     const struct catalog_table *table);
/* The statement, with ? for each value. */
void call_note_shape(struct call *call, struct text sql);

#endif
