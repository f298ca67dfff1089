/* The first byte picks a type, and the rest is what the server sent for it. */
#include "base/encoding.h"
#include "engines/postgres/values.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    unsigned choice = data[0];
    struct pg_type scalar = { .form = (enum pg_form)(choice % 16 % (FORM_JSON + 1)),
                              .money_scale = 2 };
    struct pg_type array = { .element = &scalar, .delimiter = ',' };
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    char *text = arena_copy(arena, (struct text){ (const char *)data + 1, size - 1 });
    struct value value;
    pg_decode(arena, choice & 64 ? &array : &scalar, text, size - 1, &value);
    json_text(arena, &value);
    arena_destroy(arena);
    return 0;
}
