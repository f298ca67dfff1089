#include "engines/mongodb/allowance.h"

#include "base/clock.h"

#define SMALL_REPLY_BYTES ((size_t)512 << 10)
#define ALLOWANCE_BYTES ((size_t)20 << 20)
#define LOOK_AGAIN_MS 2

static atomic_size_t taken;

/* Polling will do: a large reply takes many times the pause to handle. */
bool allowance_take(const struct connection *connection, size_t size, size_t *held)
{
    if (size <= SMALL_REPLY_BYTES || size <= *held)
        return true;
    while (connection->stop == STOP_NONE) {
        size_t before = taken;
        if (*held == 0 && before > 0 && before + size > ALLOWANCE_BYTES) {
            clock_sleep_ms(LOOK_AGAIN_MS);
        } else if (atomic_compare_exchange_strong(&taken, &before, before + size - *held)) {
            *held = size;
            return true;
        }
    }
    return false;
}

void allowance_return(size_t *held)
{
    if (*held > 0)
        taken -= *held;
    *held = 0;
}
