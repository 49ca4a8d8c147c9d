// What a kernel that was compiled for the host shares with the stand-in that runs it.
#pragma once

typedef struct {
  unsigned x, y, z;
} extent;

typedef struct {
  extent thread, group, group_size, grid_size;
  // Waits for the lanes of this warp that `mask` names, or for 0 the whole group.
  void (*meet)(unsigned mask);
  // Does an instruction of inline assembly, given the addresses of its operands.
  void (*execute)(const char *text, const void *const *operands);
  unsigned (*shared_address)(const void *pointer);
  char *shared;  // The group's `extern __shared__` array.
} machine;

typedef struct {
  machine **runs_on;
  void (*call)(void **parameters);
  int parameter_count;
  unsigned parameter_bytes[32];
} host_kernel;
