/* Tells a model which name it may have meant. */
#ifndef SLUICE_WORKER_TOOLS_HINTS_H
#define SLUICE_WORKER_TOOLS_HINTS_H

#include "base/catalog.h"

/* For an error that misses a table, or a column of one of `tables`. Returns false. */
bool hint_nearest_names(struct arena *arena, const struct catalog *visible, struct name_list tables,
                        struct error *error);

#endif
