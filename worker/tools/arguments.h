/* Reads a call's arguments as models write them. */
#ifndef SLUICE_WORKER_TOOLS_ARGUMENTS_H
#define SLUICE_WORKER_TOOLS_ARGUMENTS_H

#include "worker/tools/call.h"

/* The `database` among arguments as they were sent, or NULL. */
const char *arguments_database(const struct value *args);

/* Fills call->args with all that is right, and the trail with what was asked, then reports the
 * first fault. */
bool arguments_read(struct call *call, struct error *error);

#endif
