#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int64_t modified_at(const struct stat *facts) {
    return (int64_t)((uint64_t)facts->st_mtim.tv_sec * 1000000000 + (uint64_t)facts->st_mtim.tv_nsec);
}

tare_status tare_file_open(const char *path, tare_file *out) {
    *out = (tare_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* or a pipe with no writer would hang */
    if (descriptor < 0) return tare_fail_system(errno, "cannot open \"%s\"", path);
    struct stat facts = {0};
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        close(descriptor);
        return tare_fail(TARE_INVALID, "\"%s\" is %s", path,
                         S_ISDIR(facts.st_mode) ? "a directory, not a file" : "not a regular file");
    }
    *out = (tare_file){path, descriptor, (uint64_t)facts.st_size, modified_at(&facts)};
    return TARE_OK;
}

void tare_file_close(tare_file *file) {
    if (file->path) close(file->descriptor);
    file->path = NULL;
}

tare_status tare_file_read(const tare_file *file, uint64_t offset, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t count = pread(file->descriptor, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (count == 0) {
            return tare_fail(TARE_INVALID, "\"%s\" is truncated: it ends before byte %" PRIu64, file->path,
                             offset + bytes);
        }
        if (count < 0 && errno != EINTR) return tare_fail_system(errno, "cannot read \"%s\"", file->path);
        if (count > 0) done += (size_t)count;
    }
    return TARE_OK;
}

tare_status tare_file_check_unchanged(const tare_file *file) {
    struct stat facts;
    if (fstat(file->descriptor, &facts) != 0) return tare_fail_system(errno, "cannot read \"%s\"", file->path);
    if ((uint64_t)facts.st_size == file->size && modified_at(&facts) == file->modified) return TARE_OK;
    return tare_fail(TARE_INVALID, "\"%s\" changed while it was being read (write it under another name, then rename)",
                     file->path);
}

tare_status tare_write_all(int descriptor, const char *path, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t count = write(descriptor, (const char *)data + done, bytes - done);
        if (count < 0 && errno != EINTR) return tare_fail_system(errno, "cannot write \"%s\"", path);
        if (count > 0) done += (size_t)count;
    }
    return TARE_OK;
}

tare_status tare_file_map(const tare_file *file, tare_mapping *out) {
    *out = (tare_mapping){0};
    const void *data = file->size ? mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->descriptor, 0) : "";
    if (data == MAP_FAILED) return tare_fail_system(errno, "cannot map \"%s\"", file->path);
    *out = (tare_mapping){data, file->size};
    return TARE_OK;
}

void tare_mapping_close(tare_mapping *mapping) {
    if (mapping->size > 0) munmap((void *)mapping->data, mapping->size);
    *mapping = (tare_mapping){0};
}

void tare_mapping_evict(const tare_mapping *mapping) {
    if (mapping->size > 0) madvise((void *)mapping->data, mapping->size, MADV_DONTNEED);
}

tare_status tare_draft_create(const char *path, tare_draft *out) {
    static atomic_uint serial;
    out->path = NULL;
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
        return tare_fail(TARE_INVALID, "cannot write \"%s\": it exists, and is not a regular file", path);
    }
    const char *slash = strrchr(path, '/');
    int folder_length = slash ? (int)(slash + 1 - path) : 0;
    /* Not mkstemp: its files ignore the umask, and reading the umask is not thread-safe. */
    do {
        int length = snprintf(out->temporary_path, sizeof out->temporary_path, "%.*s.tare-%ld-%u.tmp", folder_length,
                              path, (long)getpid(), atomic_fetch_add(&serial, 1));
        if (length >= (int)sizeof out->temporary_path)
            return tare_fail_system(ENAMETOOLONG, "cannot write \"%s\"", path);
        out->descriptor = open(out->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (out->descriptor < 0 && errno == EEXIST);
    if (out->descriptor < 0) return tare_fail_system(errno, "cannot write \"%s\"", path);
    out->path = path;
    return TARE_OK;
}

tare_status tare_draft_write(tare_draft *draft, const void *data, size_t bytes) {
    return tare_write_all(draft->descriptor, draft->path, data, bytes);
}

tare_status tare_draft_publish(tare_draft *draft) {
    const char *path = draft->path;
    draft->path = NULL;
    if (close(draft->descriptor) == 0 && rename(draft->temporary_path, path) == 0) return TARE_OK;
    int error = errno;
    unlink(draft->temporary_path);
    return tare_fail_system(error, "cannot write \"%s\"", path);
}

void tare_draft_discard(tare_draft *draft) {
    if (!draft->path) return;
    draft->path = NULL;
    close(draft->descriptor);
    unlink(draft->temporary_path);
}
