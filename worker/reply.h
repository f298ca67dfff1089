/* The reply's shape. */
#ifndef SLUICE_WORKER_REPLY_H
#define SLUICE_WORKER_REPLY_H

#include "base/error.h"
#include "base/value.h"

/* The `error` of a reply, which commands and the admin API print too. */
struct value reply_error_value(struct arena *arena, const struct error *error);
/* The reverse. Returns false. */
bool reply_read_error(const struct value *value, struct error *error);

#endif
