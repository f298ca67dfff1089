/* Cuts down a finished reply that its topic found too large. */
#ifndef SLUICE_WORKER_REPLY_SHRINK_H
#define SLUICE_WORKER_REPLY_SHRINK_H

#include "base/buffer.h"

/* Keeps the leading rows that fit in about `limit` bytes and sets `truncated`. A result that has
 * none to leave out becomes limit_exceeded, but a write never turns into a failure. */
bool reply_shrink(struct text reply, size_t limit, struct buffer *smaller);

#endif
