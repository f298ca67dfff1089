/* sluice apply FILE */
#include "base/file.h"
#include "worker/commands/managing.h"

static bool run_apply(struct invocation *invocation, struct error *error)
{
    struct errand errand = managing_errand(invocation);
    const char *path = invocation->arguments.items[0];
    bool is_piped = strcmp(path, "-") == 0;
    errand.document_name = is_piped ? "standard input" : path;
    value_put(errand.arena, &errand.input, "dry_run", value_bool(cli_flag(invocation, "dry-run")));
    return (is_piped ? managing_read_input(errand.arena, MAX_POLICY_BYTES, &errand.document, error)
                     : file_read(errand.arena, path, MAX_POLICY_BYTES, &errand.document, error)) &&
           managing_run(invocation, &errand, policy_apply, managing_print_changes, error);
}

static const struct cli_option options[] = {
    { "dry-run", NULL, "Validate and show the difference; store nothing" },
    { ACTOR_OPTION },
    { 0 },
};

const struct command apply_commands[] = {
    { "apply", "FILE", "Validate a whole policy, show what differs, and store it",
      "sluice apply policy.yaml --dry-run\ngit show main:policy.yaml | sluice apply -", options, 1,
      1, run_apply },
    { 0 },
};
