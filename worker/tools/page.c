#include "worker/tools/page.h"

/* The array's key and brackets, the counts, `truncated` and `next_cursor`. */
#define PAGING_BYTES 112

bool page_add(struct page *page, const struct value *item)
{
    size_t length = page->items.length;
    buffer_add_char(&page->items, page->count ? ',' : '[');
    json_encode(&page->items, item);
    if (page->items.length > page->budget) {
        page->items.length = length;
        return false;
    }
    page->count++;
    return true;
}

struct value page_finish(struct page *page)
{
    buffer_add_char(&page->items, ']');
    if (page->count == 0 || page->items.failed)
        return value_array();
    return value_of(VALUE_JSON, buffer_text(&page->items));
}

size_t page_budget(size_t result_budget, size_t other_bytes)
{
    size_t taken = other_bytes + PAGING_BYTES;
    return result_budget > taken ? result_budget - taken : 0;
}

bool page_refuse_cursor(struct error *error)
{
    error_set(error, ERROR_BAD_ARGS, "`cursor` is not from this list, or the list has changed.");
    return error_hint(error, "Pass the last reply's `next_cursor`, or start again without one.");
}
