/* What the files of the MongoDB guard share about operators and field paths. */
#ifndef SLUICE_POLICY_MONGO_TREE_H
#define SLUICE_POLICY_MONGO_TREE_H

#include "policy/mongo/guard.h"

#define MAX_NAMED_COLLECTIONS 100 /* that an audit record lists */
#define MAX_QUOTED_BYTES 100
#define QUOTED(text) TEXT_ARGS(utf8_clip((text), MAX_QUOTED_BYTES))

#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

bool key_is_one_of(struct text key, const char *const *keys);

static inline bool is_operator(struct text key)
{
    return key.length > 0 && key.data[0] == '$';
}

/* $and, $or or $nor. */
bool is_logical(struct text key);
/* The one member of an object that has one, or NULL. */
const struct member *only_member(const struct value *value);
/* The ledger and the server's own collections. */
bool is_closed_collection(struct text name);
/* $lookup, $graphLookup or $unionWith. */
bool is_join(const struct member *stage);
/* The name that a join reads from, or NULL. */
const struct value *joined_collection(const struct member *stage);

enum path_relation {
    PATH_APART,
    PATH_HOLDS_MASK, /* a masked field lies inside it */
    PATH_MASKED,     /* it is a masked field, or lies inside one */
};

enum path_relation path_relation(struct name_list masks, struct text path);
/* Whether the outcome could depend on a masked field. In doubt, it could. */
bool filter_sees_masks(struct name_list masks, const struct value *filter);
bool expression_sees_masks(struct name_list masks, const struct value *expression);
/* Of an object whose keys are paths, such as a sort. */
bool keys_see_masks(struct name_list masks, const struct value *object);
/* For "$a.b", "$$ROOT.a.b" and "$$CURRENT.a.b" gives a.b, and for the whole document no text. */
bool read_field_reference(const struct value *expression, struct text *path);

/* The WHERE rule: false when the filter is plainly always true, or looks at no field. */
bool filter_restricts(const struct value *filter);

#endif
