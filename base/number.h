/* Numbers to text and back, exactly and whatever the locale. */
#ifndef SLUICE_BASE_NUMBER_H
#define SLUICE_BASE_NUMBER_H

#include "base/text.h"

/* Holds the text of one number. */
struct digits {
    char bytes[32];
};

/* Each result is NUL-terminated and points into *digits. */
struct text number_from_int64(struct digits *digits, int64_t number);
struct text number_from_uint64(struct digits *digits, uint64_t number);
/* The shortest text that reads back the same, or NaN, Infinity, -Infinity. */
struct text number_from_double(struct digits *digits, double number);
struct text number_from_float(struct digits *digits, float number);

/* False unless the whole text is such a number and in range. */
bool number_to_int64(struct text text, int64_t *number);
bool number_to_uint64(struct text text, uint64_t *number);
bool number_to_double(struct text text, double *number);
/* Also false when the double would not give these significant digits back. */
bool number_to_double_exactly(struct text text, double *number);

/* A list ends with a row that has no name. */
struct unit {
    const char *name;
    double size;
};

/* The sum of numbers that each have one of these units, in any letter case: 1h30m, 1.5 MiB. */
bool number_to_quantity(struct text text, const struct unit *units, int64_t *total);

/* Whether the text is a number by JSON's grammar. */
bool number_is_literal(struct text text);
/* Whether a run of digits lies within ±(2^53 − 1), where every JSON reader is exact. */
bool number_is_safe_integer(struct text digits);

#endif
