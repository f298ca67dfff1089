/* A thread that calls one function, again and again, after the pause that the function asks for. */
#ifndef SLUICE_VAULT_TICKER_H
#define SLUICE_VAULT_TICKER_H

#include "base/error.h"

/* The first call comes at once. `tick` returns the pause in ms. */
struct ticker *ticker_start(int64_t (*tick)(void *context), void *context, struct error *error);
/* Cuts the present or the next pause short. */
void ticker_wake(struct ticker *ticker);
/* Waits for a running call. Takes NULL. */
void ticker_stop(struct ticker *ticker);

#endif
