/* The parts of YAML that yaml_edit.c shares with yaml_encode. */
#ifndef SLUICE_BASE_YAML_WRITE_H
#define SLUICE_BASE_YAML_WRITE_H

#include "base/encoding.h"

/* Whole lines: the key, indented, with its value. */
void yaml_encode_member(struct buffer *out, const struct member *member, size_t indent);
/* JSON, a member or an item to a line. */
void json_encode_indented(struct buffer *out, const struct value *value, size_t indent);

#endif
