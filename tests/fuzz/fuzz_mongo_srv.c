/* Any bytes as a DNS answer: no host outside the asked name's domain is taken. */
#include <stdlib.h>

#include "engines/mongodb/srv.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    struct endpoint endpoint = { 0 };
    struct error error;
    mongo_srv_read_answer(arena, "c.a.b", (struct text){ (const char *)data, size }, &endpoint,
                          &error);
    for (size_t i = 0; i < endpoint.host_count; i++) {
        struct text name = text_of(endpoint.hosts[i].name);
        if (name.length < 5 || !text_is_folded(text_after(name, name.length - 4), ".a.b"))
            abort();
    }
    arena_destroy(arena);
    return 0;
}
