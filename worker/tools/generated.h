/* Generated tools: `<database>_<table>_<action>`, for each visible table or collection. */
#ifndef SLUICE_WORKER_TOOLS_GENERATED_H
#define SLUICE_WORKER_TOOLS_GENERATED_H

#include "worker/tools/call.h"

#define MAX_TOOL_NAME_LENGTH 64

enum action { ACTION_READ, ACTION_COUNT, ACTION_CREATE, ACTION_UPDATE, ACTION_DELETE };
#define ACTION_KINDS (ACTION_DELETE + 1)

/* Both are indexed by action. */
extern const char *const action_names[ACTION_KINDS];
extern const struct tool generated_tools[ACTION_KINDS];

struct generated_name {
    struct text database_key;
    struct text stem; /* stands for the table */
    enum action action;
};

/* False when the name does not have a generated tool's form. */
bool generated_name_split(const char *name, struct generated_name *parts);

bool generated_tool(struct call *call, struct error *error);

#endif
