/* An UPDATE, a DELETE or a MERGE must have a condition that picks rows of its target. */
#include "base/number.h"
#include "policy/sql/rules.h"

#define MAX_PAIRED_OPERANDS 16

/* What a condition does to the target's rows. */
enum reach { REACHES_ALL, REACHES_SOME, REACHES_NONE };

struct judge {
    struct reader *reader;
    bool are_names_bound;
};

static bool are_same_tokens(const struct judge *judge, struct span a, struct span b)
{
    if (a.end - a.first != b.end - b.first)
        return false;
    for (const struct token *x = a.first, *y = b.first; x < a.end; x++, y++) {
        reader_spend(judge->reader, 1);
        bool is_same = x->code == y->code &&
                       text_equals(token_text(judge->reader, x), token_text(judge->reader, y));
        if (x->code >= TOKEN_QUOTED_NAME && y->code >= TOKEN_QUOTED_NAME)
            is_same = names_match(judge->reader->dialect, x->name, y->name);
        if (!is_same || (x->code == TOKEN_PARAMETER && x->link != y->link))
            return false;
    }
    return true;
}

/* Whether they differ only in how their columns are qualified. */
static bool are_same_once_bound(const struct judge *judge, const struct sql_condition *a,
                                const struct sql_condition *b)
{
    struct sql_reference *const *references = judge->reader->facts->references;
    uint32_t count = a->references.end - a->references.first;
    struct span rest_a = a->text, rest_b = b->text;
    if (count != b->references.end - b->references.first)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        const struct sql_reference *x = references[a->references.first + i];
        const struct sql_reference *y = references[b->references.first + i];
        reader_spend(judge->reader, 1);
        if (x->kind != REFERENCE_COLUMN || y->kind != REFERENCE_COLUMN || x->source == NULL ||
            x->source != y->source ||
            !names_match(judge->reader->dialect, x->path.name, y->path.name) ||
            !are_same_tokens(judge, (struct span){ rest_a.first, x->path.first },
                             (struct span){ rest_b.first, y->path.first }))
            return false;
        rest_a.first = x->path.last + 1;
        rest_b.first = y->path.last + 1;
    }
    return are_same_tokens(judge, rest_a, rest_b);
}

static bool are_same(const struct judge *judge, const struct sql_condition *a,
                     const struct sql_condition *b)
{
    return are_same_tokens(judge, a->text, b->text) ||
           (judge->are_names_bound && are_same_once_bound(judge, a, b));
}

/* The text of a literal that is all of the operand, or an empty one. */
static struct text literal_of(const struct judge *judge, const struct sql_condition *operand,
                              int code)
{
    const struct token *token = operand->text.first;
    if (operand->text.end != token + 1 || token->code != code)
        return TEXT("");
    return token_text(judge->reader, token);
}

static bool consists_of(struct text text, const char *characters)
{
    for (size_t i = 0; i < text.length; i++) {
        if (strchr(characters, text.data[i]) == NULL)
            return false;
    }
    return text.length > 0;
}

static enum truth truth_of_literal(const struct judge *judge, const struct sql_condition *operand)
{
    struct text number = literal_of(judge, operand, TOKEN_NUMBER);
    if (literal_of(judge, operand, KW_FALSE).length > 0 || text_is(number, "0"))
        return TRUTH_NEVER;
    if (literal_of(judge, operand, KW_TRUE).length > 0 || text_is(number, "1"))
        return TRUTH_ALWAYS;
    return TRUTH_UNKNOWN;
}

/* Sets how one constant stands to another, where that is the same on every engine. */
static bool order_constants(const struct judge *judge, const struct sql_condition *test, int *order)
{
    const struct sql_condition *left = test->operands.first, *right = left->next;
    uint64_t x, y;
    if (number_to_uint64(literal_of(judge, left, TOKEN_NUMBER), &x) &&
        number_to_uint64(literal_of(judge, right, TOKEN_NUMBER), &y)) {
        *order = (x > y) - (x < y);
        return true;
    }
    struct text a = literal_of(judge, left, TOKEN_STRING),
                b = literal_of(judge, right, TOKEN_STRING);
    const char *plain = "'abcdefghijklmnopqrstuvwxyz";
    *order = !text_equals(a, b);
    return test->comparison <= COMPARE_UNEQUAL && consists_of(a, plain) && consists_of(b, plain) &&
           a.data[0] == '\'' && b.data[0] == '\'';
}

static enum truth truth_of_order(const struct judge *judge, const struct sql_condition *test,
                                 int order)
{
    struct text mark = token_text(judge->reader, test->operands.first->text.end);
    bool holds;
    if (test->comparison <= COMPARE_UNEQUAL)
        holds = (order == 0) == (test->comparison == COMPARE_EQUAL);
    else if (text_is(mark, "<") || text_is(mark, "<="))
        holds = order < 0 || (order == 0 && test->comparison == COMPARE_OR_EQUAL);
    else if (text_is(mark, ">") || text_is(mark, ">="))
        holds = order > 0 || (order == 0 && test->comparison == COMPARE_OR_EQUAL);
    else
        return TRUTH_UNKNOWN;
    return holds ? TRUTH_ALWAYS : TRUTH_NEVER;
}

static enum truth truth_of_comparison(const struct judge *judge, const struct sql_condition *test)
{
    const struct sql_condition *left = test->operands.first, *right = left->next;
    bool holds_for_equals =
        test->comparison != COMPARE_UNEQUAL && test->comparison != COMPARE_STRICTLY;
    if (are_same(judge, left, right) && (right->next == NULL || are_same(judge, left, right->next)))
        return holds_for_equals ? TRUTH_ALWAYS : TRUTH_NEVER;
    struct text pattern = literal_of(judge, right, TOKEN_STRING);
    if (test->comparison == COMPARE_LIKE && pattern.length > 2 &&
        consists_of((struct text){ pattern.data + 1, pattern.length - 2 }, "%"))
        return TRUTH_ALWAYS;
    int order;
    if (order_constants(judge, test, &order))
        return truth_of_order(judge, test, order);
    enum truth x = truth_of_literal(judge, left), y = truth_of_literal(judge, right);
    if (x == TRUTH_UNKNOWN || y == TRUTH_UNKNOWN || test->comparison > COMPARE_UNEQUAL)
        return TRUTH_UNKNOWN;
    return (x == y) == holds_for_equals ? TRUTH_ALWAYS : TRUTH_NEVER;
}

static bool names_target(const struct judge *judge, struct reference_range range)
{
    reader_spend(judge->reader, range.end - range.first);
    for (uint32_t i = range.first; i < range.end; i++) {
        const struct sql_source *source = judge->reader->facts->references[i]->source;
        if (!judge->are_names_bound || (source != NULL && source->is_linked))
            return true;
    }
    return false;
}

/* Whether one holds exactly where the other does not, as `a = 1` and `a <> 1` do. */
static bool are_opposites(const struct judge *judge, const struct sql_condition *a,
                          const struct sql_condition *b)
{
    bool differ = (a->kind == CONDITION_NOT) != (b->kind == CONDITION_NOT);
    a = a->kind == CONDITION_NOT ? a->operands.first : a;
    b = b->kind == CONDITION_NOT ? b->operands.first : b;
    if (a->kind != CONDITION_COMPARISON || b->kind != CONDITION_COMPARISON)
        return differ && are_same(judge, a, b);
    const struct sql_condition *x = a->operands.first, *y = b->operands.first;
    if (x->next->next != NULL || y->next->next != NULL)
        return differ && are_same(judge, a, b);
    bool is_swapped =
        a->comparison != COMPARE_LIKE && are_same(judge, x, y->next) && are_same(judge, x->next, y);
    if (!is_swapped && (!are_same(judge, x, y) || !are_same(judge, x->next, y->next)))
        return false;
    const char *sql = judge->reader->facts->sql.data;
    bool point_apart = (sql[x->text.end->start] != sql[y->text.end->start]) != is_swapped;
    if (a->comparison == b->comparison)
        return differ &&
               (a->comparison < COMPARE_OR_EQUAL || a->comparison == COMPARE_LIKE || !point_apart);
    int pair = 1 << a->comparison | 1 << b->comparison;
    return !differ && (pair == (1 << COMPARE_EQUAL | 1 << COMPARE_UNEQUAL) ||
                       (pair == (1 << COMPARE_OR_EQUAL | 1 << COMPARE_STRICTLY) && point_apart));
}

static bool has_opposites(const struct judge *judge, const struct sql_condition *list)
{
    LIST_EACH (a, list->operands) {
        const struct sql_condition *b = a->next;
        for (int i = 0; b != NULL && i < MAX_PAIRED_OPERANDS; i++, b = b->next) {
            if (are_opposites(judge, a, b))
                return true;
        }
    }
    return false;
}

static enum reach reach_of(const struct judge *judge, const struct sql_condition *condition,
                           bool is_negated);

static enum reach reach_of_list(const struct judge *judge, const struct sql_condition *list,
                                bool is_negated)
{
    bool has[REACHES_NONE + 1] = { false };
    LIST_EACH (operand, list->operands)
        has[reach_of(judge, operand, is_negated)] = true;
    bool needs_all = (list->kind == CONDITION_AND) != is_negated;
    if (!needs_all && (has[REACHES_ALL] || has_opposites(judge, list)))
        return REACHES_ALL;
    return has[REACHES_SOME] ? REACHES_SOME : has[REACHES_NONE] ? REACHES_NONE : REACHES_ALL;
}

static enum reach reach_of_test(const struct judge *judge, const struct sql_condition *test,
                                bool is_negated)
{
    enum truth truth = truth_of_literal(judge, test);
    if (test->kind == CONDITION_COMPARISON) {
        /* `(condition) = TRUE` is that condition. */
        const struct sql_condition *left = test->operands.first;
        enum truth compared = truth_of_literal(judge, left->next);
        if (left->kind != CONDITION_OTHER && compared != TRUTH_UNKNOWN &&
            test->comparison <= COMPARE_UNEQUAL)
            return reach_of(judge, left,
                            is_negated ^ (compared == TRUTH_NEVER) ^
                                (test->comparison == COMPARE_UNEQUAL));
        truth = truth_of_comparison(judge, test);
    }
    if (truth != TRUTH_UNKNOWN)
        return (truth == TRUTH_ALWAYS) != is_negated ? REACHES_ALL : REACHES_NONE;
    return names_target(judge, test->references) ? REACHES_SOME : REACHES_ALL;
}

static enum reach reach_of(const struct judge *judge, const struct sql_condition *condition,
                           bool is_negated)
{
    reader_descend(judge->reader);
    enum reach reach;
    if (condition->kind == CONDITION_NOT)
        reach = reach_of(judge, condition->operands.first, !is_negated);
    else if (condition->kind >= CONDITION_AND)
        reach = reach_of_list(judge, condition, is_negated);
    else
        reach = reach_of_test(judge, condition, is_negated);
    reader_ascend(judge->reader);
    return reach;
}

static bool link(struct sql_source *source)
{
    bool is_new = source != NULL && !source->is_linked;
    if (is_new)
        source->is_linked = true;
    return is_new;
}

/* Each part of an ON that names a linked table links the others that it names. */
static bool link_by_condition(const struct judge *judge, const struct sql_condition *condition)
{
    bool changed = false;
    if (condition->kind == CONDITION_AND) {
        LIST_EACH (operand, condition->operands)
            changed |= link_by_condition(judge, operand);
    } else if (reach_of(judge, condition, false) == REACHES_SOME) {
        for (uint32_t i = condition->references.first; i < condition->references.end; i++)
            changed |= link(judge->reader->facts->references[i]->source);
    }
    return changed;
}

static bool link_by_names(const struct judge *judge, const struct sql_join *join)
{
    bool touches_linked = false, changed = false;
    for (struct sql_source *source = join->first; source != join->last->next;
         source = source->next) {
        reader_spend(judge->reader, 1);
        touches_linked |= source->is_linked;
    }
    for (struct sql_source *source = join->first; touches_linked && source != join->last->next;
         source = source->next)
        changed |= link(source);
    return changed;
}

static void link_joined_tables(const struct judge *judge, const struct sql_scope *scope)
{
    for (bool changed = true; changed;) {
        changed = false;
        LIST_EACH (join, scope->joins) {
            reader_spend(judge->reader, 1);
            if (join->condition != NULL)
                changed |= link_by_condition(judge, join->condition);
            else if (join->natural != NULL || join->using.end > join->using.first)
                changed |= link_by_names(judge, join);
        }
    }
}

static void check_reach(const struct judge *judge, const struct sql_write *write)
{
    if (reach_of(judge, write->condition, false) == REACHES_SOME)
        return;
    /* A misspelt column is the better complaint. */
    struct reference_range range = write->condition->references;
    for (uint32_t i = range.first; judge->are_names_bound && i < range.end; i++) {
        const struct sql_reference *column = judge->reader->facts->references[i];
        if (column->is_unknown)
            reader_fail_unknown(judge->reader, CAUSE_UNKNOWN_COLUMN, &column->path);
    }
    reader_fail(
        judge->reader, ERROR_WHERE_REQUIRED, write->condition->text.first,
        "Name the rows with a condition on the table's own columns, such as its key.",
        "The %s of this %s is always true, or does not depend on the table that it changes.",
        write->kind == WRITE_MERGE ? "ON condition" : "WHERE clause", write->verb_name);
}

static void check_each_target(const struct judge *judge, const struct sql_write *write)
{
    struct sql_facts *facts = judge->reader->facts;
    LIST_EACH (target, write->scope->sources) {
        if (!target->is_target)
            continue;
        reader_spend(judge->reader, facts->reference_count / 16);
        for (size_t i = 0; i < facts->reference_count; i++) {
            if (facts->references[i]->source != NULL)
                facts->references[i]->source->is_linked = false;
        }
        LIST_EACH (source, write->scope->sources)
            source->is_linked = source == target;
        link_joined_tables(judge, write->scope);
        check_reach(judge, write);
    }
}

void check_conditions(struct reader *reader, bool are_names_bound)
{
    struct judge judge = { reader, are_names_bound };
    LIST_EACH (write, reader->facts->writes) {
        if (!write->needs_condition)
            continue;
        if (write->condition == NULL)
            reader_fail(reader, ERROR_WHERE_REQUIRED, write->verb,
                        write->kind == WRITE_DELETE ? "Name the rows to delete."
                                                    : "Name the rows to update.",
                        "%s has no WHERE clause.", write->verb_name);
        if (are_names_bound)
            check_each_target(&judge, write);
        else
            check_reach(&judge, write);
    }
}
