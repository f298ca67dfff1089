/* SHA-256, HMAC and random identifiers. */
#ifndef SLUICE_BASE_DIGEST_H
#define SLUICE_BASE_DIGEST_H

#include "base/text.h"

#define DIGEST_HEX_LENGTH 64

/* Lowercase hex, NUL-terminated. */
struct digest {
    char hex[DIGEST_HEX_LENGTH + 1];
};

/* For many digests under one key, on one thread at a time. An empty key means plain SHA-256,
 * any other HMAC-SHA-256. */
struct digester *digester_create(struct text key);
bool digester_run(struct digester *digester, struct text input, struct digest *digest);
void digester_destroy(struct digester *digester);

bool digest_sha256(struct text input, struct digest *digest);
/* Takes the same time wherever the two differ. */
bool secrets_are_equal(struct text a, struct text b);

struct uuid {
    char text[37];
};

struct uuid uuid_random(void);

#endif
