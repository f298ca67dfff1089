/* Any text as a database URL: what is accepted has hosts that no driver could take for a socket. */
#include <stdlib.h>

#include "base/endpoint.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    struct endpoint endpoint = { 0 };
    struct error error;
    if (endpoint_read_url(arena, (struct text){ (const char *)data, size }, &endpoint, &error)) {
        if ((endpoint.host_count == 0) != (endpoint.engine == ENGINE_SQLITE))
            abort();
        for (size_t i = 0; i < endpoint.host_count; i++) {
            const struct endpoint_host *host = &endpoint.hosts[i];
            if (strpbrk(host->name, "/@, %\\") || host->port < 1 || host->port > UINT16_MAX)
                abort();
        }
    } else if (error.code != ERROR_BAD_CONFIG) {
        abort();
    }
    arena_destroy(arena);
    return 0;
}
