/* A bounded region of memory that is wiped and freed whole. One thread uses it at a time. */
#ifndef SLUICE_BASE_ARENA_H
#define SLUICE_BASE_ARENA_H

#include "base/text.h"

struct arena;

#define ARENA_UNBOUNDED SIZE_MAX

struct arena *arena_create(size_t limit_bytes);
void arena_destroy(struct arena *arena);
/* Wipes everything, and keeps the first block for the next user. */
void arena_reset(struct arena *arena);
/* True once any allocation has failed. Whatever was built in the arena may then lack parts. */
bool arena_is_exhausted(const struct arena *arena);

/* Clears that, and allows a little more than the limit: enough to report the failure. */
void arena_forgive(struct arena *arena);
/* The bytes that it holds from the system. */
size_t arena_size(const struct arena *arena);

/* All of these return NULL on failure. Memory is zeroed. */
void *arena_alloc(struct arena *arena, size_t size);
void *arena_array(struct arena *arena, size_t count, size_t size);
/* Grows in place where it can. The new part is not zeroed. */
void *arena_resize(struct arena *arena, void *memory, size_t old_size, size_t new_size);
/* NUL-terminated copies. */
char *arena_copy(struct arena *arena, struct text text);
char *arena_strdup(struct arena *arena, const char *string_or_null);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

#define ARENA_NEW(arena, type) ((type *)arena_alloc((arena), sizeof(type)))

/* Appends a zeroed element to an array that only ever grew this way, and returns it.
 * The array may move, so pointers to its earlier elements go stale. */
#define ARENA_PUSH(arena, items, count)                                                            \
    ((__typeof__(items))arena_push((arena), (void *)&(items), &(count),                            \
                                   sizeof(__typeof__(*(items)))))
void *arena_push(struct arena *arena, void *items_address, size_t *count, size_t size);

/* Borrows `name`. */
bool name_list_add(struct arena *arena, struct name_list *list, const char *name);

/* For tests: the nth allocation from now, in any arena of this thread, fails. 0 disarms.
 * Returns how many were still to go. */
size_t arena_fail_after(size_t nth);

#endif
