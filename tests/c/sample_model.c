#include "sample_model.h"

#include <math.h>

#include "base/numbers.h"
#include "base/protobuf.h"
#include "onnx/fields.h"

#define SHAPE(...) (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__}))
#define NAMES(...) ((const char *[]){__VA_ARGS__, NULL})

static void put_weights(buffer *g, const char *name, float centre, const int64_t *shape,
                        size_t rank) {
  buffer message = {0}, raw = {0};
  int64_t count = 1;
  for (size_t axis = 0; axis < rank; axis++) {
    pb_put_int(&message, TENSOR_DIMS, shape[axis]);
    count *= shape[axis];
  }
  for (int64_t i = 0; i < count; i++)
    buffer_append(&raw, &(float){centre + sinf((float)(i * i % 97)) / 4}, sizeof(float));
  pb_put_int(&message, TENSOR_TYPE, INGOT_FLOAT32);
  pb_put_string(&message, TENSOR_NAME, name);
  pb_put_message(&message, TENSOR_RAW, &raw);
  pb_put_message(g, GRAPH_INITIALIZER, &message);
}

// With an attribute of `count` ones if `attribute_name` is given: a list, or for one a number.
static void put_node(buffer *g, const char *type, const char *const *inputs, const char *output,
                     const char *attribute_name, int count) {
  buffer message = {0}, ones = {0};
  for (; *inputs; inputs++) pb_put_string(&message, NODE_INPUT, *inputs);
  pb_put_string(&message, NODE_OUTPUT, output);
  pb_put_string(&message, NODE_OP_TYPE, type);
  if (attribute_name) {
    pb_put_string(&ones, ATTRIBUTE_NAME, attribute_name);
    for (int i = 0; i < count; i++)
      pb_put_int(&ones, count > 1 ? ATTRIBUTE_INTS : ATTRIBUTE_INT, 1);
    pb_put_message(&message, NODE_ATTRIBUTE, &ones);
  }
  pb_put_message(g, GRAPH_NODE, &message);
}

static void put_ends(buffer *g) {
  buffer shape = {0}, tensor_type = {0}, type = {0}, input = {0}, output = {0};
  for (int axis = 0; axis < 4; axis++) {
    buffer length = {0};
    if (axis)
      pb_put_int(&length, DIM_VALUE, axis == 1 ? 3 : 12);
    else
      pb_put_string(&length, DIM_NAME, "batch");
    pb_put_message(&shape, SHAPE_DIM, &length);
  }
  pb_put_int(&tensor_type, TENSOR_TYPE_ELEMENT, INGOT_FLOAT32);
  pb_put_message(&tensor_type, TENSOR_TYPE_SHAPE, &shape);
  pb_put_message(&type, TYPE_TENSOR, &tensor_type);
  pb_put_string(&input, INFO_NAME, "x");
  pb_put_message(&input, INFO_TYPE, &type);
  pb_put_message(g, GRAPH_INPUT, &input);
  pb_put_string(&output, INFO_NAME, "y");
  pb_put_message(g, GRAPH_OUTPUT, &output);
}

buffer sample_model(void) {
  buffer g = {0}, opset = {0}, whole = {0};
  put_weights(&g, "w1", 0, SHAPE(24, 3, 3, 3));
  put_weights(&g, "w2", 0, SHAPE(24, 24, 3, 3));
  put_weights(&g, "w3", 0, SHAPE(48, SAMPLE_OUTPUT));
  put_weights(&g, "statistic", 1, SHAPE(24));
  put_node(&g, "Conv", NAMES("x", "w1"), "a", "pads", 4);
  put_node(&g, "Relu", NAMES("a"), "b", NULL, 0);
  put_node(&g, "Conv", NAMES("b", "w2"), "c", "pads", 4);
  put_node(&g, "BatchNormalization", NAMES("c", "statistic", "statistic", "statistic", "statistic"),
           "d", NULL, 0);
  put_node(&g, "Concat", NAMES("b", "d"), "e", "axis", 1);
  put_node(&g, "GlobalAveragePool", NAMES("e"), "f", NULL, 0);
  put_node(&g, "Flatten", NAMES("f"), "g", NULL, 0);
  put_node(&g, "Gemm", NAMES("g", "w3"), "h", NULL, 0);
  put_node(&g, "Softmax", NAMES("h"), "y", NULL, 0);
  put_ends(&g);
  pb_put_int(&whole, MODEL_IR_VERSION, 8);
  pb_put_message(&whole, MODEL_GRAPH, &g);
  pb_put_int(&opset, OPSET_VERSION, 17);
  pb_put_message(&whole, MODEL_OPSET, &opset);
  return whole;
}

void sample_input(float *x, int64_t first_sample, int64_t batch) {
  for (int64_t i = 0; i < batch * SAMPLE_INPUT; i++) {
    int64_t sample = first_sample + i / SAMPLE_INPUT;
    x[i] = sinf((float)(i % SAMPLE_INPUT * (sample + 1))) + (float)(sample % 5) / 4;
  }
}

ingot_status set_sample_input(ingot_context *context, const float *x, int64_t batch) {
  return ingot_context_set_input(context, "x", INGOT_FLOAT32, 4, (int64_t[]){batch, 3, 12, 12}, x);
}
