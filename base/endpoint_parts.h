/* What the files behind endpoint.h share. */
#ifndef SLUICE_BASE_ENDPOINT_PARTS_H
#define SLUICE_BASE_ENDPOINT_PARTS_H

#include "base/endpoint.h"

struct endpoint_reader {
    struct arena *arena;
    struct endpoint *endpoint;
    struct error *error;
    /* What is being read may be the rest of a password, so no error quotes it. */
    bool is_discreet;
    bool implies_verification;
    bool trusts_any_certificate;
};

/* Hosts between commas, each with an optional port. Replaces the endpoint's hosts. */
bool endpoint_read_hosts(struct endpoint_reader *reader, struct text list);
/* Gives every host this port. */
bool endpoint_read_port(struct endpoint_reader *reader, struct text digits);
bool endpoint_read_string(struct endpoint_reader *reader, struct text text, const char **string);

bool endpoint_knows_option(enum engine_kind engine, struct text name);
bool endpoint_read_option(struct endpoint_reader *reader, struct text name, struct text value);
/* After the last option, since one may waive what another implies. */
void endpoint_settle_tls(struct endpoint_reader *reader);

#endif
