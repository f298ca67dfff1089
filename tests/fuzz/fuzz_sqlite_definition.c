/* Whatever a file's CREATE statement holds, each piece taken from it lies inside it. */
#include <stdlib.h>

#include "engines/sqlite/definition.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_inside(struct text piece, struct text whole)
{
    if (piece.length > 0 &&
        (piece.data < whole.data || piece.data + piece.length > whole.data + whole.length))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct text sql = { (const char *)data, size };
    struct text rest = sql;
    struct text items = definition_take_group(&rest, NULL);
    require_inside(rest, sql);
    while (items.length > 0) {
        struct text item = definition_take_item(&items);
        require_inside(item, sql);
        require_inside(definition_take_group(&item, "check"), sql);
    }
    return 0;
}
