/* From a statement's parameters to the driver's bindings. */
#ifndef SLUICE_ENGINES_MYSQL_PARAMETERS_H
#define SLUICE_ENGINES_MYSQL_PARAMETERS_H

#include <mysql.h>

#include "engines/statement.h"

/* One for each parameter, in the arena and borrowing from the statement. NULL without memory. */
MYSQL_BIND *mysql_bind_parameters(struct arena *arena, const struct statement *statement);

#endif
