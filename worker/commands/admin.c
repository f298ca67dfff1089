/* sluice admin */
#include <stdlib.h>

#include "engines/pool.h"
#include "worker/commands/admin_api.h"

static const char *read_token(struct links *links, struct error *error)
{
    const char *reference = links->config->admin.token;
    if (reference == NULL) {
        error_set(error, ERROR_BAD_CONFIG,
                  "The API needs a bearer token, and admin.token is not set.");
        error_hint(error, "Set SLUICE_ADMIN_TOKEN, or admin.token to env:NAME, file:PATH or "
                          "vault:PATH#field.");
        return NULL;
    }
    /* The file may hold only a reference; the environment may hold the token itself. */
    if (!policy_is_reference(reference) &&
        text_is(text_of(getenv("SLUICE_ADMIN_TOKEN")), reference))
        return reference;
    const char *token = links_secret(links, reference, error);
    if (token == NULL)
        error_prefix(error, "admin.token: ");
    return token;
}

static bool serve(struct admin *admin, struct error *error)
{
    struct links *links = admin->manager.links;
    const char *listen = cli_option(admin->invocation, "listen");
    struct http_options options = { listen ? listen : links->config->admin.listen,
                                    read_token(links, error), admin_handle, admin };
    if (options.token == NULL || (links->vault != NULL && !vault_keep_alive(links->vault, error)))
        return false;
    struct http_server *server = http_start(&options, error);
    if (server == NULL)
        return false;
    log_info("admin_listening", "The admin API listens on %.*s:%d.",
             (int)(strrchr(options.listen, ':') - options.listen), options.listen,
             http_port(server));
    cli_wait_for_stop(-1);
    http_stop(server);
    return true;
}

static bool run_admin(struct invocation *invocation, struct error *error)
{
    cli_catch_stop();
    struct links *links = cli_links(invocation, error);
    if (links == NULL)
        return false;
    struct admin admin = { .invocation = invocation };
    engines_start();
    manager_start(&admin.manager, links, invocation->arena);
    bool was_served = serve(&admin, error);
    if (admin.client != NULL)
        client_close(admin.client);
    manager_stop(&admin.manager);
    engines_stop();
    return was_served;
}

static const struct cli_option options[] = {
    { "listen", "HOST:PORT", "In place of admin.listen (127.0.0.1:9465)" },
    { 0 },
};

const struct command admin_commands[] = {
    { "admin", "", "Serve the db and agent operations over HTTP",
      "SLUICE_ADMIN_TOKEN=file:admin.token sluice admin", options, 0, 0, run_admin },
    { 0 },
};
