/* The input is two documents around a form feed. The first, edited, must read as the second. */
#include <stdlib.h>

#include "base/yaml_edit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = { (const char *)data, size };
    const char *split = size > 0 ? memchr(input.data, '\f', size) : NULL;
    if (split == NULL)
        return 0;
    struct text text = { input.data, (size_t)(split - input.data) };
    struct arena *arena = arena_create((size_t)64 << 20);
    struct value current, wanted, result;
    struct error error;
    if (yaml_decode(arena, text, "", &current, &error) &&
        yaml_decode(arena, text_after(input, text.length + 1), "", &wanted, &error) &&
        wanted.kind == VALUE_OBJECT && value_get(&wanted, "<<") == NULL) {
        bool lost_layout = false;
        struct text edited = yaml_edit(arena, text, &current, &wanted, &lost_layout);
        bool is_right =
            yaml_decode(arena, edited, "", &result, &error) && value_equals(&result, &wanted);
        if (!is_right && !arena_is_exhausted(arena))
            abort();
    }
    arena_destroy(arena);
    return 0;
}
