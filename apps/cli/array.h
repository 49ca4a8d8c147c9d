// Arrays that the program owns.
#pragma once

#include "console.h"

enum { MAX_RANK = 64 };  // NumPy's limit.

typedef struct {
  ingot_dtype dtype;
  int rank;
  int64_t shape[MAX_RANK];
  void *data;  // From malloc(); NULL while the array is unset.
  size_t bytes;
  char *text;    // From malloc(): what strings point into.
  bool untyped;  // Bytes of whichever small type the input has, as NumPy's files cannot say.
} array;

// The 8-bit floats, and the types of under 8 bits.
static inline bool is_tiny(ingot_dtype dtype) { return dtype >= INGOT_FLOAT8_E4M3FN; }

// Sets `bytes` from the type and shape; false if that is more than memory could hold.
bool array_measure(array *a);
double element_value(ingot_dtype dtype, const void *data, size_t index);
// Free the copy whatever the outcome.
outcome array_copy(const array *from, array *to);
void array_free(array *a);
