#include "base/cpu.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool tare_cpu_supports(const char *target) {
#if defined(__x86_64__)
    /* These also check that the operating system saves the wider registers. */
    __builtin_cpu_init();
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (strcmp(target, "avx2") == 0) return avx2;
    if (strcmp(target, "avx512") == 0) {
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    }
#elif defined(__aarch64__)
    if (strcmp(target, "neon") == 0) return true; /* part of the architecture */
#endif
    return strcmp(target, "generic") == 0;
}

/* Gives "" for a file that cannot be read. */
static void read_text(const char *path, char *text, size_t capacity) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, text, capacity - 1);
    text[length > 0 ? length : 0] = '\0';
    if (descriptor >= 0) close(descriptor);
}

/* Reads the numbers that a file starts with. What is missing, or a word such as "max", gives 0. */
static void read_numbers(const char *folder, const char *name, long long *numbers, int count) {
    char path[PATH_MAX];
    char text[64] = "";
    if (snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path) read_text(path, text, sizeof text);
    char *next = text;
    for (int i = 0; i < count; i++)
        numbers[i] = strtoll(next, &next, 10);
}

static int quota_of_folder(const char *folder) {
    long long quota_and_period[2];
    read_numbers(folder, "cpu.max", quota_and_period, 2);
    if (quota_and_period[0] <= 0) {
        read_numbers(folder, "cpu.cfs_quota_us", &quota_and_period[0], 1);
        read_numbers(folder, "cpu.cfs_period_us", &quota_and_period[1], 1);
    }
    if (quota_and_period[0] <= 0 || quota_and_period[1] <= 0) return INT_MAX;
    long long cpus = (quota_and_period[0] - 1) / quota_and_period[1] + 1;
    return cpus < INT_MAX ? (int)cpus : INT_MAX;
}

/* A container often mounts its own group as the top, so that the folders below the top do not exist. */
static int quota_of_group(const char *mount, const char *controllers, const char *group) {
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, group) >= (int)sizeof folder) return INT_MAX;
    int tightest = INT_MAX;
    for (char *slash = folder; slash; slash = strrchr(folder + strlen(mount) + 1, '/')) {
        if (slash != folder) *slash = '\0';
        int quota = quota_of_folder(folder);
        if (quota < tightest) tightest = quota;
    }
    return tightest;
}

int tare_cpu_quota(const char *membership, const char *mount) {
    char text[8192];
    read_text(membership, text, sizeof text);
    int tightest = INT_MAX;
    char *rest = NULL;
    /* A line is "NUMBER:CONTROLLERS:GROUP", with no controllers in version 2. */
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || (*controllers && !strstr(controllers, "cpu"))) continue;
        int quota = quota_of_group(mount, controllers, line);
        if (quota < tightest) tightest = quota;
    }
    return tightest;
}

int tare_cpu_count(void) {
    cpu_set_t allowed[8]; /* one set ends at 1,024 CPUs */
    long count = sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed)
                                                                    : sysconf(_SC_NPROCESSORS_ONLN);
    int quota = tare_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    if (count > quota) return quota;
    return count < 1 ? 1 : (int)count;
}
