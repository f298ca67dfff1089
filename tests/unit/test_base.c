/* Numbers, times, text and memory. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/map.h"
#include "base/number.h"

#include <cmocka.h>

static uint64_t next_random(uint64_t *state)
{
    *state = text_hash((struct text){ (const char *)state, sizeof *state }) + 1;
    return *state;
}

static void floats_take_their_shortest_form(void **state)
{
    (void)state;
    static const struct {
        double number;
        const char *text;
    } cases[] = {
        { 0, "0" },
        { -0.0, "-0" },
        { 100, "100" },
        { -2.5, "-2.5" },
        { 0.05, "0.05" },
        { 0.1 + 0.2, "0.30000000000000004" },
        { 5e-324, "5e-324" },
        { 1e300, "1e+300" },
        { 1.0 / 3, "0.3333333333333333" },
        { -INFINITY, "-Infinity" },
        { NAN, "NaN" },
    };
    struct digits digits;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_string_equal(number_from_double(&digits, cases[i].number).data, cases[i].text);
    assert_string_equal(number_from_float(&digits, 0.1F).data, "0.1");
    assert_string_equal(number_from_float(&digits, 16777216.0F).data, "16777216");
    assert_string_equal(number_from_float(&digits, 51.507351F).data, "51.50735");
}

static void every_float_reads_back(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int i = 0; i < 50000; i++) {
        uint64_t bits = next_random(&random);
        double number = (double)(bits % 100000000) / pow(10, (double)(bits >> 60));
        if (i % 2 == 0)
            memcpy(&number, &bits, sizeof number);
        if (!isfinite(number))
            continue;
        struct digits digits;
        struct text text = number_from_double(&digits, number);
        assert_true(number_is_literal(text));
        assert_true(strtod(text.data, NULL) == number);
        assert_true(strtof(number_from_float(&digits, (float)number).data, NULL) == (float)number);
    }
}

static void integers_are_exact_to_their_limits(void **state)
{
    (void)state;
    struct digits digits;
    int64_t number;
    assert_string_equal(number_from_int64(&digits, INT64_MIN).data, "-9223372036854775808");
    assert_string_equal(number_from_uint64(&digits, UINT64_MAX).data, "18446744073709551615");
    assert_true(number_to_int64(TEXT("-9223372036854775808"), &number) && number == INT64_MIN);
    assert_false(number_to_int64(TEXT("9223372036854775808"), &number));
    assert_false(number_to_int64(TEXT("-"), &number));
    assert_true(number_is_safe_integer(TEXT("-9007199254740991")));
    assert_false(number_is_safe_integer(TEXT("9007199254740992")));
}

static void times_are_read_strictly_or_loosely(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool is_strict;
        const char *utc;
    } cases[] = {
        { "2024-03-01T12:00:00.12+02:00", true, "2024-03-01T10:00:00.120000Z" },
        { "1969-12-31t23:59:59.999999999z", true, "1969-12-31T23:59:59.999999Z" },
        { "2024-02-29", false, "2024-02-29T00:00:00.000000Z" },
        { "2024-03-01 10:30-0130", false, "2024-03-01T12:00:00.000000Z" },
        { "2023-02-29", false, NULL },
        { "2024-00-01", false, NULL },
        { "2024-03-01T24:00:00Z", false, NULL },
        { "2024-03-01T10:00:00Z and more", false, NULL },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        int64_t unix_us;
        struct time_text storage;
        assert_int_equal(clock_parse(text_of(cases[i].text), &unix_us), cases[i].is_strict);
        assert_int_equal(clock_parse_loosely(text_of(cases[i].text), &unix_us),
                         cases[i].utc != NULL);
        if (cases[i].utc != NULL)
            assert_string_equal(clock_format(&storage, unix_us).data, cases[i].utc);
    }
    for (int64_t day = -719162, back; day < 2932897; day += 37) {
        struct time_text storage;
        int64_t unix_us = day * MS_PER_DAY * 1000 + labs(day) * 7919;
        assert_true(clock_parse(clock_format(&storage, unix_us), &back) && back == unix_us);
    }
    int64_t ms;
    assert_true(clock_parse_duration(TEXT("1h30m"), &ms) && ms == 5400000);
    assert_true(clock_parse_duration(TEXT("1.5 S"), &ms) && ms == 1500);
    assert_false(clock_parse_duration(TEXT("30"), &ms));
}

static void bad_utf8_is_repaired_and_never_made(void **state)
{
    (void)state;
    struct buffer out = { 0 };
    buffer_add_utf8(&out, TEXT("a\xC0\x80\xED\xA0\x80é\xF0\x9F"));
    assert_string_equal(buffer_text(&out).data, "a�����é��");
    buffer_free(&out);
    assert_int_equal(utf8_clip(TEXT("a😀"), 4).length, 1);
    assert_int_equal(utf8_clip(TEXT("a😀b"), 5).length, 5);
}

static void base64_is_read_strictly(void **state)
{
    (void)state;
    static const char *const wrong[] = { "AP8",  "AP8=AP8=", " AP8=   ",
                                         "AP-_", "====",     "AP8Q\n\n\n\n" };
    struct buffer out = { 0 };
    for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++)
        assert_false(buffer_add_from_base64(&out, text_of(wrong[i])));
    assert_true(buffer_add_from_base64(&out, TEXT("AP8Q+w==")));
    assert_true(text_equals(buffer_text(&out), TEXT("\x00\xff\x10\xfb")));
    buffer_free(&out);
}

static void the_nearest_name_is_near(void **state)
{
    (void)state;
    static const char *const names[] = { "id", "query", "max_rows", "max_bytes", "timeout" };
    static const char *const cases[][2] = {
        { "qeury", "query" },
        { "MaxRows", "max_rows" },
        { "timeout_ms", "timeout" },
        { "colour", "" },
        { "x", "" },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct nearest nearest = { .wanted = text_of(cases[i][0]) };
        for (size_t j = 0; j < ARRAY_LENGTH(names); j++)
            nearest_offer(&nearest, names[j]);
        assert_string_equal(nearest.best ? nearest.best : "", cases[i][1]);
    }
}

static void an_arena_grows_to_its_bound_and_no_further(void **state)
{
    (void)state;
    struct arena *arena = arena_create((size_t)1 << 20);
    struct map map = { 0 };
    struct name_list names = { 0 };
    for (int i = 0; i < 2000; i++) {
        const char *name = arena_printf(arena, "name %d", i);
        assert_true(name_list_add(arena, &names, name) &&
                    map_put(arena, &map, text_of(name), name));
    }
    for (size_t i = 0; i < names.count; i++)
        assert_ptr_equal(map_get(&map, text_of(names.items[i])), names.items[i]);
    assert_null(map_get(&map, TEXT("name")));
    assert_false(arena_is_exhausted(arena));

    struct buffer buffer = { .arena = arena };
    for (int i = 0; i < 200000; i++)
        buffer_add(&buffer, TEXT("0123456789"));
    assert_true(buffer.failed && arena_is_exhausted(arena));
    assert_int_equal(buffer_text(&buffer).length, 0);
    assert_null(arena_array(arena, SIZE_MAX / 2, 4));
    arena_reset(arena);
    assert_non_null(arena_alloc(arena, 900000));
    arena_destroy(arena);
}

static void digests_match_the_published_vectors(void **state)
{
    (void)state;
    struct digest digest;
    assert_true(digest_sha256(TEXT("abc"), &digest));
    assert_string_equal(digest.hex,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    struct digester *keyed = digester_create(TEXT("Jefe")); /* RFC 4231, case 2 */
    for (int again = 0; again < 2; again++) {
        assert_true(digester_run(keyed, TEXT("what do ya want for nothing?"), &digest));
        assert_string_equal(digest.hex,
                            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    }
    digester_destroy(keyed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_take_their_shortest_form),
        cmocka_unit_test(every_float_reads_back),
        cmocka_unit_test(integers_are_exact_to_their_limits),
        cmocka_unit_test(times_are_read_strictly_or_loosely),
        cmocka_unit_test(bad_utf8_is_repaired_and_never_made),
        cmocka_unit_test(base64_is_read_strictly),
        cmocka_unit_test(the_nearest_name_is_near),
        cmocka_unit_test(an_arena_grows_to_its_bound_and_no_further),
        cmocka_unit_test(digests_match_the_published_vectors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
