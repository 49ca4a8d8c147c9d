// The network is a 3x3 convolution, ReLU and a matrix product. Its numbers are small and whole, so
// that 16-bit floats hold them too.
#include "self_test.h"

#include "isolation.h"

enum { CHANNELS = 16, SIDE = 10, TAPS = 3, OUT_SIDE = SIDE - TAPS + 1, COLUMNS = 16, RUNS = 3 };

typedef struct {
  float x[CHANNELS][SIDE][SIDE], filters[CHANNELS][CHANNELS][TAPS][TAPS], matrix[OUT_SIDE][COLUMNS];
  float biases[CHANNELS];  // Without them, cuDNN would not be asked in float32.
} operands;

// A protobuf message, with room for the whole model.
typedef struct {
  size_t size;
  uint8_t bytes[sizeof(operands)];
} message;

static void put_varint(message *m, size_t number) {
  for (; number > 127; number >>= 7) m->bytes[m->size++] = (uint8_t)(number | 128);
  m->bytes[m->size++] = (uint8_t)number;
}

static void add_number(message *m, size_t tag, size_t number) {
  put_varint(m, tag << 3);
  put_varint(m, number);
}

static void add_bytes(message *m, size_t tag, const void *bytes, size_t size) {
  put_varint(m, tag << 3 | 2);
  put_varint(m, size);
  memcpy(m->bytes + m->size, bytes, size);
  m->size += size;
}

static void add_text(message *m, size_t tag, const char *text) {
  add_bytes(m, tag, text, strlen(text));
}

// Makes the message a field of a new one, in its place.
static void wrap(message *m, size_t tag) {
  message inner = *m;
  m->size = 0;
  add_bytes(m, tag, inner.bytes, inner.size);
}

// The tags below are those of onnx.proto.
static void add_node(message *graph, const char *op, const char *const inputs[3], const char *y) {
  message node = {0};
  for (int i = 0; i < 3 && inputs[i]; i++) add_text(&node, 1, inputs[i]);
  add_text(&node, 2, y);
  add_text(&node, 4, op);
  add_bytes(graph, 1, node.bytes, node.size);
}

// Shapes end with 0.
static void add_weights(message *graph, const char *name, const size_t *shape, const void *data,
                        size_t bytes) {
  message tensor = {0};
  for (; *shape; shape++) add_number(&tensor, 1, *shape);
  add_number(&tensor, 2, INGOT_FLOAT32);
  add_text(&tensor, 8, name);
  add_bytes(&tensor, 9, data, bytes);
  add_bytes(graph, 5, tensor.bytes, tensor.size);
}

static void add_value(message *graph, size_t tag, const char *name, const size_t *shape) {
  message value = {0};
  for (; *shape; shape++) {
    message axis = {0};
    add_number(&axis, 1, *shape);
    add_bytes(&value, 1, axis.bytes, axis.size);
  }
  wrap(&value, 2);
  add_number(&value, 1, INGOT_FLOAT32);
  wrap(&value, 1);
  wrap(&value, 2);
  add_text(&value, 1, name);
  add_bytes(graph, tag, value.bytes, value.size);
}

static void write_model(const operands *o, message *m) {
  enum { INPUT = 11, OUTPUT = 12, GRAPH = 7, OPSET = 8 };
  add_node(m, "Conv", (const char *[3]){"x", "filters", "biases"}, "sums");
  add_node(m, "Relu", (const char *[3]){"sums"}, "features");
  add_node(m, "MatMul", (const char *[3]){"features", "matrix"}, "y");
  add_weights(m, "filters", (size_t[]){CHANNELS, CHANNELS, TAPS, TAPS, 0}, o->filters,
              sizeof o->filters);
  add_weights(m, "biases", (size_t[]){CHANNELS, 0}, o->biases, sizeof o->biases);
  add_weights(m, "matrix", (size_t[]){OUT_SIDE, COLUMNS, 0}, o->matrix, sizeof o->matrix);
  add_value(m, INPUT, "x", (size_t[]){1, CHANNELS, SIDE, SIDE, 0});
  add_value(m, OUTPUT, "y", (size_t[]){1, CHANNELS, OUT_SIDE, COLUMNS, 0});
  wrap(m, GRAPH);
  add_number(m, 1, 8);  // The format's version.
  message opset = {0};
  add_number(&opset, 2, 17);
  add_bytes(m, OPSET, opset.bytes, opset.size);
}

// With -1, 0 and 1.
static void fill(void *array, size_t bytes, uint32_t seed) {
  for (size_t i = 0; i < bytes / sizeof(float); i++) {
    seed = seed * 1664525 + 1013904223;
    ((float *)array)[i] = (float)((seed >> 16) % 3) - 1;
  }
}

static float feature(const operands *o, int channel, int row, int column) {
  float sum = o->biases[channel];
  for (int c = 0; c < CHANNELS; c++)
    for (int i = 0; i < TAPS; i++)
      for (int j = 0; j < TAPS; j++)
        sum += o->x[c][row + i][column + j] * o->filters[channel][c][i][j];
  return fmaxf(sum, 0);
}

static int count_wrong(const operands *o, const float *y) {
  int wrong = 0;
  for (int channel = 0; channel < CHANNELS; channel++)
    for (int row = 0; row < OUT_SIDE; row++)
      for (int column = 0; column < COLUMNS; column++) {
        float sum = 0;
        for (int k = 0; k < OUT_SIDE; k++)
          sum += feature(o, channel, row, k) * o->matrix[k][column];
        wrong += !(fabsf(*y++ - sum) < 0.5F);  // Winograd's transforms round a little.
      }
  return wrong;
}

// Several runs, each with new inputs, as a CUDA device replays a graph from the second on.
static outcome run_and_check(ingot_context *context, operands *o, json_object *result) {
  for (uint32_t run = 0; run < RUNS; run++) {
    fill(o->x, sizeof o->x, run);
    PASS(check(ingot_context_set_input(context, NULL, INGOT_FLOAT32, 4,
                                       (int64_t[]){1, CHANNELS, SIDE, SIDE}, o->x)));
    PASS(check(ingot_context_run(context)));
    int wrong = count_wrong(o, ingot_tensor_data(ingot_context_output(context, 0)));
    if (!wrong) continue;
    put_integer(result, "wrong_results", wrong);
    put_integer(result, "results", (int64_t)CHANNELS * OUT_SIDE * COLUMNS);
    return FAIL("the results are wrong");
  }
  return DONE;
}

typedef struct {
  const char *device, *precision;
} test_plan;

static outcome load(const test_plan *plan, const operands *o, ingot_options *options,
                    ingot_engine **engine) {
  message model = {0};
  write_model(o, &model);
  PASS(check(ingot_options_set(options, "device", plan->device)));
  PASS(check(ingot_options_set(options, "precision", plan->precision)));
  PASS(check(ingot_options_set(options, "fallback", "0")));
  return check(ingot_engine_load_memory(model.bytes, model.size, options, engine));
}

static outcome test_there(const void *plan, json_object *result) {
  operands o;
  fill(o.filters, sizeof o.filters, RUNS);
  fill(o.matrix, sizeof o.matrix, RUNS + 1);
  fill(o.biases, sizeof o.biases, RUNS + 2);
  ingot_options *options = NULL;
  ingot_engine *engine = NULL;
  ingot_context *context = NULL;
  outcome tested = check(ingot_options_create(&options));
  if (tested == DONE) tested = load(plan, &o, options, &engine);
  if (tested == DONE) tested = check(ingot_context_create(engine, &context));
  if (tested == DONE) tested = run_and_check(context, &o, result);
  ingot_context_free(context);
  ingot_engine_free(engine);
  ingot_options_free(options);
  return tested;
}

json_object *run_self_test(const char *device, const char *precision, double timeout) {
  double start = now_ms();
  json_object *result = run_isolated(test_there, &(test_plan){device, precision}, timeout);
  put_text(result, "device", device);
  put_text(result, "precision", precision);
  put_truth(result, "passed", result && !field(result, "error"));
  put_number(result, "ms", now_ms() - start);
  return result;
}
