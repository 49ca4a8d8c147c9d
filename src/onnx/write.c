// Writes a model's graphs. Names are made unique here, as ONNX requires across all its graphs, and
// every constant goes in the main graph, so that bodies which share one do not repeat it.
#include <stdio.h>
#include <string.h>

#include "onnx/writer.h"
#include "ops/ops.h"

// Nodes are held in their newest form, which the operators older than this have had since then.
enum { OLDEST_WRITTEN_OPSET = 21 };

typedef struct {
  tensor_writer tensors;
  const model *model;
  arena memory;
  map tensor_names, node_names, constant_names;
  int64_t renamed;
  opsets opsets;
  map other_domains;
  buffer other_opsets;
  buffer initializers;
} writer;

// `wanted`, or a variant of it if that is taken; NULL when memory runs out.
static const char *claim(writer *w, map *taken, const char *wanted) {
  const char *name = wanted;
  while (name && (!*name || map_get(taken, name, strlen(name))))
    name = arena_printf(&w->memory, "%s#%" PRId64, wanted, ++w->renamed);
  ingot_status status = name ? map_put(taken, name, strlen(name), w) : INGOT_OK;
  ingot_status_free(status);
  return status ? NULL : name;
}

// The model's own nodes keep their names, though a node that was made for one may come first.
static ingot_status reserve_node_names(writer *w, const graph *g) {
  FOR_EACH_NODE (n, g) {
    const char *name = node_name(n);
    if (n->origins && *name && !map_get(&w->node_names, name, strlen(name)))
      PASS(map_put(&w->node_names, name, strlen(name), (void *)n));
  }
  return INGOT_OK;
}

// names[] has an entry for each value of the graph, which is filled on first use.
static ingot_status name_value(writer *w, const char **names, const value *v, const char **name) {
  *name = !v            ? ""
          : v->constant ? map_get(&w->constant_names, &v->constant, sizeof(constant *))
                        : names[v->id];
  if (*name) return INGOT_OK;
  NEED_MEMORY(*name = names[v->id] = claim(w, &w->tensor_names, v->name));
  if (!v->constant) return INGOT_OK;
  PASS(map_put(&w->constant_names, &v->constant, sizeof(constant *), (void *)*name));
  return put_tensor(&w->tensors, &w->initializers, GRAPH_INITIALIZER, *name, v->constant);
}

static ingot_status put_names(writer *w, const char **names, buffer *b, uint32_t number,
                              value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    const char *name;
    PASS(name_value(w, names, values[i], &name));
    pb_put_string(b, number, name);
  }
  return INGOT_OK;
}

static ingot_status put_graph(writer *w, const graph *g, const char **names, buffer *b);

static ingot_status put_body(writer *w, const node *n, int index, const char **outer_names,
                             buffer *b) {
  const graph *body = n->bodies[index];
  const char **names = ARENA_NEW(&w->memory, const char *, body->value_count);
  NEED_MEMORY(names);
  value *const *captures = body->inputs + body->input_count - body->capture_count;
  for (int i = 0, first = node_first_capture(n, index); i < body->capture_count; i++)
    PASS(name_value(w, outer_names, n->in[first + i], &names[captures[i]->id]));
  buffer attribute_message = {0}, graph_message = {0};
  ingot_status status = put_graph(w, body, names, &graph_message);
  pb_put_string(&attribute_message, ATTRIBUTE_NAME,
                n->body_count == 1 ? "body"
                : index            ? "else_branch"
                                   : "then_branch");
  pb_put_message(&attribute_message, ATTRIBUTE_GRAPH, &graph_message);
  pb_put_int(&attribute_message, ATTRIBUTE_TYPE, ATTRIBUTE_KIND_GRAPH);
  pb_put_message(b, NODE_ATTRIBUTE, &attribute_message);
  return status;
}

static void put_opset(buffer *b, const char *domain, int version) {
  if (!version) return;
  buffer opset = {0};
  pb_put_string(&opset, OPSET_DOMAIN, domain);
  pb_put_int(&opset, OPSET_VERSION, version);
  pb_put_message(b, MODEL_OPSET, &opset);
}

static ingot_status note_opset(writer *w, const op *o) {
  const opsets *own = &w->model->opsets;
  if (!o->domain)
    w->opsets.onnx = (int)max_i64(w->opsets.onnx, o->since);
  else if (!strcmp(o->domain, ML_DOMAIN))
    w->opsets.ml = (int)max_i64(max_i64(w->opsets.ml, own->ml), o->since);
  else if (!map_get(&w->other_domains, o->domain, strlen(o->domain))) {
    put_opset(&w->other_opsets, o->domain, 1);
    return map_put(&w->other_domains, o->domain, strlen(o->domain), w);
  }
  return INGOT_OK;
}

static ingot_status put_node_fields(writer *w, const node *n, const char **names, buffer *b) {
  PASS(put_names(w, names, b, NODE_INPUT, n->in, node_first_capture(n, 0)));
  PASS(put_names(w, names, b, NODE_OUTPUT, n->out, n->out_count));
  const char *wanted = node_name(n);
  bool is_reserved = map_get(&w->node_names, wanted, strlen(wanted)) == n;
  const char *name = is_reserved ? wanted : claim(w, &w->node_names, wanted);
  NEED_MEMORY(name);
  pb_put_string(b, NODE_NAME, name);
  pb_put_string(b, NODE_OP_TYPE, n->op->name);
  if (n->op->domain) pb_put_string(b, NODE_DOMAIN, n->op->domain);
  PASS(note_opset(w, n->op));
  for (int i = 0; i < n->attribute_count; i++)
    PASS(put_attribute(&w->tensors, b, &n->attributes[i]));
  for (int i = 0; i < n->body_count; i++) PASS(put_body(w, n, i, names, b));
  if (!n->origins) put_entry(b, NODE_METADATA, PART_OF_KEY, wanted);
  int index = 0;
  for (const origin *o = n->origins; o && (n->origins->next || name != wanted); o = o->next) {
    char key[32];
    snprintf(key, sizeof key, ORIGIN_KEY_PREFIX "%d", index++);
    put_entry(b, NODE_METADATA, key, o->name);
  }
  if (node_keeps_float32(n)) put_entry(b, NODE_METADATA, KEEP_KEY, "fp32");
  return INGOT_OK;
}

// ONNX Runtime fuses a DequantizeLinear into the product after it even if it has a scale for each
// row, and then fails. A Concat of one tensor keeps the two apart, and Ingot drops it when reading.
static ingot_status shield_row_scales(writer *w, const node *n, const char **names, buffer *b) {
  bool is_engine = w->tensors.store && w->tensors.store->with_checksums;
  if (is_engine || n->op != &op_dequantize_linear || n->in[0]->constant ||
      !attr_int(n, "block_size", 0))
    return INGOT_OK;
  FOR_EACH_USE (u, n->out[0]) {
    if (!u->node->op->flops) return INGOT_OK;
  }
  const char **name = &names[n->out[0]->id];
  buffer concat = {0};
  pb_put_string(&concat, NODE_INPUT, *name);
  *name = claim(w, &w->tensor_names, *name);
  pb_put_string(&concat, NODE_OUTPUT, *name ? *name : "");
  pb_put_string(&concat, NODE_OP_TYPE, op_concat.name);
  ingot_status status = put_attribute(&w->tensors, &concat, &INT_ATTR("axis", 0));
  pb_put_message(b, GRAPH_NODE, &concat);
  return status || *name ? status : fail_out_of_memory();
}

// An output that a node computes takes the output's name. Any other needs an Identity.
static ingot_status name_outputs(writer *w, const graph *g, const char **names,
                                 const char **output_names) {
  bool is_main = g == w->model->graph;
  for (int i = 0; i < g->sink->in_count; i++) {
    const value *v = g->sink->in[i];
    const char *wanted = is_main ? g->output_names[i] : v->name;
    // The main graph may give an input, or an earlier output, under its own name again.
    if (is_main && map_get(&w->tensor_names, wanted, strlen(wanted))) continue;
    NEED_MEMORY(output_names[i] = claim(w, &w->tensor_names, wanted));
    if (v->producer && !names[v->id]) names[v->id] = output_names[i];
  }
  return INGOT_OK;
}

static ingot_status put_output(writer *w, const graph *g, int index, const char **names,
                               const char *name, buffer *b) {
  const value *v = g->sink->in[index];
  if (name && name != names[v->id]) {
    const char *from;
    PASS(name_value(w, names, v, &from));
    buffer identity = {0};
    pb_put_string(&identity, NODE_INPUT, from);
    pb_put_string(&identity, NODE_OUTPUT, name);
    pb_put_string(&identity, NODE_OP_TYPE, "Identity");
    pb_put_message(b, GRAPH_NODE, &identity);
  }
  tensor_type type = v->fact.type;
  // ONNX's checker wants a rank for each of the model's outputs.
  if (type.rank == UNKNOWN_RANK && g == w->model->graph) {
    type.rank = w->model->declared_ranks[index];
    for (int axis = 0; axis < type.rank; axis++) type.dims[axis] = dim_from_data();
  }
  put_info(b, GRAPH_OUTPUT, name ? name : g->output_names[index], &type);
  return INGOT_OK;
}

static ingot_status put_graph(writer *w, const graph *g, const char **names, buffer *b) {
  const char **output_names = ARENA_NEW(&w->memory, const char *, g->sink->in_count);
  NEED_MEMORY(output_names);
  pb_put_string(b, GRAPH_NAME, g == w->model->graph ? "main" : "body");
  for (int i = 0; i < g->input_count - g->capture_count; i++) {
    const char *name;
    PASS(name_value(w, names, g->inputs[i], &name));
    put_info(b, GRAPH_INPUT, name, &g->inputs[i]->fact.type);
  }
  PASS(name_outputs(w, g, names, output_names));
  if (g == w->model->graph) PASS(reserve_node_names(w, g));
  FOR_EACH_NODE (n, g) {
    buffer message = {0};
    ingot_status status = put_node_fields(w, n, names, &message);
    pb_put_message(b, GRAPH_NODE, &message);
    PASS(status);
    PASS(shield_row_scales(w, n, names, b));
  }
  for (int i = 0; i < g->sink->in_count; i++) PASS(put_output(w, g, i, names, output_names[i], b));
  return INGOT_OK;
}

// The oldest that allows the opset, so that older runtimes open the file.
static int ir_version_for(int opset) {
  return opset < 23 ? 10 : opset < 24 ? 11 : opset < 25 ? 12 : opset < 28 ? 13 : 14;
}

ingot_status onnx_write(const model *m, const weight_store *store, buffer *out) {
  writer w = {{store}, m, .opsets = {(int)max_i64(m->opsets.onnx, OLDEST_WRITTEN_OPSET)}};
  w.tensor_names = w.node_names = w.constant_names = w.other_domains = (map){&w.memory};
  const char **names = ARENA_NEW(&w.memory, const char *, m->graph->value_count);
  buffer rest = {0};
  ingot_status status = names ? put_graph(&w, m->graph, names, &rest) : fail_out_of_memory();
  buffer_append(&w.initializers, buffer_text(&rest), rest.size);
  w.initializers.failed |= rest.failed;
  buffer_free(&rest);
  arena_free(&w.memory);
  block_free(&w.tensors.spare);

  pb_put_int(out, MODEL_IR_VERSION, ir_version_for(w.opsets.onnx));
  pb_put_string(out, MODEL_PRODUCER, m->producer);
  pb_put_message(out, MODEL_GRAPH, &w.initializers);
  put_opset(out, "", w.opsets.onnx);
  put_opset(out, ML_DOMAIN, w.opsets.ml);
  buffer_append(out, buffer_text(&w.other_opsets), w.other_opsets.size);
  out->failed |= w.other_opsets.failed;
  buffer_free(&w.other_opsets);
  for (size_t i = 0; i < m->metadata.count; i++)
    put_entry(out, MODEL_METADATA, m->metadata.keys[i],
              metadata_get(&m->metadata, m->metadata.keys[i]));
  PASS(status);
  NEED_MEMORY(!out->failed);
  return INGOT_OK;
}
