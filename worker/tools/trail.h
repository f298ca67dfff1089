/* What a call tells the audit record, where its arguments alone do not. */
#ifndef SLUICE_WORKER_TOOLS_TRAIL_H
#define SLUICE_WORKER_TOOLS_TRAIL_H

#include "worker/tools/call.h"

/* Error hints list the columns of these tables too. */
void call_note_table(struct call *call, const struct catalog *catalog,
                     const struct catalog_table *table);
/* The statement, with ? for each value. */
void call_note_shape(struct call *call, struct text sql);
/* Adds what a call that failed early had no time to: the tables and the shape that it asked for. */
void call_note_refusal(struct call *call);

#endif
