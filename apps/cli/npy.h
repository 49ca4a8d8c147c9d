// NumPy's .npy files.
#pragma once

#include "tensors.h"

#define NPY_MAGIC "\x93NUMPY"

// Gives row-major data in this machine's byte order, whatever the file's.
outcome npy_read(const char *path, array *a);
// NumPy has no bfloat16, so that is written as float32, which holds it exactly.
outcome npy_write(const char *path, const ingot_tensor *tensor);
