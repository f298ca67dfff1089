/* A client of the queue: sends jobs and matches replies to them. Any thread may use it. */
#ifndef SLUICE_WORKER_COMMANDS_CLIENT_H
#define SLUICE_WORKER_COMMANDS_CLIENT_H

#include "base/digest.h"
#include "worker/commands/cli.h"

#define CLIENT_DEFAULT_WAIT_MS INT64_C(65000)
/* The agent that --url-env serves. */
#define TRIAL_AGENT "local"

struct client_call {
    const char *id; /* NULL for a new one, which is then set here */
    const char *agent;
    const char *user;
    const char *tool;
    const char *traceparent;
    const struct value *agent_version;
    struct value args;
    int64_t wait_ms; /* the job's deadline too, so that it cannot start after we gave up */
    /* Optional; asked about ten times a second. Once it says true, the job is cancelled. */
    bool (*is_abandoned)(void *context);
    void *context;
    bool leaves_result_encoded; /* so that `value` lacks `result` */
};

struct client_reply {
    struct text json;   /* as the worker sent it */
    struct text result; /* that member of it, or empty */
    struct value value;
};

/* On the configured broker. With --url-env NAME, on a worker inside this process instead, which
 * serves that one database, read-only, to TRIAL_AGENT. */
struct client *client_open(struct invocation *invocation, struct error *error);
void client_close(struct client *client);

/* True when a reply came, whatever it says. Otherwise ERROR_NO_WORKER or a broker's fault. */
bool client_call(struct client *client, struct arena *arena, struct client_call *call,
                 struct client_reply *reply, struct error *error);
/* The refusal in a reply that is not ok. Returns false. */
bool client_reply_error(const struct client_reply *reply, struct error *error);

#endif
