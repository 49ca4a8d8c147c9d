// Operators that put the elements of windows back into a picture: MaxUnpool and Col2Im.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/window.h"

enum { INDICES = 1, OUTPUT_SHAPE };

// Older releases of ONNX count indices in the shape that the window implies, even if another is
// asked for. A shape that the model itself works out is taken as that of the pooling's input.
static ingot_status check_index_space(const node *n, const tensor_type *implied,
                                      const tensor_type *asked) {
  const value *shape = n->in[OUTPUT_SHAPE];
  if (fact_has_contents(&shape->fact) || shape->producer) return INGOT_OK;
  for (int axis = 1; axis < asked->rank; axis++)
    if (dim_differs(implied->dims[axis], asked->dims[axis]))
      return fail(INGOT_UNSUPPORTED,
                  "'output_shape' is an input that holds %s, not %s, and ONNX's releases disagree "
                  "on what the indices then mean; make it a constant, or the Shape of a tensor",
                  SHAPE(asked), SHAPE(implied));
  return INGOT_OK;
}

static ingot_status unpool_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type;
  PASS(transposed_window_infer(n, x, NULL, out));
  out->dims[1] = x->dims[1];
  PASS(check_dtype(&in[INDICES], INDEX_TYPES, "I"));
  PASS(check_shape(&in[INDICES], (dim_list){x->dims, x->rank}, "I"));
  if (!node_input(n, OUTPUT_SHAPE)) return INGOT_OK;
  PASS(check_shape(&in[OUTPUT_SHAPE], DIMS(dim_of(x->rank)), "output_shape"));
  tensor_type implied = *out;
  PASS(shape_of_input(n, in, OUTPUT_SHAPE, out));
  return check_index_space(n, &implied, out);
}

static ingot_status unpool_reference(const node *n, const tensor *in, tensor *out) {
  memset(out->data, 0, tensor_bytes(out));
  int64_t room = tensor_count(out), size = (int64_t)ingot_dtype_size(out->dtype);
  for (int64_t i = 0, count = tensor_count(in); i < count; i++) {
    int64_t at = tensor_get_int(&in[INDICES], i);
    if (at < 0 || at >= room)
      return fail(INGOT_INVALID_ARGUMENT, "index %" PRId64 " is outside a result of shape %s", at,
                  tensor_shape_text(out).text);
    copy_element(element_address(out, at), element_address(in, i), size);
  }
  return INGOT_OK;
}

const op op_max_unpool = {
    "MaxUnpool",
    .since = 9,
    .notes = WINDOW_NOTES
    " Indices count within the result, and one out of range fails the run. ONNX's releases "
    "disagree there, so an `output_shape` that is one of the model's inputs must be the one that "
    "the window implies.",
    .min_inputs = 2,
    .max_inputs = 3,
    .attributes = "kernel_shape:I pads:I strides:I",
    .types = FLOAT_TYPES,
    .shape_inputs = INPUT_BIT(OUTPUT_SHAPE),
    .import = window_import,
    .infer = unpool_infer,
    .reference = unpool_reference,
    .mixes_axis = mixes_every_axis,
};

// The convolution whose windows the columns are.
typedef struct {
  tensor_type picture, kernel, places;
} unfolding;

// Gives `type` two axes of length 1, then those that input `index` lists.
static ingot_status spatial_shape(const node *n, const fact *in, int index, tensor_type *type) {
  tensor_type listed = {0};
  PASS(shape_of_input(n, in, index, &listed));
  if (listed.rank == UNKNOWN_RANK) return set_unknown_lengths(n, UNKNOWN_RANK, type);
  PASS(check_result_rank(listed.rank + 2));
  *type = (tensor_type){in->type.dtype, listed.rank + 2, {dim_of(1), dim_of(1)}};
  memcpy(&type->dims[2], listed.dims, (size_t)listed.rank * sizeof(dim));
  return type_check_size(type);
}

static ingot_status unfolding_of(const node *n, const fact *in, unfolding *u) {
  u->places.rank = UNKNOWN_RANK;
  PASS(spatial_shape(n, in, 1, &u->picture));
  PASS(spatial_shape(n, in, 2, &u->kernel));
  if (u->picture.rank == UNKNOWN_RANK || u->kernel.rank == UNKNOWN_RANK) return INGOT_OK;
  u->places.dtype = in->type.dtype;
  TRY(window_infer(n, &u->picture, &u->kernel, &u->places), "fitting blocks into the image");
  u->places.dims[1] = dim_of(1);
  return INGOT_OK;
}

static ingot_status col2im_infer(const node *n, const fact *in, tensor_type *out) {
  unfolding u = {0};
  PASS(check_rank(in, 3, "input"));
  PASS(unfolding_of(n, in, &u));
  if (u.places.rank == UNKNOWN_RANK) return INGOT_OK;
  dim taps = type_span(&u.kernel, 2, u.kernel.rank);
  *out = u.picture;
  out->dims[0] = in->type.dims[0];
  out->dims[1] = dim_floor_div(in->type.dims[1], taps);
  return check_shape(
      in, DIMS(out->dims[0], dim_mul(out->dims[1], taps), type_span(&u.places, 2, u.places.rank)),
      "input");
}

static size_t col2im_scratch(const node *n, const tensor *in, const tensor *out) {
  if (!tensor_count(out)) return 0;
  return (size_t)(in->shape[2] + tensor_span(out, 2, out->rank)) * sizeof(double);
}

static ingot_status col2im_reference(const node *n, const tensor *in, tensor *out, void *scratch) {
  unfolding u = {0};
  PASS(unfolding_of(
      n, (fact[]){fact_of_tensor(&in[0]), fact_of_tensor(&in[1]), fact_of_tensor(&in[2])}, &u));
  tensor kernel_shape = type_tensor(&u.kernel, NULL), places = type_tensor(&u.places, NULL);
  window declared = transposed_window_of(n, &places, &kernel_shape, out);
  window w = window_in_3d(&declared);
  int64_t columns = in->shape[2], plane = tensor_span(out, 2, out->rank);
  int64_t taps = tensor_count(&kernel_shape);
  double *values = scratch, *sums = values + columns;
  for (int64_t index = 0, planes = tensor_span(out, 0, 2); index < planes; index++) {
    memset(sums, 0, (size_t)plane * sizeof *sums);
    for (int64_t tap = 0; tap < taps; tap++) {
      tensor_load(in, (index * taps + tap) * columns, 1, columns, values);
      window_spread_tap(&w, tap, 1, values, sums);
    }
    tensor_store(out, index * plane, 1, plane, sums);
  }
  return INGOT_OK;
}

const op op_col2im = {
    "Col2Im",
    .since = 18,
    .notes = WINDOW_NOTES " Sums are made in `float64`, those of integers too.",
    .min_inputs = 3,
    .max_inputs = 3,
    .attributes = "dilations:I pads:I strides:I",
    .types = NUMBER_TYPES | DTYPE_BIT(INGOT_BOOL),
    .shape_inputs = INPUT_BIT(1) | INPUT_BIT(2),
    .infer = col2im_infer,
    .scratch_bytes = col2im_scratch,
    .reference_in_scratch = col2im_reference,
    .mixes_axis = mixes_all_but_batch,
};
