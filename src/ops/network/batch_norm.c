// Batch normalisation. Its training mode and its old spatial=0 are spelled out.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"

enum { SCALE = 1, BIAS, MEAN, VARIANCE };

static double epsilon_of(const node *n) { return attr_float(n, "epsilon", 1e-5F); }

// Outputs `output` and `output + 2` are the running statistic and this batch's.
static void give_statistic(patch *p, int output, value *of_batch) {
  const node *n = p->anchor;
  value *before = n->in[MEAN + output - 1];
  double momentum = attr_float(n, "momentum", 0.9F);
  of_batch = emit_reshape_like(p, of_batch, before);
  value *kept =
      EMIT(p, mul, emit_cast(p, before, dtype_of(of_batch)), emit_number(p, of_batch, momentum));
  value *added = EMIT(p, mul, of_batch, emit_number(p, of_batch, 1 - momentum));
  replace_output(p, output, EMIT(p, add, kept, added), before);
  replace_output(p, output + 2, of_batch, before);
}

static ingot_status spell_out(node *n, patch *p, bool trains, bool spatial) {
  PASS(check_float_inputs(n));
  PASS(require_rank(n->in[0]));
  value *x = emit_widened(p, n->in[0]), *given[VARIANCE + 1];
  if (rank_of(x) == 1) x = EMIT(p, unsqueeze, x, INTS(p, 1));
  for (int i = SCALE; i <= VARIANCE; i++) {
    given[i] = emit_cast(p, n->in[i], dtype_of(x));
    given[i] = spatial ? emit_per_channel(p, given[i], x)
                       : EMIT(p, reshape, given[i], emit_lengths(p, x, 1, MAX_RANK));
  }
  value *axes = emit_concat(p, VALUES(INTS(p, 0), emit_axes(p, 2, spatial ? rank_of(x) : 2)), 0);
  if (trains) given[MEAN] = EMIT(p, reduce_mean, x, axes);
  value *centred = EMIT(p, sub, x, given[MEAN]);
  if (trains) {
    given[VARIANCE] = EMIT(p, reduce_mean, EMIT(p, mul, centred, centred), axes);
    give_statistic(p, 1, given[MEAN]);
    give_statistic(p, 2, given[VARIANCE]);
  }
  value *deviation = EMIT(p, sqrt, EMIT(p, add, given[VARIANCE], emit_number(p, x, epsilon_of(n))));
  value *y =
      EMIT(p, add, EMIT(p, mul, centred, EMIT(p, div, given[SCALE], deviation)), given[BIAS]);
  replace_output(p, 0, emit_reshape_like(p, y, n->in[0]), n->in[0]);
  return INGOT_OK;
}

static ingot_status batch_norm_import(node *n, int opset, patch *p) {
  static const char *const spent[] = {"consumed_inputs", "is_test", "momentum", "spatial",
                                      "training_mode"};
  bool spatial = attr_int(n, "spatial", 1);
  bool trains = opset < 7    ? !attr_int(n, "is_test", 0)
                : opset < 14 ? n->out_count > 1
                             : attr_int(n, "training_mode", 0) != 0;
  REQUIRE(trains || n->out_count <= 1, "it has %d outputs, but is not in training mode",
          n->out_count);
  if (trains || !spatial) return spell_out(n, p, trains, spatial);
  for (size_t i = 0; i < COUNT_OF(spent); i++) patch_drop_attribute(p, spent[i]);
  return INGOT_OK;
}

static ingot_status batch_norm_infer(const node *n, const fact *in, tensor_type *out) {
  static const char *const names[] = {"X", "scale", "B", "input_mean", "input_var"};
  const tensor_type *x = &in[0].type;
  REQUIRE(x->rank, "the input is a scalar");
  dim channels = x->rank > 1 ? x->dims[1] : dim_of(1);
  for (int i = SCALE; i <= VARIANCE; i++) {
    PASS(check_dtype(&in[i], FLOAT_TYPES, names[i]));
    REQUIRE(in[i].type.rank == 1 && !dim_differs(in[i].type.dims[0], channels),
            "'%s' has shape %s, but the input has shape %s", names[i], SHAPE(&in[i].type),
            SHAPE(x));
  }
  return infer_same_shape(n, in, out);
}

static ingot_status batch_norm_reference(const node *n, const tensor *in, tensor *out) {
  int64_t plane = tensor_span(in, 2, in->rank), channels = in[SCALE].shape[0];
  double values[CHUNK];
  for (int64_t index = 0, planes = tensor_count(in) / plane; index < planes; index++) {
    int64_t channel = index % channels;
    double mean = tensor_get(&in[MEAN], channel), bias = tensor_get(&in[BIAS], channel);
    double factor =
        tensor_get(&in[SCALE], channel) / sqrt(tensor_get(&in[VARIANCE], channel) + epsilon_of(n));
    for (int64_t first = index * plane, end = first + plane; first < end; first += CHUNK) {
      int64_t count = min_i64(CHUNK, end - first);
      tensor_load(in, first, 1, count, values);
      for (int64_t i = 0; i < count; i++) values[i] = (values[i] - mean) * factor + bias;
      tensor_store(out, first, 1, count, values);
    }
  }
  return INGOT_OK;
}

const op op_batch_normalization = {
    "BatchNormalization",
    .since = 1,
    .notes =
        "From opset 7 to 13, it is in training mode if it has more than one output. `saved_var` is "
        "the batch's variance.",
    .min_inputs = 5,
    .max_inputs = 5,
    .max_outputs = 5,
    .attributes = "consumed_inputs:I epsilon:f is_test:i momentum:f spatial:i training_mode:i",
    .types = FLOAT_TYPES,
    .import = batch_norm_import,
    .infer = batch_norm_infer,
    .reference = batch_norm_reference,
};
