#include "backends/gpu/cuda/tensor/stem.h"

#include <string.h>

// It builds on the header above.
#include "backends/gpu/cuda/tensor/stem_arguments.h"

GPU_TEXT(stem);
GPU_TEXT(stem_arguments);

// A thread has the sums of 32 pixels by all filters in its warp's registers.
enum { THREADS = 256, TILE_PIXELS = THREADS, MOST_FILTERS = 64 };

static const int64_t *pool_of(const node *n) {
  static const int64_t none[POOL_ITEMS] = {1, 1};
  const int64_t *pool;
  return attr_ints(n, "pool", &pool) ? pool : none;
}

static bool is_integer(const node *n) { return node_input(n, STEM_WEIGHT_SCALES); }

static ingot_dtype stem_dtype(const node *n, const fact *in, int output) {
  return integer_coding(n, CODED_RESULT).scale ? INGOT_UINT8 : INGOT_FLOAT32;
}

static ingot_status stem_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(window_infer(n, &in->type, &in[1].type, out));
  out->dims[1] = in[1].type.dims[0];
  const int64_t *pool = pool_of(n);
  for (int i = 0; i < 2 && attr_find(n, "pool"); i++) {
    const dim room = dim_add(
        out->dims[2 + i], dim_of(pool[POOL_PADS + i] + pool[POOL_PAD_ENDS + i] - pool[POOL_SIDE]));
    REQUIRE(!dim_is_known(room) || (dim_value(room) >= 0 && dim_value(out->dims[2 + i])),
            "shape %s is too small for the pooling's window", SHAPE(out));
    out->dims[2 + i] = dim_add(dim_floor_div(room, dim_of(pool[POOL_STRIDE])), dim_of(1));
  }
  return INGOT_OK;
}

static double stem_flops(const node *n, const tensor *in, const tensor *out) {
  const int64_t stride = pool_of(n)[POOL_STRIDE];
  return 2.0 * (double)tensor_count(out) * (double)(stride * stride * tensor_span(&in[1], 1, 4));
}

const op op_stem_conv = {"StemConv",
                         FUSED_DOMAIN,
                         .min_inputs = 2,
                         .max_inputs = 5,
                         .types = DTYPE_BIT(INGOT_FLOAT32) | DTYPE_BIT(INGOT_UINT8),
                         .result_dtype = stem_dtype,
                         .infer = stem_infer,
                         .flops = stem_flops};

// What holds for every shape. Pairs are height and width.
typedef struct {
  int64_t filters, channels, kernel[2], stride[2];
  int64_t pixel_channels, line_units, columns, weights_pitch;
  int64_t pooled[2], tile[2], patch[2];
} stem_form;

static stem_form form_of(const node *n) {
  const tensor *w = &n->in[1]->constant->tensor;
  const int64_t *strides, *pool = pool_of(n);
  stem_form f = {w->shape[0], w->shape[1], {w->shape[2], w->shape[3]}, {1, 1}};
  for (int i = attr_ints(n, "strides", &strides); i--;) f.stride[i] = strides[i];
  // Every window must start on 16 bytes.
  f.pixel_channels = f.stride[1] % 2 ? 8 : 4;
  f.line_units = ceil_div(f.kernel[1] * f.pixel_channels, 8);
  f.columns = round_up(f.filters, 16);
  f.weights_pitch = (round_up(f.kernel[0] * f.line_units, 2) + 1) * 16;
  for (int i = 1; i >= 0; i--) {
    const int64_t room = i ? 16 + (pool[POOL_SIDE] > pool[POOL_STRIDE]) : TILE_PIXELS / f.tile[1];
    f.pooled[i] = (room - pool[POOL_SIDE]) / pool[POOL_STRIDE] + 1;
    f.tile[i] = (f.pooled[i] - 1) * pool[POOL_STRIDE] + pool[POOL_SIDE];
    f.patch[i] =
        (f.tile[i] - 1) * f.stride[i] + (i ? f.line_units * 8 / f.pixel_channels : f.kernel[0]);
  }
  return f;
}

bool fits_a_stem(const node *n) {
  enum { LONGEST_SIDE = 7, LARGEST_STRIDE = 2 };
  const tensor_type *x = &n->in[0]->fact.type;
  if (!has_constant_weights(n) || x->rank != 4 || attr_int(n, "group", 1) != 1 ||
      node_input(n, FUSED_RESIDUAL) || node_keeps_float32(n) || !is_windowed(n))
    return false;
  const int64_t *dilations;
  for (int i = attr_ints(n, "dilations", &dilations); i--;)
    if (dilations[i] != 1) return false;
  const stem_form f = form_of(n);
  return dim_is(x->dims[1], f.channels) && f.channels <= STEM_CHANNELS && f.filters % 8 == 0 &&
         f.filters <= MOST_FILTERS && max_i64(f.kernel[0], f.kernel[1]) <= LONGEST_SIDE &&
         max_i64(f.stride[0], f.stride[1]) <= LARGEST_STRIDE;
}

// The weights are [filter][line][pixel][channel], padded as the patch is; biases and scales follow.
static size_t stem_packed_bytes(const layer *l) {
  const stem_form f = form_of(l->node);
  return (size_t)f.columns * ((size_t)f.weights_pitch + 2 * sizeof(float));
}

static ingot_status stem_pack(const layer *l, void *packed, block *spare) {
  const node *n = l->node;
  const stem_form f = form_of(n);
  tensor w;
  PASS(constant_borrow(n->in[1]->constant, spare, &w));
  for (int64_t i = 0; i < tensor_count(&w); i++) {
    const int64_t across = i % f.kernel[1], line = i / f.kernel[1] % f.kernel[0];
    const int64_t plane = i / f.kernel[1] / f.kernel[0];
    const float weight = (float)tensor_get(&w, i);
    store_weights(&weight, 1, 1, is_integer(n) ? INGOT_FLOAT16 : stored_floats(l->device), packed,
                  plane / f.channels * f.weights_pitch / 2 + line * f.line_units * 8 +
                      across * f.pixel_channels + plane % f.channels);
  }
  float *biases = (float *)((char *)packed + f.columns * f.weights_pitch),
        *scales = biases + f.columns;
  if (node_input(n, FUSED_BIAS)) PASS(constant_read(n->in[FUSED_BIAS]->constant, biases));
  if (is_integer(n)) PASS(constant_read(n->in[STEM_WEIGHT_SCALES]->constant, scales));
  for (int64_t i = 0; i < f.filters; i++) scales[i] *= attr_float(n, "sum_scale", 1);
  return INGOT_OK;
}

// Float32 results go without the padding that spares the banks, to fit in Turing's 64 KB.
static int64_t results_pitch(const layer *l, const stem_form *f) {
  const int64_t size = (int64_t)ingot_dtype_size(l->node->out[0]->fact.type.dtype);
  return f->columns * size + (size < 4 ? 8 * size : 0);
}

static int stem_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list) {
  *list =
      (tactic){"patches", .uses_tensor_cores = true,
               .precision = is_integer(l->node) ? "int8" : float_format_name(l->device->floats)};
  return 1;
}

static ingot_status stem_compile(layer *l) {
  const node *n = l->node;
  const stem_form f = form_of(n);
  const struct {
    const char *name;
    int64_t number;
  } numbers[] = {{"IS_INTEGER", is_integer(n)},
                 {"QUANTIZES", integer_coding(n, CODED_INPUT).scale != 0},
                 {"CHANNELS", f.channels},
                 {"PIXEL_CHANNELS", f.pixel_channels},
                 {"KERNEL_HEIGHT", f.kernel[0]},
                 {"LINE_UNITS", f.line_units},
                 {"STRIDE_DOWN", f.stride[0]},
                 {"STRIDE_ACROSS", f.stride[1]},
                 {"COLUMNS", f.columns},
                 {"WEIGHTS_PITCH", f.weights_pitch},
                 {"RESULTS_PITCH", results_pitch(l, &f)},
                 {"PATCH_HEIGHT", f.patch[0]},
                 {"PATCH_WIDTH", f.patch[1]},
                 {"TILE_HEIGHT", f.tile[0]},
                 {"TILE_WIDTH", f.tile[1]},
                 {"POOL_SIDE", pool_of(n)[POOL_SIDE]},
                 {"POOL_STRIDE", pool_of(n)[POOL_STRIDE]},
                 {"POOLED_HEIGHT", f.pooled[0]},
                 {"POOLED_WIDTH", f.pooled[1]}};
  buffer code = {0};
  for (size_t i = 0; i < COUNT_OF(numbers); i++)
    source_define(&code, numbers[i].name, numbers[i].number);
  source_inputs(&code, n, TEXTS("X"));
  source_ending(&code, n, is_integer(n) ? INGOT_UINT8 : weight_dtype(l));
  buffer_printf(&code, "#define MULTIPLY multiply_%s\n",
                is_integer(n) ? "fp16" : l->tactic.precision);
  return compile_layer(
      l, &code, THREADS,
      TEXTS(gpu_text_warps, gpu_text_endings, gpu_text_stem_arguments, gpu_text_stem));
}

static void describe_conversions(const node *n, stem_arguments *a) {
  const coding given = integer_coding(n, CODED_INPUT), result = integer_coding(n, CODED_RESULT);
  a->x_scale = given.scale;
  a->x_zero = (float)given.zero;
  a->y_inverse_scale = inverse_scale(result);
  a->y_zero = (float)result.zero;
  const float *scales, *shifts;
  attr_floats(n, "scales", &scales);
  attr_floats(n, "shifts", &shifts);
  memcpy(a->scales, scales, sizeof a->scales);
  memcpy(a->shifts, shifts, sizeof a->shifts);
}

static ingot_status stem_bind(step *s, arena *memory) {
  const node *n = s->layer.node;
  const stem_form f = form_of(n);
  const tensor_type x = type_of_tensor(s->in);
  tensor_type sums = x;
  PASS(window_infer(n, &x, &n->in[1]->fact.type, &sums));
  const tensor unpooled = type_tensor(&sums, NULL);
  const window w = window_of(n, s->in, &s->in[1], &unpooled);
  stem_arguments a = {.filters = (int)f.filters,
                      .y_pitch = (int)lane_pitch(s->out, 1),
                      .epilogue = epilogue_terms_of(n)};
  a.vectors = (a.y_pitch % 8 == 0) << 2;
  for (int i = 0; i < 2; i++) {
    a.tiles[i] = divisor_of(ceil_div(s->out->shape[2 + i], f.pooled[i]));
    a.inputs[i] = (int)w.input[i];
    a.pads[i] = (int)w.pad_begin[i];
    a.sums[i] = (int)w.output[i];
    a.pool_pads[i] = (int)pool_of(n)[POOL_PADS + i];
    a.outputs[i] = (int)s->out->shape[2 + i];
  }
  describe_conversions(n, &a);
  const tensor *weights =
      arena_copy(memory, &(tensor){INGOT_UINT8, .data = (char *)s->layer.packed}, sizeof(tensor));
  NEED_MEMORY(weights);
  // The kernel reads the first pixel in place of padding, so something must be there.
  const bool is_empty = !tensor_count(s->in);
  if (!is_empty) a.x = picture_strides_of(s->in);
  const int64_t factors =
      f.columns * f.weights_pitch + f.patch[0] * f.patch[1] * f.pixel_channels * 2;
  return bind_warp_launch(s, memory,
                          (layer_launch){s->out->shape[0] * a.tiles[0].length * a.tiles[1].length,
                                         THREADS,
                                         3,
                                         {is_empty ? weights : s->in, weights, s->out},
                                         &a,
                                         sizeof a,
                                         .wide_operands = 1 << 2,
                                         .shared_bytes = (size_t)max_i64(
                                             factors, TILE_PIXELS * results_pitch(&s->layer, &f))});
}

static bool stem_accepts(const node *n) { return n->op == &op_stem_conv; }

const kernel cuda_stem_kernel = {
    "stem",
    stem_accepts,
    stem_tactics,
    INPUT_BIT(1) | INPUT_BIT(FUSED_BIAS) | INPUT_BIT(STEM_WEIGHT_SCALES),
    stem_packed_bytes,
    stem_pack,
    stem_compile,
    .layouts = any_input_to_channels_last,
    .bind = stem_bind,
    .run = run_launch};
