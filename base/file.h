/* Small files, read whole. */
#ifndef SLUICE_BASE_FILE_H
#define SLUICE_BASE_FILE_H

#include "base/arena.h"
#include "base/error.h"

/* NUL-terminated contents. Fails with ERROR_BAD_CONFIG, naming the path and the cause. */
bool file_read(struct arena *arena, const char *path, size_t limit_bytes, struct text *contents,
               struct error *error);
/* `path` itself when it is absolute, else under `directory`. */
const char *file_path_from(struct arena *arena, const char *directory, const char *path);
const char *file_directory_of(struct arena *arena, const char *path);

#endif
