// NumPy's .npz files: zip archives of .npy files, compressed or not.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "npy.h"

#define NPZ_MAGIC "PK\3\4"

// The array lasts only for the call. A failure ends the visit.
typedef outcome npz_visitor(void *user, const char *name, const array *a);

// numpy.savez() calls the arrays that were given no name arr_0, arr_1 and so on. Gives that number,
// or SIZE_MAX for any other name.
static inline size_t npz_unnamed_place(const char *name) {
  bool is_unnamed =
      !strncmp(name, "arr_", 4) && name[4] && !name[4 + strspn(name + 4, "0123456789")];
  return is_unnamed ? strtoul(name + 4, NULL, 10) : SIZE_MAX;
}

// Visits the arrays in the order in which they were saved. `path` is for messages.
outcome npz_parse(const char *path, file_bytes file, npz_visitor *visit, void *user);
