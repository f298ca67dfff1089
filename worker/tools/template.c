#include "worker/tools/template.h"

#include "worker/tools/sql.h"
#include "worker/tools/trail.h"

/* Arguments are read leniently, so each type takes the reader's nearest rule. */
static enum argument_type argument_type_of(enum type_class type)
{
    switch (type) {
    case TYPE_BOOLEAN:
        return ARGUMENT_FLAG;
    case TYPE_ARRAY:
        return ARGUMENT_ARRAY;
    default:
        return ARGUMENT_ANY;
    }
}

const struct tool *template_row(struct arena *arena, const struct template_policy *template)
{
    struct tool *row = ARENA_NEW(arena, struct tool);
    struct argument *next = arena_array(arena, template->parameter_count + 1, sizeof *next);
    if (row == NULL || next == NULL)
        return NULL;
    *row =
        (struct tool){ "template",        template->description, NEED_READ,           SQL_ENGINES,
                       .may_write = true, .arguments = next,     .run = template_tool };
    for (size_t i = 0; i < template->parameter_count; i++) {
        const struct template_parameter *parameter = &template->parameters[i];
        if (!parameter->from_user)
            *next++ = (struct argument){ parameter->name, argument_type_of(parameter->type),
                                         .required = parameter->fallback == NULL };
    }
    return row;
}

bool template_is_usable(struct arena *arena, const struct caller *caller, const struct grant *grant,
                        const struct template_policy *template, bool *writes)
{
    if (template->database != grant->database || tool_find_fixed(template->name) != NULL ||
        !access_is_open(caller, grant) || !grant_covers_tool(grant, template->name, 0))
        return false;
    for (size_t i = 0; i < template->parameter_count; i++) {
        if (template->parameters[i].from_user && caller->user == NULL)
            return false;
    }
    struct verdict verdict = { 0 };
    struct error refusal;
    if (!guard_check_text(arena, template->database, text_of(template->statement), GUARD_WRITES,
                          &verdict, &refusal))
        return false;
    *writes = verdict.effect != SQL_READS;
    return access_check(caller, grant, NEED_READ | (*writes ? NEED_WRITE : 0), &refusal);
}

static bool is_allowed(struct arena *arena, const struct template_parameter *declared,
                       const struct parameter *given)
{
    for (size_t i = 0; i < declared->choices->count; i++) {
        struct parameter choice;
        struct error refusal;
        if (sql_parameter(arena, &declared->choices->items[i], declared->type, declared->name,
                          &choice, &refusal) &&
            value_equals(&choice.value, &given->value))
            return true;
    }
    return false;
}

static bool bind_parameter(struct call *call, const struct template_parameter *declared,
                           struct parameter *parameter, struct error *error)
{
    if (declared->from_user && call->caller.user == NULL) {
        error_set(error, ERROR_ACCESS_DENIED, "%s acts for an end user, and the job names none.",
                  call->job->tool);
        return error_hint(error, "The orchestrator must set the job's `user`.");
    }
    struct value user = value_string(call->caller.user);
    const struct value *given = declared->from_user ? &user : call_argument(call, declared->name);
    if (!sql_parameter(call->arena, given ? given : declared->fallback, declared->type,
                       declared->name, parameter, error))
        return false;
    if (given == NULL || declared->choices == NULL || is_allowed(call->arena, declared, parameter))
        return true;
    return error_set(error, ERROR_BAD_ARGS, "%s must be one of %.*s.", declared->name,
                     TEXT_ARGS(json_text(call->arena, declared->choices)));
}

bool template_tool(struct call *call, struct error *error)
{
    const struct template_policy *template = call->match.template;
    call_note_shape(call, text_of(template->statement));
    struct parameter *parameters =
        arena_array(call->arena, template->parameter_count + 1, sizeof *parameters);
    if (parameters == NULL)
        return error_out_of_memory(error);
    for (size_t i = 0; i < template->parameter_count; i++) {
        if (!bind_parameter(call, &template->parameters[i], &parameters[i], error))
            return false;
    }
    /* A parameter named `limit` or `dryRun` must not act as the option of that name. */
    call->args = value_object();
    struct sql_request request = { .text = text_of(template->statement),
                                   .parameters = parameters,
                                   .parameter_count = template->parameter_count,
                                   .mode = GUARD_WRITES };
    return sql_run(call, &request, error);
}
