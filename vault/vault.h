/* A client of Vault's HTTP API that keeps itself logged in. Any thread may use it. */
#ifndef SLUICE_VAULT_VAULT_H
#define SLUICE_VAULT_VAULT_H

#include "base/error.h"
#include "base/value.h"

enum vault_auth_method { VAULT_AUTH_TOKEN, VAULT_AUTH_APPROLE, VAULT_AUTH_KUBERNETES };

struct vault_auth_settings {
    enum vault_auth_method method;
    const char *mount; /* NULL for the method's own name */
    const char *token; /* from VAULT_TOKEN */
    const char *token_file;
    const char *role;
    const char *jwt_file;
    const char *role_id;
    const char *secret_id_file;
};

/* Borrowed for the life of the client. */
struct vault_settings {
    const char *address; /* NULL when there is no Vault */
    const char *ca_file;
    const char *namespace;
    const char *login_path; /* the KV folder where `db add` puts logins */
    struct vault_auth_settings auth;
    int64_t cache_ttl_ms;
};

struct vault_counts {
    uint64_t requests_ok;
    uint64_t requests_failed;
    bool is_up; /* at the last request */
};

/* Makes no request. Faults of Vault are ERROR_CREDENTIALS_UNAVAILABLE. */
struct vault *vault_create(const struct vault_settings *settings, struct error *error);
void vault_destroy(struct vault *vault);
struct vault_counts vault_counts(struct vault *vault);

/* Starts a thread that logs in, renews the token and replaces it in good time. Without it, that
 * work is done by whichever call finds it due. */
bool vault_keep_alive(struct vault *vault, struct error *error);

/* For `sluice check`: logs in, and names the server, such as "Vault 1.17.2". */
const char *vault_inspect(struct vault *vault, struct arena *arena, struct name_list *warnings,
                          struct error *error);

#endif
