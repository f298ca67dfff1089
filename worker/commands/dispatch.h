/* From a command line to the command that serves it. */
#ifndef SLUICE_WORKER_COMMANDS_DISPATCH_H
#define SLUICE_WORKER_COMMANDS_DISPATCH_H

#include "base/text.h"

/* Returns the exit status. */
int dispatch_command(struct name_list words);

#endif
