// NumPy's .npz files: zip archives of .npy files, compressed or not.
#pragma once

#include <string.h>

#include "npy.h"

#define NPZ_MAGIC "PK\3\4"

// The array lasts only for the call.
typedef void npz_visitor(void *user, const char *name, const array *a);

// numpy.savez() calls the arrays that were given no name arr_0, arr_1 and so on.
static inline bool npz_means_unnamed(const char *name) {
  return !strncmp(name, "arr_", 4) && name[4] && !name[4 + strspn(name + 4, "0123456789")];
}

// Visits the arrays in the order in which they were saved. `path` is for messages.
outcome npz_parse(const char *path, file_bytes file, npz_visitor *visit, void *user);
