/* Where a Redis server is and how to log in. */
#ifndef SLUICE_QUEUE_REDIS_ADDRESS_H
#define SLUICE_QUEUE_REDIS_ADDRESS_H

#include "base/arena.h"
#include "base/error.h"

struct redis_address {
    const char *host; /* without brackets */
    int port;
    int64_t database;
    const char *username; /* each is NULL when absent */
    const char *password;
};

/* Reads [[USER]:PASSWORD@]HOST[:PORT][/DATABASE]. No message quotes any of it. */
bool redis_address_parse(struct arena *arena, struct text text, struct redis_address *address,
                         struct error *error);

#endif
