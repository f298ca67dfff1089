/* The list of commands, and --help. */
#ifndef SLUICE_WORKER_COMMANDS_HELP_H
#define SLUICE_WORKER_COMMANDS_HELP_H

#include "worker/commands/cli.h"

/* What every command takes. */
extern const struct cli_option common_options[];

/* Every command in turn, then NULL. */
const struct command *command_at(size_t position);

/* The commands that start with `group`, such as "db"; all of them for "". */
void help_print_commands(const char *group);
void help_print_command(const struct command *command);

#endif
