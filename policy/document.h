/* Reads and validates the parts of a policy document. */
#ifndef SLUICE_POLICY_DOCUMENT_H
#define SLUICE_POLICY_DOCUMENT_H

#include "base/settings.h"
#include "policy/policy.h"

/* Fills the policy from policy->document. */
bool document_read(const struct settings_reader *reader, struct policy *policy,
                   struct error *error);

/* Each reads one entry of its section. Databases come first, since the others name them. */
bool document_read_database(const struct settings_reader *reader, struct policy *policy,
                            const struct member *entry, struct error *error);
bool document_read_agent(const struct settings_reader *reader, struct policy *policy,
                         const struct member *entry, struct error *error);
bool document_read_template(const struct settings_reader *reader, struct policy *policy,
                            const struct member *entry, struct error *error);

/* Fails unless `value` is a mapping or absent. `what` is its path. */
bool document_expect_mapping(const struct settings_reader *reader, const struct value *value,
                             const char *what, struct error *error);
/* The database that `user` names at `line`. */
const struct database_policy *document_find_database(const struct settings_reader *reader,
                                                     const struct policy *policy, const char *key,
                                                     const char *user, uint32_t line,
                                                     struct error *error);

/* For settings_fail at a key's line. */
#define AT_LINE(number) (&(struct value){ .line = (number) })

#endif
