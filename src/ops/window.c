#include "ops/window.h"

#include <string.h>

#include "ops/arguments.h"
#include "ops/emit.h"

typedef enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER, UNKNOWN_PADDING } padding_rule;

static padding_rule padding_rule_of(const node *n) {
  static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
  const char *name = attr_string(n, "auto_pad", "");
  padding_rule rule = EXPLICIT;
  while (*name && rule < UNKNOWN_PADDING && strcmp(name, names[rule]) != 0) rule++;
  return rule;
}

static int64_t list_element(const node *n, const char *name, int index, int64_t otherwise) {
  const int64_t *ints;
  return index < attr_ints(n, name, &ints) ? ints[index] : otherwise;
}

// The window as the attributes give it, without lengths of the input or output.
static window declared_window(const node *n, int rank) {
  window w = {rank};
  for (int i = 0; i < rank; i++) {
    w.kernel[i] = list_element(n, "kernel_shape", i, 1);
    w.stride[i] = list_element(n, "strides", i, 1);
    w.dilation[i] = list_element(n, "dilations", i, 1);
    w.pad_begin[i] = list_element(n, "pads", i, 0);
    w.pad_end[i] = list_element(n, "pads", rank + i, 0);
  }
  return w;
}

static ingot_status check_list(const node *n, const char *name, int wanted, int64_t lowest,
                               const tensor_type *x) {
  const int64_t *ints;
  int count = attr_ints(n, name, &ints);
  REQUIRE(!count || count == wanted, "'%s' has %d elements, but an input of shape %s needs %d",
          name, count, SHAPE(x), wanted);
  for (int i = 0; i < count; i++)
    REQUIRE(ints[i] >= lowest && ints[i] <= MAX_WINDOW_STEP,
            "'%s' holds %" PRId64 ", which is outside %" PRId64 " to %" PRId64, name, ints[i],
            lowest, MAX_WINDOW_STEP);
  return INGOT_OK;
}

static ingot_status check_attributes(const node *n, const tensor_type *x, bool pooling) {
  REQUIRE(x->rank >= 3, "the input has shape %s, which lacks a spatial axis", SHAPE(x));
  int rank = x->rank - 2;
  if (rank > 3)
    return fail(INGOT_UNSUPPORTED,
                "the input has shape %s, but Ingot allows at most 3 spatial axes", SHAPE(x));
  PASS(check_list(n, "kernel_shape", rank, 1, x));
  PASS(check_list(n, "strides", rank, 1, x));
  PASS(check_list(n, "dilations", rank, 1, x));
  PASS(check_list(n, "pads", 2 * rank, 0, x));
  REQUIRE(!pooling || list_element(n, "kernel_shape", 0, 0), "attribute 'kernel_shape' is missing");
  padding_rule rule = padding_rule_of(n);
  REQUIRE(rule != UNKNOWN_PADDING, "'auto_pad' cannot be '%s'", attr_string(n, "auto_pad", ""));
  for (int i = 0; i < 2 * rank; i++)
    REQUIRE(rule == EXPLICIT || !list_element(n, "pads", i, 0),
            "it has both 'auto_pad' and 'pads'");
  return INGOT_OK;
}

static ingot_status check_weights_rank(const tensor_type *x, const tensor_type *weights) {
  REQUIRE(!weights || weights->rank == x->rank,
          "weights of shape %s do not fit an input of shape %s", SHAPE(weights), SHAPE(x));
  return INGOT_OK;
}

static ingot_status kernel_of_weights(const node *n, const tensor_type *weights, int i,
                                      dim *kernel) {
  dim length = weights->dims[2 + i];
  int64_t declared = list_element(n, "kernel_shape", i, 0);
  REQUIRE(!declared || !dim_differs(length, dim_of(declared)),
          "'kernel_shape' disagrees with weights of shape %s", SHAPE(weights));
  REQUIRE(!dim_is_known(length) || (dim_value(length) >= 1 && dim_value(length) <= MAX_WINDOW_STEP),
          "weights of shape %s have an empty or oversized kernel", SHAPE(weights));
  *kernel = declared ? dim_of(declared) : length;
  return INGOT_OK;
}

// `reach` is the distance from a window's first tap to its last.
static dim output_length(const node *n, const window *w, int i, dim input, dim reach) {
  // How far past the input's last element a window may start.
  dim overhang = dim_sub(dim_of(w->pad_end[i]), reach);
  dim padded = dim_add(input, dim_of(w->pad_begin[i]));
  if (padding_rule_of(n) >= SAME_UPPER)
    overhang = dim_of(0);
  else if (attr_int(n, "ceil_mode", 0))  // Rounds up, but no window starts in the padding.
    overhang = dim_min(dim_add(overhang, dim_of(w->stride[i] - 1)), dim_of(0));
  dim last_start = dim_add(dim_sub(padded, dim_of(1)), overhang);
  return dim_add(dim_floor_div(last_start, dim_of(w->stride[i])), dim_of(1));
}

ingot_status window_infer(const node *n, const tensor_type *x, const tensor_type *weights,
                          tensor_type *y) {
  PASS(check_attributes(n, x, !weights));
  PASS(check_weights_rank(x, weights));
  window w = declared_window(n, x->rank - 2);
  y->rank = x->rank;
  y->dims[0] = x->dims[0];
  for (int i = 0; i < w.rank; i++) {
    dim kernel = dim_of(w.kernel[i]), input = x->dims[2 + i];
    if (weights) PASS(kernel_of_weights(n, weights, i, &kernel));
    dim reach = dim_mul(dim_sub(kernel, dim_of(1)), dim_of(w.dilation[i]));
    REQUIRE(weights || max_i64(w.pad_begin[i], w.pad_end[i]) <= dim_value(reach),
            "the padding of axis %d is not smaller than the window", 2 + i);
    dim length = y->dims[2 + i] = output_length(n, &w, i, input, reach);
    REQUIRE(!dim_is_known(length) || dim_value(length) >= !dim_is(input, 0),
            "axis %d of the input, of shape %s, is shorter than the window", 2 + i, SHAPE(x));
  }
  return INGOT_OK;
}

window window_of(const node *n, const tensor *x, const tensor *weights, const tensor *y) {
  window w = declared_window(n, x->rank - 2);
  padding_rule rule = padding_rule_of(n);
  for (int i = 0; i < w.rank; i++) {
    w.input[i] = x->shape[2 + i];
    w.output[i] = y->shape[2 + i];
    if (weights) w.kernel[i] = weights->shape[2 + i];
    if (rule < SAME_UPPER) continue;
    int64_t covered = (w.output[i] - 1) * w.stride[i] + (w.kernel[i] - 1) * w.dilation[i] + 1;
    int64_t total = max_i64(covered - w.input[i], 0);
    w.pad_begin[i] = (total + (rule == SAME_LOWER)) / 2;
    w.pad_end[i] = total - w.pad_begin[i];
  }
  return w;
}

// The length that 'output_shape' asks for, or -1. Some exporters put the batch and channels first.
static int64_t requested_length(const node *n, int rank, int i) {
  const int64_t *lengths;
  int count = attr_ints(n, "output_shape", &lengths);
  return count ? lengths[count - rank + i] : -1;
}

// The length of a transposed convolution's result before any padding is cut from it.
static dim spread_length(const node *n, const window *w, int i, dim input, dim kernel) {
  dim last_start = dim_mul(dim_sub(input, dim_of(1)), dim_of(w->stride[i]));
  dim reach = dim_mul(dim_sub(kernel, dim_of(1)), dim_of(w->dilation[i]));
  return dim_add(dim_add(last_start, reach), dim_of(list_element(n, "output_padding", i, 0) + 1));
}

ingot_status transposed_window_infer(const node *n, const tensor_type *x,
                                     const tensor_type *weights, tensor_type *y) {
  PASS(check_attributes(n, x, !weights));
  PASS(check_weights_rank(x, weights));
  window w = declared_window(n, x->rank - 2);
  const int64_t *requested;
  bool has_every_axis = attr_ints(n, "output_shape", &requested) == x->rank;
  PASS(check_list(n, "output_shape", has_every_axis ? x->rank : w.rank, 0, x));
  PASS(check_list(n, "output_padding", w.rank, 0, x));
  y->rank = x->rank;
  y->dims[0] = x->dims[0];
  for (int i = 0; i < w.rank; i++) {
    dim kernel = dim_of(w.kernel[i]), input = x->dims[2 + i], *length = &y->dims[2 + i];
    if (weights) PASS(kernel_of_weights(n, weights, i, &kernel));
    if (requested_length(n, w.rank, i) >= 0)
      *length = dim_of(requested_length(n, w.rank, i));
    else if (padding_rule_of(n) >= SAME_UPPER)
      *length = dim_mul(input, dim_of(w.stride[i]));
    else
      *length =
          dim_sub(spread_length(n, &w, i, input, kernel), dim_of(w.pad_begin[i] + w.pad_end[i]));
    REQUIRE(!dim_is_known(*length) || dim_value(*length) >= 0,
            "the padding of axis %d is longer than the result for an input of shape %s", 2 + i,
            SHAPE(x));
  }
  return INGOT_OK;
}

window transposed_window_of(const node *n, const tensor *x, const tensor *weights,
                            const tensor *y) {
  window w = declared_window(n, x->rank - 2);
  padding_rule rule = padding_rule_of(n);
  for (int i = 0; i < w.rank; i++) {
    w.input[i] = x->shape[2 + i];
    w.output[i] = y->shape[2 + i];
    w.kernel[i] = weights->shape[2 + i];
    dim whole = spread_length(n, &w, i, dim_of(w.input[i]), dim_of(w.kernel[i]));
    int64_t cut = dim_value(whole) - w.output[i];
    if (rule >= SAME_UPPER || requested_length(n, w.rank, i) >= 0)
      w.pad_begin[i] = rule == SAME_UPPER ? max_i64(cut, 0) / 2 : ceil_div(max_i64(cut, 0), 2);
    w.pad_end[i] = cut - w.pad_begin[i] - list_element(n, "output_padding", i, 0);
  }
  return w;
}

void window_spread_tap(const window *w, int64_t tap, double factor, const double *from,
                       double *to) {
  int64_t shift[3], first[3], end[3];
  for (int i = 2; i >= 0; tap /= w->kernel[i--]) {
    shift[i] = tap % w->kernel[i] * w->dilation[i] - w->pad_begin[i];
    first[i] = ceil_div(max_i64(-shift[i], 0), w->stride[i]);
    end[i] = min_i64(w->input[i], ceil_div(max_i64(w->output[i] - shift[i], 0), w->stride[i]));
  }
  for (int64_t i = first[0]; i < end[0]; i++) {
    for (int64_t j = first[1]; j < end[1]; j++) {
      const double *line = from + (i * w->input[1] + j) * w->input[2];
      int64_t row = (i * w->stride[0] + shift[0]) * w->output[1] + j * w->stride[1] + shift[1];
      for (int64_t k = first[2]; k < end[2]; k++)
        to[row * w->output[2] + k * w->stride[2] + shift[2]] += factor * line[k];
    }
  }
}

ingot_status window_import(node *n, int opset, patch *p) {
  const int64_t *kernel;
  int spatial = attr_ints(n, "kernel_shape", &kernel);
  int rank = spatial ? spatial + 2 : rank_of(node_input(n, 1));
  if (rank == UNKNOWN_RANK) rank = rank_of(node_input(n, 0));
  pin_rank(p, 0, rank);
  pin_rank(p, 1, rank);
  return INGOT_OK;
}

window window_in_3d(const window *w) {
  window wide = {3, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}};
  for (int from = 0, to = 3 - w->rank; to < 3; from++, to++) {
    wide.input[to] = w->input[from];
    wide.output[to] = w->output[from];
    wide.kernel[to] = w->kernel[from];
    wide.stride[to] = w->stride[from];
    wide.dilation[to] = w->dilation[from];
    wide.pad_begin[to] = w->pad_begin[from];
    wide.pad_end[to] = w->pad_end[from];
  }
  return wide;
}

void window_origin(const window *w, int64_t index, int64_t *corner) {
  for (int i = w->rank - 1; i >= 0; index /= w->output[i--])
    corner[i] = index % w->output[i] * w->stride[i] - w->pad_begin[i];
}
