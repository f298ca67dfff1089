/* A JSON array that is filled up to a budget of bytes, for replies that come in pages. */
#ifndef SLUICE_WORKER_TOOLS_PAGE_H
#define SLUICE_WORKER_TOOLS_PAGE_H

#include "base/encoding.h"

/* Starts as `{ .items = { .arena = … }, .budget = … }`. */
struct page {
    struct buffer items;
    size_t budget;
    size_t count;
};

/* False, with nothing added, when the item does not fit. */
bool page_add(struct page *page, const struct value *item);
struct value page_finish(struct page *page);

/* What is left of a result's budget beside members of this size and the paging's own. */
size_t page_budget(size_t result_budget, size_t other_bytes);
/* ERROR_BAD_ARGS. Returns false. */
bool page_refuse_cursor(struct error *error);

#endif
