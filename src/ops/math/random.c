// Operators that draw random numbers.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"
#include "ops/math/generator.h"

#define SEEDED "With `seed`, every run and every turn of a loop draws the same numbers."

static void start_generator(const node *n, generator *g) {
  if (!attr_find(n, "seed")) {
    generator_seed_freshly(g);
    return;
  }
  float seed = attr_float(n, "seed", 0);
  uint32_t bits;
  memcpy(&bits, &seed, sizeof bits);
  // Other seeds go by their bits, so that 0.25 and 0.5 differ.
  generator_seed(g, seed >= 0 && seed < 0x1p32F && seed == truncf(seed) ? (uint32_t)seed : bits);
}

static ingot_dtype draw_dtype(const node *n, const fact *in, int output) {
  return dtype_attribute(n, "dtype", n->in_count ? in->type.dtype : INGOT_FLOAT32);
}

static ingot_status draw_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_result_dtype(out, FLOAT_TYPES, "dtype"));
  if (n->in_count) return infer_same_shape(n, in, out);
  REQUIRE(attr_find(n, "shape"), "attribute 'shape' is missing");
  int_list shape;
  PASS(list_of_attribute(n, "shape", &shape));
  PASS(check_result_rank(shape.count));
  out->rank = shape.count;
  memcpy(out->dims, shape.at, sizeof out->dims);
  return INGOT_OK;
}

static void draw(const node *n, const tensor *y, double (*next)(generator *), double offset,
                 double scale) {
  generator g;
  start_generator(n, &g);
  double numbers[CHUNK];
  for (int64_t first = 0, total = tensor_count(y); first < total; first += CHUNK) {
    int64_t count = min_i64(CHUNK, total - first);
    for (int64_t i = 0; i < count; i++) numbers[i] = offset + scale * next(&g);
    tensor_store(y, first, 1, count, numbers);
  }
}

static ingot_status normal_reference(const node *n, const tensor *in, tensor *out) {
  draw(n, out, generator_normal, attr_float(n, "mean", 0), attr_float(n, "scale", 1));
  return INGOT_OK;
}

static ingot_status uniform_reference(const node *n, const tensor *in, tensor *out) {
  double low = attr_float(n, "low", 0);
  draw(n, out, generator_uniform, low, attr_float(n, "high", 1) - low);
  return INGOT_OK;
}

#define DRAWS \
  .since = 1, .notes = SEEDED, .traits = OP_RANDOM, .result_dtype = draw_dtype, .infer = draw_infer
#define DRAWS_LIKE DRAWS, .min_inputs = 1, .max_inputs = 1, .types = ALL_TYPES

const op op_random_normal = {"RandomNormal", DRAWS,
                             .attributes = "dtype:i seed:f mean:f scale:f shape:I",
                             .reference = normal_reference};
const op op_random_normal_like = {"RandomNormalLike", DRAWS_LIKE,
                                  .attributes = "dtype:i seed:f mean:f scale:f",
                                  .reference = normal_reference};
const op op_random_uniform = {"RandomUniform", DRAWS,
                              .attributes = "dtype:i seed:f low:f high:f shape:I",
                              .reference = uniform_reference};
const op op_random_uniform_like = {"RandomUniformLike", DRAWS_LIKE,
                                   .attributes = "dtype:i seed:f low:f high:f",
                                   .reference = uniform_reference};

static ingot_dtype multinomial_dtype(const node *n, const fact *in, int output) {
  return dtype_attribute(n, "dtype", INGOT_INT32);
}

static ingot_status multinomial_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_result_dtype(out, INDEX_TYPES, "dtype"));
  REQUIRE(in->type.rank == 2 && !dim_is(in->type.dims[1], 0),
          "it needs a row of classes for each sample, but the input has shape %s",
          SHAPE(&in->type));
  *out = (tensor_type){out->dtype, 2, {in->type.dims[0], dim_of(attr_int(n, "sample_size", 1))}};
  return INGOT_OK;
}

static size_t multinomial_scratch(const node *n, const tensor *in, const tensor *out) {
  return (size_t)in->shape[1] * sizeof(double);
}

// Turns logarithms of weights into running totals of the weights.
static ingot_status accumulate_weights(double *weights, int64_t count) {
  double peak = -INFINITY, total = 0;
  for (int64_t i = 0; i < count; i++) peak = real_max(peak, weights[i]);
  if (!isfinite(peak))
    return fail(INGOT_INVALID_ARGUMENT, "a row's largest log-probability is %g, but must be finite",
                peak);
  for (int64_t i = 0; i < count; i++) weights[i] = total += exp(weights[i] - peak);
  return INGOT_OK;
}

static ingot_status multinomial_reference(const node *n, const tensor *in, tensor *out,
                                          void *scratch) {
  generator g;
  start_generator(n, &g);
  int64_t classes = in->shape[1], samples = out->shape[1];
  double *totals = scratch;
  for (int64_t row = 0; row < in->shape[0]; row++) {
    tensor_load(in, row * classes, 1, classes, totals);
    PASS(accumulate_weights(totals, classes));
    for (int64_t i = 0; i < samples; i++) {
      double drawn = generator_uniform(&g) * totals[classes - 1];
      int64_t low = 0, high = classes - 1;
      while (low < high) {
        int64_t middle = (low + high) / 2;
        if (totals[middle] > drawn)
          high = middle;
        else
          low = middle + 1;
      }
      tensor_set_int(out, row * samples + i, low);
    }
  }
  return INGOT_OK;
}

static bool multinomial_mixes_axis(const node *n, int axis) { return axis == 1; }

const op op_multinomial = {
    "Multinomial",
    .since = 7,
    .notes = SEEDED,
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "dtype:i seed:f sample_size:i",
    .types = FLOAT_TYPES,
    .traits = OP_RANDOM,
    .result_dtype = multinomial_dtype,
    .infer = multinomial_infer,
    .scratch_bytes = multinomial_scratch,
    .reference_in_scratch = multinomial_reference,
    .mixes_axis = multinomial_mixes_axis,
};

// Whether a draw for each element of `like` falls below `chance`. In float64 none rounds up to 1.
static value *emit_trials(patch *p, value *like, value *chance, float seed) {
  attribute attributes[] = {INT_ATTR("dtype", INGOT_FLOAT64), FLOAT_ATTR("seed", seed)};
  value *draws = patch_node(p, &op_random_uniform_like, VALUES(like),
                            (attribute_list){attributes, attr_find(p->anchor, "seed") ? 2 : 1});
  return EMIT(p, less, draws, emit_cast(p, chance, INGOT_FLOAT64));
}

static ingot_status bernoulli_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  value *x = n->in[0];
  tensor_type result = {dtype_attribute(n, "dtype", dtype_of(x))};
  PASS(check_result_dtype(&result, NUMBER_TYPES | DTYPE_BIT(INGOT_BOOL), "dtype"));
  patch_replace(p, n->out[0],
                emit_cast(p, emit_trials(p, x, x, attr_float(n, "seed", 0)), result.dtype));
  return INGOT_OK;
}

const op op_bernoulli = {
    "Bernoulli",          .since = 15,
    .notes = SEEDED,      .min_inputs = 1,
    .max_inputs = 1,      .attributes = "dtype:i seed:f",
    .types = FLOAT_TYPES, .import = bernoulli_import,
};

enum { RATIO = 1, TRAINING };

// The share of elements that Dropout drops, as a float32 scalar. NULL if it surely drops none.
static ingot_status dropped_share(const node *n, int opset, patch *p, value **share) {
  value *ratio = node_input(n, RATIO), *training = node_input(n, TRAINING);
  double known = attr_float(n, "ratio", 0.5F),
         is_training = opset < 7 && !attr_int(n, "is_test", 0);
  bool may_train = (training && !value_scalar(training, &is_training)) || is_training != 0;
  *share = NULL;
  if (!may_train) return INGOT_OK;
  if (ratio) PASS(check_dtype(&ratio->fact, FLOAT_TYPES | TINY_FLOAT_TYPES, "ratio"));
  if (ratio) PASS(check_scalar(&ratio->fact, "ratio"));
  if (training) PASS(check_scalar(&training->fact, "training_mode"));
  if (!ratio || value_scalar(ratio, &known)) {
    REQUIRE(known >= 0 && known < 1, "'ratio' is %g, but must be at least 0 and below 1", known);
    if (known == 0) return INGOT_OK;
    ratio = patch_scalar(p, INGOT_FLOAT32, known);
  }
  ratio = emit_cast(p, ratio, INGOT_FLOAT32);
  if (training) ratio = EMIT(p, where, training, ratio, emit_number(p, ratio, 0));
  *share = EMIT(p, reshape, ratio, patch_ints(p, NULL, 0));
  return INGOT_OK;
}

static ingot_status dropout_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  value *x = n->in[0], *share, *y, *kept = NULL;
  PASS(dropped_share(n, opset, p, &share));
  if (share) {
    kept = EMIT(p, not, emit_trials(p, x, share, (float)(attr_int(n, "seed", 0) % (1 << 24))));
    value *rest = emit_cast(p, EMIT(p, sub, emit_number(p, share, 1), share), dtype_of(x));
    y = EMIT(p, where, kept, EMIT(p, div, x, rest), emit_number(p, x, 0));
  } else {
    if (node_output(n, 1))
      kept = EMIT(p, expand, patch_scalar(p, INGOT_BOOL, 1), EMIT(p, shape, x));
    y = EMIT(p, identity, x);
  }
  if (node_output(n, 1))
    patch_replace(p, n->out[1], emit_cast(p, kept, opset < 10 ? dtype_of(x) : INGOT_BOOL));
  patch_replace(p, n->out[0], y);
  drop_old_attribute(p, "is_test", opset, 7);
  return import_without_hints(n, opset, p);
}

const op op_dropout = {
    "Dropout",
    .since = 1,
    .notes = "Training mode does not take 8-bit floats. " SEEDED,
    .min_inputs = 1,
    .max_inputs = 3,
    .max_outputs = 2,
    .attributes = "ratio:f seed:i is_test:i consumed_inputs:I",
    .types = FLOAT_TYPES | TINY_FLOAT_TYPES,
    .import = dropout_import,
};
