/* What differs between two policy documents. */
#ifndef SLUICE_WORKER_MANAGE_DIFFERENCE_H
#define SLUICE_WORKER_MANAGE_DIFFERENCE_H

#include "base/value.h"

/* An array of {"path", "from", "to"}, copied into the arena. An addition has no `from`, and a
 * removal no `to`. */
struct value difference_between(struct arena *arena, const struct value *before,
                                const struct value *after);
/* One of them for people: "+ path: new", "- path: old" or "~ path: old -> new". */
const char *difference_line(struct arena *arena, const struct value *change);

#endif
