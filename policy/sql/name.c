#include "policy/sql/name.h"

struct name_set_slot {
    struct sql_name name;
    uint32_t bits;
};

bool name_is_ascii(struct sql_name name)
{
    unsigned char all_bits = 0;
    for (size_t i = 0; i < name.length; i++)
        all_bits |= (unsigned char)name.data[i];
    return all_bits < 0x80;
}

bool name_is_among(struct sql_name name, const char *words)
{
    while (*words != '\0') {
        size_t same = 0;
        while (same < name.length && words[same] > '*' &&
               words[same] == ascii_lower(name.data[same]))
            same++;
        if (words[same] == '*' || (same == name.length && words[same] <= ' '))
            return true;
        words = strchrnul(words + same, ' ');
        words += *words == ' ';
    }
    return false;
}

static struct name_set_slot *find_slot(const struct name_set *set, struct sql_name name)
{
    for (size_t i = name.hash ^ (name.hash >> 15);; i++) {
        struct name_set_slot *slot = &set->slots[i & (set->capacity - 1)];
        if (slot->bits == 0 || names_fold_equal(slot->name, name))
            return slot;
    }
}

static bool grow(struct arena *arena, struct name_set *set)
{
    struct name_set larger = { .capacity = set->capacity ? set->capacity * 2 : 16,
                               .count = set->count };
    larger.slots = arena_array(arena, larger.capacity, sizeof(struct name_set_slot));
    if (larger.slots == NULL)
        return false;
    for (size_t i = 0; i < set->capacity; i++) {
        if (set->slots[i].bits != 0)
            *find_slot(&larger, set->slots[i].name) = set->slots[i];
    }
    *set = larger;
    return true;
}

bool name_set_add(struct arena *arena, struct name_set *set, struct sql_name name, uint32_t bits)
{
    if (set->count * 2 >= set->capacity && !grow(arena, set))
        return false;
    struct name_set_slot *slot = find_slot(set, name);
    set->count += slot->bits == 0;
    slot->name = name;
    slot->bits |= bits;
    return true;
}

uint32_t name_set_get(const struct name_set *set, struct sql_name name)
{
    return set->capacity ? find_slot(set, name)->bits : 0;
}
