// Unique: a tensor's distinct elements, or its distinct slices along an axis.
#include "ops/arguments.h"
#include "ops/elements.h"

enum { DISTINCT, FIRST_PLACES, INVERSE, COUNTS };

// The input as [outer, count, inner], which makes `count` slices.
typedef struct {
  const tensor *x;
  int64_t outer, count, inner;
  uint64_t *keys;  // One for each element, unless those are strings.
} slices;

static int compare_slices(const slices *s, int64_t a, int64_t b) {
  for (int64_t outer = 0; s->inner && outer < s->outer; outer++) {
    for (int64_t i = 0; i < s->inner; i++) {
      int64_t left = (outer * s->count + a) * s->inner + i, right = left + (b - a) * s->inner;
      int order = s->keys ? (s->keys[left] > s->keys[right]) - (s->keys[left] < s->keys[right])
                          : strcmp(tensor_get_string(s->x, left), tensor_get_string(s->x, right));
      if (order) return order;
    }
  }
  return 0;
}

// A merge sort, so that equal slices keep their order.
static void sort_slices(const slices *s, int64_t *order, int64_t count, int64_t *spare) {
  if (count < 2) return;
  int64_t half = count / 2;
  sort_slices(s, order, half, spare);
  sort_slices(s, order + half, count - half, spare);
  memcpy(spare, order, (size_t)half * sizeof *order);
  for (int64_t left = 0, right = half, to = 0; left < half; to++) {
    bool takes_right = right < count && compare_slices(s, order[right], spare[left]) < 0;
    order[to] = takes_right ? order[right++] : spare[left++];
  }
}

// Each array has an entry for every slice.
typedef struct {
  int64_t count;
  int64_t *firsts;  // The first slice of each group, in the order of the result.
  int64_t *group;   // The group of each slice.
  int64_t *sizes;
} groups;

static void find_groups(const slices *s, bool sorted, groups *g) {
  int64_t *order = g->firsts, *leader = g->sizes;
  for (int64_t i = 0; i < s->count; i++) order[i] = i;
  sort_slices(s, order, s->count, g->group);
  for (int64_t i = 0; i < s->count; i++)
    leader[order[i]] =
        i && !compare_slices(s, order[i - 1], order[i]) ? leader[order[i - 1]] : order[i];
  // In either order a leader comes before the rest of its group.
  for (int64_t i = 0; i < s->count; i++) {
    int64_t slice = sorted ? order[i] : i;
    g->group[slice] = leader[slice] == slice ? g->count : g->group[leader[slice]];
    if (leader[slice] == slice) g->firsts[g->count++] = slice;
  }
  memset(g->sizes, 0, (size_t)g->count * sizeof *g->sizes);
  for (int64_t i = 0; i < s->count; i++) g->sizes[g->group[i]]++;
}

static ingot_status give_list(const node *n, result_set *r, int index, const int64_t *list,
                              int64_t count) {
  if (!has_output(n, r->out, index)) return INGOT_OK;
  PASS(result_create(r, index, 1, &count));
  if (count) memcpy(r->out[index].data, list, (size_t)count * sizeof *list);
  return INGOT_OK;
}

static ingot_status unique_evaluate(const node *n, const tensor *in, result_set *r) {
  int64_t total = tensor_count(in);
  tensor x = attr_find(n, "axis") ? *in : tensor_dense(in->dtype, 1, &total, in->data);
  int axis = axis_attribute(n, 0, x.rank);
  slices s = {&x, tensor_span(&x, 0, axis), x.shape[axis], tensor_span(&x, axis + 1, x.rank)};
  void *memory;
  PASS(results_scratch(r, (size_t)(3 * s.count + total + 1), sizeof(int64_t), &memory));
  int64_t *lists = memory;
  groups g = {0, lists, lists + s.count, lists + 2 * s.count};
  if (x.dtype != INGOT_STRING) {
    s.keys = (uint64_t *)lists + 3 * s.count;
    load_order_keys(&x, 0, 1, total, s.keys);
  }
  find_groups(&s, attr_int(n, "sorted", 1), &g);
  tensor distinct = x;
  distinct.shape[axis] = g.count;
  PASS(result_create(r, DISTINCT, distinct.rank, distinct.shape));
  for (int64_t i = 0; total && i < s.outer * g.count; i++)
    memcpy(element_address(r->out, i * s.inner),
           element_address(&x, (i / g.count * s.count + g.firsts[i % g.count]) * s.inner),
           (size_t)s.inner * ingot_dtype_size(x.dtype));
  PASS(give_list(n, r, FIRST_PLACES, g.firsts, g.count));
  PASS(give_list(n, r, INVERSE, g.group, s.count));
  return give_list(n, r, COUNTS, g.sizes, g.count);
}

static ingot_dtype unique_dtype(const node *n, const fact *in, int output) {
  return output == DISTINCT ? in->type.dtype : INGOT_INT64;
}

static ingot_status unique_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in->type;
  for (int i = 0; i < n->out_count; i++) out[i] = (tensor_type){out[i].dtype, 1, {dim_from_data()}};
  if (!attr_find(n, "axis")) return INGOT_OK;
  PASS(check_axis(attr_int(n, "axis", 0), x));
  out[DISTINCT] = *x;
  out[DISTINCT].dims[axis_attribute(n, 0, x->rank)] = dim_from_data();
  return INGOT_OK;
}

const op op_unique = {
    "Unique",
    .since = 11,
    .notes = "All NaNs are one value, which sorts last. Strings sort by their bytes.",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 4,
    .attributes = "axis:i sorted:i",
    .types = NUMBER_TYPES | DTYPE_BIT(INGOT_BOOL) | DTYPE_BIT(INGOT_STRING),
    .result_dtype = unique_dtype,
    .infer = unique_infer,
    .evaluate = unique_evaluate,
    .steps = steps_with_logarithm,
    .mixes_axis = mixes_every_axis,
};
