/* Bounds the large replies that the whole process holds at once. A batch may have 16 MB, and takes
 * several times that on its way through the driver, so large ones take turns. */
#ifndef SLUICE_ENGINES_MONGODB_ALLOWANCE_H
#define SLUICE_ENGINES_MONGODB_ALLOWANCE_H

#include "engines/engine.h"

/* Waits for room for a reply of `size` bytes, and raises *held to that. One who holds some
 * does not wait again, and a small reply takes none. False when the connection is told to stop. */
bool allowance_take(const struct connection *connection, size_t size, size_t *held);
void allowance_return(size_t *held);

#endif
