/* What this machine's processors can do, and how many of them this process may use. */
#ifndef TARE_BASE_CPU_H
#define TARE_BASE_CPU_H

#include <stdbool.h>

/* Whether the CPU and the operating system can run a target that abi.h names. False for any other string. */
bool tare_cpu_supports(const char *target);

/* At least 1: the CPUs in this thread's affinity mask, or fewer if a cgroup's quota allows fewer. */
int tare_cpu_count(void);

/* The tightest quota on the way up from a process's cgroups, in CPUs rounded up, or INT_MAX if there is none.
 * `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup, of version 1 or 2. */
int tare_cpu_quota(const char *membership, const char *mount);

#endif
