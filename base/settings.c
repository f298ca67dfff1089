#include "base/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"

/* One key being read. */
struct field {
    const struct settings_reader *reader;
    const struct setting *setting;
    const char *name; /* its whole path, or the variable that set it */
    const struct value *value;
    void *target;
};

bool settings_fail(const struct settings_reader *reader, const struct value *at,
                   struct error *error, const char *format, ...)
{
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (at == NULL || at->line == 0)
        return error_set(error, ERROR_BAD_CONFIG, "%s: %s", reader->source, message);
    return error_set(error, ERROR_BAD_CONFIG, "%s:%u: %s", reader->source, at->line, message);
}

static bool must_be(const struct field *field, const char *what, struct error *error)
{
    return settings_fail(field->reader, field->value, error, "%s must be %s.", field->name, what);
}

/* A scalar as it was written, or NULL. */
static const char *scalar_text(const struct value *value)
{
    if (value->kind == VALUE_BOOL)
        return value->boolean ? "true" : "false";
    return value->kind == VALUE_NUMBER ? value->text.data : value_as_string(value);
}

bool settings_choose(const struct settings_reader *reader, const struct value *value,
                     const char *name, const char *const *choices, int *choice, struct error *error)
{
    struct nearest nearest = { .wanted = text_of(scalar_text(value)) };
    struct buffer all = { .arena = reader->arena };
    for (int i = 0; choices[i] != NULL; i++) {
        if (choices[i][0] == '\0')
            continue;
        if (text_is_folded(nearest.wanted, choices[i])) {
            *choice = i;
            return true;
        }
        nearest_offer(&nearest, choices[i]);
        buffer_printf(&all, "%s%s", all.length ? ", " : "", choices[i]);
    }
    if (nearest.best != NULL)
        return settings_fail(reader, value, error,
                             "%s cannot be \"%s\". Did you mean \"%s\"? The choices are %s.", name,
                             nearest.wanted.data, nearest.best, buffer_text(&all).data);
    return settings_fail(reader, value, error, "%s must be one of %s.", name,
                         buffer_text(&all).data);
}

static bool read_bool(const struct field *field, struct text text, struct error *error)
{
    bool is_true = text_is_folded(text, "yes") || text_is_folded(text, "on");
    int choice = is_true;
    if (!is_true && !text_is_folded(text, "no") && !text_is_folded(text, "off") &&
        !settings_choose(field->reader, field->value, field->name,
                         (const char *const[]){ "false", "true", NULL }, &choice, error))
        return false;
    *(bool *)field->target = choice;
    return true;
}

static bool check_bounds(const struct field *field, int64_t amount, struct error *error)
{
    const struct setting *setting = field->setting;
    if (setting->most == 0 || (amount >= setting->least && amount <= setting->most))
        return true;
    bool is_time = setting->type == SETTING_DURATION;
    return settings_fail(
        field->reader, field->value, error, "%s must be between %" PRId64 "%s and %" PRId64 "%s.",
        field->name, setting->least, is_time ? "ms" : "",
        is_time ? setting->most / MS_PER_SECOND : setting->most, is_time ? "s" : "");
}

static bool read_amount(const struct field *field, struct text text, struct error *error)
{
    static const struct unit byte_units[] = {
        { "", 1 },        { "B", 1 },        { "kB", 1e3 },     { "MB", 1e6 },
        { "GB", 1e9 },    { "KiB", 0x1p10 }, { "MiB", 0x1p20 }, { "GiB", 0x1p30 },
        { "Ki", 0x1p10 }, { "Mi", 0x1p20 },  { "Gi", 0x1p30 },  { 0 },
    };
    enum setting_type type = field->setting->type;
    int64_t *amount = field->target;
    if (type == SETTING_DURATION && !clock_parse_duration(text, amount))
        return must_be(field, "a time with its unit, such as 500ms, 30s, 5m, 1h or 90d", error);
    if (type == SETTING_BYTES && !number_to_quantity(text, byte_units, amount))
        return must_be(field, "a size, such as 1048576, 64KiB or 100MB", error);
    if (type == SETTING_INTEGER && !number_to_int64(text, amount))
        return must_be(field, "a whole number, such as 1000", error);
    return check_bounds(field, *amount, error);
}

/* One scalar is a list too, split at commas, as the environment must give it. */
static bool read_names(const struct field *field, struct error *error)
{
    struct arena *arena = field->reader->arena;
    struct name_list *names = field->target;
    if (field->value->kind != VALUE_ARRAY) {
        char *rest = arena_strdup(arena, scalar_text(field->value));
        if (rest == NULL)
            return must_be(field, "a list of names, such as [a, b]", error);
        for (const char *part; (part = strsep(&rest, ",")) != NULL;) {
            struct text name = text_trim(text_of(part));
            if (name.length > 0)
                name_list_add(arena, names, arena_copy(arena, name));
        }
        return true;
    }
    for (size_t i = 0; i < field->value->count; i++) {
        const char *name = scalar_text(&field->value->items[i]);
        if (name == NULL || name[0] == '\0')
            return settings_fail(field->reader, &field->value->items[i], error,
                                 "Each item of %s must be a name.", field->name);
        name_list_add(arena, names, name);
    }
    return true;
}

static bool read_value(const struct field *field, struct error *error)
{
    const struct settings_reader *reader = field->reader;
    const char *scalar = scalar_text(field->value);
    switch (field->setting->type) {
    case SETTING_STRING:
    case SETTING_PATH:
        if (scalar == NULL)
            return must_be(field, "text", error);
        *(const char **)field->target =
            field->setting->type == SETTING_PATH
                ? file_path_from(reader->arena, reader->directory, scalar)
                : scalar;
        return true;
    case SETTING_BOOL:
        return read_bool(field, text_of(scalar), error);
    case SETTING_CHOICE:
        return settings_choose(reader, field->value, field->name, field->setting->choices,
                               field->target, error);
    case SETTING_NAMES:
        return read_names(field, error);
    case SETTING_VALUE:
        *(const struct value **)field->target = field->value;
        return true;
    default:
        return read_amount(field, text_of(scalar), error);
    }
}

/* Lets the environment's value, if it has one, stand in for the file's. */
static void consult_environment(struct field *field, struct value *storage)
{
    const struct settings_reader *reader = field->reader;
    if (reader->environment_prefix == NULL || field->setting->type == SETTING_VALUE)
        return;
    char *variable = arena_printf(reader->arena, "%s_%s", reader->environment_prefix, field->name);
    if (variable == NULL)
        return;
    for (char *at = variable; *at != '\0'; at++)
        *at = (char)(*at == '.' ? '_' : toupper((unsigned char)*at));
    const char *given = getenv(variable);
    if (given != NULL && given[0] != '\0') {
        *storage = value_string(given);
        field->value = storage;
        field->name = variable;
    }
}

static bool read_field(struct field field, const struct value *mapping, struct error *error)
{
    const struct setting *setting = field.setting;
    if (setting->type == SETTING_SECTION)
        return settings_read(field.reader, setting->section, field.value, field.name, field.target,
                             error);
    struct value storage;
    consult_environment(&field, &storage);
    if (field.value != NULL && field.value->kind != VALUE_NULL)
        return read_value(&field, error);
    if (setting->required)
        return settings_fail(field.reader, mapping, error, "%s is missing.", field.name);
    storage = value_string(setting->fallback);
    field.value = &storage;
    return setting->fallback == NULL || read_value(&field, error);
}

static bool check_key(const struct settings_reader *reader, const struct setting *table,
                      const struct member *member, const char *path, struct error *error)
{
    for (const struct setting *setting = table; setting->key != NULL; setting++) {
        if (text_is(member->key, setting->key))
            return true;
    }
    struct nearest nearest = { .wanted = member->key };
    struct buffer advice = { .arena = reader->arena };
    for (const struct setting *setting = table; setting->key != NULL; setting++) {
        nearest_offer(&nearest, setting->key);
        buffer_printf(&advice, "%s%s", advice.length ? ", " : "The keys here are ", setting->key);
    }
    if (nearest.best != NULL) {
        advice.length = 0;
        buffer_printf(&advice, "Did you mean \"%s\"", nearest.best);
    }
    return settings_fail(reader, &(struct value){ .line = member->line }, error,
                         "Unknown key \"%.*s\"%s%s. %s%c", TEXT_ARGS(utf8_clip(member->key, 64)),
                         path[0] ? " in " : "", path, buffer_text(&advice).data,
                         nearest.best ? '?' : '.');
}

bool settings_read(const struct settings_reader *reader, const struct setting *table,
                   const struct value *mapping, const char *path, void *target, struct error *error)
{
    if (path == NULL)
        return error_out_of_memory(error);
    if (mapping != NULL && mapping->kind != VALUE_NULL && mapping->kind != VALUE_OBJECT)
        return settings_fail(reader, mapping, error,
                             "%s must hold keys with values, such as \"%s:\".",
                             path[0] ? path : "The file", table->key);
    for (size_t i = 0; value_is(mapping, VALUE_OBJECT) && i < mapping->count; i++) {
        if (!check_key(reader, table, &mapping->members[i], path, error))
            return false;
    }
    for (const struct setting *setting = table; setting->key != NULL; setting++) {
        char name[512];
        (void)snprintf(name, sizeof name, "%s%s%s", path, path[0] ? "." : "", setting->key);
        struct field field = { reader, setting, name, value_get(mapping, setting->key),
                               (char *)target + setting->offset };
        if (!read_field(field, mapping, error))
            return false;
    }
    return !arena_is_exhausted(reader->arena) || error_out_of_memory(error);
}
