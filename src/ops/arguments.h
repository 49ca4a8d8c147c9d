// Reading and checking the axes, lists and scalars that operators take.
#pragma once

#include "graph/graph.h"

#define REQUIRE(condition, ...)                                      \
  do {                                                               \
    if (!(condition)) return fail(INGOT_INVALID_MODEL, __VA_ARGS__); \
  } while (0)

// A shape, for a "%s" in a message.
#define SHAPE(type) (type_shape_text(type).text)

#define INDEX_TYPES (DTYPE_BIT(INGOT_INT32) | DTYPE_BIT(INGOT_INT64))
// The types that ONNX allows in sums of products.
#define WIDE_NUMBER_TYPES \
  (FLOAT_TYPES | INDEX_TYPES | DTYPE_BIT(INGOT_UINT32) | DTYPE_BIT(INGOT_UINT64))

static inline bool is_float(ingot_dtype dtype) { return dtype_in(dtype, FLOAT_TYPES); }

// Lets a kernel share code with its shape rule. An absent tensor gives an absent fact.
static inline fact fact_of_tensor(const tensor *t) { return (fact){type_of_tensor(t), t->data}; }
// An element of a tensor whose `data` is known.
double fact_real(const fact *f, int64_t index);
// The one element of an integer tensor, or an unknown length if its contents are not known.
dim length_of_scalar(const node *n, const fact *f);
// The facts of an input, or NULL if it is absent.
static inline const fact *input_fact(const node *n, int index) {
  return node_input(n, index) ? &n->in[index]->fact : NULL;
}
// Whether a few nodes compute the value from constants alone, whether or not they were folded.
bool comes_from_constants(const value *v);

// ---- Axes

typedef uint32_t axis_set;
static inline bool axis_in(int axis, axis_set set) { return set >> axis & 1U; }

// An axis that has been checked, counted from the front.
static inline int axis_from_front(int64_t axis, int rank) {
  return (int)(axis < 0 ? axis + rank : axis);
}
// The same for attribute "axis".
int axis_attribute(const node *n, int64_t otherwise, int rank);
ingot_status check_axis(int64_t axis, const tensor_type *type);
// For `mixes_axis`: whether `axis` of the first input is, or may be, the one that `named` names.
bool names_axis(const node *n, int64_t named, int axis);
bool mixes_every_axis(const node *n, int axis);
bool mixes_all_but_batch(const node *n, int axis);
ingot_status check_result_rank(int64_t rank);

// ---- Lists of integers

#define UNKNOWN_COUNT (-1)

typedef struct {
  int count;
  bool known;  // Whether the count and every element are numbers.
  dim at[2 * MAX_RANK];
} int_list;

// Input `index`, or an empty list if that is absent. Elements that are not tracked are unknowns.
ingot_status list_of_input(const node *n, const fact *in, int index, const char *what,
                           int_list *list);
// Input `index` as the lengths of a shape, which may be negative; UNKNOWN_RANK if their count is.
ingot_status shape_of_input(const node *n, const fact *in, int index, tensor_type *shape);
// Attribute `name`, or an empty list if that is absent.
ingot_status list_of_attribute(const node *n, const char *name, int_list *list);
// The list 0, 1, ..., count - 1.
int_list list_counting(int count);
// Makes each element of a known list an axis counted from the front, and refuses repeats.
ingot_status list_to_axes(int_list *list, int rank, axis_set *set);

// ---- Attributes

// Refuses an integer attribute outside 1 to 2^24. With `otherwise` 0 it must be there.
ingot_status count_attribute(const node *n, const char *name, int64_t otherwise, int64_t *count);
// The place of a string attribute's value among `names`, which end with NULL; the first is the
// default. -1 if it is none of them.
int choice_attribute(const node *n, const char *name, const char *const *names);
ingot_status check_choice(const node *n, const char *name, const char *const *names);

// ---- Shapes

typedef struct {
  const dim *at;
  int count;
} dim_list;

#define DIMS(...) ((dim_list){(dim[]){__VA_ARGS__}, COUNT_OF(((dim[]){__VA_ARGS__}))})

// These pass an absent input, and one whose rank is unknown.
ingot_status check_rank(const fact *f, int rank, const char *what);
ingot_status check_shape(const fact *f, dim_list wanted, const char *what);
// Refuses a tensor that is present and has other than one element.
ingot_status check_scalar(const fact *f, const char *what);
ingot_status check_dtype(const fact *f, dtype_set allowed, const char *what);
// Refuses a tensor that cannot be stretched to `target`.
ingot_status check_stretches_to(const fact *f, const tensor_type *target, const char *what);
// Gives `out` that rank, which may be UNKNOWN_RANK, and lengths of which nothing is known.
ingot_status set_unknown_lengths(const node *n, int rank, tensor_type *out);
// An `infer` hook: the first output has the first input's shape.
ingot_status infer_same_shape(const node *n, const fact *in, tensor_type *out);

// For an `import` that replaces its node, which is therefore never checked against its row.
ingot_status check_before_replacing(const node *n);
// The same, and its inputs' types are checked too.
ingot_status check_before_expanding(const node *n);
// For an `import` that replaces its node, and so would leave any further outputs unmade.
ingot_status check_output_count(const node *n);
// That, check_before_replacing(), and that the first input holds floats.
ingot_status check_float_inputs(const node *n);
// Removes an attribute that went in opset `gone`, and refuses it in a file of that opset or later.
void drop_old_attribute(patch *p, const char *name, int opset, int gone);
// An `import` hook that drops "consumed_inputs", a hint about memory from before opset 6.
ingot_status import_without_hints(node *n, int opset, patch *p);

// The element type that an attribute names, which may be none that exists.
ingot_dtype dtype_attribute(const node *n, const char *name, ingot_dtype otherwise);
// Refuses a result whose type attribute `name` chose badly.
ingot_status check_result_dtype(const tensor_type *out, dtype_set allowed, const char *name);

// A `result_dtype` hook.
ingot_dtype result_is_index(const node *n, const fact *in, int output);
