// NumPy's .npy files.
#pragma once

#include "tensors.h"

#define NPY_MAGIC "\x93NUMPY"

// Gives row-major data in this machine's byte order, whatever the file's.
outcome npy_read(const char *path, array *a);
// The types that NumPy lacks are written as float32, which holds them exactly, and strings as its
// arrays of Unicode.
outcome npy_write(const char *path, const ingot_tensor *tensor);
