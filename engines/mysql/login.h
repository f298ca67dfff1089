/* Opens MySQL connections, and bounds their waits. */
#ifndef SLUICE_ENGINES_MYSQL_LOGIN_H
#define SLUICE_ENGINES_MYSQL_LOGIN_H

#include <mysql.h>

#include "engines/resolve.h"

void mysql_login_start(void);

/* Connects to `address`, which the network rule has passed for `host`. */
MYSQL *mysql_login(const struct target *target, const struct endpoint_host *host,
                   const struct resolved_address *address, struct error *error);

/* Until this is called again with 0, a call on this thread that is still waiting for the server
 * that many milliseconds from now loses its connection. */
void mysql_limit_waits(int64_t ms);
bool mysql_wait_limit_passed(void);
/* Under TLS, that limit holds only for a socket that does not block, as after mysql_login. One that
 * does saves two system calls on each reply. */
void mysql_set_blocking(int socket, bool blocks);

#endif
