/* Picks apart a CREATE statement that SQLite has stored, for what its pragmas do not tell. */
#ifndef SLUICE_ENGINES_SQLITE_DEFINITION_H
#define SLUICE_ENGINES_SQLITE_DEFINITION_H

#include "base/text.h"

/* Takes the next word, quoted name, string, sign or whole bracketed group off the front of *rest.
 * Empty at the end. */
struct text definition_take_token(struct text *rest);
/* Takes all up to the next comma outside brackets. */
struct text definition_take_item(struct text *rest);
/* Takes all up to and including the next group that follows the keyword, or any group if that is
 * NULL, and returns what is inside it. Its data is NULL when there is none. */
struct text definition_take_group(struct text *rest, const char *keyword);

#endif
