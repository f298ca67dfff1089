/* Applies an allowlist, exclusions and masks to a catalog, and spreads them to whatever holds the
 * same data: generated columns, partitions, child tables and views. */
#include "policy/sql/exposure.h"

#define VIEW_ARENA_BYTES ((size_t)256 << 20)

struct decision {
    struct arena *arena;
    struct exposures *exposures;
    const struct catalog *full;
    const struct database_policy *database;
    struct name_list *unmatched;
};

struct text entry_without_quotes(struct arena *arena, const char *entry)
{
    if (strpbrk(entry, "\"`[") == NULL)
        return text_trim(text_of(entry));
    struct buffer bare = { .arena = arena };
    for (; *entry != '\0'; entry++) {
        if (strchr("\"`[]", *entry) == NULL)
            buffer_add_char(&bare, *entry);
    }
    return text_trim(buffer_text(&bare));
}

static bool is_word_character(char c)
{
    return (unsigned char)((c | 0x20) - 'a') < 26 || ascii_is_digit(c) || c == '_' ||
           (unsigned char)c >= 0x80;
}

static bool has_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = text; length > 0 && (at = strcasestr(at, word)) != NULL; at++) {
        if ((at == text || !is_word_character(at[-1])) && !is_word_character(at[length]))
            return true;
    }
    return false;
}

bool mentions_masked(const struct exposure *exposure, const char *text)
{
    const struct column_list *columns = &exposure->columns;
    for (size_t i = 0; text != NULL && columns->has_masked && i < columns->count; i++) {
        const char *name = exposure->table->columns[i].name;
        /* A name with a quote in it is spelled otherwise in SQL. */
        if (columns->items[i].is_masked && (has_word(text, name) || strpbrk(name, "\"`]") != NULL))
            return true;
    }
    return false;
}

static bool mask(struct exposure *exposure, size_t column)
{
    bool is_new = !exposure->columns.items[column].is_masked;
    exposure->columns.items[column].is_masked = true;
    exposure->columns.has_masked = exposure->is_maskable = true;
    return is_new;
}

static void report(struct decision *decision, const char *key, const char *entry, const char *kind)
{
    const char *sentence =
        arena_printf(decision->arena, "The entry \"%s\" in `%s` matches no %s.", entry, key, kind);
    if (sentence != NULL)
        name_list_add(decision->arena, decision->unmatched, sentence);
}

static bool describe_tables(struct decision *decision)
{
    const struct catalog *full = decision->full;
    struct exposure *tables = arena_array(decision->arena, full->table_count + 1, sizeof(*tables));
    decision->exposures->tables = tables;
    for (size_t i = 0; tables != NULL && i < full->table_count; i++) {
        const struct catalog_table *table = &full->tables[i];
        struct sql_column *columns =
            arena_array(decision->arena, table->column_count + 1, sizeof(*columns));
        if (columns == NULL)
            return false;
        for (size_t j = 0; j < table->column_count; j++) {
            columns[j].name = name_of(text_of(table->columns[j].name));
            columns[j].is_invisible = table->columns[j].is_invisible;
        }
        tables[i] = (struct exposure){
            .table = table,
            .label = catalog_table_label(decision->arena, full, table),
            .columns = { .items = columns, .count = table->column_count },
        };
    }
    return tables != NULL && !arena_is_exhausted(decision->arena);
}

/* Whether the text is `table` or `schema.table`, in any letter case. */
static bool names_table(struct text text, const struct catalog_table *table)
{
    size_t schema = strlen(table->schema);
    return text_is_folded(text, table->name) ||
           (text.length > schema && text.data[schema] == '.' &&
            text_is_folded((struct text){ text.data, schema }, table->schema) &&
            text_is_folded(text_after(text, schema + 1), table->name));
}

/* Calls `visit` for each table that the text may name, in any schema. True if any returned true. */
static bool each_table_named(struct decision *decision, struct text text,
                             bool (*visit)(struct decision *, struct exposure *, struct text),
                             struct text argument)
{
    bool is_matched = false;
    for (size_t at = 0; at < text.length; at++) {
        if (at > 0 && text.data[at - 1] != '.')
            continue;
        const struct catalog_table *const *tables =
            catalog_tables_named(decision->full, text_after(text, at));
        for (; tables != NULL && *tables != NULL; tables++) {
            if (names_table(text, *tables))
                is_matched |= visit(decision, exposure_of(decision->exposures, *tables), argument);
        }
    }
    return is_matched;
}

static bool is_labelled(const struct exposure *exposure, struct text entry)
{
    return text_is_folded(entry, exposure->label) || !text_is_folded(entry, exposure->table->name);
}

static void apply_allowlist(struct decision *decision)
{
    struct name_list entries = decision->database->tables;
    for (size_t i = 0; i < entries.count; i++) {
        struct text entry = text_of(entries.items[i]);
        const struct catalog_table *table = catalog_match_table(decision->full, entry);
        if (table == NULL) {
            entry = entry_without_quotes(decision->arena, entries.items[i]);
            table = catalog_match_table(decision->full, entry);
        }
        struct exposure *exposure = exposure_of(decision->exposures, table);
        if (exposure != NULL && is_labelled(exposure, entry))
            exposure->is_listed = true;
        else
            report(decision, "tables", entries.items[i], "table");
    }
}

static bool exclude_any(struct decision *decision, struct exposure *exposure, struct text entry)
{
    (void)decision, (void)entry;
    return exposure->is_excluded = true;
}

static bool exclude_labelled(struct decision *decision, struct exposure *exposure,
                             struct text entry)
{
    return is_labelled(exposure, entry) && exclude_any(decision, exposure, entry);
}

/* A bare name that the default schema lacks is taken to mean the other schemas' tables. */
static void apply_exclusions(struct decision *decision)
{
    struct name_list entries = decision->database->exclude_tables;
    for (size_t i = 0; i < entries.count; i++) {
        struct text entry = text_of(entries.items[i]);
        struct text bare = entry_without_quotes(decision->arena, entries.items[i]);
        if (!each_table_named(decision, entry, exclude_labelled, entry) &&
            !each_table_named(decision, bare, exclude_labelled, bare) &&
            !each_table_named(decision, bare, exclude_any, bare))
            report(decision, "exclude_tables", entries.items[i], "table");
    }
}

static bool mask_named(struct decision *decision, struct exposure *exposure, struct text column)
{
    (void)decision;
    struct sql_name name = name_of(column);
    bool is_matched = false;
    exposure->is_maskable = true;
    for (size_t i = 0; i < exposure->columns.count; i++) {
        if (names_fold_equal(exposure->columns.items[i].name, name)) {
            mask(exposure, i);
            is_matched = true;
        }
    }
    return is_matched;
}

static void hide_name(struct decision *decision, struct text name, enum hidden_name_kind kind)
{
    const char *copy = arena_copy(decision->arena, name);
    if (copy != NULL)
        name_set_add(decision->arena, &decision->exposures->hidden_names, name_of(text_of(copy)),
                     kind);
}

/* Names may have dots in them, so each dot is tried as the one before the column. */
static bool apply_mask(struct decision *decision, struct text entry)
{
    bool is_matched = false, has_dot = false;
    for (size_t dot = 0; dot < entry.length; dot++) {
        if (entry.data[dot] != '.')
            continue;
        struct text column = text_after(entry, dot + 1);
        has_dot = true;
        hide_name(decision, column, HIDES_COLUMN);
        is_matched |=
            each_table_named(decision, (struct text){ entry.data, dot }, mask_named, column);
    }
    hide_name(decision, entry, HIDES_COLUMN);
    for (size_t i = 0; i < decision->full->table_count; i++) {
        struct exposure *exposure = &decision->exposures->tables[i];
        bool was_maskable = exposure->is_maskable;
        if (mask_named(decision, exposure, entry))
            is_matched = true;
        else if (has_dot)
            exposure->is_maskable = was_maskable;
    }
    return is_matched;
}

static void apply_masks(struct decision *decision)
{
    struct name_list entries = decision->database->mask;
    for (size_t i = 0; i < entries.count; i++) {
        struct text entry = text_of(entries.items[i]);
        struct text bare = entry_without_quotes(decision->arena, entries.items[i]);
        bool is_matched = apply_mask(decision, entry);
        if (!is_matched && (text_equals(entry, bare) || !apply_mask(decision, bare)))
            report(decision, "mask", entries.items[i], "column");
    }
}

static void spread_to_generated(struct exposure *exposure)
{
    for (bool changed = exposure->columns.has_masked; changed;) {
        changed = false;
        for (size_t i = 0; i < exposure->columns.count; i++) {
            const struct catalog_column *column = &exposure->table->columns[i];
            if (column->is_generated && !exposure->columns.items[i].is_masked &&
                (column->generation == NULL || mentions_masked(exposure, column->generation)))
                changed |= mask(exposure, i);
        }
    }
}

struct text bare_type_name(const char *type)
{
    struct text name = { type, strcspn(type, "([") };
    const char *dot = memrchr(name.data, '.', name.length);
    name = dot ? text_after(name, (size_t)(dot - type) + 1) : name;
    if (name.length >= 2 && name.data[0] == '"')
        name = (struct text){ name.data + 1, name.length - 2 };
    return name;
}

/* In PostgreSQL a column may hold whole rows of a table, masked columns and all. */
static void spread_to_row_types(const struct decision *decision, struct exposure *exposure)
{
    const struct name_set *words = sql_words(ENGINE_POSTGRES);
    for (size_t i = 0; i < exposure->columns.count; i++) {
        const char *type = exposure->table->columns[i].type;
        struct text name = bare_type_name(type ? type : "");
        if (words != NULL && (name_set_get(words, name_of(name)) & WORD_TYPE))
            continue;
        const struct catalog_table *const *tables = catalog_tables_named(decision->full, name);
        for (; tables != NULL && *tables != NULL; tables++) {
            if (exposure_of(decision->exposures, *tables)->columns.has_masked)
                mask(exposure, i);
        }
    }
}

static void share_masks(const struct exposure *from, struct exposure *to)
{
    to->is_maskable |= from->is_maskable;
    for (size_t i = 0; from->columns.has_masked && i < from->columns.count; i++) {
        for (size_t j = 0; from->columns.items[i].is_masked && j < to->columns.count; j++) {
            if (names_fold_equal(from->columns.items[i].name, to->columns.items[j].name))
                mask(to, j);
        }
    }
}

static struct exposure *parent_of(const struct decision *decision, const struct exposure *child,
                                  size_t which)
{
    const struct table_name *parent = &child->table->parents[which];
    return exposure_of(
        decision->exposures,
        catalog_find_table(decision->full, text_of(parent->schema), text_of(parent->name)));
}

/* A parent shows its children's rows, so masks go both ways. So do exclusions, but one that came
 * up does not go down again to a partition's siblings. */
static void spread_in_family(struct decision *decision, struct exposure *child)
{
    for (size_t i = 0; i < child->table->parent_count; i++) {
        struct exposure *parent = parent_of(decision, child, i);
        if (parent == NULL)
            continue;
        share_masks(parent, child);
        share_masks(child, parent);
        child->is_excluded |= parent->is_excluded && !parent->holds_excluded;
        if (child->is_excluded && !parent->is_excluded)
            parent->is_excluded = parent->holds_excluded = true;
        /* A shadow table holds its virtual table's data under other names. */
        if (decision->full->engine == ENGINE_SQLITE && parent->columns.has_masked)
            child->is_unreadable = parent->is_unreadable = true;
    }
}

static bool is_view(const struct catalog_table *table)
{
    return table->kind == TABLE_VIEW || table->kind == TABLE_MATERIALIZED_VIEW;
}

static bool has_visible_column(const struct exposure *exposure)
{
    for (size_t i = 0; i < exposure->columns.count; i++) {
        if (!exposure->columns.items[i].is_masked && !exposure->columns.items[i].is_invisible)
            return true;
    }
    return !exposure->columns.has_masked;
}

static void settle(const struct decision *decision, struct exposure *exposure)
{
    const struct database_policy *database = decision->database;
    if (is_view(exposure->table))
        exposure->is_maskable |= decision->exposures->has_masks;
    for (size_t i = 0; exposure->is_unreadable && i < exposure->columns.count; i++) {
        if (decision->exposures->has_masks)
            mask(exposure, i);
    }
    exposure->is_hidden =
        exposure->is_excluded || !has_visible_column(exposure) ||
        ((database->has_allowlist || exposure->is_unreadable) && !exposure->is_listed);
}

/* Grows with every change that the spreading can make. */
static size_t count_marks(const struct decision *decision)
{
    size_t marks = 0;
    for (size_t i = 0; i < decision->full->table_count; i++) {
        const struct exposure *exposure = &decision->exposures->tables[i];
        marks += (size_t)exposure->is_excluded + exposure->is_hidden + exposure->is_maskable +
                 exposure->is_unreadable + exposure->rests_on_hidden;
        for (size_t j = 0; j < exposure->columns.count; j++)
            marks += exposure->columns.items[j].is_masked;
    }
    return marks;
}

static bool spread_once(struct decision *decision, struct arena *scratch)
{
    for (size_t i = 0; i < decision->full->table_count; i++) {
        struct exposure *exposure = &decision->exposures->tables[i];
        if (decision->full->engine == ENGINE_POSTGRES)
            spread_to_row_types(decision, exposure);
        spread_to_generated(exposure);
        spread_in_family(decision, exposure);
        if (is_view(exposure->table) && !exposure->is_unreadable &&
            !trace_view(scratch, decision->exposures, exposure))
            return false;
        settle(decision, exposure);
        for (size_t j = 0; j < exposure->table->parent_count; j++) {
            struct exposure *parent = parent_of(decision, exposure, j);
            if (parent != NULL)
                parent->rests_on_hidden |= exposure->is_hidden || exposure->rests_on_hidden;
        }
    }
    return true;
}

static bool spread(struct decision *decision)
{
    struct arena *scratch = arena_create(VIEW_ARENA_BYTES);
    bool is_sound = scratch != NULL;
    for (size_t before = SIZE_MAX, after; is_sound && (after = count_marks(decision)) != before;) {
        before = after;
        is_sound = spread_once(decision, scratch);
    }
    if (scratch != NULL)
        arena_destroy(scratch);
    return is_sound;
}

static void list_hidden_names(struct decision *decision)
{
    struct name_set *names = &decision->exposures->hidden_names;
    for (size_t i = 0; i < decision->full->table_count; i++) {
        const struct exposure *exposure = &decision->exposures->tables[i];
        if (exposure->is_hidden)
            name_set_add(decision->arena, names, name_of(text_of(exposure->table->name)),
                         HIDES_OBJECT);
        for (size_t j = 0; j < exposure->columns.count; j++) {
            const struct sql_column *column = &exposure->columns.items[j];
            if (!column->is_masked)
                continue;
            name_set_add(decision->arena, names, column->name, HIDES_COLUMN);
            decision->exposures->has_masks_beyond_ascii |= !name_is_ascii(column->name);
        }
    }
}

bool exposures_decide(struct arena *arena, struct exposures *exposures,
                      const struct database_policy *database, struct name_list *unmatched)
{
    struct decision decision = { .arena = arena,
                                 .exposures = exposures,
                                 .full = exposures->full,
                                 .database = database,
                                 .unmatched = unmatched };
    exposures->is_restricted = database_is_restricted(database);
    exposures->has_masks = database->mask.count > 0;
    if (!describe_tables(&decision))
        return false;
    if (!exposures->is_restricted)
        return true;
    apply_allowlist(&decision);
    apply_exclusions(&decision);
    apply_masks(&decision);
    if (!spread(&decision))
        return false;
    list_hidden_names(&decision);
    return !arena_is_exhausted(arena);
}
