/* sluice never calls setlocale, so printf and strtod work in the C locale. */
#include "base/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define LARGEST_SAFE_INTEGER "9007199254740991"

/* Writes magnitude / 10^decimals backwards from the end of *digits. */
static struct text write_scaled(struct digits *digits, bool negative, uint64_t magnitude,
                                int decimals)
{
    char *end = digits->bytes + sizeof digits->bytes - 1;
    char *at = end;
    *at = '\0';
    do {
        *--at = (char)('0' + magnitude % 10);
        magnitude /= 10;
        if (--decimals == 0)
            *--at = '.';
    } while (magnitude > 0 || decimals >= 0);
    if (negative)
        *--at = '-';
    return (struct text){ at, (size_t)(end - at) };
}

struct text number_from_uint64(struct digits *digits, uint64_t number)
{
    return write_scaled(digits, false, number, 0);
}

struct text number_from_int64(struct digits *digits, int64_t number)
{
    return write_scaled(digits, number < 0, number < 0 ? -(uint64_t)number : (uint64_t)number, 0);
}

static bool reads_back(double candidate, double number, bool is_single)
{
    return is_single ? (float)candidate == (float)number : candidate == number;
}

static struct text shortest(struct digits *digits, double number, bool is_single)
{
    if (!isfinite(number))
        return text_of(isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");

    /* Most stored floats are short decimals. Both operands of the division are exact, so it rounds
     * just as reading the decimal would, and printf is not needed. */
    double magnitude = fabs(number);
    double exact_below = is_single ? 1e7 : 1e15;
    double scale = 1;
    for (int decimals = 0; decimals <= 8 && magnitude * scale < exact_below; decimals++) {
        uint64_t scaled = (uint64_t)llrint(magnitude * scale);
        if (reads_back((double)scaled / scale, magnitude, is_single))
            return write_scaled(digits, signbit(number), scaled, decimals);
        scale *= 10;
    }

    bool is_subnormal = magnitude < (is_single ? FLT_MIN : DBL_MIN);
    int precision = is_subnormal ? 1 : is_single ? FLT_DIG : DBL_DIG;
    for (;; precision++) {
        int length = snprintf(digits->bytes, sizeof digits->bytes, "%.*g", precision, number);
        if (precision == DBL_DECIMAL_DIG ||
            reads_back(strtod(digits->bytes, NULL), number, is_single))
            return (struct text){ digits->bytes, (size_t)length };
    }
}

struct text number_from_double(struct digits *digits, double number)
{
    return shortest(digits, number, false);
}

struct text number_from_float(struct digits *digits, float number)
{
    return shortest(digits, number, true);
}

bool number_to_uint64(struct text text, uint64_t *number)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (!ascii_is_digit(text.data[i]) || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, (uint64_t)(text.data[i] - '0'), &sum))
            return false;
    }
    if (text.length > 0)
        *number = sum;
    return text.length > 0;
}

bool number_to_int64(struct text text, int64_t *number)
{
    bool negative = text.length > 0 && text.data[0] == '-';
    uint64_t magnitude;
    if (!number_to_uint64(text_after(text, negative), &magnitude) ||
        magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *number = (int64_t)(negative ? -magnitude : magnitude);
    return true;
}

bool number_to_double(struct text text, double *number)
{
    char copy[1100]; /* the longest decimal that a double can equal exactly */
    if (text.length == 0 || text.length >= sizeof copy || text.data[0] <= ' ')
        return false;
    memcpy(copy, text.data, text.length);
    copy[text.length] = '\0';
    char *end;
    *number = strtod(copy, &end);
    bool overflowed = isinf(*number) && ascii_is_digit(copy[text.length - 1]);
    return end == copy + text.length && !overflowed;
}

/* Without sign, point, exponent and outer zeros. Zero's are empty. */
static bool significant_digits(struct text text, struct digits *digits)
{
    size_t count = 0, zeros = 0;
    for (size_t i = 0; i < text.length && ascii_lower(text.data[i]) != 'e'; i++) {
        if (text.data[i] == '0' && count > 0)
            zeros++;
        if (text.data[i] < '1' || text.data[i] > '9')
            continue;
        if (count + zeros >= DBL_DECIMAL_DIG)
            return false;
        for (; zeros > 0; zeros--)
            digits->bytes[count++] = '0';
        digits->bytes[count++] = text.data[i];
    }
    digits->bytes[count] = '\0';
    return true;
}

bool number_to_double_exactly(struct text text, double *number)
{
    struct digits given, printed, kept;
    return number_to_double(text, number) && significant_digits(text, &given) &&
           significant_digits(number_from_double(&printed, *number), &kept) &&
           strcmp(given.bytes, kept.bytes) == 0;
}

static struct text take_run(struct text *text, bool of_digits)
{
    size_t length = 0;
    while (length < text->length &&
           (ascii_is_digit(text->data[length]) || text->data[length] == '.') == of_digits)
        length++;
    struct text run = { text->data, length };
    *text = text_after(*text, length);
    return text_trim(run);
}

bool number_to_quantity(struct text text, const struct unit *units, int64_t *total)
{
    double sum = 0;
    do {
        double amount;
        if (!number_to_double(take_run(&text, true), &amount))
            return false;
        struct text name = take_run(&text, false);
        const struct unit *unit = units;
        while (unit->name != NULL && !text_is_folded(name, unit->name))
            unit++;
        sum += amount * unit->size;
        if (unit->name == NULL || sum > 1e15)
            return false;
    } while (text.length > 0);
    *total = llrint(sum);
    return true;
}

static bool skip_one_of(struct text *text, const char *choices)
{
    if (text->length == 0 || text->data[0] == '\0' || strchr(choices, text->data[0]) == NULL)
        return false;
    *text = text_after(*text, 1);
    return true;
}

static bool skip_digits(struct text *text)
{
    size_t count = 0;
    while (count < text->length && ascii_is_digit(text->data[count]))
        count++;
    *text = text_after(*text, count);
    return count > 0;
}

bool number_is_literal(struct text text)
{
    skip_one_of(&text, "-");
    if (!skip_one_of(&text, "0") && !skip_digits(&text))
        return false;
    if (skip_one_of(&text, ".") && !skip_digits(&text))
        return false;
    if (skip_one_of(&text, "eE")) {
        skip_one_of(&text, "+-");
        if (!skip_digits(&text))
            return false;
    }
    return text.length == 0;
}

bool number_is_safe_integer(struct text digits)
{
    struct text largest = TEXT(LARGEST_SAFE_INTEGER);
    skip_one_of(&digits, "-");
    return digits.length < largest.length ||
           (digits.length == largest.length &&
            memcmp(digits.data, largest.data, largest.length) <= 0);
}
