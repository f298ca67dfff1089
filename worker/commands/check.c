/* sluice check */
#include "engines/pool.h"
#include "worker/commands/managing.h"
#include "worker/manage/checkup.h"

static void print_finding(struct arena *arena, const struct value *finding)
{
    const struct value *failure = value_get(finding, "error");
    const struct value *warnings = value_get(finding, "warnings");
    const char *name = managing_show(arena, value_get(finding, "name"));
    if (failure != NULL) {
        managing_say(arena, "FAIL  %s: %s: %s", name,
                     managing_show(arena, value_get(failure, "code")),
                     managing_show(arena, value_get(failure, "message")));
        managing_say(arena, "      %s", managing_show(arena, value_get(failure, "hint")));
    } else {
        managing_say(arena, "%s  %s: %s", warnings->count > 0 ? "warn" : "ok  ", name,
                     managing_show(arena, value_get(finding, "detail")));
    }
    for (size_t i = 0; i < warnings->count; i++)
        managing_say(arena, "      %s", managing_show(arena, &warnings->items[i]));
}

static bool run_check(struct invocation *invocation, struct error *error)
{
    struct arena *arena = invocation->arena;
    struct value findings;
    engines_start();
    struct links *links = cli_links(invocation, error);
    bool is_checked = links != NULL && checkup_run(links, arena, &findings, error);
    engines_stop();
    if (!is_checked)
        return false;
    for (size_t i = 0; i < findings.count; i++) {
        const struct value *finding = &findings.items[i];
        invocation->failed |=
            !value_is_true(value_get(finding, "ok")) ||
            (cli_flag(invocation, "strict") && value_get(finding, "warnings")->count > 0);
        if (!invocation->json)
            print_finding(arena, finding);
    }
    if (invocation->json) {
        struct value result = value_object();
        value_put(arena, &result, "ok", value_bool(!invocation->failed));
        value_put(arena, &result, "checks", findings);
        cli_print_json(&result);
    }
    return true;
}

static const struct cli_option options[] = { { "strict", NULL, "Fail on a warning too" }, { 0 } };

const struct command check_commands[] = {
    { "check", "", "Validate the configuration, and try the broker, Vault and each database",
      "sluice check\nsluice check --strict --json", options, 0, 0, run_check },
    { 0 },
};
