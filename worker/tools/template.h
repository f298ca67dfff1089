/* Templates: the policy's named statements, as tools. */
#ifndef SLUICE_WORKER_TOOLS_TEMPLATE_H
#define SLUICE_WORKER_TOOLS_TEMPLATE_H

#include "worker/tools/call.h"

/* A row whose arguments are the parameters that a model may set. NULL when memory ran out. */
const struct tool *template_row(struct arena *arena, const struct template_policy *template);
/* Whether this caller can run the template under this grant, and whether it writes. */
bool template_is_usable(struct arena *arena, const struct caller *caller, const struct grant *grant,
                        const struct template_policy *template, bool *writes);

bool template_tool(struct call *call, struct error *error);

#endif
