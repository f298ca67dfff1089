/* Finds the database's file, which must lie inside the workspace wherever links lead. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "engines/sqlite/session.h"

#define FOLDER_MODE 0750

struct search {
    char workspace[PATH_MAX];
    bool creates;
    const char *name; /* for messages */
    struct error *error;
};

static bool report_unopened(const struct search *search, const char *reason)
{
    return error_set(search->error, ERROR_CONNECTION_FAILED, "Cannot open the SQLite file %s: %s.",
                     search->name, reason);
}

static bool report_missing(const struct search *search)
{
    report_unopened(search, "it does not exist");
    return error_hint(search->error, "Put it in the workspace, or set `create_if_missing: true`.");
}

static bool report_outside(const struct search *search)
{
    error_set(search->error, ERROR_ACCESS_DENIED, "The SQLite file %s lies outside the workspace.",
              search->name);
    return error_hint(search->error, "Move it under `worker.workspace`. Links may not lead out.");
}

static bool is_inside(const char *workspace, const char *path)
{
    size_t length = strcmp(workspace, "/") == 0 ? 0 : strlen(workspace);
    return strncmp(path, workspace, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

/* Follows every link. Where the path does not exist yet, its folders are made, each only once its
 * parent is known to be inside. */
static bool resolve(const struct search *search, char *path, char resolved[PATH_MAX],
                    bool is_folder)
{
    if (realpath(*path ? path : "/", resolved) != NULL)
        return is_inside(search->workspace, resolved) || report_outside(search);
    char *slash = strrchr(path, '/');
    if (errno != ENOENT || slash == NULL)
        return report_unopened(search, strerror(errno));
    struct stat dangling;
    if (lstat(path, &dangling) == 0 || strcmp(slash, "/..") == 0)
        return report_outside(search);
    *slash = '\0';
    if (!resolve(search, path, resolved, true))
        return false;
    if (!search->creates)
        return report_missing(search);
    size_t length = strlen(resolved);
    if ((size_t)snprintf(resolved + length, PATH_MAX - length, "/%s", slash + 1) >=
        PATH_MAX - length)
        return report_unopened(search, "its path is too long");
    if (is_folder && mkdir(resolved, FOLDER_MODE) != 0 && errno != EEXIST)
        return report_unopened(search, strerror(errno));
    return true;
}

static bool find_file(struct lite_session *session, struct search *search, char resolved[PATH_MAX])
{
    const char *workspace = session->target->workspace;
    if (workspace == NULL)
        return report_unopened(search, "`worker.workspace` is not set");
    if (search->creates)
        mkdir(workspace, FOLDER_MODE);
    if (realpath(workspace, search->workspace) == NULL)
        return report_unopened(search, "the folder `worker.workspace` cannot be found");
    bool is_absolute = search->name[0] == '/';
    if ((size_t)snprintf(session->path, PATH_MAX, "%s%s%s", is_absolute ? "" : search->workspace,
                         is_absolute ? "" : "/", search->name) >= PATH_MAX)
        return report_unopened(search, "its path is too long");
    char path[PATH_MAX];
    memcpy(path, session->path, sizeof(path));
    return resolve(search, path, resolved, false);
}

bool lite_open_file(struct lite_session *session, struct error *error)
{
    const struct target *target = session->target;
    struct search search = { .creates = target->create_if_missing,
                             .name = target->endpoint.database ? target->endpoint.database : "",
                             .error = error };
    char resolved[PATH_MAX];
    if (!find_file(session, &search, resolved))
        return false;
    bool exists = stat(resolved, &session->file) == 0;
    if (exists && !S_ISREG(session->file.st_mode))
        return report_unopened(&search, "it is not a regular file");
    int flags = SQLITE_OPEN_NOFOLLOW | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE;
    if (!exists && search.creates)
        flags |= SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    else
        flags |= target->writable ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;
    int status = sqlite3_open_v2(resolved, &session->db, flags, NULL);
    if (status != SQLITE_OK)
        return report_unopened(&search, sqlite3_errstr(status));
    return exists || stat(resolved, &session->file) == 0 || report_missing(&search);
}

bool lite_report_too_large(const struct lite_session *session, struct error *error)
{
    error_set(error, ERROR_LIMIT_EXCEEDED, "The SQLite file may not be larger than %lld bytes.",
              (long long)session->target->max_file_bytes);
    return error_hint(error, "Delete some data, or have `max_file_bytes` raised.");
}

bool lite_check_file(struct lite_session *session, struct error *error)
{
    struct stat now;
    if (stat(session->path, &now) != 0 || now.st_ino != session->file.st_ino ||
        now.st_dev != session->file.st_dev) {
        session->base.is_broken = true;
        error_set(error, ERROR_CONNECTION_FAILED, "The SQLite file was replaced or removed.");
        return error_blame(error, CAUSE_CONNECTION_LOST, TEXT(""));
    }
    session->file.st_size = now.st_size;
    return now.st_size <= session->target->max_file_bytes || lite_report_too_large(session, error);
}
