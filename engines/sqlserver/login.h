/* Logs in through FreeTDS, with no say for its configuration files. */
#ifndef SLUICE_ENGINES_SQLSERVER_LOGIN_H
#define SLUICE_ENGINES_SQLSERVER_LOGIN_H

#define MSDBLIB
#include <sybdb.h>

#include "engines/engine.h"

/* Connects only to addresses that the network rule passes. */
DBPROCESS *sqlserver_login(const struct target *target, const struct endpoint_host *host,
                           struct error *error);

#endif
