/* How a lower folder reports something for the audit topic, which the worker owns. */
#ifndef SLUICE_BASE_EVENT_H
#define SLUICE_BASE_EVENT_H

#include "base/value.h"

/* Any thread may call `record`. `fields` is an object without secrets, borrowed for the call. */
struct event_sink {
    void (*record)(void *context, const char *event, const struct value *fields);
    void *context;
};

#endif
