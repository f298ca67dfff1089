/* The fields of a collection, as far as a sample of its documents shows them. */
#ifndef SLUICE_ENGINES_MONGODB_SAMPLE_H
#define SLUICE_ENGINES_MONGODB_SAMPLE_H

#include <bson/bson.h>

#include "base/catalog.h"

/* It lives in `scratch`. */
struct sample *sample_create(struct arena *scratch);
/* Fits struct document_visitor, with the sample as `context`. */
bool sample_add(void *context, const bson_t *document);
/* Gives the table a column for each path, in the order of first sight, children after parents. */
void sample_fill_columns(const struct sample *sample, struct arena *arena,
                         struct catalog_table *table);

#endif
