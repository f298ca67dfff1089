/* The HTTP face of the managing operations. docs/openapi.yaml describes it. */
#ifndef SLUICE_WORKER_COMMANDS_ADMIN_API_H
#define SLUICE_WORKER_COMMANDS_ADMIN_API_H

#include "worker/commands/client.h"
#include "worker/http.h"
#include "worker/manage/errand.h"

struct admin {
    struct manager manager; /* first, so that an errand leads back here */
    struct invocation *invocation;
    struct client *client; /* for previews; opened by the first, under the manager's lock */
};

/* An http_options handler, whose context is a struct admin. */
void admin_handle(void *context, const struct http_request *request,
                  struct http_response *response);

#endif
