// TopK: the largest or smallest elements along an axis, in order.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"

// A lower key is better, and among equal keys a lower index.
typedef struct {
  uint64_t key;
  int64_t index;
} candidate;

static inline bool is_worse(candidate a, candidate b) {
  return (a.key > b.key) | ((a.key == b.key) & (a.index > b.index));
}

// Puts `c` into the hole at `top` of a heap that has its worst first. Most belong near the bottom,
// so the hole goes all the way down, which needs no branch on the keys, and then back up.
static void sift(candidate *heap, int64_t size, int64_t top, candidate c) {
  int64_t hole = top;
  for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
    if (child + 1 < size) child += is_worse(heap[child + 1], heap[child]);
    heap[hole] = heap[child];
  }
  for (; hole > top && is_worse(c, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
    heap[hole] = heap[(hole - 1) / 2];
  heap[hole] = c;
}

// Leaves the lane's best `k`, at least one, in order.
static void select_best(const tensor *x, lane l, bool largest, int64_t k, candidate *best) {
  uint64_t keys[CHUNK], flip = largest ? UINT64_MAX : 0;
  for (int64_t first = 0; first < l.length; first += CHUNK) {
    int64_t count = min_i64(CHUNK, l.length - first), i = 0;
    load_order_keys(x, lane_place(l, first), l.stride, count, keys);
    for (; i < count && first + i < k; i++)
      best[first + i] = (candidate){keys[i] ^ flip, first + i};
    if (i && first + i == k)
      for (int64_t top = k / 2; top--;) sift(best, k, top, best[top]);
    for (; i < count; i++)
      if ((keys[i] ^ flip) < best->key) sift(best, k, 0, (candidate){keys[i] ^ flip, first + i});
  }
  for (int64_t size = k - 1; size > 0; size--) {
    candidate moved = best[size];
    best[size] = best[0];
    sift(best, size, 0, moved);
  }
}

static size_t top_k_scratch(const node *n, const tensor *in, const tensor *out) {
  return (size_t)tensor_get_int(&in[1], 0) * sizeof(candidate);
}

static ingot_status top_k_reference(const node *n, const tensor *in, tensor *out, void *scratch) {
  int axis = axis_attribute(n, -1, in->rank);
  int64_t k = tensor_get_int(&in[1], 0), size = (int64_t)ingot_dtype_size(in->dtype);
  bool largest = attr_int(n, "largest", 1);
  char *values = out->data;
  const char *elements = in->data;
  int64_t *indices = has_output(n, out, 1) ? out[1].data : NULL;
  candidate *best = scratch;
  for (int64_t index = 0, lanes = lane_count(in, axis); index < lanes; index++) {
    lane from = lane_at(in, axis, index), to = lane_at(out, axis, index);
    select_best(in, from, largest, k, best);
    for (int64_t i = 0; i < k; i++) {
      copy_element(values + lane_place(to, i) * size,
                   elements + lane_place(from, best[i].index) * size, size);
      if (indices) indices[lane_place(to, i)] = best[i].index;
    }
  }
  return INGOT_OK;
}

static ingot_status top_k_import(node *n, int opset, patch *p) {
  if (opset < 10 && attr_find(n, "k")) patch_set_input(p, 1, INTS(p, attr_int(n, "k", 0)));
  drop_old_attribute(p, "k", opset, 10);
  return INGOT_OK;
}

static ingot_dtype top_k_dtype(const node *n, const fact *in, int output) {
  return output ? INGOT_INT64 : in->type.dtype;
}

static ingot_status top_k_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in->type;
  PASS(check_axis(attr_int(n, "axis", -1), x));
  PASS(check_dtype(&in[1], INDEX_TYPES, "K"));
  PASS(check_scalar(&in[1], "K"));
  int axis = axis_attribute(n, -1, x->rank);
  dim k = length_of_scalar(n, &in[1]), length = x->dims[axis];
  REQUIRE(!dim_is_known(k) ||
              (dim_value(k) >= 0 && (!dim_is_known(length) || dim_value(k) <= dim_value(length))),
          "%" PRId64 " elements cannot be taken from axis %d of shape %s", dim_value(k), axis,
          SHAPE(x));
  for (int i = 0; i < n->out_count; i++) {
    PASS(infer_same_shape(n, in, &out[i]));
    out[i].dims[axis] = k;
  }
  return INGOT_OK;
}

static bool top_k_mixes_axis(const node *n, int axis) {
  return names_axis(n, attr_int(n, "axis", -1), axis);
}

const op op_top_k = {
    "TopK",
    .since = 1,
    .notes =
        "The result is always sorted, with ties to the lower index. NaN is above every number.",
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 2,
    .attributes = "axis:i k:i largest:i sorted:i",
    .types = NUMBER_TYPES,
    .shape_inputs = INPUT_BIT(1),
    .import = top_k_import,
    .result_dtype = top_k_dtype,
    .infer = top_k_infer,
    .scratch_bytes = top_k_scratch,
    .reference_in_scratch = top_k_reference,
    .steps = steps_with_logarithm,
    .mixes_axis = top_k_mixes_axis,
};
