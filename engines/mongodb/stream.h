/* A socket to a checked address, with or without TLS, in the form that the driver reads and writes.
 * The driver's own would resolve names itself, fetch OCSP answers and hide its descriptor. */
#ifndef SLUICE_ENGINES_MONGODB_STREAM_H
#define SLUICE_ENGINES_MONGODB_STREAM_H

#include <mongoc/mongoc.h>

#include "engines/engine.h"
#include "engines/resolve.h"

/* `name` is what the certificate must hold under verify-full. Every read and write blocks, for up
 * to `timeout_ms` at first. */
struct mongo_stream *mongo_stream_open(const struct target *target, const char *name,
                                       const struct resolved_address *address, int64_t timeout_ms,
                                       struct error *error);
/* Only this closes the socket, so the watchdog never holds a descriptor that has been reused. */
void mongo_stream_close(struct mongo_stream *stream);

bool mongo_stream_has_failed(const struct mongo_stream *stream);
int mongo_stream_socket(const struct mongo_stream *stream);
void mongo_stream_set_timeout(struct mongo_stream *stream, int64_t timeout_ms);
/* From now on large replies wait their turn (allowance.h). The server bounds each, so none is a row
 * too large to fetch, and the watchdog is told of progress whenever bytes arrive. */
void mongo_stream_serve(struct mongo_stream *stream, struct connection *connection);
/* The replies so far have been freed. */
void mongo_stream_end_reply(struct mongo_stream *stream);
/* Gives the client this stream, once: it can open no other. */
void mongo_stream_lend(struct mongo_stream *stream, mongoc_client_t *client);

#endif
