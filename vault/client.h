/* The inside of a Vault client, for this folder alone. */
#ifndef SLUICE_VAULT_CLIENT_H
#define SLUICE_VAULT_CLIENT_H

#include <pthread.h>

#include "base/map.h"
#include "vault/session.h"

struct vault {
    struct transport *transport;
    struct session *session;

    pthread_mutex_t lock; /* guards the rest */
    struct arena *arena;
    struct map mounts_by_path;
};

#endif
