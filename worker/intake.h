/* The thread that takes jobs from the broker and puts each in its database's lane. */
#ifndef SLUICE_WORKER_INTAKE_H
#define SLUICE_WORKER_INTAKE_H

#include "worker/service.h"

struct intake {
    struct service *service;
    atomic_bool has_stopped_taking;
    atomic_bool has_fault; /* set after `fault` */
    struct error fault;
};

/* Takes a struct intake, and runs until PHASE_STOPPED. */
void *intake_run(void *context);

#endif
