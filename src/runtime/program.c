#include "runtime/program.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "graph/stages.h"

static ingot_status bind_reference(step *s, arena *memory) {
  const node *n = s->layer.node;
  if (n->op->scratch_bytes) s->scratch_bytes = n->op->scratch_bytes(n, s->in, s->out);
  if (s->scratch_bytes > (size_t)MAX_ELEMENTS) return fail_out_of_memory();
  return INGOT_OK;
}

static ingot_status run_reference(const step *s, const run_env *env) {
  const node *n = s->layer.node;
  return n->op->reference ? n->op->reference(n, s->in, s->out)
                          : n->op->reference_in_scratch(n, s->in, s->out, scratch_of(env, 0));
}

const kernel reference_kernel = {"reference", .bind = bind_reference, .run = run_reference};

static bool is_known_at_binding(const program *p, const value *v) {
  return !v || v->constant || (v->producer && program_producer(p, v)->role == ROLE_HOST);
}

static layer_role role_of(const node *n, const uint8_t *marks, bool optimized) {
  if (n->op->evaluate || n->body_count) return ROLE_DYNAMIC;
  if (node_runs_at_binding(n, marks)) return ROLE_HOST;
  if (optimized && n->op->view) return ROLE_VIEW;
  return optimized && n->op->traits & OP_JOINS ? ROLE_JOIN : ROLE_KERNEL;
}

static bool must_capture(const program *p, const node *n, int input) {
  return n->op->shape_inputs & INPUT_BIT(input) && !is_known_at_binding(p, n->in[input]);
}

static ingot_status add_capture(program *p, capture **list, const value *v) {
  NEED_MEMORY(*list = arena_copy(p->graph->arena, &(capture){v, *list}, sizeof(capture)));
  return INGOT_OK;
}

static void begin_segment(program *p) {
  segment *s = &p->segments[p->segment_count++];
  s->first_layer = s->end_layer = p->layer_count;
}

// Starts a new segment if the node's shapes need what the current one computes.
static ingot_status add_to_segment(program *p, program_layer *l) {
  const node *n = l->layer.node;
  for (int i = 0; i < n->in_count; i++) {
    const program_layer *producer = n->in[i] ? program_producer(p, n->in[i]) : NULL;
    if (producer && producer->segment == p->segment_count - 1 &&
        (producer->role == ROLE_DYNAMIC || must_capture(p, n, i)))
      begin_segment(p);
  }
  l->segment = p->segment_count - 1;
  segment *s = &p->segments[l->segment];
  s->end_layer = p->layer_count + 1;
  for (int i = 0; i < n->in_count; i++) {
    if (!n->in[i]) continue;
    p->values[n->in[i]->id].last_segment = l->segment;
    if (!must_capture(p, n, i)) continue;
    PASS(add_capture(p, &s->captures, n->in[i]));
    p->values[n->in[i]->id].is_captured = true;
  }
  return INGOT_OK;
}

static ingot_status add_dynamic_parts(program *p, program_layer *l) {
  const node *n = l->layer.node;
  l->first_result = p->result_count;
  p->result_count += n->out_count;
  for (int i = 0; i < n->out_count; i++) {
    if (!n->out[i]) continue;
    p->values[n->out[i]->id].result = l->first_result + i;
    PASS(add_capture(p, &p->segments[l->segment + 1].arrivals, n->out[i]));
  }
  l->first_body = p->body_count;
  for (int i = 0; i < n->body_count; i++) {
    program *body = &p->bodies[p->body_count++];
    TRY(program_create(body, n->bodies[i], p->family), NODE_FORMAT, NODE_ARGS(n));
    body->is_body = true;
  }
  return INGOT_OK;
}

// INGOT_TACTIC, for finding faults, leaves a layer only the tactics that begin so, if it has any.
static int keep_wanted_tactics(tactic *list, int count) {
  const char *wanted = secure_getenv("INGOT_TACTIC");
  int kept = 0;
  for (int i = 0; wanted && i < count; i++)
    if (!strncmp(list[i].name, wanted, strlen(wanted))) list[kept++] = list[i];
  if (kept) return kept;
  for (int i = 0; i < count; i++)
    if (!list[i].is_spare) list[kept++] = list[i];
  return kept;
}

// `shapes` has room for the node's inputs and outputs.
static ingot_status list_tactics(program *p, program_layer *l, tensor *shapes) {
  const node *n = l->layer.node;
  for (int i = 0; i < n->in_count + n->out_count; i++) {
    const value *v = i < n->in_count ? n->in[i] : n->out[i - n->in_count];
    shapes[i] = v ? type_tensor(&v->fact.type, NULL) : (tensor){0};
  }
  tactic list[MAX_TACTICS] = {0};
  l->tactic_count = keep_wanted_tactics(
      list, l->layer.kernel->tactics(&l->layer, shapes, shapes + n->in_count, list));
  l->tactics = arena_copy(p->graph->arena, list, (size_t)l->tactic_count * sizeof *list);
  l->layer.tactic = list[0];
  buffer text = {0};
  buffer_printf(&text, "%s", l->layer.kernel->name);
  for (int i = 0; i < n->in_count + n->out_count; i++)
    buffer_printf(&text, " %s%s", i == n->in_count ? "-> " : "",
                  tensor_shape_text(&shapes[i]).text);
  for (int i = 0; i < n->attribute_count; i++) {
    const attribute *a = &n->attributes[i];
    if (a->kind != ATTR_INTS) continue;
    buffer_printf(&text, " %s=", a->name);
    for (int j = 0; j < a->count; j++) buffer_printf(&text, "%s%" PRId64, j ? "," : "", a->ints[j]);
  }
  if (node_keeps_float32(n)) buffer_printf(&text, " fp32");
  l->signature = text.failed ? NULL : arena_string(p->graph->arena, text.data, text.size);
  buffer_free(&text);
  NEED_MEMORY(l->tactics && l->signature);
  if (l->tactic_count < 2) l->signature = NULL;
  return INGOT_OK;
}

// A constant is packed for each layer that reads it, and otherwise held once.
static void count_constants(const node *n, const kernel *k, bool *counted, outlay *spent) {
  for (int i = 0; i < n->in_count; i++) {
    const value *v = n->in[i];
    if (!v || !v->constant) continue;
    bool is_packed = k && k->packed_inputs & INPUT_BIT(i);
    if (is_packed || !counted[v->id]) spent->steps += constant_steps(v->constant);
    if (is_packed || counted[v->id]) continue;
    counted[v->id] = true;
    spent->bytes += (double)tensor_bytes(&v->constant->tensor);
  }
}

static ingot_status count_layer(const program *p, const program_layer *l, bool *counted) {
  const kernel *k = l->layer.kernel;
  outlay own = {k->pack ? (double)k->packed_bytes(&l->layer) : 0};
  if (l->role == ROLE_HOST) PASS(node_known_outlay(l->layer.node, &own));
  count_constants(l->layer.node, k, counted, &own);
  outlay_add(&p->family->spent, own);
  return allowance_check(p->graph->allowance, p->family->spent, 0);
}

// Refuses a model that expands too far, before any of that is computed.
static ingot_status check_outlay(const program *p, bool *counted) {
  for (const program_layer *l = p->layers; l < p->layers + p->layer_count; l++)
    TRY(count_layer(p, l, counted), NODE_FORMAT, NODE_ARGS(l->layer.node));
  count_constants(p->graph->sink, NULL, counted, &p->family->spent);
  memset(counted, 0, (size_t)p->graph->value_count * sizeof *counted);
  return allowance_check(p->graph->allowance, p->family->spent, 0);
}

// Brings into memory the constants that the host reads as they are, and marks the accelerator's.
static ingot_status keep_constants(program *p, const node *n, const program_layer *l, bool *kept) {
  for (int i = 0; i < n->in_count; i++) {
    const value *v = n->in[i];
    if (!v || !v->constant || (l && l->layer.kernel->packed_inputs & INPUT_BIT(i))) continue;
    if (l && runs_on_accelerator(l) && !(n->op->shape_inputs & INPUT_BIT(i))) {
      p->values[v->id].is_read_on_device = true;
    } else if (!kept[v->id]) {
      kept[v->id] = true;
      TRY(constant_keep(p->graph->arena, v->constant), "tensor '%s'", v->name);
      p->constant_bytes += tensor_bytes(&v->constant->tensor);
    }
  }
  return INGOT_OK;
}

static ingot_status list_outputs(program *p) {
  const node *sink = p->graph->sink;
  int *places = ARENA_NEW(p->graph->arena, int, sink->in_count);
  NEED_MEMORY(places);
  for (int i = 0; i < sink->in_count; i++)
    p->segments[program_segment_of(p, sink->in[i])].output_count++;
  for (segment *s = p->segments; s < p->segments + p->segment_count; s++) {
    s->outputs = places;
    places += s->output_count;
    s->output_count = 0;
  }
  for (int i = 0; i < sink->in_count; i++) {
    segment *s = &p->segments[program_segment_of(p, sink->in[i])];
    s->outputs[s->output_count++] = i;
  }
  return INGOT_OK;
}

static ingot_status add_layers(program *p, tensor *shapes, bool *kept, uint8_t *marks) {
  FOR_EACH_NODE (n, p->graph) {
    program_layer *l = &p->layers[p->layer_count];
    l->role = role_of(n, marks, p->family->optimized);
    l->layer.node = n;
    PASS(add_to_segment(p, l));
    if (l->role == ROLE_DYNAMIC) PASS(add_dynamic_parts(p, l));
    for (int i = 0; i < n->out_count; i++)
      if (n->out[i]) p->values[n->out[i]->id].producer = p->layer_count;
    p->layer_count++;
  }
  if (p->segments[p->segment_count].arrivals) begin_segment(p);
  PASS(list_outputs(p));
  p->first_number = p->family->layer_count + 1;
  p->family->layer_count += p->layer_count;
  PASS(program_assign_devices(p, marks));
  if (stored_floats(p->device) != INGOT_FLOAT32) PASS(program_store_halves(p));
  for (program_layer *l = p->layers; l < p->layers + p->layer_count; l++)
    if (l->layer.kernel->tactics) PASS(list_tactics(p, l, shapes));
  PASS(check_outlay(p, kept));
  for (program_layer *l = p->layers; l < p->layers + p->layer_count; l++)
    PASS(keep_constants(p, l->layer.node, l, kept));
  return keep_constants(p, p->graph->sink, NULL, kept);
}

ingot_status program_create(program *p, graph *g, program_family *family) {
  *p = (program){g, family->budget.device, family, .segment_count = 1, .max_operands = 2};
  size_t node_count = 0, body_count = 0;
  FOR_EACH_NODE (n, g) {
    node_count++;
    body_count += (size_t)n->body_count;
    p->max_operands = (int)max_i64(p->max_operands, n->in_count + n->out_count);
  }
  p->layers = ARENA_NEW(g->arena, program_layer, node_count);
  p->segments = ARENA_NEW(g->arena, segment, node_count + 2);
  p->bodies = ARENA_NEW(g->arena, program, body_count);
  p->values = ARENA_NEW(g->arena, value_info, g->value_count);
  NEED_MEMORY(p->layers && p->segments && p->bodies && p->values);
  for (int id = 0; id < g->value_count; id++) p->values[id] = (value_info){-1, 0, -1};

  tensor *shapes = calloc((size_t)p->max_operands, sizeof *shapes);
  bool *kept = calloc((size_t)g->value_count + 1, sizeof *kept);
  uint8_t *marks = mark_known_values(g);
  ingot_status status =
      shapes && kept && marks ? add_layers(p, shapes, kept, marks) : fail_out_of_memory();
  free(marks);
  free(shapes);
  free(kept);
  return status;
}

void program_free(program *p) {
  for (int i = 0; i < p->body_count; i++) program_free(&p->bodies[i]);
  arena_free(&p->weights);
}
