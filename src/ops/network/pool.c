// Pooling over a sliding window. The global kinds are reductions.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"
#include "ops/window.h"

// The taps of one window that fall inside the input: `count` places from `first`, along each axis.
typedef struct {
  int64_t first[3], count[3];
  double padded_count;  // Of all taps that fall inside the input or its declared padding.
} footprint;

typedef struct {
  double sum, peak;
  int64_t peak_at;  // Within the channel; -1 if the window holds no element.
} summary;

static footprint footprint_of(const window *w, int64_t place) {
  footprint f = {.padded_count = 1};
  int64_t corner[3];
  window_origin(w, place, corner);
  for (int i = 0; i < 3; i++) {
    int64_t gap = w->dilation[i], room = w->input[i] - corner[i];
    int64_t skipped = ceil_div(max_i64(-corner[i], 0), gap);
    f.first[i] = corner[i] + skipped * gap;
    f.count[i] = max_i64(min_i64(w->kernel[i], ceil_div(max_i64(room, 0), gap)) - skipped, 0);
    f.padded_count *=
        (double)min_i64(w->kernel[i], ceil_div(max_i64(room + w->pad_end[i], 0), gap));
  }
  return f;
}

// With a `power`, the sum is of the magnitudes raised to it.
static summary summarise(const window *w, const footprint *f, const tensor *x, int64_t start,
                         int64_t power) {
  summary s = {0, -INFINITY, -1};
  for (int64_t i = 0; i < f->count[0]; i++) {
    for (int64_t j = 0; j < f->count[1]; j++) {
      int64_t row =
          (f->first[0] + i * w->dilation[0]) * w->input[1] + f->first[1] + j * w->dilation[1];
      for (int64_t k = 0; k < f->count[2]; k++) {
        int64_t at = row * w->input[2] + f->first[2] + k * w->dilation[2];
        double element = tensor_get(x, start + at);
        s.sum += power ? pow(fabs(element), (double)power) : element;
        if (s.peak_at < 0 || element > s.peak || isnan(element)) s = (summary){s.sum, element, at};
      }
    }
  }
  return s;
}

static int64_t column_major(const window *w, int64_t at) {
  int64_t row = at / w->input[2];
  return (at % w->input[2] * w->input[1] + row % w->input[1]) * w->input[0] + row / w->input[1];
}

static ingot_status pool_infer(const node *n, const fact *in, tensor_type *out) {
  int64_t power;
  PASS(count_attribute(n, "p", 2, &power));
  PASS(window_infer(n, &in->type, NULL, out));
  out->dims[1] = in->type.dims[1];
  return n->out_count > 1 ? infer_same_shape(n, &(fact){out[0]}, &out[1]) : INGOT_OK;
}

static ingot_dtype max_pool_dtype(const node *n, const fact *in, int output) {
  return output ? INGOT_INT64 : in->type.dtype;
}

static ingot_status pool_reference(const node *n, const tensor *in, tensor *out) {
  window declared = window_of(n, in, NULL, out), w = window_in_3d(&declared);
  int64_t in_plane = tensor_span(in, 2, in->rank), out_plane = tensor_span(out, 2, out->rank);
  bool counts_padding = attr_int(n, "count_include_pad", 0);
  bool by_columns = attr_int(n, "storage_order", 0);
  int64_t power = n->op == &op_lp_pool ? attr_int(n, "p", 2) : 0;
  for (int64_t i = 0, total = tensor_count(out); i < total; i++) {
    int64_t start = i / out_plane * in_plane;
    footprint f = footprint_of(&w, i % out_plane);
    summary s = summarise(&w, &f, in, start, power);
    double count = counts_padding ? f.padded_count : (double)(f.count[0] * f.count[1] * f.count[2]);
    tensor_set(out, i,
               n->op == &op_max_pool ? s.peak
               : power               ? pow(s.sum, 1 / (double)power)
                                     : s.sum / fmax(count, 1));
    if (!has_output(n, out, 1)) continue;
    if (s.peak_at >= 0) s.peak_at = start + (by_columns ? column_major(&w, s.peak_at) : s.peak_at);
    tensor_set_int(&out[1], i, s.peak_at);
  }
  return INGOT_OK;
}

static bool pool_mixes_axis(const node *n, int axis) { return axis >= 2; }

#define POOLS                                                                     \
  .notes = WINDOW_NOTES                                                           \
      " Pads are smaller than the window. With `ceil_mode`, no window starts in " \
      "the padding, in any opset.",                                               \
  .min_inputs = 1, .max_inputs = 1, .import = window_import, .infer = pool_infer, \
  .traits = OP_HEAVY, .reference = pool_reference, .mixes_axis = pool_mixes_axis

const op op_max_pool = {
    "MaxPool",
    .since = 1,
    POOLS,
    .max_outputs = 2,
    .attributes = WINDOW_ATTRIBUTES " ceil_mode:i storage_order:i",
    .types = FLOAT_TYPES | DTYPE_BIT(INGOT_INT8) | DTYPE_BIT(INGOT_UINT8),
    .result_dtype = max_pool_dtype,
};

const op op_average_pool = {
    "AveragePool",
    .since = 1,
    POOLS,
    .attributes = WINDOW_ATTRIBUTES " ceil_mode:i count_include_pad:i",
    .types = FLOAT_TYPES,
};

const op op_lp_pool = {
    "LpPool",
    .since = 2,
    POOLS,
    .attributes = WINDOW_ATTRIBUTES " ceil_mode:i p:i",
    .types = FLOAT_TYPES,
};
