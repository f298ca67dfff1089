/* Reads a decoded YAML mapping into a struct, through a table of its keys. */
#ifndef SLUICE_BASE_SETTINGS_H
#define SLUICE_BASE_SETTINGS_H

#include "base/error.h"
#include "base/value.h"

enum setting_type {
    SETTING_STRING,   /* const char * */
    SETTING_PATH,     /* const char *, made relative to the reader's directory */
    SETTING_BOOL,     /* bool */
    SETTING_INTEGER,  /* int64_t */
    SETTING_BYTES,    /* int64_t; also 64KiB, 100MB */
    SETTING_DURATION, /* int64_t milliseconds, from 30s and the like */
    SETTING_CHOICE,   /* an enum: the position in `choices` */
    SETTING_NAMES,    /* struct name_list, from a list or one name */
    SETTING_SECTION,  /* a struct that `section` describes */
    SETTING_VALUE,    /* const struct value *, for the caller to read */
};

/* A table ends with a row that has no key. */
struct setting {
    const char *key;
    enum setting_type type;
    size_t offset;
    const char *fallback; /* the default, as a user would write it */
    bool required;
    int64_t least, most;        /* no bounds when `most` is 0 */
    const char *const *choices; /* ends with NULL */
    const struct setting *section;
};

struct settings_reader {
    struct arena *arena;
    const char *source;    /* the file's name, for messages */
    const char *directory; /* where relative paths start */
    /* "SLUICE" lets SLUICE_QUEUE_URL override queue.url. NULL for none. */
    const char *environment_prefix;
};

/* `path` is the mapping's place, such as "databases.shop", or "". A missing or null mapping gives
 * the defaults. Errors name the file, the line and the nearest right key or value. */
bool settings_read(const struct settings_reader *reader, const struct setting *table,
                   const struct value *mapping, const char *path, void *target,
                   struct error *error);

/* The position of a scalar in `choices`, in any letter case. An empty choice only holds a place. */
bool settings_choose(const struct settings_reader *reader, const struct value *value,
                     const char *name, const char *const *choices, int *choice,
                     struct error *error);

/* An ERROR_BAD_CONFIG at the line of `at`, which may be NULL. Returns false. */
bool settings_fail(const struct settings_reader *reader, const struct value *at,
                   struct error *error, const char *format, ...) PRINTF_LIKE(4, 5);

#endif
