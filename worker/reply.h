/* The reply's shape. */
#ifndef SLUICE_WORKER_REPLY_H
#define SLUICE_WORKER_REPLY_H

#include "worker/job.h"

/* The most that a reply to this job takes besides its result. */
size_t reply_envelope_size(const struct job *job);
/* Fills job->reply, within `limit` bytes: with `result`, which comes last, or with job->error. */
void reply_encode(struct job *job, const struct value *result, size_t limit);

/* The `error` of a reply, which commands and the admin API print too. */
struct value reply_error_value(struct arena *arena, const struct error *error);
/* The reverse. Returns false. */
bool reply_read_error(const struct value *value, struct error *error);

#endif
