#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define ALIGNMENT alignof(max_align_t)
#define FIRST_BLOCK_BYTES ((size_t)12 << 10)
#define BLOCK_BYTES ((size_t)32 << 10)
#define FIRST_ARRAY_LENGTH 4

/* Anything larger has a block to itself. Under a sanitizer everything does, so overruns show. */
#ifdef SLUICE_SANITIZED
#define LARGEST_SHARED ((size_t)0)
#else
#define LARGEST_SHARED ((size_t)8 << 10)
#endif

struct block {
    struct block *next;
    struct block **link; /* the pointer to this block */
    size_t size;
    alignas(max_align_t) char bytes[];
};

struct arena {
    char *next;
    char *end;
    struct block *blocks;
    struct block *open; /* the block that `next` is in, or NULL for `first` */
    size_t taken;
    size_t limit;
    bool exhausted;
    alignas(max_align_t) char first[FIRST_BLOCK_BYTES];
};

static _Thread_local size_t allocations_until_failure;

size_t arena_fail_after(size_t nth)
{
    size_t left = allocations_until_failure;
    allocations_until_failure = nth;
    return left;
}

static void start_empty(struct arena *arena)
{
    arena->next = arena->first;
    arena->end = arena->first + sizeof arena->first;
    arena->blocks = NULL;
    arena->open = NULL;
    arena->taken = 0;
    arena->exhausted = false;
}

struct arena *arena_create(size_t limit_bytes)
{
    struct arena *arena = malloc(sizeof *arena);
    if (arena == NULL)
        return NULL;
    arena->limit = limit_bytes;
    start_empty(arena);
    return arena;
}

static void wipe_block(const struct arena *arena, struct block *block)
{
    size_t used = block == arena->open ? (size_t)(arena->next - block->bytes) : block->size;
    explicit_bzero(block->bytes, used);
}

void arena_reset(struct arena *arena)
{
    explicit_bzero(arena->first,
                   arena->open ? sizeof arena->first : (size_t)(arena->next - arena->first));
    for (struct block *block = arena->blocks, *next; block != NULL; block = next) {
        next = block->next;
        wipe_block(arena, block);
        free(block);
    }
    start_empty(arena);
}

void arena_destroy(struct arena *arena)
{
    if (arena == NULL)
        return;
    arena_reset(arena);
    free(arena);
}

bool arena_is_exhausted(const struct arena *arena)
{
    return arena->exhausted;
}

void arena_forgive(struct arena *arena)
{
    arena->exhausted = false;
    if (__builtin_add_overflow(arena->limit, (size_t)4 << 20, &arena->limit))
        arena->limit = ARENA_UNBOUNDED;
}

size_t arena_size(const struct arena *arena)
{
    return sizeof *arena + arena->taken;
}

static void *exhaust(struct arena *arena)
{
    arena->exhausted = true;
    return NULL;
}

static struct block *add_block(struct arena *arena, size_t size)
{
    if (size > arena->limit - arena->taken || size > SIZE_MAX / 2)
        return exhaust(arena);
    struct block *block = malloc(sizeof *block + size);
    if (block == NULL)
        return exhaust(arena);
    *block = (struct block){ .next = arena->blocks, .link = &arena->blocks, .size = size };
    if (block->next != NULL)
        block->next->link = &block->next;
    arena->blocks = block;
    arena->taken += size;
    return block;
}

static void remove_block(struct arena *arena, struct block *block)
{
    *block->link = block->next;
    if (block->next != NULL)
        block->next->link = block->link;
    arena->taken -= block->size;
    wipe_block(arena, block);
    free(block);
}

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
}

static void *take(struct arena *arena, size_t size)
{
    if (allocations_until_failure > 0 && --allocations_until_failure == 0)
        return exhaust(arena);
    if (size > LARGEST_SHARED) {
        struct block *block = add_block(arena, size);
        return block ? block->bytes : NULL;
    }
    size = aligned(size);
    if (size > (size_t)(arena->end - arena->next)) {
        struct block *block = add_block(arena, BLOCK_BYTES);
        if (block == NULL)
            return NULL;
        arena->open = block;
        arena->next = block->bytes;
        arena->end = block->bytes + BLOCK_BYTES;
    }
    void *memory = arena->next;
    arena->next += size;
    return memory;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    void *memory = take(arena, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void *arena_array(struct arena *arena, size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? exhaust(arena) : arena_alloc(arena, total);
}

/* Leaves the old memory readable. */
static void *enlarge(struct arena *arena, char *memory, size_t old_size, size_t new_size)
{
    if (memory != NULL && new_size <= LARGEST_SHARED && memory + aligned(old_size) == arena->next &&
        aligned(new_size) <= (size_t)(arena->end - memory)) {
        arena->next = memory + aligned(new_size);
        return memory;
    }
    void *moved = take(arena, new_size);
    if (moved != NULL && memory != NULL)
        memcpy(moved, memory, old_size);
    return moved;
}

void *arena_resize(struct arena *arena, void *memory, size_t old_size, size_t new_size)
{
    if (new_size <= old_size)
        return memory;
    void *moved = enlarge(arena, memory, old_size, new_size);
    if (moved != NULL && moved != memory && old_size > LARGEST_SHARED)
        remove_block(arena, (struct block *)((char *)memory - offsetof(struct block, bytes)));
    return moved;
}

char *arena_copy(struct arena *arena, struct text text)
{
    char *copy = take(arena, text.length + 1);
    if (copy == NULL)
        return NULL;
    if (text.length > 0)
        memcpy(copy, text.data, text.length);
    copy[text.length] = '\0';
    return copy;
}

char *arena_strdup(struct arena *arena, const char *string_or_null)
{
    return string_or_null ? arena_copy(arena, text_of(string_or_null)) : NULL;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *string = length < 0 ? exhaust(arena) : take(arena, (size_t)length + 1);
    if (string == NULL)
        return NULL;
    va_start(arguments, format);
    (void)vsnprintf(string, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return string;
}

/* The capacity is not stored: it is the count, rounded up to a power of two. */
void *arena_push(struct arena *arena, void *items_address, size_t *count, size_t size)
{
    char *items;
    memcpy((void *)&items, items_address, sizeof items);
    if (*count == 0)
        items = take(arena, FIRST_ARRAY_LENGTH * size);
    else if (*count >= FIRST_ARRAY_LENGTH && (*count & (*count - 1)) == 0)
        items = enlarge(arena, items, *count * size, *count * size * 2);
    if (items == NULL)
        return NULL;
    memcpy(items_address, (void *)&items, sizeof items);
    return memset(items + (*count)++ * size, 0, size);
}

bool name_list_add(struct arena *arena, struct name_list *list, const char *name)
{
    const char **slot = name ? ARENA_PUSH(arena, list->items, list->count) : NULL;
    if (slot != NULL)
        *slot = name;
    return slot != NULL;
}
