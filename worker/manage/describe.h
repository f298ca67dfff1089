/* Databases as results show them. All is copied into the errand's arena. */
#ifndef SLUICE_WORKER_MANAGE_DESCRIBE_H
#define SLUICE_WORKER_MANAGE_DESCRIBE_H

#include "worker/manage/errand.h"
#include "worker/manage/probe.h"

struct value describe_string(struct arena *arena, const char *string_or_null);
/* Its settings with their defaults, and the agents that have it. Never its login or `url`. */
struct value describe_database(struct arena *arena, const struct policy *policy,
                               const struct database_policy *database);
struct name_list describe_agents_of(struct arena *arena, const struct policy *policy,
                                    const char *key);

/* These add to the result: host, port and database; then server, superuser and tables. */
bool describe_place(struct errand *errand, const struct database_policy *database,
                    const struct login *login, struct error *error);
void describe_findings(struct errand *errand, const struct visibility *visibility);

#endif
