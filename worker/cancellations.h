/* The jobs that were cancelled lately, which may still be on their way here. Any thread. */
#ifndef SLUICE_WORKER_CANCELLATIONS_H
#define SLUICE_WORKER_CANCELLATIONS_H

#include "base/clock.h"

#define CANCELLATION_MEMORY_MS (300 * MS_PER_SECOND)

struct cancellations *cancellations_create(void);
void cancellations_destroy(struct cancellations *cancellations);
void cancellations_add(struct cancellations *cancellations, const char *agent, const char *id);
bool cancellations_has(struct cancellations *cancellations, const char *agent, const char *id);

#endif
