// What the system allows this process of the processor and of memory.
#pragma once

// The folder in which /proc and /sys are read: INGOT_SYSTEM_ROOT, or else "".
const char *system_root(void);
// How many threads can run at once, given the affinity mask and the cgroup's CPU quota.
int available_cores(void);
// The most bytes that this process can hold: the machine's memory and swap, or the cgroup's limit.
double available_memory(void);
// The quota alone, in cores and rounded up, as read under `root`; 0 if none.
int cgroup_core_limit(const char *root);
// The same without rounding, and the limit on memory in bytes. Each is infinite if there is none.
double cgroup_core_quota(const char *root);
double cgroup_memory_limit(const char *root);
