#pragma once

// How many threads can run at once, given the affinity mask and the cgroup's CPU quota.
int available_cores(void);
// The quota alone, in cores and rounded up, as read under `root` ("" on a real system); 0 if none.
int cgroup_core_limit(const char *root);
