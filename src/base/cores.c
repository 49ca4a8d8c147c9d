#include "base/cores.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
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

static double folder_cores(const char *folder) {
  int64_t quota[2], period[2];
  read_numbers(folder, "cpu.max", quota);
  period[0] = quota[1];
  if (!quota[0]) {
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", period);
  }
  return quota[0] > 0 && period[0] > 0 ? (double)quota[0] / (double)period[0] : INFINITY;
}

static double folder_memory(const char *folder) {
  int64_t bytes[2];
  read_numbers(folder, "memory.max", bytes);
  if (!bytes[0]) read_numbers(folder, "memory.limit_in_bytes", bytes);
  // Version 1 writes no limit as nearly the largest number.
  return bytes[0] > 0 && bytes[0] < INT64_MAX / 2 ? (double)bytes[0] : INFINITY;
}

typedef double folder_limit(const char *folder);

// A group is also held to the limit of each group above it.
static double group_limit(const char *root, const char *mount, const char *group,
                          folder_limit *read_limit) {
  char folder[PATH_MAX];
  int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s", root, mount);
  if (top >= (int)sizeof folder) return INFINITY;
  snprintf(folder + top, sizeof folder - (size_t)top, "%s", group);
  double limit = read_limit(folder);
  for (char *slash; (slash = strrchr(folder + top, '/'));) {
    *slash = '\0';
    limit = fmin(limit, read_limit(folder));
  }
  return limit;
}

static double cgroup_limit(const char *root, const char *controller, folder_limit *read_limit) {
  char line[PATH_MAX];
  snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
  FILE *file = fopen(line, "re");
  double limit = INFINITY;
  if (!file) return limit;
  while (fgets(line, sizeof line, file)) {  // ID:CONTROLLERS:GROUP
    line[strcspn(line, "\n")] = '\0';
    char *controllers = strchr(line, ':'),
         *group = controllers ? strchr(controllers + 1, ':') : NULL;
    if (!group) continue;
    *group++ = '\0';
    if (!*++controllers) limit = fmin(limit, group_limit(root, "", group, read_limit));
    while (controllers)
      if (!strcmp(strsep(&controllers, ","), controller))
        limit = fmin(limit, group_limit(root, controller, group, read_limit));
  }
  fclose(file);
  return limit;
}

double cgroup_core_quota(const char *root) { return cgroup_limit(root, "cpu", folder_cores); }
double cgroup_memory_limit(const char *root) { return cgroup_limit(root, "memory", folder_memory); }

int cgroup_core_limit(const char *root) {
  double quota = cgroup_core_quota(root);
  return quota < INT_MAX ? (int)ceil(quota) : 0;
}

const char *system_root(void) {
  const char *root = secure_getenv("INGOT_SYSTEM_ROOT");
  return root ? root : "";
}

int available_cores(void) {
  cpu_set_t mask;
  int64_t cores =
      sched_getaffinity(0, sizeof mask, &mask) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&mask);
  int limit = cgroup_core_limit(system_root());
  return (int)max_i64(1, limit ? min_i64(cores, limit) : cores);
}

double available_memory(void) {
  struct sysinfo info;
  double machine =
      sysinfo(&info) ? INFINITY : (double)(info.totalram + info.totalswap) * info.mem_unit;
  return fmin(machine, cgroup_memory_limit(system_root()));
}
