/* Builds a value from a parser's events, for the JSON, MessagePack and YAML decoders.
 * The tree is whole at every step, so a caller can read what came before a fault. */
#ifndef SLUICE_BASE_TREE_BUILDER_H
#define SLUICE_BASE_TREE_BUILDER_H

#include "base/encoding.h"

#define MAX_STORED_DEPTH 512

enum tree_mode {
    TREE_STRICT,
    TREE_STORED,  /* see json_decode_stored */
    TREE_OUTLINE, /* see value_decode_outline */
};

struct tree_builder {
    struct arena *arena;
    struct value *root;
    enum tree_mode mode;
    bool is_too_deep;
    const struct member *duplicate;
    size_t depth;
    struct value *open[MAX_STORED_DEPTH];
};

void tree_start(struct tree_builder *tree, struct arena *arena, struct value *root,
                enum tree_mode mode);
/* These return false when memory ran out. What nests too deep is passed over. */
bool tree_add_key(struct tree_builder *tree, struct text key, uint32_t line);
/* An empty container stays open until tree_close. */
bool tree_add(struct tree_builder *tree, struct value value);
bool tree_add_text(struct tree_builder *tree, enum value_kind kind, struct text text);
bool tree_close(struct tree_builder *tree);
/* Reports exhaustion, depth or a duplicate key. */
bool tree_finish(const struct tree_builder *tree, struct error *error);

bool tree_read_json(struct tree_builder *tree, struct text input, struct error *error);
bool tree_read_msgpack(struct tree_builder *tree, struct text input, struct error *error);

#endif
