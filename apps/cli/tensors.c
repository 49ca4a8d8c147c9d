#include "tensors.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "files.h"
#include "npy.h"

bool array_measure(array *a) {
  a->bytes = ingot_dtype_size(a->dtype);
  for (int axis = 0; axis < a->rank; axis++)
    if (__builtin_mul_overflow(a->bytes, a->shape[axis], &a->bytes)) return false;
  return a->bytes < PTRDIFF_MAX / 2;
}

// Reads a 16-bit float with this many bits of fraction.
static double short_float(uint16_t bits, int fraction_bits) {
  int top = (1 << (15 - fraction_bits)) - 1, exponent = bits >> fraction_bits & top;
  int fraction = bits & ((1 << fraction_bits) - 1);
  double magnitude = fraction ? NAN : INFINITY;
  if (exponent != top)
    magnitude = ldexp(fraction + (exponent ? 1 << fraction_bits : 0),
                      (exponent ? exponent : 1) - top / 2 - fraction_bits);
  return bits >> 15 ? -magnitude : magnitude;
}

double element_value(ingot_dtype dtype, const void *data, size_t index) {
  switch (dtype) {
    case INGOT_FLOAT32: return ((const float *)data)[index];
    case INGOT_FLOAT64: return ((const double *)data)[index];
    case INGOT_FLOAT16: return short_float(((const uint16_t *)data)[index], 10);
    case INGOT_BFLOAT16: return short_float(((const uint16_t *)data)[index], 7);
    case INGOT_INT8: return ((const int8_t *)data)[index];
    case INGOT_INT16: return ((const int16_t *)data)[index];
    case INGOT_INT32: return ((const int32_t *)data)[index];
    case INGOT_INT64: return (double)((const int64_t *)data)[index];
    case INGOT_UINT16: return ((const uint16_t *)data)[index];
    case INGOT_UINT32: return ((const uint32_t *)data)[index];
    case INGOT_UINT64: return (double)((const uint64_t *)data)[index];
    default: return ((const uint8_t *)data)[index];
  }
}

static json_object *summarise(const ingot_tensor *tensor) {
  ingot_dtype dtype = ingot_tensor_dtype(tensor);
  const void *data = ingot_tensor_data(tensor);
  double low = INFINITY, high = -INFINITY;
  int64_t not_finite = 0;
  for (size_t i = 0, count = ingot_tensor_bytes(tensor) / ingot_dtype_size(dtype); i < count; i++) {
    double x = element_value(dtype, data, i);
    not_finite += !isfinite(x);
    if (isfinite(x) && x < low) low = x;
    if (isfinite(x) && x > high) high = x;
  }
  json_object *summary = json_object_new_object();
  put_text(summary, "name", ingot_tensor_name(tensor));
  put_text(summary, "dtype", ingot_dtype_name(dtype));
  put(summary, "shape", shape_json(ingot_tensor_rank(tensor), ingot_tensor_shape(tensor)));
  put_number(summary, "min", low);
  put_number(summary, "max", high);
  put_integer(summary, "not_finite", not_finite);
  return summary;
}

outcome outputs_save(const arguments *args, const ingot_context *context, const char *directory,
                     json_object **list) {
  *list = json_object_new_array();
  NEED_MEMORY(*list);
  if (directory) PASS(make_directory(directory));
  for (size_t i = 0; ingot_context_output(context, i); i++) {
    const ingot_tensor *tensor = ingot_context_output(context, i);
    json_object *summary = summarise(tensor);
    json_object_array_add(*list, summary);
    if (!directory) continue;
    char path[PATH_MAX + 48];
    snprintf(path, sizeof path, "%s%soutput_%zu.npy", directory,
             has_suffix(directory, "/") ? "" : "/", i);
    PASS(check_output_path(args, path));
    PASS(npy_write(path, tensor));
    put_text(summary, "file", path);
  }
  return DONE;
}

void outputs_print(json_object *list, const char *indent) {
  for (size_t i = 0; i < list_length(list); i++) {
    json_object *output = json_object_array_get_idx(list, i), *shape = field(output, "shape");
    printf("%s%s  %s [", indent, field_text(output, "name").text, field_text(output, "dtype").text);
    for (size_t axis = 0; axis < list_length(shape); axis++)
      printf("%s%" PRId64, axis ? ", " : "",
             json_object_get_int64(json_object_array_get_idx(shape, axis)));
    putchar(']');
    if (field(output, "min"))
      printf(", from %g to %g", field_number(output, "min"), field_number(output, "max"));
    if (field_number(output, "not_finite") > 0)
      printf(", %.0f NaN or infinite", field_number(output, "not_finite"));
    if (field(output, "file")) printf("  -> %s", json_object_get_string(field(output, "file")));
    putchar('\n');
  }
}
