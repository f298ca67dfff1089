/* The one way in which the policy changes: read, edit, validate, store, announce, audit, wait. */
#ifndef SLUICE_WORKER_MANAGE_CHANGE_H
#define SLUICE_WORKER_MANAGE_CHANGE_H

#include "worker/manage/errand.h"

struct change {
    const char *action; /* for the audit record, such as "db add" */
    /* Edits a copy of the document. It runs again when another edit came in between. */
    bool (*edit)(struct errand *errand, const struct policy *before, struct value *document,
                 const void *context, struct error *error);
    const void *context;
    /* The document starts as errand->document, and the stored one need not be valid. */
    bool replaces_all;
    bool is_dry_run;
};

/* Returns, once it holds on every worker, the new policy, which the caller releases. Adds
 * `changes` and `policy_version` to the result. */
struct policy *change_policy(struct errand *errand, const struct change *change,
                             struct error *error);

/* Parses a text made from the request, whose faults are therefore ERROR_USAGE. */
struct policy *change_parse_draft(struct errand *errand, struct text text, struct error *error);

/* The object under `key`, which is made if there is none. NULL in, or no memory, is NULL out.
 * It is good until its parent next grows. */
struct value *document_section(struct arena *arena, struct value *parent, const char *key);
/* Sets each member of `settings` in `entry`. A null one is removed. */
void document_merge(struct arena *arena, struct value *entry, const struct value *settings);

#endif
