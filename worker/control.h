/* The thread that hears the control topic. */
#ifndef SLUICE_WORKER_CONTROL_H
#define SLUICE_WORKER_CONTROL_H

/* Takes the service, and runs until PHASE_STOPPED. */
void *control_listen(void *context);

#endif
