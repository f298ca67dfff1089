/* Works on whole lines, and reads its own result back, so that it need not know all of YAML. */
#include "base/yaml_edit.h"

#include "base/yaml_write.h"

struct editor {
    struct arena *arena;
    struct text *lines; /* without their line ends */
    size_t line_count;
    size_t next; /* the first line that has been neither copied nor dropped */
    const char *line_end;
    struct buffer out;
};

static void split_lines(struct editor *editor, struct text text)
{
    while (text.length > 0) {
        const char *end = memchr(text.data, '\n', text.length);
        size_t length = end ? (size_t)(end - text.data) : text.length;
        struct text *line = ARENA_PUSH(editor->arena, editor->lines, editor->line_count);
        if (line == NULL)
            return;
        *line = (struct text){ text.data, length };
        if (text_ends_with(*line, "\r")) {
            line->length--;
            editor->line_end = "\r\n";
        }
        text = text_after(text, end ? length + 1 : length);
    }
}

static size_t indent_of(struct text line)
{
    size_t indent = 0;
    while (indent < line.length && line.data[indent] == ' ')
        indent++;
    return indent;
}

static bool is_comment(struct text line)
{
    return text_starts_with(text_trim(line), "#");
}

static bool has_content(struct text line)
{
    return text_trim(line).length > 0 && !is_comment(line) && !text_is(line, "...");
}

/* The comment that ends a line, with the spaces before it; or an empty text. */
static struct text comment_of(struct text line)
{
    char quote = '\0';
    for (size_t i = 0; i < line.length; i++) {
        char c = line.data[i];
        bool starts_word = i == 0 || strchr(" \t[{,", line.data[i - 1]) != NULL;
        if (quote == '"' && c == '\\') {
            i++;
        } else if (quote != '\0') {
            quote = c == quote ? '\0' : quote;
        } else if ((c == '"' || c == '\'') && (starts_word || line.data[i - 1] == c)) {
            quote = c;
        } else if (c == '#' && i > 0 && strchr(" \t", line.data[i - 1]) != NULL) {
            while (i > 0 && line.data[i - 1] == ' ')
                i--;
            return text_after(line, i);
        }
    }
    return TEXT("");
}

static void add_line(struct editor *editor, struct text line, struct text comment)
{
    buffer_add(&editor->out, line);
    buffer_add(&editor->out, comment);
    buffer_add_string(&editor->out, editor->line_end);
}

static void copy_until(struct editor *editor, size_t end)
{
    for (; editor->next < end; editor->next++)
        add_line(editor, editor->lines[editor->next], TEXT(""));
}

/* `comment` goes at the end of the first line. */
static void add_lines(struct editor *editor, struct text text, struct text comment)
{
    for (const char *end; text.length > 0 && (end = memchr(text.data, '\n', text.length));) {
        add_line(editor, (struct text){ text.data, (size_t)(end - text.data) }, comment);
        text = text_after(text, (size_t)(end - text.data) + 1);
        comment = TEXT("");
    }
}

static void write_member(struct editor *editor, const struct member *member, size_t indent,
                         struct text comment)
{
    struct buffer lines = { .arena = editor->arena };
    yaml_encode_member(&lines, member, indent);
    add_lines(editor, buffer_text(&lines), comment);
}

/* Where the content before line `limit` ends, leaving out the comments and blanks after it. */
static size_t content_end(const struct editor *editor, size_t first, size_t limit)
{
    while (limit > first + 1 && !has_content(editor->lines[limit - 1]))
        limit--;
    return limit;
}

static bool starts_with_key(struct text line, struct text key)
{
    line = text_trim(line);
    if (text_starts_with(line, "\"") || text_starts_with(line, "'"))
        return true;
    return line.length > key.length && text_equals((struct text){ line.data, key.length }, key);
}

/* How a mapping with one key to a line is laid out. */
struct block {
    size_t indent;
    size_t written; /* how many members stand here; the rest were merged in with << */
    size_t end;
};

/* False unless lines [first, end) hold the mapping in that style. */
static bool find_block(const struct editor *editor, const struct value *mapping, size_t first,
                       size_t end, struct block *block)
{
    while (first < end &&
           (!has_content(editor->lines[first]) || text_starts_with(editor->lines[first], "---")))
        first++;
    if (mapping->kind != VALUE_OBJECT || mapping->count == 0 || first == end ||
        text_starts_with(text_trim(editor->lines[first]), "{"))
        return false;
    *block = (struct block){ .indent = indent_of(editor->lines[first]), .end = end };
    for (; block->written < mapping->count; block->written++) {
        const struct member *member = &mapping->members[block->written];
        if (member->line <= first || member->line > end)
            break;
        struct text line = editor->lines[member->line - 1];
        if (!starts_with_key(line, member->key) || indent_of(line) != block->indent)
            return false;
        first = member->line;
    }
    return true;
}

/* The line after the last of a written member. */
static size_t member_end(const struct editor *editor, const struct value *mapping, size_t index,
                         struct block block)
{
    size_t first = mapping->members[index].line - 1;
    size_t limit = index + 1 < block.written ? mapping->members[index + 1].line - 1 : block.end;
    for (size_t i = first + 1; i < limit; i++) {
        if (text_starts_with(text_after(editor->lines[i], block.indent), "<<:"))
            limit = i;
    }
    return content_end(editor, first, limit);
}

static void edit_mapping(struct editor *editor, const struct value *current,
                         const struct value *wanted, struct block block);

/* The member is on lines [first, end). */
static void edit_member(struct editor *editor, const struct member *current,
                        const struct member *wanted, size_t indent, size_t end)
{
    size_t first = current->line - 1;
    copy_until(editor, first);
    if (value_equals(&current->value, &wanted->value)) {
        copy_until(editor, end);
        return;
    }
    struct text head = editor->lines[first];
    struct text comment = comment_of(head);
    bool opens_flow = memchr(head.data, '{', head.length - comment.length) != NULL;
    struct block inner;
    if (!opens_flow && wanted->value.kind == VALUE_OBJECT && wanted->value.count > 0 &&
        find_block(editor, &current->value, first + 1, end, &inner)) {
        copy_until(editor, first + 1);
        edit_mapping(editor, &current->value, &wanted->value, inner);
        return;
    }
    /* Comments within a value that is written anew move up above its key. */
    for (size_t i = first + 1; i < end && current->value.kind != VALUE_STRING; i++) {
        struct text line = editor->lines[i];
        struct text remark = text_trim(is_comment(line) ? line : comment_of(line));
        if (remark.length > 0) {
            buffer_printf(&editor->out, "%*s", (int)indent, "");
            add_line(editor, remark, TEXT(""));
        }
    }
    write_member(editor, wanted, indent, comment);
    editor->next = end;
}

/* The comment lines right above a key go with it. */
static void drop_member(struct editor *editor, size_t first, size_t indent, size_t end)
{
    while (first > editor->next && is_comment(editor->lines[first - 1]) &&
           indent_of(editor->lines[first - 1]) == indent)
        first--;
    copy_until(editor, first);
    editor->next = end;
}

struct map map_of_members(struct arena *arena, const struct value *mapping)
{
    struct map members = { 0 };
    for (size_t i = 0; value_is(mapping, VALUE_OBJECT) && i < mapping->count; i++)
        map_put(arena, &members, mapping->members[i].key, &mapping->members[i]);
    return members;
}

/* Keys keep the text's order. New ones go first if `wanted` starts with them, else last. */
static void edit_mapping(struct editor *editor, const struct value *current,
                         const struct value *wanted, struct block block)
{
    struct map had = map_of_members(editor->arena, current);
    struct map wants = map_of_members(editor->arena, wanted);
    size_t placed = 0;
    for (; placed < wanted->count && !map_get(&had, wanted->members[placed].key); placed++) {
        if (block.indent == 0 && block.written > 0)
            copy_until(editor, current->members[0].line - 1);
        write_member(editor, &wanted->members[placed], block.indent, TEXT(""));
    }
    for (size_t i = 0; i < block.written; i++) {
        const struct member *member = &current->members[i];
        const struct member *next_state = map_get(&wants, member->key);
        size_t end = member_end(editor, current, i, block);
        if (next_state != NULL)
            edit_member(editor, member, next_state, block.indent, end);
        else
            drop_member(editor, member->line - 1, block.indent, end);
    }
    copy_until(editor, content_end(editor, 0, block.end));
    for (; placed < wanted->count; placed++) {
        const struct member *member = &wanted->members[placed];
        const struct member *old = map_get(&had, member->key);
        if (old == NULL ||
            (old >= current->members + block.written && !value_equals(&old->value, &member->value)))
            write_member(editor, member, block.indent, TEXT(""));
    }
}

static bool edit_in_place(struct editor *editor, const struct value *current,
                          const struct value *wanted)
{
    struct block block;
    if (current->kind == VALUE_NULL) {
        struct buffer lines = { .arena = editor->arena };
        yaml_encode(&lines, wanted);
        copy_until(editor, editor->line_count);
        add_lines(editor, buffer_text(&lines), TEXT(""));
    } else if (wanted->kind == VALUE_OBJECT &&
               find_block(editor, current, 0, editor->line_count, &block)) {
        edit_mapping(editor, current, wanted, block);
        copy_until(editor, editor->line_count);
    } else {
        return false;
    }
    struct value result;
    struct error error;
    return yaml_decode(editor->arena, buffer_text(&editor->out), "", &result, &error) &&
           value_equals(&result, wanted);
}

struct text yaml_edit(struct arena *arena, struct text text, const struct value *current,
                      const struct value *wanted, bool *lost_layout)
{
    *lost_layout = false;
    if (text.length > 0 && value_equals(current, wanted))
        return text;
    struct editor editor = { .arena = arena, .line_end = "\n", .out = { .arena = arena } };
    struct text body = text_without_bom(text);
    split_lines(&editor, body);
    buffer_add(&editor.out, (struct text){ text.data, text.length - body.length });
    if (!edit_in_place(&editor, current, wanted)) {
        struct buffer lines = { .arena = arena };
        struct value as_json;
        struct error error;
        if (json_decode(arena, body, &as_json, &error)) {
            json_encode_indented(&lines, wanted, 0);
            buffer_add_char(&lines, '\n');
        } else {
            yaml_encode(&lines, wanted);
            *lost_layout = true;
        }
        editor.out.length = 0;
        add_lines(&editor, buffer_text(&lines), TEXT(""));
    }
    return arena_is_exhausted(arena) ? TEXT("") : buffer_text(&editor.out);
}
