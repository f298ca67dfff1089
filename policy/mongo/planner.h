/* Builds commands from a request that has passed. The request's own tree is never changed. */
#ifndef SLUICE_POLICY_MONGO_PLANNER_H
#define SLUICE_POLICY_MONGO_PLANNER_H

#include "policy/mongo/tree.h"

#define ABSENT_FIELD "_sluice_absent"

struct planner {
    struct arena *arena;
    const struct database_policy *database;
    const struct visibility *visibility;
    enum unknown_collections unknown;
    struct name_list unconfirmed; /* collections that the catalog lacks */
    struct name_list tables;
    struct error *error;
};

/* A collection or a view, as a request may see it. */
struct source {
    const char *name;
    const struct catalog_table *table; /* NULL when the catalog lacks it */
    struct name_list masks;
};

bool plan_source(struct planner *planner, const char *name, struct source *source);
/* Refuses a $text whose index may hold a masked field. */
bool plan_check_text_search(struct planner *planner, const struct source *source,
                            const struct value *filter);
/* The stages, with the masked fields removed before any stage could see them. */
bool plan_pipeline(struct planner *planner, const struct source *source, const struct value *stages,
                   struct value *pipeline);
/* Gives find a projection under which no masked field comes back: the caller's if it lists what to
 * keep, else the caller's with the masks dropped too. False when it takes a pipeline to be sure. */
bool plan_projection(struct arena *arena, struct name_list masks, const struct value *asked,
                     struct value *projection);
/* Adds the stages that do what a find's projection does. They are still to be planned. */
void plan_projection_stages(struct arena *arena, const struct source *source,
                            const struct mongo_request *request, struct value *stages);
struct value plan_aggregate(struct arena *arena, const struct source *source,
                            struct value pipeline);
/* A command that gives {n}: the number of matches, up to `most` unless that is 0. */
bool plan_count(struct planner *planner, const struct source *source, const struct value *filter,
                int64_t most, struct value *command);
bool plan_write(struct planner *planner, const struct source *source,
                const struct mongo_request *request, struct mongo_verdict *verdict);

#endif
