/* "Did you mean": edit distance, blind to letter case. */
#include "base/text.h"

#define LONGEST_COMPARED 64

static size_t least_of(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Swapping two neighbours counts as one edit. */
static size_t edit_distance(struct text a, struct text b)
{
    size_t rows[3][LONGEST_COMPARED + 1] = { 0 };
    for (size_t j = 0; j <= b.length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a.length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        const size_t *two_above = rows[(i + 1) % 3];
        char letter = ascii_lower(a.data[i - 1]);
        row[0] = i;
        for (size_t j = 1; j <= b.length; j++) {
            char other = ascii_lower(b.data[j - 1]);
            row[j] = least_of(least_of(above[j], row[j - 1]) + 1, above[j - 1] + (letter != other));
            if (i > 1 && j > 1 && letter == ascii_lower(b.data[j - 2]) &&
                other == ascii_lower(a.data[i - 2]))
                row[j] = least_of(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a.length % 3][b.length];
}

void nearest_offer(struct nearest *nearest, const char *candidate)
{
    struct text wanted = utf8_clip(nearest->wanted, LONGEST_COMPARED);
    struct text offered = utf8_clip(text_of(candidate), LONGEST_COMPARED);
    size_t shorter = least_of(wanted.length, offered.length);
    size_t longer = wanted.length + offered.length - shorter;
    size_t distance = edit_distance(wanted, offered);

    bool is_typo = distance * 5 <= longer * 2;
    bool is_abbreviation = shorter >= 3 && distance == longer - shorter && longer <= shorter * 4;
    if ((is_typo || is_abbreviation) && (nearest->best == NULL || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}
