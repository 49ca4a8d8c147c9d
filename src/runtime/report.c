// The JSON report of an engine.
#include "runtime/report.h"

#include <stdlib.h>

#include "runtime/engine.h"

// An object's first member, after the text that opens it.
static void put_first(buffer *b, const char *opening, const char *key, const char *text) {
  buffer_printf(b, "%s\"%s\":", opening, key);
  buffer_json_string(b, text);
}

void put_node_names(buffer *b, const node *n) {
  buffer_printf(b, ",\"nodes\":[");
  for (const origin *o = n ? n->origins : NULL; o; o = o->next) {
    buffer_json_string(b, o->name);
    if (o->next) buffer_printf(b, ",");
  }
  buffer_printf(b, "]");
}

static void put_shape(buffer *b, const char *key, const ingot_tensor *t) {
  buffer_printf(b, ",\"%s\":%s", key, t->rank == INGOT_VARIABLE ? "null" : "[");
  for (int axis = 0; axis < t->rank; axis++) {
    buffer_printf(b, "%s", axis ? "," : "");
    if (t->shape[axis] != INGOT_VARIABLE)
      buffer_printf(b, "%" PRId64, t->shape[axis]);
    else if (t->axis_names[axis])
      buffer_json_string(b, t->axis_names[axis]);
    else
      buffer_printf(b, "null");
  }
  if (t->rank != INGOT_VARIABLE) buffer_printf(b, "]");
}

static void put_ends(buffer *b, const char *key, const ingot_tensor *list,
                     const ingot_tensor *prepared, size_t count) {
  buffer_printf(b, ",\"%s\":[", key);
  for (size_t i = 0; i < count; i++) {
    put_first(b, i ? ",{" : "{", "name", list[i].name);
    buffer_add_text(b, "dtype", ingot_dtype_name(dtype_element(list[i].dtype)));
    if (list[i].dtype & SEQUENCE_OF) buffer_printf(b, ",\"sequence\":true");
    if (list[i].dtype & OPTIONAL_OF) buffer_printf(b, ",\"optional\":true");
    put_shape(b, "shape", &list[i]);
    if (prepared) put_shape(b, "prepared_shape", &prepared[i]);
    buffer_printf(b, "}");
  }
  buffer_printf(b, "]");
}

static void put_rewrites(buffer *b, const rule_tally *first) {
  buffer_printf(b, ",\"rewrites\":[");
  for (const rule_tally *t = first; t; t = t->next) {
    put_first(b, t == first ? "{" : ",{", "rule", t->rule->name);
    buffer_add_text(b, "description", t->rule->description);
    buffer_printf(b, ",\"count\":%" PRId64 "}", t->count);
  }
  buffer_printf(b, "]");
}

static const char *kernel_name(const program_layer *l) {
  switch (l->role) {
    case ROLE_VIEW: return "view";
    case ROLE_JOIN: return "concat";
    case ROLE_HOST: return "host";
    default: return l->layer.node->body_count ? "control" : l->layer.kernel->name;
  }
}

static void put_layer(buffer *b, const program *p, const program_layer *l, const node *within) {
  const node *n = l->layer.node;
  put_first(b, "{", "name", node_name(n));
  buffer_add_text(b, "op", n->op->name);
  if (within) buffer_add_text(b, "within", node_name(within));
  put_node_names(b, n);
  buffer_add_text(b, "kernel", kernel_name(l));
  buffer_add_text(b, "tactic", l->layer.tactic.name);
  if (layer_precision(l)) buffer_add_text(b, "precision", layer_precision(l));
  buffer_printf(b, ",\"tensor_cores\":%s", l->layer.tactic.uses_tensor_cores ? "true" : "false");
  buffer_printf(b, ",\"fallback\":%s", layer_falls_back(p, l) ? "true" : "false");
  if (l->fallback) buffer_add_text(b, "fallback_reason", l->fallback);
  buffer_add_text(b, "device", device_name(l->layer.device));
  ingot_tensor result = tensor_info_of("", &n->out[0]->fact.type);
  put_shape(b, "shape", &result);
  buffer_printf(b, "}");
}

// A body's layers follow the node that runs it.
static void put_layers(buffer *b, const program *p, const node *within) {
  for (const program_layer *l = p->layers; l < p->layers + p->layer_count; l++) {
    buffer_printf(b, "%s", l > p->layers || within ? "," : "");
    put_layer(b, p, l, within);
    for (int i = 0; i < l->layer.node->body_count; i++)
      put_layers(b, &p->bodies[l->first_body + i], l->layer.node);
  }
}

static size_t weight_bytes(const program *p) {
  size_t bytes = p->weights.bytes + p->constant_bytes;
  for (int i = 0; i < p->body_count; i++) bytes += weight_bytes(&p->bodies[i]);
  return bytes;
}

ingot_status bind_prepared(const ingot_engine *e, arena *scratch, plan **bound) {
  const program *p = &e->program;
  const tensor *shapes;
  PASS(engine_prepared_shapes(e, scratch, &shapes));
  if (!shapes || p->segments[0].captures) return INGOT_OK;
  PASS(plan_create(p, shapes, NULL, bound));
  ingot_status status = plan_bind(*bound, 0, NULL, NULL);
  if (!status) return INGOT_OK;
  plan_free(*bound);
  *bound = NULL;
  // Nobody need have declared these shapes: a variable first axis is only assumed to be 1.
  if (ingot_status_code(status) != INGOT_INVALID_ARGUMENT) return status;
  ingot_status_free(status);
  return INGOT_OK;
}

static ingot_status put_costs(buffer *b, const ingot_engine *e) {
  const program *p = &e->program;
  arena scratch = {0};
  plan *bound = NULL;
  ingot_status status = p->segment_count > 1 ? INGOT_OK : bind_prepared(e, &scratch, &bound);
  buffer_printf(b, ",\"weight_bytes\":%zu", weight_bytes(p) + p->family->weights.bytes);
  if (p->device->accelerator)
    buffer_printf(b, ",\"compiled_kernels\":%d", *p->device->compilations);
  if (bound) {
    const bound_segment *s = bound->segments;
    if (p->device->accelerator)
      buffer_printf(b, ",\"launches\":%d,\"uploads\":%d,\"downloads\":%d",
                    s->step_counts[STEP_LAUNCH], s->step_counts[STEP_UPLOAD],
                    s->step_counts[STEP_DOWNLOAD]);
    size_t bytes = s->arena_bytes + s->device_arena_bytes + s->staging_bytes +
                   s->scratch_bytes * (size_t)p->device->threads + s->memory.bytes +
                   bound->memory.bytes;
    for (int i = 0; i < p->graph->sink->in_count; i++) bytes += tensor_bytes(plan_output(bound, i));
    buffer_printf(b, ",\"run_bytes\":%zu,\"flops\":%.0f", bytes, s->flops);
  } else {
    buffer_printf(b, ",\"run_bytes\":null,\"flops\":null");
  }
  plan_free(bound);
  arena_free(&scratch);
  return status;
}

ingot_status ingot_engine_describe(const ingot_engine *engine, char **json) {
  static const char *const tuning_names[] = {"none", "tuned", "stale"};
  if (!engine || !json) return fail(INGOT_INVALID_ARGUMENT, "`engine` or `json` is NULL");
  const program *p = &engine->program;
  buffer b = {0};
  put_first(&b, "{", "format", engine->from_engine_file ? "ingot" : "onnx");
  buffer_add_text(&b, "producer", engine->model.producer);
  buffer_printf(&b, ",\"opset\":%d", engine->model.opsets.onnx);
  put_first(&b, ",\"device\":{", "name", device_name(p->device));
  buffer_add_text(&b, "processor", p->device->processor);
  buffer_add_text(&b, "isa", p->device->isa);
  buffer_printf(&b, ",\"threads\":%d},\"precision\":\"%s\",\"optimize\":%d", p->device->threads,
                engine->precision, engine->optimized);
  buffer_add_text(&b, "floats", float_format_name(p->device->floats));
  buffer_add_text(&b, "tuning", tuning_names[engine->tuning]);
  put_ends(&b, "inputs", engine->inputs, engine->prepared_inputs, ingot_engine_input_count(engine));
  put_ends(&b, "outputs", engine->outputs, NULL, ingot_engine_output_count(engine));
  buffer_printf(&b, ",\"node_count\":%d", engine->model.node_count);
  put_rewrites(&b, engine->rewrites);
  buffer_printf(&b, ",\"layers\":[");
  put_layers(&b, p, NULL);
  buffer_printf(&b, "]");
  ingot_status status = put_costs(&b, engine);
  buffer_printf(&b, "}");
  if (!status && b.failed) status = fail_out_of_memory();
  if (status) buffer_free(&b);
  *json = b.data;
  return status;
}

void ingot_string_free(char *string) { free(string); }
