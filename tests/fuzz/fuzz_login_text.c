#include <stdlib.h>

#include "vault/reference.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena *arena = arena_create((size_t)64 << 20);
    struct value fields;
    struct error error;
    if (login_text_parse(arena, (struct text){ (const char *)data, size }, "input", &fields,
                         &error) &&
        fields.kind != VALUE_OBJECT)
        abort();
    arena_destroy(arena);
    return 0;
}
