/* `sluice call`: one job, and its reply for a person to read. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "worker/commands/client.h"

/* How long a call waits before it asks the broker whether anyone is there, and then again. */
#define LOOK_FOR_WORKERS_NS (2 * NS_PER_SECOND)
#define ABSENCES_BEFORE_GIVING_UP 3

struct watch {
    struct invocation *invocation;
    int64_t next_look_ns;
    int absences;
};

static bool has_no_worker(const struct watch *watch)
{
    return watch->absences >= ABSENCES_BEFORE_GIVING_UP;
}

static bool is_abandoned(void *context)
{
    struct watch *watch = context;
    if (watch->next_look_ns != 0 && clock_now_ns() >= watch->next_look_ns) {
        struct arena *arena = arena_create(ARENA_UNBOUNDED);
        struct queue_report report;
        struct error error;
        bool is_absent = arena &&
                         queue_inspect(watch->invocation->links->queue, arena, &report, &error) &&
                         report.consumers == 0;
        arena_destroy(arena);
        watch->absences = is_absent ? watch->absences + 1 : 0;
        watch->next_look_ns = clock_now_ns() + LOOK_FOR_WORKERS_NS;
    }
    return has_no_worker(watch) || cli_wait_for_stop(0);
}

static void print_rows(struct arena *arena, const struct value *columns, const struct value *rows)
{
    struct name_list headings = { 0 };
    for (size_t i = 0; i < columns->count; i++) {
        const char *name = value_as_string(value_get(&columns->items[i], "name"));
        name_list_add(arena, &headings, name ? name : "?");
    }
    cli_print_table(arena, headings, rows);
}

static void print_lines(struct arena *arena, struct text text)
{
    struct buffer out = { .arena = arena };
    while (text.length > 0) {
        const char *end = memchr(text.data, '\n', text.length);
        struct text line = { text.data, end ? (size_t)(end - text.data) : text.length };
        buffer_add_printable(&out, line);
        buffer_add_char(&out, '\n');
        text = text_after(text, line.length + 1);
    }
    cli_print(buffer_text(&out));
}

static void print_figures(const struct value *reply, const struct value *result)
{
    const struct value *affected = value_get(result, "affected_rows"),
                       *count = value_get(result, "row_count");
    const struct value *total = value_get(result, "total_rows");
    if (value_is(affected, VALUE_NUMBER)) {
        printf("%s row%s %s%s\n", affected->text.data, text_is(affected->text, "1") ? "" : "s",
               value_is_true(value_get(result, "dry_run")) ? "would be affected" : "affected",
               value_is_true(value_get(reply, "replayed")) ? ", by an earlier job with this id"
                                                           : "");
    } else if (value_is(count, VALUE_NUMBER)) {
        bool has_total = value_is(total, VALUE_NUMBER);
        printf("(%s%s%s row%s%s)\n", count->text.data, has_total ? " of " : "",
               has_total ? total->text.data : "",
               text_is((has_total ? total : count)->text, "1") ? "" : "s",
               value_is_true(value_get(result, "truncated")) ? ", truncated" : "");
    }
}

static void print_result(struct arena *arena, const struct value *reply)
{
    const struct value *result = value_get(reply, "result");
    const struct value *columns = value_get(result, "columns"), *rows = value_get(result, "rows");
    const struct value *text = value_get(result, "text"),
                       *documents = value_get(result, "documents");
    if (value_is(text, VALUE_STRING)) {
        if (isatty(STDOUT_FILENO))
            print_lines(arena, text->text);
        else
            cli_print(text->text);
        if (value_is_true(value_get(result, "truncated")))
            (void)fprintf(stderr, "sluice: the result is truncated.\n");
        return;
    }
    if (value_is(columns, VALUE_ARRAY) && value_is(rows, VALUE_ARRAY))
        print_rows(arena, columns, rows);
    else if (value_is(documents, VALUE_ARRAY))
        for (size_t i = 0; i < documents->count; i++)
            cli_print_json(&documents->items[i]);
    else if (result != NULL && value_get(result, "affected_rows") == NULL) {
        struct buffer yaml = { .arena = arena };
        yaml_encode(&yaml, result);
        print_lines(arena, buffer_text(&yaml));
    }
    print_figures(reply, result);
}

static bool read_call(struct invocation *invocation, struct client_call *call,
                      struct value *version, struct error *error)
{
    *call = (struct client_call){
        .id = cli_option(invocation, "id"),
        .agent = cli_option(invocation, "agent"),
        .user = cli_option(invocation, "user"),
        .tool = invocation->arguments.items[0],
        .args = value_object(),
        .wait_ms = CLIENT_DEFAULT_WAIT_MS,
    };
    if (call->agent == NULL && cli_flag(invocation, "url-env"))
        call->agent = TRIAL_AGENT;
    if (call->agent == NULL)
        return error_set(error, ERROR_USAGE,
                         "Name the agent with --agent, or a database with --url-env.");
    *version = value_string(cli_option(invocation, "agent-version"));
    call->agent_version = version->kind == VALUE_NULL ? NULL : version;
    for (size_t i = 1; i < invocation->arguments.count; i++) {
        const char *name, *value;
        if (!cli_assignment(invocation->arena, invocation->arguments.items[i], &name, &value,
                            error))
            return false;
        value_put_string(invocation->arena, &call->args, name, value);
    }
    return cli_duration(invocation, "wait", &call->wait_ms, error);
}

static bool run_call(struct invocation *invocation, struct error *error)
{
    struct client_call call;
    struct value version;
    if (!read_call(invocation, &call, &version, error))
        return false;
    cli_catch_stop();
    struct client *client = client_open(invocation, error);
    if (client == NULL)
        return false;
    bool is_patient = cli_flag(invocation, "wait") || cli_flag(invocation, "url-env");
    struct watch watch = { invocation, is_patient ? 0 : clock_now_ns() + LOOK_FOR_WORKERS_NS / 2 };
    call.is_abandoned = is_abandoned;
    call.context = &watch;
    struct client_reply reply;
    bool is_answered = client_call(client, invocation->arena, &call, &reply, error);
    client_close(client);
    if (!is_answered && has_no_worker(&watch)) {
        error_set(error, ERROR_NO_WORKER,
                  "No worker answered: none is reading %s.jobs. The job was withdrawn.",
                  invocation->links->config->queue.prefix);
        return error_hint(error, "Start one with `sluice worker`, or give --wait to wait for one.");
    }
    if (!is_answered)
        return false;

    invocation->failed = !value_is_true(value_get(&reply.value, "ok"));
    if (invocation->json)
        printf("%s\n", reply.json.data);
    else if (invocation->failed)
        return client_reply_error(&reply, error);
    else
        print_result(invocation->arena, &reply.value);
    return true;
}

static const struct cli_option call_options[] = {
    { "agent", "NAME", "The agent that calls" },
    { "user", "NAME", "The end user" },
    { "url-env", "NAME",
      "Needs no broker or worker: read the database whose URL is in this variable" },
    { "id", "ID", "The job's id, to send a write again. Default: a new one" },
    { "agent-version", "N", "The agent's version. Default: the latest" },
    { "wait", "TIME", "The job's deadline. Default: 65s, or 5s when no worker runs" },
    { 0 },
};

const struct command call_commands[] = {
    { .name = "call",
      .usage = "--agent NAME TOOL [NAME=VALUE…]",
      .summary = "Send one job and print its reply",
      .examples =
          "sluice call --agent reporter sql_query database=shop query='SELECT * FROM orders' "
          "limit=5\n"
          "sluice call --agent reporter sql_query query='SELECT $1::int + 1' params='[41]' --json\n"
          "sluice call --url-env DATABASE_URL sql_list_tables\n",
      .options = call_options,
      .least_arguments = 1,
      .most_arguments = SIZE_MAX,
      .run = run_call },
    { 0 },
};
