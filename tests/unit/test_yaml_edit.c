#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/yaml_edit.h"

struct edit_case {
    const char *name;
    const char *text;
    const char *wanted;
    const char *result;
    bool loses_layout;
};

static const struct edit_case cases[] = {
    { "a changed scalar keeps its comment", "a: 1 # one\nb: 2\n", "{a: 3, b: 2}",
      "a: 3 # one\nb: 2\n" },
    { "a # inside quotes is no comment", "a: 'it''s #1' # one\n", "{a: x}", "a: x # one\n" },
    { "a new key goes last, at its neighbours' indent", "a:\n    b: 1\n\n# c\nc: 2\n",
      "{a: {b: 1, d: {e: 2}}, c: 2}", "a:\n    b: 1\n    d:\n      e: 2\n\n# c\nc: 2\n" },
    { "a new first key goes below the heading", "# head\n---\na: 1\n", "{format: 1, a: 1}",
      "# head\n---\nformat: 1\na: 1\n" },
    { "a removed key takes its own comment along",
      "m:\n  a: 1\n  # of b\n  b:\n    c: 1\n  # of d\n  d: 2\n", "{m: {a: 1, d: 2}}",
      "m:\n  a: 1\n  # of d\n  d: 2\n" },
    { "an emptied mapping stays one", "m:\n  a: 1\n", "{m: {}}", "m: {}\n" },
    { "only the flow mapping that changes is rewritten", "a: {x: 1}\nb:\n  {x: 1}\n",
      "{a: {x: 1}, b: {x: 2}}", "a: {x: 1}\nb:\n  x: 2\n" },
    { "comments within a rewritten list move up", "mask:\n- a # why\n- b\n", "{mask: [a]}",
      "# why\nmask: [a]\n" },
    { "a block scalar beside the edit stays", "s: |\n  one\n  # two\nt: 1\n",
      "{s: \"one\\n# two\\n\", t: 2}", "s: |\n  one\n  # two\nt: 2\n" },
    { "a byte order mark and CRLF stay",
      "\xEF\xBB\xBF"
      "a: 1\r\nb: 2",
      "{a: 1, b: 2, c: 3}",
      "\xEF\xBB\xBF"
      "a: 1\r\nb: 2\r\nc: 3\r\n" },
    { "comments alone stay", "# soon\n", "{a: 1}", "# soon\na: 1\n" },
    { "JSON stays JSON", "{\"a\": [1]}", "{a: [1], b: x}",
      "{\n  \"a\": [\n    1\n  ],\n  \"b\": \"x\"\n}\n" },
    { "a merged key is overridden", "a: &d\n  x: 1\n  y: 1\nb:\n  z: 1\n  <<: *d\n",
      "{a: {x: 1, y: 1}, b: {z: 2, x: 2, y: 1}}",
      "a: &d\n  x: 1\n  y: 1\nb:\n  z: 2\n  <<: *d\n  x: 2\n" },
    { "an edit of an anchor does not spread to its aliases", "a: &d\n  x: 1\nb: *d\n",
      "{a: {x: 2}, b: {x: 1}}", "a:\n  x: 2\nb:\n  x: 1\n", true },
};

static struct value decode(struct arena *arena, struct text text)
{
    struct value value;
    struct error error;
    if (!yaml_decode(arena, text, "test", &value, &error))
        fail_msg("%s in %.*s", error.message, TEXT_ARGS(text));
    return value;
}

static void run_case(void **state)
{
    const struct edit_case *edit = *state;
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    struct value current = decode(arena, text_of(edit->text));
    struct value wanted = decode(arena, text_of(edit->wanted));
    bool lost_layout = false;
    assert_string_equal(yaml_edit(arena, text_of(edit->text), &current, &wanted, &lost_layout).data,
                        edit->result);
    assert_int_equal(lost_layout, edit->loses_layout);
    arena_destroy(arena);
}

static void any_string_reads_back_as_key_value_and_item(void **state)
{
    (void)state;
    static const char *const pieces[] = {
        "",  "a", " ",   ":",   "#",    "-",    "'", "\"", "\\",       "\n",           "\t",
        ",", "[", "{",   "*",   "&",    "!",    "?", "<<", "\xC2\x85", "\xE2\x80\xA8", "\x7F",
        "~", "1", "1e3", "30s", "true", "Null", "é", "😀",  "---",      "\xEF\xBB\xBF", "\r",
    };
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    size_t count = ARRAY_LENGTH(pieces);
    for (size_t i = 0; i < count * count * count; i++) {
        const char *string = arena_printf(arena, "%s%s%s", pieces[i % count],
                                          pieces[i / count % count], pieces[i / count / count]);
        struct value list = value_array();
        value_append(arena, &list, value_string(string));
        struct value document = value_object();
        value_put(arena, &document, string, value_string(string));
        value_put(arena, &document, "list", list);
        struct buffer text = { .arena = arena };
        yaml_encode(&text, &document);
        struct value read = decode(arena, buffer_text(&text));
        if (!value_equals(&read, &document))
            fail_msg("%s", text.data);
        arena_reset(arena);
    }
    arena_destroy(arena);
}

int main(void)
{
    struct CMUnitTest tests[ARRAY_LENGTH(cases) + 1] = {
        cmocka_unit_test(any_string_reads_back_as_key_value_and_item),
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        tests[i + 1] =
            (struct CMUnitTest){ cases[i].name, run_case, .initial_state = (void *)&cases[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
