#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/protobuf.h"
#include "onnx/fields.h"
#include "onnx/onnx.h"

// Nodes are held in their newest form, which all our operators have had since this opset.
enum { OLDEST_WRITTEN_OPSET = 21, IR_VERSION = 10 };

typedef struct {
  weight_writer *write_weights;
  void *user;
  bool *written;  // For each value: whether its initializer is out.
  block spare;
  buffer graph;
} writer;

static void put_entry(buffer *b, uint32_t number, const char *key, const char *text) {
  buffer entry = {0};
  pb_put_string(&entry, ENTRY_KEY, key);
  pb_put_string(&entry, ENTRY_VALUE, text);
  pb_put_message(b, number, &entry);
}

static void put_external_number(buffer *b, const char *key, uint64_t number, bool hexadecimal) {
  char text[24];
  snprintf(text, sizeof text, hexadecimal ? "%016" PRIx64 : "%" PRIu64, number);
  put_entry(b, TENSOR_EXTERNAL, key, text);
}

static ingot_status put_tensor(writer *w, buffer *b, uint32_t number, const char *name,
                               const constant *c) {
  tensor t;
  PASS(constant_borrow(c, &w->spare, &t));
  size_t bytes = tensor_bytes(&t);
  uint64_t offset = 0;
  if (bytes > SMALL_CONSTANT_BYTES) PASS(w->write_weights(w->user, &t, &offset));
  buffer message = {0};
  for (int axis = 0; axis < t.rank; axis++) pb_put_int(&message, TENSOR_DIMS, t.shape[axis]);
  pb_put_int(&message, TENSOR_TYPE, t.dtype);
  pb_put_string(&message, TENSOR_NAME, name);
  if (bytes > SMALL_CONSTANT_BYTES) {
    put_entry(&message, TENSOR_EXTERNAL, "location", "weights");
    put_external_number(&message, "offset", offset, false);
    put_external_number(&message, "length", bytes, false);
    put_external_number(&message, CHECKSUM_KEY, checksum(t.data, bytes), true);
    pb_put_int(&message, TENSOR_LOCATION, LOCATION_EXTERNAL);
  } else {
    pb_put_bytes(&message, TENSOR_RAW, t.data, bytes);
  }
  pb_put_message(b, number, &message);
  return INGOT_OK;
}

static ingot_status put_attribute(writer *w, buffer *b, const attribute *a) {
  buffer message = {0};
  ingot_status status = INGOT_OK;
  pb_put_string(&message, ATTRIBUTE_NAME, a->name);
  switch (a->kind) {
    case ATTR_FLOAT: pb_put_float(&message, ATTRIBUTE_FLOAT, a->real); break;
    case ATTR_INT: pb_put_int(&message, ATTRIBUTE_INT, a->integer); break;
    case ATTR_STRING: pb_put_string(&message, ATTRIBUTE_STRING, a->string); break;
    case ATTR_TENSOR: status = put_tensor(w, &message, ATTRIBUTE_TENSOR, "", a->tensor); break;
    case ATTR_FLOATS:
      for (int i = 0; i < a->count; i++) pb_put_float(&message, ATTRIBUTE_FLOATS, a->floats[i]);
      break;
    case ATTR_INTS:
      for (int i = 0; i < a->count; i++) pb_put_int(&message, ATTRIBUTE_INTS, a->ints[i]);
      break;
  }
  pb_put_int(&message, ATTRIBUTE_TYPE, a->kind);
  pb_put_message(b, NODE_ATTRIBUTE, &message);
  return status;
}

static ingot_status put_initializers(writer *w, const node *n) {
  for (int i = 0; i < n->in_count; i++) {
    const value *v = n->in[i];
    if (!v || !v->constant || w->written[v->id]) continue;
    w->written[v->id] = true;
    PASS(put_tensor(w, &w->graph, GRAPH_INITIALIZER, v->name, v->constant));
  }
  return INGOT_OK;
}

static ingot_status put_node(writer *w, const node *n) {
  PASS(put_initializers(w, n));
  buffer message = {0};
  for (int i = 0; i < n->in_count; i++)
    pb_put_string(&message, NODE_INPUT, n->in[i] ? n->in[i]->name : "");
  for (int i = 0; i < n->out_count; i++)
    pb_put_string(&message, NODE_OUTPUT, n->out[i] ? n->out[i]->name : "");
  pb_put_string(&message, NODE_NAME, node_name(n));
  pb_put_string(&message, NODE_OP_TYPE, n->op->name);
  ingot_status status = INGOT_OK;
  for (int i = 0; i < n->attribute_count && !status; i++)
    status = put_attribute(w, &message, &n->attributes[i]);
  int index = 0;
  for (const origin *o = n->origins; o && n->origins->next; o = o->next) {
    char key[32];
    snprintf(key, sizeof key, ORIGIN_KEY_PREFIX "%d", index++);
    put_entry(&message, NODE_METADATA, key, o->name);
  }
  pb_put_message(&w->graph, GRAPH_NODE, &message);
  return status;
}

static void put_info(buffer *b, uint32_t number, const char *name, const tensor_type *type) {
  buffer shape = {0}, tensor_message = {0}, type_message = {0}, info = {0};
  for (int axis = 0; axis < type->rank; axis++) {
    dim d = type->dims[axis];
    buffer length = {0};
    if (dim_is_known(d)) pb_put_int(&length, DIM_VALUE, dim_value(d));
    if (dim_name(d)) pb_put_string(&length, DIM_NAME, dim_name(d));
    pb_put_message(&shape, SHAPE_DIM, &length);
  }
  pb_put_int(&tensor_message, TENSOR_TYPE_ELEMENT, type->dtype);
  if (type->rank != UNKNOWN_RANK) pb_put_message(&tensor_message, TENSOR_TYPE_SHAPE, &shape);
  pb_put_message(&type_message, TYPE_TENSOR, &tensor_message);
  pb_put_string(&info, INFO_NAME, name);
  pb_put_message(&info, INFO_TYPE, &type_message);
  pb_put_message(b, number, &info);
}

static void put_output(buffer *b, const graph *g, int index) {
  const char *name = g->output_names[index];
  const value *v = g->sink->in[index];
  // A rewrite may have left the output on a tensor with another name.
  bool is_defined = !strcmp(name, v->name);
  for (int i = 0; i < index && !is_defined; i++) is_defined = !strcmp(name, g->output_names[i]);
  if (!is_defined) {
    buffer identity = {0};
    pb_put_string(&identity, NODE_INPUT, v->name);
    pb_put_string(&identity, NODE_OUTPUT, name);
    pb_put_string(&identity, NODE_OP_TYPE, "Identity");
    pb_put_message(b, GRAPH_NODE, &identity);
  }
  put_info(b, GRAPH_OUTPUT, name, &v->fact.type);
}

static ingot_status put_graph(writer *w, const graph *g) {
  pb_put_string(&w->graph, GRAPH_NAME, "main");
  FOR_EACH_NODE (n, g) PASS(put_node(w, n));
  PASS(put_initializers(w, g->sink));
  for (int i = 0; i < g->input_count; i++)
    put_info(&w->graph, GRAPH_INPUT, g->inputs[i]->name, &g->inputs[i]->fact.type);
  for (int i = 0; i < g->sink->in_count; i++) put_output(&w->graph, g, i);
  return INGOT_OK;
}

ingot_status onnx_write(const model *m, weight_writer *write_weights, void *user, buffer *out) {
  writer w = {write_weights, user, calloc((size_t)m->graph->value_count + 1, sizeof(bool))};
  ingot_status status = w.written ? put_graph(&w, m->graph) : fail_out_of_memory();
  free(w.written);
  block_free(&w.spare);

  pb_put_int(out, MODEL_IR_VERSION, IR_VERSION);
  pb_put_string(out, MODEL_PRODUCER, m->producer);
  pb_put_message(out, MODEL_GRAPH, &w.graph);
  buffer opset = {0};
  pb_put_int(&opset, OPSET_VERSION, max_i64(m->opset, OLDEST_WRITTEN_OPSET));
  pb_put_message(out, MODEL_OPSET, &opset);
  for (const metadata_entry *e = m->metadata; e; e = e->next)
    put_entry(out, MODEL_METADATA, e->key, e->value);
  PASS(status);
  NEED_MEMORY(!out->failed);
  return INGOT_OK;
}
