/* Reads a MySQL or MariaDB catalog from information_schema. */
#ifndef SLUICE_ENGINES_MYSQL_CATALOG_H
#define SLUICE_ENGINES_MYSQL_CATALOG_H

#include "engines/engine.h"

bool mysql_load_catalog(struct connection *connection, struct catalog *catalog,
                        struct error *error);

struct mysql_trigger {
    const char *table;
    const char *body;
};

/* Works out what information_schema gives only inside texts: enum labels, MariaDB's JSON columns,
 * and what writes to a table without transactions through a view or a trigger. */
void mysql_complete_catalog(struct catalog *catalog, bool is_mariadb,
                            const struct mysql_trigger *triggers, size_t trigger_count);

#endif
