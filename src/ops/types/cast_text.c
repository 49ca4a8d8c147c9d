// Cast to and from strings, in the "C" locale whatever the program's is.
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/elements.h"
#include "ops/types/cast.h"

enum { LONGEST_NUMBER = 32 };

static bool is_real(ingot_dtype dtype) { return dtype_in(dtype, FLOAT_TYPES | TINY_FLOAT_TYPES); }

static void print_real(double x, bool exactly, char text[LONGEST_NUMBER]) {
  if (!isfinite(x)) {
    snprintf(text, LONGEST_NUMBER, "%s", isnan(x) ? "NaN" : x < 0 ? "-INF" : "INF");
    return;
  }
  for (int digits = exactly ? 15 : 8; digits <= 17; digits++) {
    snprintf(text, LONGEST_NUMBER, "%.*g", digits, x);
    if (!exactly || strtod(text, NULL) == x) return;
  }
}

static const char *text_of(const tensor *x, int64_t at, arena *heap) {
  if (x->dtype == INGOT_STRING) return tensor_get_string(x, at);
  char text[LONGEST_NUMBER];
  if (is_real(x->dtype))
    print_real(tensor_get(x, at), x->dtype == INGOT_FLOAT64, text);
  else if (x->dtype == INGOT_UINT64)
    snprintf(text, sizeof text, "%" PRIu64, (uint64_t)tensor_get_int(x, at));
  else
    snprintf(text, sizeof text, "%" PRId64, tensor_get_int(x, at));
  return arena_string(heap, text, strlen(text));
}

static bool took_all(const char *text, const char *end) {
  return end != text && !end[strspn(end, " \t\r\n")];
}

static ingot_status parse_into(const node *n, const char *text, const tensor *y, int64_t at) {
  char *end;
  if (!is_real(y->dtype)) {  // A double would lose the last digits of a long integer.
    errno = 0;
    int64_t whole =
        y->dtype == INGOT_UINT64 ? (int64_t)strtoull(text, &end, 10) : strtoll(text, &end, 10);
    if (!errno && took_all(text, end)) {
      tensor_set_int(y, at, whole);
      return INGOT_OK;
    }
  }
  double x = strtod(text, &end);
  if (!took_all(text, end))
    return fail(INGOT_INVALID_ARGUMENT, "element %" PRId64 " is '%.40s', which is not a number", at,
                text);
  cast_store(n, y, at, 1, &x);
  return INGOT_OK;
}

static ingot_status convert(const node *n, const tensor *x, const tensor *y, arena *heap) {
  for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
    if (y->dtype == INGOT_STRING)
      NEED_MEMORY(((const char **)y->data)[i] = text_of(x, i, heap));
    else
      PASS(parse_into(n, tensor_get_string(x, i), y, i));
  }
  return INGOT_OK;
}

static ingot_status cast_text_evaluate(const node *n, const tensor *in, result_set *r) {
  PASS(result_create(r, 0, in->rank, in->shape));
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  NEED_MEMORY(plain);
  locale_t own = uselocale(plain);
  ingot_status status = convert(n, in, r->out, r->heap);
  uselocale(own);
  freelocale(plain);
  return status;
}

const op op_cast_text = {
    "Cast",
    .since = 9,
    .min_inputs = 1,
    .max_inputs = 1,
    .types = ALL_TYPES,
    .traits = OP_KEEPS_TYPES,
    .result_dtype = cast_dtype,
    .infer = infer_same_shape,
    .evaluate = cast_text_evaluate,
};
