#include <setjmp.h>
#include <stdarg.h>

#include "engines/temporal.h"

#include <cmocka.h>

static const struct {
    enum temporal_form form;
    struct temporal fields;
    const char *expected;
} cases[] = {
    { TEMPORAL_DATE, { 1, 2, 3 }, "0001-02-03" },
    { TEMPORAL_TIME, { .hour = 10, .nanosecond = 120000000 }, "10:00:00.12" },
    { TEMPORAL_TIME, { 0, 0, 0, 838, 59, 59, .is_negative = true }, "-838:59:59" },
    { TEMPORAL_TIMESTAMP, { 2024, 3, 1, 10, 0, 0, 100 }, "2024-03-01T10:00:00.0000001" },
    { TEMPORAL_INSTANT, { 2024, 3, 1, 2, 0, 10, 0, 330 }, "2024-02-29T20:30:10Z" },
    { TEMPORAL_INSTANT, { 2024, 12, 31, 23, 0, 0, 0, -480 }, "2025-01-01T07:00:00Z" },
};

static void formats_each_form(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct temporal_text storage;
        assert_string_equal(temporal_format(&storage, cases[i].form, cases[i].fields).data,
                            cases[i].expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(formats_each_form) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
