/* Whether the filter of an update or a delete chooses among documents at all. */
#include "policy/mongo/tree.h"

/* Looking for opposites compares each pair. */
#define MAX_PAIRED_BRANCHES 32

/* In this order, so that "and" is the least of its parts and "or" the greatest. */
enum truth { NEVER, BY_FIELDS, BY_CONSTANTS, ALWAYS };

static enum truth both(enum truth a, enum truth b)
{
    return a < b ? a : b;
}

static enum truth either(enum truth a, enum truth b)
{
    return a > b ? a : b;
}

static enum truth opposite(enum truth truth)
{
    return truth == NEVER ? ALWAYS : truth == ALWAYS ? NEVER : truth;
}

static bool is_false(const struct value *value)
{
    return value->kind == VALUE_NULL || (value->kind == VALUE_BOOL && !value->boolean) ||
           (value->kind == VALUE_NUMBER && text_is(value->text, "0"));
}

static bool names_a_field(const struct value *expression)
{
    /* Whatever the path, reading it could see a mask of everything. */
    const char *everything = "";
    return expression_sees_masks((struct name_list){ &everything, 1 }, expression);
}

static bool holds_only_nulls(const struct value *list)
{
    for (size_t i = 0; list->kind == VALUE_ARRAY && i < list->count; i++) {
        if (list->items[i].kind != VALUE_NULL)
            return false;
    }
    return list->kind == VALUE_ARRAY;
}

static bool is_id_and_null(const struct value *first, const struct value *second)
{
    return first->kind == VALUE_STRING && text_is(first->text, "$_id") &&
           second->kind == VALUE_NULL;
}

static enum truth judge_expression(const struct value *expression)
{
    const struct member *call = only_member(expression);
    if (call == NULL || !is_operator(call->key))
        return expression->kind == VALUE_STRING && names_a_field(expression) &&
                       !key_is_one_of(expression->text, KEYS("$$ROOT", "$$CURRENT", "$_id"))
                   ? BY_FIELDS
                   : BY_CONSTANTS;
    bool is_list = call->value.kind == VALUE_ARRAY;
    const struct value *operands = is_list ? call->value.items : &call->value;
    size_t count = is_list ? call->value.count : 1;
    if (text_is(call->key, "$not") && count == 1)
        return opposite(judge_expression(operands));
    if (is_logical(call->key)) {
        bool is_and = text_is(call->key, "$and");
        enum truth truth = is_and ? ALWAYS : NEVER;
        for (size_t i = 0; i < count; i++)
            truth = (is_and ? both : either)(truth, judge_expression(&operands[i]));
        return truth;
    }
    if (count == 2 &&
        key_is_one_of(call->key, KEYS("$eq", "$ne", "$lt", "$lte", "$gt", "$gte", "$cmp")) &&
        (value_equals(&operands[0], &operands[1]) || is_id_and_null(&operands[0], &operands[1]) ||
         is_id_and_null(&operands[1], &operands[0])))
        return BY_CONSTANTS;
    return names_a_field(expression) ? BY_FIELDS : BY_CONSTANTS;
}

static enum truth judge_field(struct text path, const struct value *test);

/* Every document has an _id, and in practice none has a null one. */
static enum truth judge_operator(struct text path, const struct member *test)
{
    bool is_id = text_is(path, "_id");
    const struct value *operand = &test->value;
    bool is_empty_list = holds_only_nulls(operand) && (is_id || operand->count == 0);
    if (text_is(test->key, "$not"))
        return opposite(judge_field(path, operand));
    if (is_id && text_is(test->key, "$exists"))
        return is_false(operand) ? NEVER : ALWAYS;
    if (key_is_one_of(test->key, KEYS("$in", "$eq")) &&
        (text_is(test->key, "$in") ? is_empty_list : is_id && operand->kind == VALUE_NULL))
        return NEVER;
    if ((text_is(test->key, "$nin") && is_empty_list) ||
        (is_id && text_is(test->key, "$ne") && operand->kind == VALUE_NULL) ||
        (text_starts_with(test->key, "$gt") && value_get(operand, "$minKey")) ||
        (text_starts_with(test->key, "$lt") && value_get(operand, "$maxKey")))
        return ALWAYS;
    return BY_FIELDS;
}

static enum truth judge_field(struct text path, const struct value *test)
{
    if (test->kind != VALUE_OBJECT || test->count == 0 || !is_operator(test->members[0].key))
        return judge_operator(path, &(struct member){ TEXT("$eq"), *test });
    enum truth truth = ALWAYS;
    for (size_t i = 0; i < test->count; i++)
        truth = both(truth, judge_operator(path, &test->members[i]));
    return truth;
}

/* Whether the second test of one field passes whatever the first does not. */
static bool negates(const struct value *first, const struct value *second)
{
    const struct member *a = only_member(first), *b = only_member(second);
    if (b == NULL)
        return false;
    if (text_is(b->key, "$not"))
        return value_equals(first, &b->value);
    if (text_is(b->key, "$ne"))
        return value_equals(a && text_is(a->key, "$eq") ? &a->value : first, &b->value);
    if (a != NULL && text_is(a->key, "$exists") && text_is(b->key, "$exists"))
        return is_false(&a->value) != is_false(&b->value);
    return a != NULL && text_is(a->key, "$in") && text_is(b->key, "$nin") &&
           value_equals(&a->value, &b->value);
}

static bool has_opposite_branches(const struct value *branches)
{
    for (size_t i = 0; branches->count <= MAX_PAIRED_BRANCHES && i < branches->count; i++) {
        const struct member *a = only_member(&branches->items[i]);
        for (size_t j = 0; a != NULL && j < branches->count; j++) {
            const struct member *b = only_member(&branches->items[j]);
            if (b != NULL && text_equals(a->key, b->key) && negates(&a->value, &b->value))
                return true;
        }
    }
    return false;
}

static enum truth judge_filter(const struct value *filter);

static enum truth judge_logical(struct text key, const struct value *branches)
{
    bool is_and = text_is(key, "$and");
    if (branches->kind != VALUE_ARRAY || branches->count == 0)
        return BY_CONSTANTS;
    enum truth truth = is_and || has_opposite_branches(branches) ? ALWAYS : NEVER;
    /* Under $nor a constant branch may well be false, so a branch on fields still decides. */
    bool has_field_branch = false;
    for (size_t i = 0; i < branches->count; i++) {
        enum truth branch = judge_filter(&branches->items[i]);
        has_field_branch |= branch == BY_FIELDS;
        truth = (is_and ? both : either)(truth, branch);
    }
    if (!text_is(key, "$nor"))
        return truth;
    return truth == BY_CONSTANTS && has_field_branch ? BY_FIELDS : opposite(truth);
}

static enum truth judge_condition(const struct member *condition)
{
    if (!is_operator(condition->key))
        return judge_field(condition->key, &condition->value);
    if (is_logical(condition->key))
        return judge_logical(condition->key, &condition->value);
    if (text_is(condition->key, "$expr"))
        return judge_expression(&condition->value);
    bool is_schema_of_fields =
        text_is(condition->key, "$jsonSchema") &&
        (value_get(&condition->value, "required") || value_get(&condition->value, "properties"));
    return is_schema_of_fields || text_is(condition->key, "$text") ? BY_FIELDS : BY_CONSTANTS;
}

static enum truth judge_filter(const struct value *filter)
{
    enum truth truth = ALWAYS;
    for (size_t i = 0; value_is(filter, VALUE_OBJECT) && i < filter->count; i++)
        truth = both(truth, judge_condition(&filter->members[i]));
    return truth;
}

bool filter_restricts(const struct value *filter)
{
    return judge_filter(filter) <= BY_FIELDS;
}
