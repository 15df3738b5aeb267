#include "base/folder.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool tare_same_file(const char *path, const char *other) {
    struct stat first, second;
    return stat(path, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

void tare_make_folders(tare_arena *arena, const char *path) {
    char *part = tare_arena_format(arena, "%s/", path);
    for (char *slash = strchr(part + (path[0] == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int error = mkdir(part, 0777) == 0 ? 0 : errno;
        if (error && !is_folder(part)) {
            tare_raise_if_failed(tare_fail_system(error, "cannot make the folder \"%s\"", part));
        }
        *slash = '/';
    }
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *position) {
    (void)facts, (void)kind, (void)position;
    remove(path);
    return 0;
}

static void remove_folder(void *folder) {
    enum { OPEN_FOLDERS = 4 };
    if (remove(folder) != 0) nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

const char *tare_make_temporary_folder(tare_arena *arena, const char *prefix) {
    char *folder = tare_arena_format(arena, "%sXXXXXX", prefix);
    if (!mkdtemp(folder)) return NULL;
    tare_arena_defer(arena, remove_folder, folder);
    return folder;
}
