/* Any text is a usable Redis address, or is refused. */
#include <stdlib.h>

#include "queue/redis/address.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    struct redis_address address;
    struct error error;
    if (redis_address_parse(arena, (struct text){ (const char *)data, size }, &address, &error) &&
        (*address.host == '\0' || strchr(address.host, '@') != NULL || address.port < 1))
        abort();
    arena_destroy(arena);
    return 0;
}
