/* Decides which tables must be replaced by a query of their visible columns, and replaces them. */
#include "policy/sql/binder.h"

bool is_maskable(const struct binder *binder, const struct sql_source *source)
{
    return binder->mode == BIND_STRICTLY && source->exposure != NULL &&
           source->exposure->is_maskable && !source->is_created;
}

void shield(struct binder *binder, struct sql_source *source, const struct token *at)
{
    struct sql_source *first = source->kind == SOURCE_GROUP ? source->first_member : source;
    for (struct sql_source *member = first; member != source->next; member = member->next) {
        reader_spend(binder->reader, 1);
        if (is_maskable(binder, member) && member->shielded_at == NULL)
            member->shielded_at = at;
    }
}

static bool may_answer_to(const struct binder *binder, const struct sql_source *source,
                          struct sql_name qualifier)
{
    /* SQLite's RETURNING and T-SQL know a write's target by its table's name, despite an alias. */
    bool keeps_name = source->is_target && reader_in(binder->reader, IN_SQLITE | IN_TSQL);
    return names_fold_equal(source->name, qualifier) ||
           (keeps_name && names_fold_equal(source->path.name, qualifier)) ||
           (binder->reader->dialect->case_depends_on_server &&
            !(name_is_ascii(source->name) && name_is_ascii(qualifier)));
}

/* The binder lets a name see all the sources of a SELECT. An engine shows fewer to a name that
 * stands in FROM itself or after a UNION, and hides those inside an aliased join. */
bool is_in_plain_sight(const struct sql_reference *reference)
{
    const struct sql_source *source = reference->source;
    if (source == NULL || source->group != NULL)
        return false;
    const struct token *at = reference->path.first;
    const struct sql_scope *scope = source->scope;
    return (scope->from.first == NULL || at < scope->from.first || at >= scope->from.end) &&
           (scope->shared_tail == NULL || at < scope->shared_tail);
}

bool shield_namesakes(struct binder *binder, struct sql_scope *scope,
                      const struct sql_reference *reference, struct sql_name name)
{
    bool has_any = false;
    /* Where it is plain what the engine sees, only its collation may differ from ours. */
    bool is_plain = is_in_plain_sight(reference);
    for (; scope != NULL; scope = scope->parent) {
        LIST_EACH (source, scope->sources) {
            reader_spend(binder->reader, 1);
            /* The column of a source is found wherever its row would be. */
            bool is_own =
                source == reference->source &&
                (reference->is_table_column || reference->is_row || reference->path.length > 1);
            if (is_own || !may_answer_to(binder, source, name) ||
                (is_plain && real_source(source)->is_target &&
                 (reference->is_row || reference->path.length > 1)))
                continue;
            has_any = true;
            shield(binder, real_source(source), reference->path.first);
        }
    }
    return has_any;
}

enum hazard { HAS_IT_VISIBLY, LACKS_IT, HAS_IT_MASKED };

static enum hazard hazard_of(const struct binder *binder, const struct exposure *exposure,
                             struct sql_name name)
{
    enum hazard hazard = LACKS_IT;
    reader_spend(binder->reader, 1 + exposure->columns.count / 4);
    for (size_t i = 0; i < exposure->columns.count; i++) {
        const struct sql_column *column = &exposure->columns.items[i];
        if (!names_match(binder->reader->dialect, column->name, name))
            continue;
        if (column->is_masked)
            return HAS_IT_MASKED;
        hazard = HAS_IT_VISIBLY;
    }
    return hazard;
}

/* A name that the catalog does not know in a table may be there all the same: a new column that a
 * mask names, or one generated from a masked one. In a read, SQLite's authorizer stops the latter.
 */
static bool could_capture(const struct binder *binder, const struct sql_source *table,
                          struct sql_name name, bool is_masked_name, bool is_passed_over)
{
    bool is_authorized =
        reader_in(binder->reader, IN_SQLITE) && binder->reader->facts->kind == STATEMENT_QUERY;
    enum hazard hazard = hazard_of(binder, table->exposure, name);
    if (hazard != LACKS_IT || !is_passed_over)
        return hazard == HAS_IT_MASKED;
    return is_masked_name || (table->exposure->columns.has_masked && !is_authorized);
}

static void shield_from(struct sql_source *table, const struct sql_reference *reference)
{
    if (table->shielded_at == NULL) {
        table->shielded_from = reference;
        table->shielded_at = reference->path.first;
    }
}

/* For a name of which the binder cannot tell where the engine will find it. */
static void shield_everywhere(struct binder *binder, const struct sql_reference *reference)
{
    for (struct sql_source *table = binder->reader->facts->tables; table;
         table = table->next_table) {
        if (is_maskable(binder, table) &&
            hazard_of(binder, table->exposure, reference->path.name) == HAS_IT_MASKED)
            shield_from(table, reference);
    }
}

/* MySQL's ON DUPLICATE KEY UPDATE looks past its target, which cannot be shielded, to the tables
 * of the SELECT. A name that the statement made up is qualified, so that it stays there. */
static bool is_pinned_in_upsert(struct binder *binder, const struct sql_scope *scope,
                                const struct sql_reference *reference, const struct sql_scope *home)
{
    const struct sql_source *source = reference->source;
    if (scope->write == NULL || scope->write->rows == NULL ||
        !reader_in(binder->reader, IN_MYSQL) || home == NULL || home != scope->parent ||
        source == NULL || reference->path.length > 1)
        return false;
    if (reference->is_table_column)
        return true;
    if (home->sources.first->next != NULL || source->name.data == NULL ||
        may_answer_to(binder, scope->write->target, source->name))
        return false;
    struct buffer qualifier = { .arena = binder->reader->arena };
    add_quoted_name(binder->reader, &qualifier, source->name);
    buffer_add_char(&qualifier, '.');
    uint32_t start = reference->path.first->start;
    reader_edit(binder->reader, start, start, buffer_text(&qualifier));
    return true;
}

void shield_against(struct binder *binder, struct sql_scope *scope,
                    const struct sql_reference *reference, const struct sql_scope *home)
{
    if (binder->mode != BIND_STRICTLY || !binder->exposures->has_masks)
        return;
    const struct path *path = &reference->path;
    bool is_masked_name =
        (name_set_get(&binder->exposures->hidden_names, path->name) & HIDES_COLUMN) != 0;
    /* The engine may not see the subquery's column from here, and its collation may take the name
     * for a masked one that is spelled with other letters. */
    if (binder->reader->dialect->case_depends_on_server && !reference->is_table_column &&
        reference->source != NULL && !is_in_plain_sight(reference) &&
        (!name_is_ascii(path->name) || binder->exposures->has_masks_beyond_ascii))
        home = NULL;
    if (!is_masked_name && (home == scope || is_pinned_in_upsert(binder, scope, reference, home)))
        return;
    bool is_real_column =
        home != NULL && is_in_plain_sight(reference) && reference->source->exposure != NULL;
    /* SQLite looks for the names in a CTE's body wherever the CTE is used. */
    bool travels = binder->cte_depth > 0 && reader_in(binder->reader, IN_SQLITE) &&
                   !(is_real_column && home == scope);
    if (is_masked_name && (home == NULL || travels))
        shield_everywhere(binder, reference);
    bool is_past_home = false;
    for (; scope != NULL; scope = scope->parent) {
        bool is_passed_over = !is_past_home && scope != home;
        LIST_EACH (source, scope->sources) {
            struct sql_source *table = real_source(source);
            reader_spend(binder->reader, 1);
            bool is_in_sight = path->length > 1 ? source->group != NULL ||
                                                      may_answer_to(binder, source, path->qualifier)
                                                : source->kind != SOURCE_MIRROR;
            /* A target cannot be shielded, and is out of reach behind a table's real column. */
            if (!is_in_sight || !is_maskable(binder, table) ||
                (table->is_target && is_past_home && is_real_column))
                continue;
            if (could_capture(binder, table, path->name, is_masked_name, is_passed_over))
                shield_from(table, reference);
        }
        is_past_home |= scope == home;
    }
}

void add_quoted_name(const struct reader *reader, struct buffer *out, struct sql_name name)
{
    char open = reader->dialect->name_quotes[0];
    buffer_add_quoted(out, name_text(name), open, open == '[' ? ']' : open);
}

static bool is_shown(const struct sql_column *column)
{
    return !column->is_masked && !column->is_invisible;
}

void add_visible_columns(const struct reader *reader, struct buffer *out,
                         const struct exposure *exposure, struct sql_name table)
{
    const char *separator = "";
    for (size_t i = 0; i < exposure->columns.count; i++) {
        if (!is_shown(&exposure->columns.items[i]))
            continue;
        buffer_add_string(out, separator);
        separator = ", ";
        if (table.data != NULL) {
            add_quoted_name(reader, out, table);
            buffer_add_char(out, '.');
        }
        add_quoted_name(reader, out, exposure->columns.items[i].name);
        /* SQLite's ORDER BY knows the columns of a star by name, and others only by an alias. */
        if (table.data != NULL && reader_in(reader, IN_SQLITE)) {
            buffer_add_string(out, " AS ");
            add_quoted_name(reader, out, exposure->columns.items[i].name);
        }
    }
}

void wrap_table(struct reader *reader, const struct sql_source *table, struct text columns,
                const char *filter)
{
    struct buffer before = { .arena = reader->arena }, after = { .arena = reader->arena };
    buffer_printf(&before, " (SELECT %.*s FROM ", TEXT_ARGS(columns));
    buffer_printf(&after, "%s) ", filter);
    if (table->alias.first != NULL) {
        buffer_add(&after, span_text(reader, table->alias));
        reader_edit(reader, table->alias.first->start, table->alias.end[-1].end, TEXT(" "));
    } else if (!table->is_in_list) {
        buffer_add_string(&after, "AS ");
        add_quoted_name(reader, &after, table->name);
    }
    buffer_add_char(&after, ' ');
    uint32_t start = table->text.first->start, end = table->text.end[-1].end;
    reader_edit(reader, start, start, buffer_text(&before));
    reader_edit(reader, end, end, buffer_text(&after));
}

/* A derived table has no schema to be named by, and SQLite gives NULL for its row id. */
static void adapt_names_to_shields(struct reader *reader)
{
    for (size_t i = 0; i < reader->facts->reference_count; i++) {
        const struct sql_reference *column = reader->facts->references[i];
        if (column->source == NULL || column->source->shielded_at == NULL)
            continue;
        if (column->is_row_id)
            reader_deny(reader, column->path.first,
                        "A row id, where a restricted table is also used as a whole,",
                        "Use the table's key, or join with ON and name the columns.");
        if (column->path.length > 2 && !column->is_replaced && column->path.last[-1].code == '.')
            reader_edit(reader, column->path.first->start, column->path.last[-2].start, TEXT(" "));
    }
}

static void shield_table(struct binder *binder, const struct sql_source *table)
{
    struct reader *reader = binder->reader;
    bool is_fixed = table->is_target || table->is_referenced ||
                    (reader->facts->kind == STATEMENT_DDL && table == reader->facts->tables);
    if (is_fixed && table->shielded_from != NULL)
        reader_fail_unknown(reader, CAUSE_UNKNOWN_COLUMN, &table->shielded_from->path);
    if (is_fixed)
        reader_fail(reader, ERROR_STATEMENT_DENIED, table->shielded_at, "Name the columns.",
                    "\"%.*s\" would reach all the columns of the table that is written, which is "
                    "not allowed where a policy restricts the database.",
                    TEXT_ARGS(utf8_clip(token_text(reader, table->shielded_at), 60)));
    struct buffer columns = { .arena = reader->arena };
    add_visible_columns(reader, &columns, table->exposure, (struct sql_name){ 0 });
    wrap_table(reader, table, buffer_text(&columns), "");
}

/* Whether a list of values without a list of columns has a place for this one. */
static bool takes_positional_value(const struct reader *reader, const struct catalog_column *column)
{
    if (reader_in(reader, IN_TSQL))
        return !column->is_generated && !column->is_automatic;
    return !column->is_generated || !reader_in(reader, IN_SQLITE);
}

/* PostgreSQL takes fewer values than there are columns. */
static size_t count_values(const struct reader *reader, const struct sql_query *rows,
                           const struct sql_positional *positional)
{
    if (!reader_in(reader, IN_POSTGRES))
        return SIZE_MAX;
    if (rows == NULL)
        return positional->width > 0 ? positional->width : SIZE_MAX;
    if (rows->arms.first->row_width > 0)
        return rows->arms.first->row_width;
    return rows->columns.is_open || rows->columns.count == 0 ? SIZE_MAX : rows->columns.count;
}

static void name_inserted_columns(struct reader *reader, const struct sql_write *write,
                                  const struct sql_positional *positional)
{
    const struct exposure *exposure = write->target->exposure;
    struct buffer list = { .arena = reader->arena };
    size_t left = count_values(reader, write->rows, positional);
    for (size_t i = 0; i < exposure->columns.count && left > 0; i++) {
        if (!is_shown(&exposure->columns.items[i]) ||
            !takes_positional_value(reader, &exposure->table->columns[i]))
            continue;
        buffer_add_string(&list, list.length ? ", " : " (");
        add_quoted_name(reader, &list, exposure->columns.items[i].name);
        left--;
    }
    buffer_add_string(&list, ") ");
    reader_edit(reader, positional->values->start, positional->values->start, buffer_text(&list));
}

static void protect_target(struct binder *binder, const struct sql_write *write)
{
    if (write->target == NULL || !is_maskable(binder, write->target))
        return;
    if (write->replace != NULL && write->kind == WRITE_INSERT &&
        write->target->exposure->columns.has_masked)
        reader_deny(binder->reader, write->replace,
                    "REPLACE, which resets every column that it does not name, on this table,",
                    "Use an upsert (ON CONFLICT or ON DUPLICATE KEY), or an UPDATE.");
    LIST_EACH (positional, write->positionals)
        name_inserted_columns(binder->reader, write, positional);
}

/* Under a name that no table has, the server finds the CTE or fails. */
static void rename_doubtful_cte(struct reader *reader, const struct sql_source *use)
{
    struct sql_cte *cte = use->cte;
    struct buffer text = { .arena = reader->arena };
    buffer_printf(&text, " sluice_cte_%zu ", cte->index);
    if (!cte->is_renamed)
        reader_edit(reader, cte->token->start, cte->token->end,
                    text_of(arena_copy(reader->arena, buffer_text(&text))));
    cte->is_renamed = true;
    if (use->alias.first == NULL) {
        buffer_add_string(&text, "AS ");
        add_quoted_name(reader, &text, use->name);
    }
    reader_edit(reader, use->path.first->start, use->path.last->end, buffer_text(&text));
}

void apply_shields(struct binder *binder)
{
    struct reader *reader = binder->reader;
    bool has_shields = false;
    for (struct sql_source *table = reader->facts->tables; table; table = table->next_table) {
        has_shields |= table->shielded_at != NULL;
        if (table->shielded_at != NULL)
            shield_table(binder, table);
        else if (table->cte != NULL && table->cte->is_doubtful)
            rename_doubtful_cte(reader, table);
    }
    if (has_shields)
        adapt_names_to_shields(reader);
    LIST_EACH (write, reader->facts->writes)
        protect_target(binder, write);
}
