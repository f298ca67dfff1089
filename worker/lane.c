#include "worker/lane.h"

static void add_turn(struct lane *lane, struct job *job, struct job *last_of_agent)
{
    job->next_turn = NULL;
    job->last_of_agent = last_of_agent;
    *(lane->first_turn ? &lane->last_turn->next_turn : &lane->first_turn) = job;
    lane->last_turn = job;
}

void lane_push(struct lane *lane, struct job *job)
{
    job->lane = lane;
    job->next = NULL;
    for (struct job *first = lane->first_turn; first != NULL; first = first->next_turn) {
        if (first->agent == job->agent ||
            (first->agent && job->agent && strcmp(first->agent, job->agent) == 0)) {
            first->last_of_agent->next = job;
            first->last_of_agent = job;
            return;
        }
    }
    add_turn(lane, job, job);
}

struct job *lane_pop(struct lane *lane)
{
    struct job *job = lane->first_turn;
    if (job == NULL)
        return NULL;
    lane->first_turn = job->next_turn;
    if (job->next != NULL)
        add_turn(lane, job->next, job->last_of_agent);
    job->next = NULL;
    return job;
}
