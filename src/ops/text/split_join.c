// StringConcat and StringSplit.
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/ops.h"

static ingot_status concat_evaluate(const node *n, const tensor *in, result_set *r) {
  tensor_type type = type_of_tensor(&in[0]), other = type_of_tensor(&in[1]);
  PASS(type_broadcast(&type, &other));
  tensor y = type_tensor(&type, NULL);
  PASS(result_create(r, 0, y.rank, y.shape));
  tensor a = tensor_broadcast(&in[0], &y), b = tensor_broadcast(&in[1], &y);
  const char **joined = (const char **)r->out->data;
  for (int64_t i = 0, count = tensor_count(&y); i < count; i++) {
    const char *left = tensor_get_string(&a, strided_offset(&a, a.rank, i));
    const char *right = tensor_get_string(&b, strided_offset(&b, b.rank, i));
    char *text = arena_alloc(r->heap, strlen(left) + strlen(right) + 1, 1);
    NEED_MEMORY(joined[i] = text);
    stpcpy(stpcpy(text, left), right);
  }
  return INGOT_OK;
}

const op op_string_concat = {
    "StringConcat",
    .since = 20,
    .min_inputs = 2,
    .max_inputs = 2,
    .types = DTYPE_BIT(INGOT_STRING),
    .same_type_inputs = ALL_INPUTS,
    .infer = infer_broadcast,
    .evaluate = concat_evaluate,
};

#define WHITESPACE " \t\n\v\f\r"

typedef struct {
  const char *delimiter, *rest;  // `rest` is NULL after the last piece.
  int64_t splits_left;           // Negative for no limit.
} splitter;

static splitter splitter_of(const node *n, const char *text) {
  int64_t limit = attr_int(n, "maxsplit", -1);
  return (splitter){attr_string(n, "delimiter", ""), text, max_i64(limit, -1)};
}

// The next piece, or NULL.
static const char *next_piece(splitter *s, size_t *length) {
  const char *start = s->rest;
  if (!start) return NULL;
  bool is_last = s->splits_left-- == 0;
  if (*s->delimiter) {
    const char *end = is_last ? NULL : strstr(start, s->delimiter);
    *length = end ? (size_t)(end - start) : strlen(start);
    s->rest = end ? end + strlen(s->delimiter) : NULL;
    return start;
  }
  start += strspn(start, WHITESPACE);
  *length = is_last ? strlen(start) : strcspn(start, WHITESPACE);
  while (*length && strchr(WHITESPACE, start[*length - 1])) --*length;
  s->rest = start + *length;
  return *length ? start : NULL;
}

static int64_t count_pieces(splitter s) {
  int64_t count = 0;
  for (size_t length; next_piece(&s, &length);) count++;
  return count;
}

static ingot_status split_evaluate(const node *n, const tensor *in, result_set *r) {
  bool wants_counts = has_output(n, r->out, 1);
  if (wants_counts) PASS(result_create(r, 1, in->rank, in->shape));
  int64_t total = tensor_count(in), width = 0;
  for (int64_t i = 0; i < total; i++) {
    int64_t count = count_pieces(splitter_of(n, tensor_get_string(in, i)));
    if (wants_counts) tensor_set_int(&r->out[1], i, count);
    width = max_i64(width, count);
  }
  tensor y = *in;
  y.shape[y.rank++] = width;
  PASS(result_create(r, 0, y.rank, y.shape));
  const char **pieces = (const char **)r->out->data;
  for (int64_t i = 0; i < total; i++) {
    splitter s = splitter_of(n, tensor_get_string(in, i));
    for (int64_t j = 0; j < width; j++) {
      size_t length;
      const char *piece = next_piece(&s, &length);
      NEED_MEMORY(*pieces++ = piece ? arena_string(r->heap, piece, length) : "");
    }
  }
  return INGOT_OK;
}

static ingot_dtype split_dtype(const node *n, const fact *in, int output) {
  return output ? INGOT_INT64 : INGOT_STRING;
}

static ingot_status split_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_result_rank(in->type.rank + 1));
  for (int i = 0; i < n->out_count; i++) PASS(infer_same_shape(n, in, &out[i]));
  out->dims[out->rank++] = dim_from_data();
  return INGOT_OK;
}

const op op_string_split = {
    "StringSplit",
    .since = 20,
    .notes = "Whitespace is ASCII's. With a delimiter, an empty string is one empty piece.",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 2,
    .attributes = "delimiter:s maxsplit:i",
    .types = DTYPE_BIT(INGOT_STRING),
    .result_dtype = split_dtype,
    .infer = split_infer,
    .evaluate = split_evaluate,
};
