#include "worker/worker.h"
#include "worker/commands/cli.h"

#define FAULT_CHECK_MS 500

static bool run_worker(struct invocation *invocation, struct error *error)
{
    cli_catch_stop();
    struct links *links = cli_links(invocation, error);
    struct worker *worker = links ? worker_start(links, error) : NULL;
    if (worker == NULL)
        return false;
    log_info("worker_started", "sluice %s serves %s.jobs as %s. Probes and metrics: %s.",
             SLUICE_VERSION, links->config->queue.prefix, links->name,
             links->config->worker.listen);
    while (worker_fault(worker) == NULL && !cli_wait_for_stop(FAULT_CHECK_MS))
        continue;

    bool has_fault = worker_fault(worker) != NULL;
    if (has_fault)
        *error = *worker_fault(worker);
    log_info("worker_draining", "Finishing the jobs that have started.");
    if (!worker_stop(worker))
        log_warning(
            "jobs_unpublished",
            "The broker did not take the last replies, so it will deliver their jobs again.");
    log_info("worker_stopped", "Stopped.");
    return !has_fault;
}

const struct command worker_commands[] = {
    { .name = "worker",
      .usage = "",
      .summary = "Serve jobs until SIGTERM, then drain",
      .examples = "sluice worker -c /etc/sluice/sluice.yaml\n"
                  "SLUICE_QUEUE_URL=kafka://127.0.0.1:9092 sluice worker\n",
      .run = run_worker },
    { 0 },
};
