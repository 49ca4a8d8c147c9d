#include "backends/gpu/cuda/tensor/cudnn_graph.h"

#include <float.h>
#include <string.h>

cudnn_functions dnn;

ingot_status dnn_status(unsigned result, const char *doing, const char *what) {
  if (!result) return INGOT_OK;
  char reason[400] = "";
  dnn.GetLastErrorString(reason, sizeof reason);
  reason[sizeof reason - 1] = 0;
  for (char *end = reason; (end = strchr(end, '\n'));) *end = ' ';
  bool lacks_memory = result == DNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                      result == DNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  return fail(lacks_memory ? INGOT_OUT_OF_MEMORY : INGOT_UNSUPPORTED,
              "cuDNN gave %s while %s %s%s%s", dnn.GetErrorString(result), doing, what,
              *reason ? ": " : "", reason);
}

// An empty one, for cuDNN to fill.
static dnn_descriptor dnn_create(dnn_builder *b, unsigned kind) {
  dnn_descriptor made = NULL;
  if (!b->status)
    b->status = dnn_status(dnn.BackendCreateDescriptor(kind, &made), "creating", "a descriptor");
  if (b->status) return NULL;
  buffer_append(&b->descriptors, (const void *)&made, sizeof made);
  if (!b->descriptors.failed) return made;
  dnn.BackendDestroyDescriptor(made);
  b->status = fail_out_of_memory();
  return NULL;
}

dnn_descriptor dnn_describe(dnn_builder *b, unsigned kind, const char *name,
                            const dnn_setting *settings) {
  dnn_descriptor made = dnn_create(b, kind);
  for (const dnn_setting *s = settings; s->name && !b->status; s++)
    if (s->count)
      b->status =
          dnn_status(dnn.BackendSetAttribute(made, s->attribute, s->type, s->count, s->elements),
                     "setting", s->name);
  if (!b->status) b->status = dnn_status(dnn.BackendFinalize(made), "finalising", name);
  return made;
}

int64_t dnn_get(dnn_builder *b, dnn_descriptor from, dnn_setting into) {
  int64_t count = 0;
  if (!b->status)
    b->status = dnn_status(dnn.BackendGetAttribute(from, into.attribute, into.type, into.count,
                                                   &count, (void *)into.elements),
                           "reading", into.name);
  return b->status ? 0 : into.count ? min_i64(count, into.count) : count;
}

ingot_status dnn_finish(dnn_builder *b) {
  const dnn_descriptor *list = (const dnn_descriptor *)b->descriptors.data;
  for (size_t i = b->descriptors.size / sizeof *list; i--;) dnn.BackendDestroyDescriptor(list[i]);
  buffer_free(&b->descriptors);
  ingot_status status = b->status;
  *b = (dnn_builder){0};
  return status;
}

// Ids after the operands' are for the results between operations, which never reach memory.
static dnn_descriptor describe_tensor(dnn_builder *b, const library_product *p, int index,
                                      int32_t dtype, int64_t batch, int64_t channels,
                                      const int64_t *picture, int64_t pitch) {
  int64_t shape[5] = {batch, channels}, strides[5] = {0, 1};
  for (int64_t axis = p->rank + 1; axis >= 2; pitch *= shape[axis--]) {
    shape[axis] = picture[axis + 1 - p->rank];
    strides[axis] = pitch;
  }
  strides[0] = pitch;
  const unsigned type = dtype == INGOT_FLOAT32   ? DNN_DATA_FLOAT
                        : dtype == INGOT_FLOAT16 ? DNN_DATA_HALF
                                                 : DNN_DATA_BFLOAT16;
  return DESCRIBE(b, TENSOR, SET(TENSOR_DATA_TYPE, DATA_TYPE, unsigned, type),
                  SET_LIST(TENSOR_DIMENSIONS, INT64, p->rank + 2, shape),
                  SET_LIST(TENSOR_STRIDES, INT64, p->rank + 2, strides),
                  SET(TENSOR_UNIQUE_ID, INT64, int64_t, FIRST_TENSOR_ID + index),
                  SET(TENSOR_BYTE_ALIGNMENT, INT64, int64_t, LIBRARY_ALIGNMENT),
                  SET(TENSOR_IS_VIRTUAL, BOOLEAN, bool, index > PRODUCT_Y));
}

static dnn_descriptor describe_convolution(dnn_builder *b, const library_product *p,
                                           dnn_descriptor y) {
  const int64_t first = 3 - p->rank, depth = p->channels / p->groups;
  dnn_descriptor x =
      describe_tensor(b, p, PRODUCT_X, p->x_dtype, p->batch, p->channels, p->input, p->x_pitch);
  dnn_descriptor w =
      describe_tensor(b, p, PRODUCT_WEIGHTS, p->x_dtype, p->filters, depth, p->kernel, depth);
  dnn_descriptor window =
      DESCRIBE(b, CONVOLUTION, SET(CONVOLUTION_COMP_TYPE, DATA_TYPE, unsigned, DNN_DATA_FLOAT),
               SET(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, unsigned, DNN_CROSS_CORRELATION),
               SET(CONVOLUTION_SPATIAL_DIMS, INT64, int64_t, p->rank),
               SET_LIST(CONVOLUTION_PRE_PADDINGS, INT64, p->rank, p->pad_begin + first),
               SET_LIST(CONVOLUTION_POST_PADDINGS, INT64, p->rank, p->pad_end + first),
               SET_LIST(CONVOLUTION_DILATIONS, INT64, p->rank, p->dilation + first),
               SET_LIST(CONVOLUTION_FILTER_STRIDES, INT64, p->rank, p->stride + first));
  return DESCRIBE(b, OPERATION_CONVOLUTION_FORWARD, SET_PART(OPERATION_CONVOLUTION_FORWARD_X, x),
                  SET_PART(OPERATION_CONVOLUTION_FORWARD_W, w),
                  SET_PART(OPERATION_CONVOLUTION_FORWARD_Y, y),
                  SET_PART(OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window),
                  SET(OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, float, 1),
                  SET(OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, float, 0));
}

static const unsigned activation_modes[ACTIVATION_KINDS] = {
    [ACTIVATION_CLAMP] = DNN_POINTWISE_RELU_FWD,
    [ACTIVATION_LEAKY] = DNN_POINTWISE_RELU_FWD,
    [ACTIVATION_SIGMOID] = DNN_POINTWISE_SIGMOID_FWD,
    [ACTIVATION_SILU] = DNN_POINTWISE_SWISH_FWD,
    [ACTIVATION_TANH] = DNN_POINTWISE_TANH_FWD,
    [ACTIVATION_GELU] = DNN_POINTWISE_GELU_FWD,
    [ACTIVATION_GELU_TANH] = DNN_POINTWISE_GELU_APPROX_TANH_FWD};

// Engines differ on what lies under a lower limit that is not zero.
bool dnn_has_activation(const library_product *p) {
  return !p->activation || (activation_modes[p->activation] &&
                            (p->activation != ACTIVATION_CLAMP || (p->alpha == 0 && p->beta > 0)));
}

bool dnn_is_capped(const library_product *p) {
  return p->activation == ACTIVATION_CLAMP && p->beta < FLT_MAX;
}

typedef struct {
  unsigned mode;
  dnn_descriptor addend;
} pointwise;

static dnn_descriptor describe_pointwise(dnn_builder *b, const library_product *p, dnn_descriptor x,
                                         pointwise f, dnn_descriptor y) {
  const bool is_relu = f.mode == DNN_POINTWISE_RELU_FWD, adds = f.addend != NULL;
  const bool is_capped = is_relu && dnn_is_capped(p);
  const bool leaks = is_relu && p->activation == ACTIVATION_LEAKY;
  dnn_descriptor function =
      DESCRIBE(b, POINTWISE, SET(POINTWISE_MODE, POINTWISE_MODE, unsigned, f.mode),
               SET(POINTWISE_MATH_PREC, DATA_TYPE, unsigned, DNN_DATA_FLOAT),
               SET_LIST(POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION, is_relu,
                        (unsigned[]){DNN_PROPAGATE_NAN}),
               SET_LIST(POINTWISE_RELU_UPPER_CLIP, DOUBLE, is_capped, (double[]){p->beta}),
               SET_LIST(POINTWISE_RELU_LOWER_CLIP_SLOPE, DOUBLE, leaks, (double[]){p->alpha}));
  return DESCRIBE(b, OPERATION_POINTWISE, SET_PART(OPERATION_POINTWISE_PW_DESCRIPTOR, function),
                  SET_PART(OPERATION_POINTWISE_XDESC, x), SET_PART(OPERATION_POINTWISE_YDESC, y),
                  SET_LIST(OPERATION_POINTWISE_BDESC, BACKEND_DESCRIPTOR, adds, &f.addend),
                  SET(OPERATION_POINTWISE_ALPHA1, FLOAT, float, 1),
                  SET_LIST(OPERATION_POINTWISE_ALPHA2, FLOAT, adds, (float[]){1}));
}

// The precompiled engines know only this order: convolution, residual, bias, activation.
int dnn_operations(dnn_builder *b, const library_product *p, dnn_descriptor *operations) {
  pointwise steps[MAX_OPERATIONS] = {0}, residual = {DNN_POINTWISE_ADD};
  int count = 1;
  if (p->residual_dtype)
    residual.addend = describe_tensor(b, p, PRODUCT_RESIDUAL, p->residual_dtype, p->batch,
                                      p->filters, p->output, p->residual_pitch);
  const bool residual_is_last = residual.addend && p->activation && !p->residual_first;
  if (residual.addend && !residual_is_last) steps[count++] = residual;
  if (p->has_bias)
    steps[count++] = (pointwise){DNN_POINTWISE_ADD,
                                 describe_tensor(b, p, PRODUCT_BIAS, p->y_dtype, 1, p->filters,
                                                 (int64_t[]){1, 1, 1}, p->filters)};
  if (p->activation) steps[count++] = (pointwise){activation_modes[p->activation]};
  // A graph that ends in a ReLU is offered to the precompiled engines alone, and on most cards none
  // of them takes a cap. One more step brings it to those that compile.
  if (residual_is_last)
    steps[count++] = residual;
  else if (dnn_is_capped(p))
    steps[count++] = (pointwise){DNN_POINTWISE_IDENTITY};
  dnn_descriptor x = NULL;
  for (int i = 0; i < count; i++) {
    dnn_descriptor y = i == count - 1
                           ? describe_tensor(b, p, PRODUCT_Y, p->y_dtype, p->batch, p->filters,
                                             p->output, p->y_pitch)
                           : describe_tensor(b, p, PRODUCT_POINTERS + i, INGOT_FLOAT32, p->batch,
                                             p->filters, p->output, p->filters);
    operations[i] = i ? describe_pointwise(b, p, x, steps[i], y) : describe_convolution(b, p, y);
    x = y;
  }
  return count;
}

// Whether the engine computes as the precision promises. *number is cuDNN's for it.
static bool is_faithful(dnn_builder *b, dnn_descriptor choice, int32_t floats, int64_t *number) {
  dnn_descriptor engine = dnn_create(b, DNN_BACKEND_ENGINE_DESCRIPTOR);
  dnn_get(b, choice, (dnn_setting)SET_LIST(ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &engine));
  dnn_get(b, engine, (dnn_setting)SET_LIST(ENGINE_GLOBAL_INDEX, INT64, 1, number));
  enum { MOST_NOTES = 32 };
  unsigned notes[MOST_NOTES];
  bool uses_tensor_cores = false;
  for (int64_t i =
           dnn_get(b, engine,
                   (dnn_setting)SET_LIST(ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, MOST_NOTES, notes));
       i--;) {
    switch (notes[i]) {
      case DNN_NUMERICAL_NOTE_TENSOR_CORE: uses_tensor_cores = true; break;
      case DNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case DNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case DNN_NUMERICAL_NOTE_FFT:
      case DNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      case DNN_NUMERICAL_NOTE_WINOGRAD: return false;
      default: break;
    }
  }
  return !b->status && uses_tensor_cores == (floats != FLOATS_FP32);
}

// The first count is only a bound: engines that refuse the graph are left out of the second.
static int64_t read_choices(dnn_builder *b, dnn_descriptor heuristics, dnn_descriptor *choices) {
  int64_t most = dnn_get(b, heuristics,
                         (dnn_setting)SET_LIST(ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 0, NULL));
  most = min_i64(most, MOST_ENGINES);
  if (!most) return 0;
  for (int i = 0; i < most; i++) choices[i] = dnn_create(b, DNN_BACKEND_ENGINECFG_DESCRIPTOR);
  return dnn_get(b, heuristics,
                 (dnn_setting)SET_LIST(ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, most, choices));
}

int dnn_list_engines(dnn_builder *b, dnn_descriptor operation_graph, dnn_setting card,
                     int32_t floats, dnn_engine *engines) {
  // The ranked list need not hold an engine that will do: for float32 it may have only TF32's.
  static const unsigned lists[] = {DNN_HEUR_MODE_A, DNN_HEUR_MODE_FALLBACK};
  int64_t offered = 0;
  int count = 0;
  for (size_t list = 0; list < COUNT_OF(lists) && !count; list++) {
    dnn_descriptor choices[MOST_ENGINES];
    dnn_descriptor heuristics =
        DESCRIBE(b, ENGINEHEUR, SET_PART(ENGINEHEUR_OPERATION_GRAPH, operation_graph),
                 SET(ENGINEHEUR_MODE, HEUR_MODE, unsigned, lists[list]), card);
    const int64_t found = read_choices(b, heuristics, choices);
    offered += found;
    for (int i = 0; i < found; i++) {
      engines[count] = (dnn_engine){choices[i]};
      count += is_faithful(b, choices[i], floats, &engines[count].number);
    }
  }
  if (!count && !b->status)
    b->status = fail(INGOT_UNSUPPORTED,
                     "cuDNN offers %" PRId64
                     " engines, and none in this precision; CUDNN_LOGLEVEL_DBG=2 says more",
                     offered);
  return b->status ? 0 : count;
}
