/* The Vault token: obtained, renewed and replaced. Any thread may use a session. */
#ifndef SLUICE_VAULT_SESSION_H
#define SLUICE_VAULT_SESSION_H

#include "vault/transport.h"

/* Leases die with the token that made them, so each token has a number: its epoch. */
struct token_term {
    uint64_t epoch;
    int64_t ends_ns;
};

struct session *session_create(const struct vault_auth_settings *auth, struct transport *transport,
                               struct error *error);
void session_destroy(struct session *session);
bool session_keep_alive(struct session *session, struct error *error);
/* Makes sure that there is a token. */
bool session_log_in(struct session *session, struct arena *arena, struct error *error);
/* Whether the token ends, and there is no way to another. */
bool session_cannot_last(struct session *session);
struct token_term session_term(struct session *session);

/* transport_send with the token. If Vault no longer knows the token, once more with a new one. */
bool session_send(struct session *session, struct arena *arena, const struct vault_request *request,
                  struct vault_response *response, struct error *error);

#endif
