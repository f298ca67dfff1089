#include "worker/tools/hints.h"

#include "base/buffer.h"

#define LISTED_BYTES 300

/* Without its qualifiers and quotes. */
static struct text last_part(const char *name)
{
    const char *dot = strrchr(name, '.');
    const char *start = dot ? dot + 1 : name;
    start += strspn(start, "\"`['");
    return (struct text){ start, strcspn(start, "\"`]'") };
}

static void list_name(struct buffer *list, const char *separator, const char *name)
{
    if (list->length < LISTED_BYTES)
        buffer_printf(list, "%s%s", separator, name);
    else if (!text_ends_with(buffer_text(list), "…"))
        buffer_add(list, TEXT(", …"));
}

static void write_hint(const char *nearest, struct buffer *list, struct error *error)
{
    if (nearest != NULL)
        error_hint(error, "Did you mean %s? %s.", nearest, buffer_text(list).data);
    else if (list->length > 0)
        error_hint(error, "%s.", buffer_text(list).data);
}

static void hint_table(struct arena *arena, const struct catalog *visible, struct error *error)
{
    struct nearest nearest = { .wanted = last_part(error->subject) };
    const struct catalog_table *best = NULL;
    struct buffer list = { .arena = arena };
    for (size_t i = 0; i < visible->table_count; i++) {
        const struct catalog_table *table = &visible->tables[i];
        const char *before = nearest.best;
        nearest_offer(&nearest, table->name);
        if (nearest.best != before)
            best = table;
        const char *label =
            list.length < LISTED_BYTES ? catalog_table_label(arena, visible, table) : "";
        list_name(&list, i == 0 ? "The tables are " : ", ", label ? label : "");
    }
    write_hint(best ? catalog_table_label(arena, visible, best) : NULL, &list, error);
}

static void hint_column(struct arena *arena, const struct catalog *visible, struct name_list tables,
                        struct error *error)
{
    struct nearest nearest = { .wanted = last_part(error->subject) };
    struct buffer list = { .arena = arena };
    for (size_t i = 0; i < tables.count; i++) {
        const struct catalog_table *table = catalog_match_table(visible, text_of(tables.items[i]));
        if (table == NULL)
            continue;
        list_name(&list, list.length ? "; " : "", tables.items[i]);
        for (size_t j = 0; j < table->column_count; j++) {
            nearest_offer(&nearest, table->columns[j].name);
            list_name(&list, j == 0 ? " has " : ", ", table->columns[j].name);
        }
    }
    write_hint(nearest.best, &list, error);
}

bool hint_nearest_names(struct arena *arena, const struct catalog *visible, struct name_list tables,
                        struct error *error)
{
    if (error->cause == CAUSE_UNKNOWN_TABLE)
        hint_table(arena, visible, error);
    else if (error->cause == CAUSE_UNKNOWN_COLUMN)
        hint_column(arena, visible, tables, error);
    return false;
}
