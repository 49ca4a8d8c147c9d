// DFT and STFT. The last axis of a signal holds a real number, or a real and an imaginary part.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"
#include "ops/math/fft.h"

#define IN_FLOAT64 "Any length takes O(n log n), in `float64`."

static ingot_status check_signal(const tensor_type *x) {
  dim parts = x->rank < 2 ? dim_of(0) : x->dims[x->rank - 1];
  REQUIRE(!dim_differs(parts, dim_of(1)) || !dim_differs(parts, dim_of(2)),
          "the signal has shape %s, but needs a last axis of 1 for real or 2 for complex numbers",
          SHAPE(x));
  return INGOT_OK;
}

// Input `index` if it is there, or else `otherwise`. It must be positive.
static ingot_status read_length(const node *n, const fact *in, int index, const char *what,
                                dim otherwise, dim *length) {
  const fact *given = OPTIONAL_INPUT(n, in, index);
  PASS(check_dtype(given, INDEX_TYPES, what));
  PASS(check_scalar(given, what));
  *length = given ? length_of_scalar(n, given) : otherwise;
  REQUIRE(!dim_is_known(*length) || (dim_value(*length) > 0 && dim_value(*length) <= MAX_ELEMENTS),
          "'%s' cannot be %" PRId64, what, dim_value(*length));
  return INGOT_OK;
}

static dim one_side(dim length) { return dim_add(dim_floor_div(length, dim_of(2)), dim_of(1)); }

// Reads the start of a lane of real parts, and fills the rest with zeros.
static void load_signal(const tensor *x, lane l, const fft_plan *plan) {
  bool is_complex = x->shape[x->rank - 1] == 2;
  for (int64_t i = 0; i < plan->length; i++) {
    int64_t at = lane_place(l, i);
    plan->data[i] = i < l.length
                        ? (phasor){tensor_get(x, at), is_complex ? tensor_get(x, at + 1) : 0}
                        : (phasor){0};
  }
}

// `scale` multiplies the two parts separately.
static void store_signal(const tensor *y, lane l, const phasor *from, phasor scale) {
  bool is_complex = y->shape[y->rank - 1] == 2;
  for (int64_t i = 0; i < l.length; i++) {
    tensor_set(y, lane_place(l, i), from[i].re * scale.re);
    if (is_complex) tensor_set(y, lane_place(l, i) + 1, from[i].im * scale.im);
  }
}

enum { DFT_LENGTH = 1, DFT_AXIS };

static bool is_inverse(const node *n) { return attr_int(n, "inverse", 0); }
static bool is_one_sided(const node *n) { return attr_int(n, "onesided", n->op == &op_stft); }

static ingot_status dft_import(node *n, int opset, patch *p) {
  if (opset < 20) patch_set_input(p, DFT_AXIS, emit_index(p, attr_int(n, "axis", 1)));
  drop_old_attribute(p, "axis", opset, 20);
  return INGOT_OK;
}

static ingot_status dft_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in->type;
  const fact *given = OPTIONAL_INPUT(n, in, DFT_AXIS);
  PASS(check_signal(x));
  PASS(check_dtype(given, INDEX_TYPES, "axis"));
  PASS(check_scalar(given, "axis"));
  int last = x->rank - 1;
  bool gives_reals = is_one_sided(n) && is_inverse(n);
  REQUIRE(!is_one_sided(n) || !dim_differs(x->dims[last], dim_of(1 + gives_reals)),
          "with 'onesided' the signal must be %s, but it has shape %s",
          gives_reals ? "complex" : "real", SHAPE(x));
  dim named = given ? length_of_scalar(n, given) : dim_of(-2);
  if (dim_is_known(named)) {
    PASS(check_axis(dim_value(named), x));
    int axis = axis_from_front(dim_value(named), x->rank);
    REQUIRE(axis != last, "the last axis holds the parts of a number, and cannot be transformed");
    dim length =
        gives_reals ? dim_mul(dim_sub(x->dims[axis], dim_of(1)), dim_of(2)) : x->dims[axis];
    PASS(read_length(n, in, DFT_LENGTH, "dft_length", length, &length));
    *out = *x;
    out->dims[axis] = is_one_sided(n) && !gives_reals ? one_side(length) : length;
  } else {
    PASS(set_unknown_lengths(n, x->rank, out));
  }
  out->dims[last] = dim_of(gives_reals ? 1 : 2);
  return INGOT_OK;
}

static int dft_axis(const node *n, const tensor *in) {
  return axis_from_front(node_input(n, DFT_AXIS) ? tensor_get_int(&in[DFT_AXIS], 0) : -2, in->rank);
}

static int64_t dft_length(const node *n, const tensor *in, const tensor *out) {
  if (node_input(n, DFT_LENGTH)) return tensor_get_int(&in[DFT_LENGTH], 0);
  return (is_inverse(n) ? out : in)->shape[dft_axis(n, in)];
}

static size_t dft_scratch(const node *n, const tensor *in, const tensor *out) {
  return fft_bytes(dft_length(n, in, out));
}

static lane lane_of_real_parts(const tensor *t, int axis, int64_t index) {
  return lane_at(t, axis, index * t->shape[t->rank - 1]);
}

static ingot_status dft_reference(const node *n, const tensor *in, tensor *out, void *scratch) {
  int axis = dft_axis(n, in);
  int64_t length = dft_length(n, in, out),
          lanes = lane_count(out, axis) / out->shape[out->rank - 1];
  bool inverse = is_inverse(n), mirrors = inverse && is_one_sided(n);
  fft_plan plan = fft_prepare(length, scratch);
  // The inverse transform is the forward one between two conjugations.
  phasor scale = inverse ? (phasor){1 / (double)length, -1 / (double)length} : (phasor){1, 1};
  for (int64_t index = 0; index < lanes; index++) {
    load_signal(in, lane_of_real_parts(in, axis, index), &plan);
    for (int64_t i = 0; inverse && i < length; i++) {
      if (mirrors && i > length / 2) plan.data[i] = plan.data[length - i];
      plan.data[i].im = -plan.data[i].im;
    }
    store_signal(out, lane_of_real_parts(out, axis, index), fft_run(&plan), scale);
  }
  return INGOT_OK;
}

static bool dft_mixes_axis(const node *n, int axis) {
  dim named = node_input(n, DFT_AXIS) ? length_of_scalar(n, &n->in[DFT_AXIS]->fact) : dim_of(-2);
  return !dim_is_known(named) || names_axis(n, dim_value(named), axis);
}

const op op_dft = {
    "DFT",
    .since = 17,
    .notes = IN_FLOAT64,
    .min_inputs = 1,
    .max_inputs = 3,
    .attributes = "axis:i inverse:i onesided:i",
    .types = FLOAT_TYPES,
    .shape_inputs = INPUT_BIT(DFT_LENGTH) | INPUT_BIT(DFT_AXIS),
    .import = dft_import,
    .infer = dft_infer,
    .scratch_bytes = dft_scratch,
    .reference_in_scratch = dft_reference,
    .steps = steps_with_logarithm,
    .mixes_axis = dft_mixes_axis,
};

enum { FRAME_STEP = 1, WINDOW, FRAME_LENGTH };

// PyTorch's exporters leave a real signal without its last axis.
static ingot_status stft_import(node *n, int opset, patch *p) {
  if (rank_of(node_input(n, 0)) == 2)
    patch_set_input(p, 0, EMIT(p, unsqueeze, n->in[0], INTS(p, 2)));
  return INGOT_OK;
}

static ingot_status stft_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in->type;
  const fact *window = OPTIONAL_INPUT(n, in, WINDOW);
  REQUIRE(x->rank == 3, "the signal has shape %s, but needs [batch,length,1 or 2]", SHAPE(x));
  PASS(check_signal(x));
  REQUIRE(!window || window->type.rank == 1, "'window' must be a list, but has shape %s",
          SHAPE(&window->type));
  dim step, length = window ? window->type.dims[0] : x->dims[1];
  PASS(read_length(n, in, FRAME_STEP, "frame_step", dim_of(1), &step));
  PASS(read_length(n, in, FRAME_LENGTH, "frame_length", length, &length));
  REQUIRE(!window || dim_merge(window->type.dims[0], length, &length),
          "'window' has shape %s, which differs from 'frame_length'", SHAPE(&window->type));
  dim slack = dim_sub(x->dims[1], length);
  REQUIRE(!dim_is_known(slack) || dim_value(slack) >= 0,
          "the signal has shape %s, and is shorter than a frame", SHAPE(x));
  dim frames = dim_add(dim_floor_div(slack, step), dim_of(1));
  *out = (tensor_type){
      x->dtype, 4, {x->dims[0], frames, is_one_sided(n) ? one_side(length) : length, dim_of(2)}};
  return INGOT_OK;
}

static int64_t frame_length(const node *n, const tensor *in) {
  if (node_input(n, FRAME_LENGTH)) return tensor_get_int(&in[FRAME_LENGTH], 0);
  return node_input(n, WINDOW) ? in[WINDOW].shape[0] : in->shape[1];
}

static size_t stft_scratch(const node *n, const tensor *in, const tensor *out) {
  return (size_t)frame_length(n, in) * sizeof(double) + fft_bytes(frame_length(n, in));
}

static ingot_status stft_reference(const node *n, const tensor *in, tensor *out, void *scratch) {
  int64_t length = frame_length(n, in), step = tensor_get_int(&in[FRAME_STEP], 0);
  int64_t parts = in->shape[2], frames = out->shape[1], bins = out->shape[2];
  double *window = node_input(n, WINDOW) ? scratch : NULL;
  if (window) tensor_load(&in[WINDOW], 0, 1, length, window);
  fft_plan plan = fft_prepare(length, (double *)scratch + length);
  for (int64_t frame = 0; frame < out->shape[0] * frames; frame++) {
    int64_t start = frame / frames * in->shape[1] + frame % frames * step;
    load_signal(in, (lane){start * parts, parts, length}, &plan);
    for (int64_t i = 0; window && i < length; i++)
      plan.data[i] = (phasor){plan.data[i].re * window[i], plan.data[i].im * window[i]};
    store_signal(out, (lane){frame * bins * 2, 2, bins}, fft_run(&plan), (phasor){1, 1});
  }
  return INGOT_OK;
}

const op op_stft = {
    "STFT",
    .since = 17,
    .notes = IN_FLOAT64 " A signal with two axes is taken as real.",
    .min_inputs = 2,
    .max_inputs = 4,
    .attributes = "onesided:i",
    .types = FLOAT_TYPES,
    .same_type_inputs = INPUT_BIT(0) | INPUT_BIT(WINDOW),
    .shape_inputs = INPUT_BIT(FRAME_STEP) | INPUT_BIT(FRAME_LENGTH),
    .import = stft_import,
    .infer = stft_infer,
    .scratch_bytes = stft_scratch,
    .reference_in_scratch = stft_reference,
    .steps = steps_with_logarithm,
    .mixes_axis = mixes_all_but_batch,
};
