#include "base/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"

// The first two numbers in a file; 0 for each that is missing or is "max".
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
  char path[2 * PATH_MAX], line[64] = "";
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file && !fgets(line, sizeof line, file)) line[0] = '\0';
  if (file) fclose(file);
  char *rest;
  numbers[0] = strtoll(line, &rest, 10);
  numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t folder_limit(const char *folder) {
  int64_t quota[2], period[2];
  read_numbers(folder, "cpu.max", quota);
  period[0] = quota[1];
  if (!quota[0]) {
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", period);
  }
  return quota[0] > 0 && period[0] > 0 ? ceil_div(quota[0], period[0]) : INT_MAX;
}

// A group is also held to the quota of each group above it.
static int64_t group_limit(const char *root, const char *mount, const char *group) {
  char folder[PATH_MAX];
  int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, mount);
  if (top >= (int)sizeof folder) return INT_MAX;
  snprintf(folder + top, sizeof folder - (size_t)top, "%s", group);
  int64_t limit = folder_limit(folder);
  for (char *slash; (slash = strrchr(folder + top, '/'));) {
    *slash = '\0';
    limit = min_i64(limit, folder_limit(folder));
  }
  return limit;
}

int cgroup_core_limit(const char *root) {
  char line[PATH_MAX];
  snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
  FILE *file = fopen(line, "re");
  if (!file) return 0;
  int64_t limit = INT_MAX;
  while (fgets(line, sizeof line, file)) {  // ID:CONTROLLERS:GROUP
    line[strcspn(line, "\n")] = '\0';
    char *controllers = strchr(line, ':'),
         *group = controllers ? strchr(controllers + 1, ':') : NULL;
    if (!group) continue;
    if (group == controllers + 1)
      limit = min_i64(limit, group_limit(root, "", group + 1));
    else if (strstr(controllers, "cpu,") || strstr(controllers, "cpu:"))
      limit = min_i64(limit, group_limit(root, "/cpu", group + 1));
  }
  fclose(file);
  return limit == INT_MAX ? 0 : (int)limit;
}

int available_cores(void) {
  cpu_set_t mask;
  int64_t cores =
      sched_getaffinity(0, sizeof mask, &mask) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&mask);
  int limit = cgroup_core_limit("");
  return (int)max_i64(1, limit ? min_i64(cores, limit) : cores);
}
