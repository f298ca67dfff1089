/* Changes a YAML text as a person would: only where the document changes. */
#ifndef SLUICE_BASE_YAML_EDIT_H
#define SLUICE_BASE_YAML_EDIT_H

#include "base/encoding.h"
#include "base/map.h"

/* A text that decodes to `wanted`. `current` is what yaml_decode made of `text`. Comments, layout
 * and line ends stay, and JSON stays JSON. Where that cannot be done, as when an edit changes what
 * an alias stands for, the text is written anew and *lost_layout is set.
 * Empty when memory ran out. */
struct text yaml_edit(struct arena *arena, struct text text, const struct value *current,
                      const struct value *wanted, bool *lost_layout);

/* From key to struct member, for comparing large objects. Empty for anything but an object. */
struct map map_of_members(struct arena *arena, const struct value *mapping);

#endif
