/* Finds what a policy means to offer agents, and cannot. */
#ifndef SLUICE_WORKER_MANAGE_OFFERS_H
#define SLUICE_WORKER_MANAGE_OFFERS_H

#include "policy/visibility.h"

/* False when the template could never run, whatever its database holds. */
bool offers_check_template(struct arena *arena, const struct template_policy *template,
                           struct error *error);
/* Adds a sentence for each template that names what this database hides or lacks, and for each
 * name in a grant's `tools` that is no tool of it. */
void offers_add_warnings(struct arena *arena, const struct policy *policy,
                         const struct database_policy *database,
                         const struct visibility *visibility, struct name_list *warnings);

#endif
