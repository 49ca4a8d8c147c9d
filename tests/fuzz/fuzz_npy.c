// NumPy's .npy files, and .npz archives of them.
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "npz.h"

void harness_start(void) { hold_complaints(true); }

static outcome read_array(void *user, const char *name, const array *a) {
  array measured = *a;
  if (!array_measure(&measured) || measured.bytes != a->bytes)
    broken("an array's shape does not fit its %zu bytes", a->bytes);
  touch(a->data, a->bytes);
  for (size_t i = 0; a->dtype == INGOT_STRING && i < a->bytes / sizeof(char *); i++) {
    const char *text = ((const char *const *)a->data)[i];
    touch(text, strlen(text));
  }
  touch(name, strlen(name));
  tell("read %s %s", ingot_dtype_name(a->dtype), shape_phrase(a->rank, a->shape).text);
  return DONE;
}

void harness_try(const uint8_t *data, size_t size) {
  file_bytes file = {calloc(size + 1, 1), size};
  if (!file.data) return;
  memcpy(file.data, data, size);
  outcome result;
  if (bytes_match(file, 0, NPZ_MAGIC)) {
    result = npz_parse("input", file, read_array, NULL);
    free(file.data);
  } else {
    array a;
    result = npy_parse("input", file, &a);
    if (result == DONE) result = read_array(NULL, "", &a);
    array_free(&a);
  }
  if (result != DONE) tell("%s", last_complaint());
}
