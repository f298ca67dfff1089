#include "vault/vault.h"

#include <stdlib.h>

#include "vault/client.h"

struct vault *vault_create(const struct vault_settings *settings, struct error *error)
{
    struct vault *vault = calloc(1, sizeof *vault);
    if (vault == NULL) {
        error_out_of_memory(error);
        return NULL;
    }
    pthread_mutex_init(&vault->lock, NULL);
    vault->arena = arena_create(ARENA_UNBOUNDED);
    if (vault->arena == NULL)
        error_out_of_memory(error);
    else if ((vault->transport = transport_create(settings, error)) != NULL &&
             (vault->session = session_create(&settings->auth, vault->transport, error)) != NULL)
        return vault;
    vault_destroy(vault);
    return NULL;
}

void vault_destroy(struct vault *vault)
{
    if (vault == NULL)
        return;
    session_destroy(vault->session);
    transport_destroy(vault->transport);
    arena_destroy(vault->arena);
    pthread_mutex_destroy(&vault->lock);
    free(vault);
}

struct vault_counts vault_counts(struct vault *vault)
{
    return transport_counts(vault->transport);
}

bool vault_keep_alive(struct vault *vault, struct error *error)
{
    return session_keep_alive(vault->session, error);
}

const char *vault_inspect(struct vault *vault, struct arena *arena, struct name_list *warnings,
                          struct error *error)
{
    struct vault_request request = { "GET", "sys/seal-status", .is_for_root = true };
    struct vault_response response;
    if (!session_log_in(vault->session, arena, error))
        return NULL;
    if (session_cannot_last(vault->session))
        name_list_add(arena, warnings,
                      "The token expires and cannot be renewed. Use a periodic token, a "
                      "token_file that an agent rewrites, AppRole or Kubernetes.");
    transport_send(vault->transport, arena, NULL, &request, &response, error);
    const char *version = value_as_string(value_get(&response.body, "version"));
    const char *server = version ? arena_printf(arena, "Vault %s", version) : NULL;
    return server ? server : "Vault";
}
