#include "driver/files.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folder.h"

const char *tare_work_folder_create(tare_arena *arena, const char *destination) {
    struct stat facts;
    if (stat(destination, &facts) == 0 && !S_ISREG(facts.st_mode)) {
        tare_raise(TARE_INVALID, "cannot write \"%s\": it exists, and is not a regular file", destination);
    }
    const char *slash = strrchr(destination, '/');
    int length = slash ? (int)(slash + 1 - destination) : 0;
    const char *folder = tare_make_temporary_folder(arena, tare_arena_format(arena, "%.*s.tare-", length, destination));
    if (!folder) tare_raise_if_failed(tare_fail_system(errno, "cannot write \"%s\"", destination));
    return folder;
}

static void discard_draft(void *draft) {
    tare_draft_discard(draft);
}

tare_draft *tare_draft_in_arena(tare_arena *arena, const char *path) {
    tare_draft *draft = TARE_NEW(arena, tare_draft, 1);
    tare_arena_defer(arena, discard_draft, draft);
    tare_raise_if_failed(tare_draft_create(path, draft));
    return draft;
}

void tare_write_file(tare_arena *arena, const char *folder, const char *name, const void *data, size_t bytes) {
    const char *path = tare_arena_format(arena, "%s/%s", folder, name);
    tare_make_folders(arena, tare_arena_format(arena, "%.*s", (int)(strrchr(path, '/') - path), path));
    tare_draft *draft = tare_draft_in_arena(arena, path);
    tare_raise_if_failed(tare_draft_write(draft, data, bytes));
    tare_raise_if_failed(tare_draft_publish(draft));
}

static tare_status move(const char *built, const char *path) {
    return rename(built, path) == 0 ? TARE_OK : tare_fail_system(errno, "cannot write \"%s\"", path);
}

void tare_publish_file(const char *built, const char *path) {
    tare_raise_if_failed(move(built, path));
}

void tare_publish_pair(tare_arena *arena, const char *work_folder, tare_draft *weights, const char *built,
                       const char *path) {
    const char *weights_path = weights->path;
    const char *earlier = tare_arena_format(arena, "%s/earlier.safetensors", work_folder);

    /* A second link leaves the file in place for readers, but not every file system has links. */
    bool kept = link(weights_path, earlier) == 0 || (errno != ENOENT && rename(weights_path, earlier) == 0);
    if (!kept && errno != ENOENT) tare_raise_if_failed(tare_fail_system(errno, "cannot write \"%s\"", weights_path));

    tare_status status = tare_draft_publish(weights);
    if (status == TARE_OK) status = move(built, path);
    if (status != TARE_OK && kept) rename(earlier, weights_path);
    if (status != TARE_OK && !kept) unlink(weights_path);
    tare_raise_if_failed(status);
}
