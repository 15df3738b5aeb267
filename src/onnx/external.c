/* Finding the files of external data, and no file outside the model's folder. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "onnx/decoder.h"

/* With its last slash; "" for a bare name. */
static const char *folder_of(tare_arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return tare_arena_format(arena, "%.*s", slash ? (int)(slash - path + 1) : 0, path);
}

/* Null, with errno set, on failure. */
static const char *resolve(tare_arena *arena, const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? tare_arena_format(arena, "%s", resolved) : NULL;
}

static bool is_inside(const char *path, const char *folder) {
    size_t length = strlen(folder);
    if (length > 0 && folder[length - 1] == '/') length--;
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

/* Links may lead to the folder of the model's name or to that of its bytes: in Hugging Face's cache, the model and
 * its data are both links into one folder of blobs. */
static bool is_beside_model(tare_arena *arena, const char *resolved, const char *model_path) {
    const char *folder = resolve(arena, tare_arena_format(arena, "%s.", folder_of(arena, model_path)));
    const char *model = resolve(arena, model_path);
    return (folder && is_inside(resolved, folder)) || (model && is_inside(resolved, folder_of(arena, model)));
}

static bool climbs_out(tare_arena *arena, const char *location) {
    return location[0] == '/' || strstr(tare_arena_format(arena, "/%s/", location), "/../");
}

static _Noreturn void refuse_outside(const char *model_path, const char *location) {
    tare_raise(TARE_INVALID,
               "\"%s\" keeps weights in \"%s\", which leads outside the model's folder; put the file itself there",
               model_path, location);
}

const tare_onnx_file *tare_onnx_external_file(tare_onnx_decoder *decoder, const char *location) {
    const tare_onnx_file *known = tare_table_find(&decoder->external_files, location, strlen(location));
    if (known) return known;

    tare_arena *arena = decoder->arena;
    const char *model_path = decoder->file.path;
    if (climbs_out(arena, location)) refuse_outside(model_path, location);
    tare_onnx_file *file = TARE_NEW(arena, tare_onnx_file, 1);
    file->path = tare_arena_format(arena, "%s%s", folder_of(arena, model_path), location);
    const char *resolved = resolve(arena, file->path);
    if (!resolved && errno == ENOENT)
        tare_raise(TARE_INVALID, "the external data \"%s\" is missing; \"%s\" keeps weights in it, so copy both",
                   file->path, model_path);
    if (resolved && !is_beside_model(arena, resolved, model_path)) refuse_outside(model_path, location);
    tare_raise_if_failed(tare_file_open(file->path, &file->handle));
    tare_file_close(&file->handle);

    tare_table_set(arena, &decoder->external_files, location, strlen(location), file);
    TARE_PUSH(arena, &decoder->proto.files, file->path);
    return file;
}
