#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/buffer.h"

#define READ_BYTES 4096

static bool cannot_read(const char *path, struct error *error)
{
    return error_set(error, ERROR_BAD_CONFIG, "Cannot read %s: %m.", path);
}

static bool read_to_end(int file, const char *path, size_t limit_bytes, struct buffer *buffer,
                        struct error *error)
{
    while (buffer->length <= limit_bytes) {
        char *room = buffer_room(buffer, READ_BYTES);
        if (room == NULL)
            return error_out_of_memory(error);
        ssize_t count = read(file, room, buffer->capacity - buffer->length - 1);
        if (count == 0)
            return true;
        if (count > 0)
            buffer->length += (size_t)count;
        else if (errno != EINTR)
            return cannot_read(path, error);
    }
    return error_set(error, ERROR_BAD_CONFIG, "%s is larger than the limit of %zu bytes.", path,
                     limit_bytes);
}

bool file_read(struct arena *arena, const char *path, size_t limit_bytes, struct text *contents,
               struct error *error)
{
    if (path == NULL)
        return error_out_of_memory(error);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return cannot_read(path, error);
    struct buffer buffer = { .arena = arena };
    bool was_read = read_to_end(file, path, limit_bytes, &buffer, error);
    close(file);
    *contents = buffer_text(&buffer);
    return was_read;
}

const char *file_path_from(struct arena *arena, const char *directory, const char *path)
{
    if (path[0] == '/' || directory == NULL || strcmp(directory, ".") == 0)
        return arena_strdup(arena, path);
    return arena_printf(arena, "%s/%s", directory, path);
}

const char *file_directory_of(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (slash == NULL)
        return ".";
    return slash == path ? "/" : arena_copy(arena, (struct text){ path, (size_t)(slash - path) });
}
