/* mongodb+srv: the hosts and options that DNS holds under one name. */
#ifndef SLUICE_ENGINES_MONGODB_SRV_H
#define SLUICE_ENGINES_MONGODB_SRV_H

#include "base/endpoint.h"

/* Replaces the endpoint's one host by its SRV targets, and adds the options of its TXT record. */
bool mongo_srv_expand(struct arena *arena, struct endpoint *endpoint, struct error *error);
/* Adds to *endpoint the SRV and TXT records in one DNS answer about `name`. */
bool mongo_srv_read_answer(struct arena *arena, const char *name, struct text answer,
                           struct endpoint *endpoint, struct error *error);

#endif
