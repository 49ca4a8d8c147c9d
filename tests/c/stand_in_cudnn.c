// A cuDNN that checks the documented rules of the graph API and computes from its descriptors.
#include <stdio.h>

#include "backends/gpu/cuda/tensor/cudnn_api.h"
#include "stand_in_libraries.h"

#define DECLARE(name, result, ...) result cudnn##name(__VA_ARGS__);
CUDNN_FUNCTIONS(DECLARE)
size_t cudnnGetVersion(void);
size_t cudnnGetCudartVersion(void);

enum { BAD_PARAM = 2000, NOT_SUPPORTED = 3000, MOST_OPERATIONS = 8, WORKSPACE_BYTES = 8192 };

atomic_int stand_in_runs, stand_in_compilations, stand_in_handles;  // For the tests to read.
static _Thread_local const char *last_error = "";

#define NEED(condition)        \
  do {                         \
    if (!(condition)) {        \
      last_error = #condition; \
      return BAD_PARAM;        \
    }                          \
  } while (0)

struct cudnnContext {
  void *stream;
};

// With three spatial axes. An id of 0 is none.
typedef struct {
  int64_t id, shape[5], strides[5], alignment;
  number_kind kind;
  bool is_virtual;
  void *data;
} operand;

typedef struct {
  operand x, b, y;  // A convolution's `b` is its filter.
  bool convolves;
  int64_t before[3], after[3], strides[3], dilations[3];
  unsigned mode;
  double upper, slope;
} operation;

// All that a plan is, and what stands for its JSON.
typedef struct {
  int64_t count, engine;
  operation operations[MOST_OPERATIONS];
  void *workspace;
} program;

typedef struct {
  unsigned name, type;
  int64_t count;
  union {
    int64_t ints[MOST_OPERATIONS];
    void *pointers[MOST_OPERATIONS];
    double real;
    float single;
    unsigned choice;
    bool flag;
  };
} setting;

typedef struct {
  unsigned kind;
  bool is_final;
  setting settings[12];
  int setting_count;
  operand tensor;
  program program;
} descriptor;

// The heuristics' list. Only the third and the last two will do for 16 bits, and the second for
// FP32.
static const struct {
  unsigned notes[2];
  int note_count;
  bool compiles, is_wrong;
} engines[] = {{{DNN_NUMERICAL_NOTE_TENSOR_CORE, DNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION},
                2,
                true,
                true},
               {{0}, 0, true},
               {{DNN_NUMERICAL_NOTE_TENSOR_CORE}, 1, false},
               {{DNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}, 1, true, true},
               {{DNN_NUMERICAL_NOTE_TENSOR_CORE}, 1, true},
               {{DNN_NUMERICAL_NOTE_TENSOR_CORE}, 1, true}};
enum { ENGINE_COUNT = sizeof engines / sizeof *engines };

size_t cudnnGetVersion(void) {
  const char *crashes = getenv("STAND_IN_CRASHES");
  if (crashes && !strcmp(crashes, "cudnn")) abort();
  return version_from("STAND_IN_CUDNN", 91400);
}

size_t cudnnGetCudartVersion(void) { return version_from("STAND_IN_CUDNN_CUDA", 12000); }
const char *cudnnGetErrorString(unsigned status) {
  return status == BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM" : "CUDNN_STATUS_NOT_SUPPORTED";
}
void cudnnGetLastErrorString(char *text, size_t size) { snprintf(text, size, "%s", last_error); }

unsigned cudnnCreate(dnn_handle *handle) {
  NEED(!is_refused("cudnn-handle"));
  stand_in_handles++;
  return (*handle = calloc(1, sizeof **handle)) ? 0 : BAD_PARAM;
}
unsigned cudnnSetStream(dnn_handle handle, struct CUstream_st *stream) {
  handle->stream = stream;
  return 0;
}

unsigned cudnnBackendCreateDescriptor(unsigned kind, dnn_descriptor *made) {
  descriptor *d = *made = calloc(1, sizeof *d);
  NEED(d);
  d->kind = kind;
  return 0;
}

unsigned cudnnBackendDestroyDescriptor(dnn_descriptor d) {
  free(d);
  return 0;
}

static const setting *setting_of(const descriptor *d, unsigned name, unsigned type) {
  static const setting none;
  for (const setting *s = d->settings; s < d->settings + d->setting_count; s++)
    if (s->name == name && s->type == type) return s;
  return &none;
}
#define GET(d, name, type) setting_of(d, DNN_ATTR_##name, DNN_TYPE_##type)
#define PART(d, name) ((const descriptor *)GET(d, name, BACKEND_DESCRIPTOR)->pointers[0])

unsigned cudnnBackendSetAttribute(dnn_descriptor to, unsigned name, unsigned type, int64_t count,
                                  const void *elements) {
  descriptor *d = to;
  NEED(d && !d->is_final && elements && count > 0 && d->setting_count < 12);
  if (name == DNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION) {
    NEED(type == DNN_TYPE_CHAR && count == sizeof d->program && !is_refused("cudnn-stored"));
    memcpy(&d->program, elements, sizeof d->program);
    return 0;
  }
  const bool is_wide = type == DNN_TYPE_INT64 || type == DNN_TYPE_DOUBLE ||
                       type == DNN_TYPE_HANDLE || type == DNN_TYPE_VOID_PTR ||
                       type == DNN_TYPE_BACKEND_DESCRIPTOR;
  NEED(count <= MOST_OPERATIONS);
  setting *s = &d->settings[d->setting_count++];
  *s = (setting){name, type, count};
  memcpy(s->ints, elements, (size_t)count * (is_wide ? 8 : type == DNN_TYPE_BOOLEAN ? 1 : 4));
  for (int i = 0; type == DNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++)
    NEED(s->pointers[i] && ((const descriptor *)s->pointers[i])->is_final);
  return 0;
}

static void widen(const setting *s, int skipped, int64_t otherwise, int64_t *three) {
  for (int i = 0; i < 3; i++)
    three[i] = s->count - 3 + i >= skipped ? s->ints[s->count - 3 + i] : otherwise;
}

static unsigned finalize_tensor(descriptor *d) {
  const setting *shape = GET(d, TENSOR_DIMENSIONS, INT64), *strides = GET(d, TENSOR_STRIDES, INT64);
  const setting *type = GET(d, TENSOR_DATA_TYPE, DATA_TYPE);
  operand *t = &d->tensor;
  *t = (operand){GET(d, TENSOR_UNIQUE_ID, INT64)->ints[0],
                 {shape->ints[0], shape->ints[1]},
                 {strides->ints[0], strides->ints[1]},
                 GET(d, TENSOR_BYTE_ALIGNMENT, INT64)->ints[0],
                 type->choice == DNN_DATA_FLOAT  ? SINGLE
                 : type->choice == DNN_DATA_HALF ? HALF
                                                 : BFLOAT,
                 GET(d, TENSOR_IS_VIRTUAL, BOOLEAN)->flag};
  NEED(type->count && t->id && t->alignment >= 16 && strides->count == shape->count &&
       (shape->count == 4 || shape->count == 5));
  widen(shape, 2, 1, t->shape + 2);
  widen(strides, 2, 1, t->strides + 2);
  for (int i = 0; i < 5; i++) NEED(t->shape[i] > 0 && t->strides[i] > 0);
  NEED(t->strides[1] == 1 && t->strides[4] * (int64_t)number_size(t->kind) % 16 == 0);
  return 0;
}

static unsigned finalize_convolution(const descriptor *d, operation *o) {
  const descriptor *x = PART(d, OPERATION_CONVOLUTION_FORWARD_X),
                   *w = PART(d, OPERATION_CONVOLUTION_FORWARD_W);
  const descriptor *y = PART(d, OPERATION_CONVOLUTION_FORWARD_Y),
                   *c = PART(d, OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
  NEED(x && w && y && c && GET(d, OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT)->single == 1);
  NEED(GET(c, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE)->choice == DNN_CROSS_CORRELATION);
  NEED(GET(c, CONVOLUTION_SPATIAL_DIMS, INT64)->ints[0] + 2 ==
       GET(x, TENSOR_DIMENSIONS, INT64)->count);
  *o = (operation){x->tensor, w->tensor, y->tensor, true};
  widen(GET(c, CONVOLUTION_PRE_PADDINGS, INT64), 0, 0, o->before);
  widen(GET(c, CONVOLUTION_POST_PADDINGS, INT64), 0, 0, o->after);
  widen(GET(c, CONVOLUTION_FILTER_STRIDES, INT64), 0, 1, o->strides);
  widen(GET(c, CONVOLUTION_DILATIONS, INT64), 0, 1, o->dilations);
  NEED(o->x.kind == o->b.kind && o->x.shape[0] == o->y.shape[0] && o->b.shape[0] == o->y.shape[1] &&
       o->x.shape[1] % o->b.shape[1] == 0);
  for (int i = 0; i < 3; i++) {
    const int64_t room = o->x.shape[2 + i] + o->before[i] + o->after[i] -
                         (o->b.shape[2 + i] - 1) * o->dilations[i] - 1;
    NEED(o->y.shape[2 + i] == room / o->strides[i] + 1);
  }
  return 0;
}

static unsigned finalize_pointwise(const descriptor *d, operation *o) {
  const descriptor *x = PART(d, OPERATION_POINTWISE_XDESC), *b = PART(d, OPERATION_POINTWISE_BDESC);
  const descriptor *y = PART(d, OPERATION_POINTWISE_YDESC),
                   *f = PART(d, OPERATION_POINTWISE_PW_DESCRIPTOR);
  NEED(x && y && f && GET(f, POINTWISE_MATH_PREC, DATA_TYPE)->count);
  const setting *upper = GET(f, POINTWISE_RELU_UPPER_CLIP, DOUBLE);
  *o = (operation){x->tensor,
                   b ? b->tensor : (operand){0},
                   y->tensor,
                   .mode = GET(f, POINTWISE_MODE, POINTWISE_MODE)->choice,
                   upper->count ? upper->real : INFINITY,
                   GET(f, POINTWISE_RELU_LOWER_CLIP_SLOPE, DOUBLE)->real};
  NEED((o->mode == DNN_POINTWISE_ADD) == (b != NULL));
  NEED(b || !GET(d, OPERATION_POINTWISE_ALPHA2, FLOAT)->count);
  NEED(o->mode != DNN_POINTWISE_RELU_FWD ||
       GET(f, POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION)->choice == DNN_PROPAGATE_NAN);
  for (int i = 0; i < 5; i++)
    NEED(o->x.shape[i] == o->y.shape[i] &&
         (!b || o->b.shape[i] == 1 || o->b.shape[i] == o->y.shape[i]));
  return 0;
}

// A convolution, then a chain of pointwise operations through virtual tensors.
static unsigned finalize_graph(descriptor *d) {
  const setting *list = GET(d, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR);
  NEED(list->count && GET(d, OPERATIONGRAPH_HANDLE, HANDLE)->pointers[0]);
  for (operation *o = d->program.operations; d->program.count < list->count; o++) {
    *o = ((const descriptor *)list->pointers[d->program.count++])->program.operations[0];
    NEED(o->convolves == (d->program.count == 1) && (o->convolves || o->x.id == o[-1].y.id));
    NEED(o->y.is_virtual == (d->program.count < list->count) && !o->b.is_virtual);
  }
  return 0;
}

static unsigned finalize_plan(descriptor *d) {
  const descriptor *choice = PART(d, EXECUTION_PLAN_ENGINE_CONFIG);
  NEED(GET(d, EXECUTION_PLAN_HANDLE, HANDLE)->pointers[0] && (choice || d->program.count));
  if (!choice) return 0;
  d->program = choice->program;
  last_error = "its kernel does not compile";
  if (!engines[d->program.engine].compiles || is_refused("cudnn-plan")) return NOT_SUPPORTED;
  stand_in_compilations++;
  return 0;
}

unsigned cudnnBackendFinalize(dnn_descriptor which) {
  descriptor *d = which;
  NEED(d && !d->is_final);
  unsigned result = 0;
  switch (d->kind) {
    case DNN_BACKEND_TENSOR_DESCRIPTOR: result = finalize_tensor(d); break;
    case DNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      result = finalize_convolution(d, d->program.operations);
      break;
    case DNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      result = finalize_pointwise(d, d->program.operations);
      break;
    case DNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR: result = finalize_graph(d); break;
    case DNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: result = finalize_plan(d); break;
    case DNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      NEED(PART(d, ENGINEHEUR_OPERATION_GRAPH));
      d->program = PART(d, ENGINEHEUR_OPERATION_GRAPH)->program;
      break;
    default: break;
  }
  d->is_final = !result;
  return result;
}

static unsigned fill(void *elements, int64_t index, unsigned kind, const descriptor *from,
                     int64_t engine) {
  descriptor *to = ((descriptor **)elements)[index];
  NEED(to && to->kind == kind);
  to->program = from->program;
  to->program.engine = engine;
  to->is_final = true;
  return 0;
}

static int64_t workspace_bytes(const program *p) {
  return p->engine == ENGINE_COUNT - 1 ? WORKSPACE_BYTES : 0;
}

static bool offers_engines(const descriptor *heuristics) {
  const bool is_ranked = GET(heuristics, ENGINEHEUR_MODE, HEUR_MODE)->choice == DNN_HEUR_MODE_A;
  return !is_refused("cudnn-heuristics") && !(is_ranked && is_refused("cudnn-ranking"));
}

unsigned cudnnBackendGetAttribute(dnn_descriptor from, unsigned name, unsigned type, int64_t wanted,
                                  int64_t *count, void *elements) {
  const descriptor *d = from;
  NEED(d && d->is_final && count && (elements || !wanted));
  *count = 1;
  switch (name) {
    case DNN_ATTR_ENGINEHEUR_RESULTS:
      *count = offers_engines(d) ? ENGINE_COUNT : 0;
      for (int64_t i = 0; i < wanted && i < *count; i++)
        NEED(!fill(elements, i, DNN_BACKEND_ENGINECFG_DESCRIPTOR, d, i));
      return 0;
    case DNN_ATTR_ENGINECFG_ENGINE:
      return fill(elements, 0, DNN_BACKEND_ENGINE_DESCRIPTOR, d, d->program.engine);
    case DNN_ATTR_ENGINE_NUMERICAL_NOTE:
      NEED(type == DNN_TYPE_NUMERICAL_NOTE && wanted >= 2);
      *count = engines[d->program.engine].note_count;
      memcpy(elements, engines[d->program.engine].notes, sizeof engines->notes);
      return 0;
    case DNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION:
      *count = sizeof d->program;
      if (wanted >= *count) memcpy(elements, &d->program, sizeof d->program);
      return 0;
    default:
      NEED(type == DNN_TYPE_INT64 && wanted == 1);
      NEED(name == DNN_ATTR_ENGINE_GLOBAL_INDEX || name == DNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
      *(int64_t *)elements =
          name == DNN_ATTR_ENGINE_GLOBAL_INDEX ? d->program.engine : workspace_bytes(&d->program);
      return 0;
  }
}

static int64_t offset_of(const operand *t, const int64_t *place) {
  int64_t offset = 0;
  for (int i = 0; i < 5; i++) offset += t->shape[i] > 1 ? place[i] * t->strides[i] : 0;
  return offset;
}

static double element(const operand *t, const int64_t *place) {
  return read_number(t->data, t->kind, offset_of(t, place));
}

// Steps through the axes from `first` on. False after the last place.
static bool advance(int64_t *place, const int64_t *shape, int first) {
  for (int i = 4; i >= first; place[i--] = 0)
    if (++place[i] < shape[i]) return true;
  return false;
}

static double convolve(const operation *o, const int64_t *place) {
  const int64_t groups = o->x.shape[1] / o->b.shape[1], group = place[1] / (o->y.shape[1] / groups);
  int64_t tap[5] = {place[1]};
  double sum = 0;
  do {
    int64_t from[5] = {place[0], group * o->b.shape[1] + tap[1]};
    bool is_inside = true;
    for (int i = 0; i < 3; i++) {
      from[2 + i] = place[2 + i] * o->strides[i] + tap[2 + i] * o->dilations[i] - o->before[i];
      is_inside &= from[2 + i] >= 0 && from[2 + i] < o->x.shape[2 + i];
    }
    if (is_inside) sum += element(&o->x, from) * element(&o->b, tap);
  } while (advance(tap, o->b.shape, 1));
  return sum;
}

static double apply(const operation *o, const int64_t *place, double x) {
  switch (o->mode) {
    case DNN_POINTWISE_ADD: return x + element(&o->b, place);
    case DNN_POINTWISE_IDENTITY: return x;
    case DNN_POINTWISE_RELU_FWD: return x < 0 ? x * o->slope : fmin(x, o->upper);
    case DNN_POINTWISE_TANH_FWD: return tanh(x);
    case DNN_POINTWISE_SIGMOID_FWD: return 1 / (1 + exp(-x));
    case DNN_POINTWISE_SWISH_FWD: return x / (1 + exp(-x));
    case DNN_POINTWISE_GELU_FWD: return 0.5 * x * erfc(-x / sqrt(2));
    case DNN_POINTWISE_GELU_APPROX_TANH_FWD: return gelu_by_tanh(x);
    default: return NAN;
  }
}

static void compute(void *copy) {
  const program *p = copy;
  const operand *y = &p->operations[p->count - 1].y;
  if (workspace_bytes(p)) memset(p->workspace, 0xff, WORKSPACE_BYTES);
  int64_t place[5] = {0};
  do {
    double x = convolve(p->operations, place);
    for (int i = 1; i < p->count; i++) x = apply(&p->operations[i], place, x);
    write_number(y->data, y->kind, offset_of(y, place), engines[p->engine].is_wrong ? NAN : x);
  } while (advance(place, y->shape, 0));
  stand_in_runs++;
}

unsigned cudnnBackendExecute(dnn_handle handle, dnn_descriptor plan, dnn_descriptor variants) {
  const descriptor *pack = variants;
  NEED(handle && ((const descriptor *)plan)->is_final && pack->is_final &&
       !is_refused("cudnn-run"));
  program p = ((const descriptor *)plan)->program;
  const setting *ids = GET(pack, VARIANT_PACK_UNIQUE_IDS, INT64),
                *data = GET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR);
  p.workspace = GET(pack, VARIANT_PACK_WORKSPACE, VOID_PTR)->pointers[0];
  int64_t used = 0;
  for (int i = 0; i < 3 * p.count; i++) {
    operation *o = &p.operations[i / 3];
    operand *t = (operand *[]){&o->x, &o->b, &o->y}[i % 3];
    if (!t->id || t->is_virtual) continue;
    for (int j = 0; j < ids->count; j++)
      if (ids->ints[j] == t->id) t->data = data->pointers[j];
    NEED(t->data && (uintptr_t)t->data % (uintptr_t)t->alignment == 0);
    used++;
  }
  NEED(used == ids->count && data->count == used && (p.workspace || !workspace_bytes(&p)));
  NEED(enqueue(handle->stream, compute, &p, sizeof p));
  return 0;
}
