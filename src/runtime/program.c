#include "runtime/program.h"

#include <stdlib.h>

#include "base/buffer.h"

static ingot_status run_reference(const step *s, const run_env *env) {
  return s->layer.node->op->reference(s->layer.node, s->in, s->out);
}

const kernel reference_kernel = {"reference", .run = run_reference};

static bool is_known_at_binding(const program *p, const value *v) {
  return !v || v->constant || (v->producer && program_producer(p, v)->role == ROLE_HOST);
}

static layer_role role_of(const program *p, const node *n, bool optimized) {
  bool inputs_known = !n->op->flops;  // Heavy work belongs to the fast kernels.
  for (int i = 0; i < n->in_count; i++) inputs_known &= is_known_at_binding(p, n->in[i]);
  if (inputs_known || n->op->traits & OP_READS_SHAPE_ONLY) return ROLE_HOST;
  if (optimized && n->op->view) return ROLE_VIEW;
  return optimized && n->op->traits & OP_JOINS ? ROLE_JOIN : ROLE_KERNEL;
}

static const kernel *choose_kernel(const backend *b, const node *n) {
  for (const kernel *const *k = b->kernels; *k; k++)
    if ((*k)->accepts(n)) return *k;
  return &reference_kernel;
}

static bool must_capture(const program *p, const node *n, int input) {
  return n->op->shape_inputs & INPUT_BIT(input) && !is_known_at_binding(p, n->in[input]);
}

// Starts a new segment if the node's shapes need what the current one computes.
static ingot_status add_to_segment(program *p, program_layer *l) {
  const node *n = l->layer.node;
  for (int i = 0; i < n->in_count; i++)
    if (must_capture(p, n, i) && n->in[i]->producer &&
        program_segment_of(p, n->in[i]) == p->segment_count - 1)
      p->segments[p->segment_count++].first_layer = p->layer_count;
  l->segment = p->segment_count - 1;
  segment *s = &p->segments[l->segment];
  s->end_layer = p->layer_count + 1;
  for (int i = 0; i < n->in_count; i++) {
    if (n->in[i]) p->values[n->in[i]->id].last_segment = l->segment;
    if (!must_capture(p, n, i)) continue;
    capture *c = ARENA_NEW(p->graph->arena, capture, 1);
    NEED_MEMORY(c);
    *c = (capture){n->in[i], s->captures};
    s->captures = c;
  }
  return INGOT_OK;
}

// `shapes` has room for the node's inputs and outputs.
static ingot_status list_tactics(program *p, program_layer *l, tensor *shapes) {
  const node *n = l->layer.node;
  for (int i = 0; i < n->in_count + n->out_count; i++) {
    const value *v = i < n->in_count ? n->in[i] : n->out[i - n->in_count];
    shapes[i] = v ? type_tensor(&v->fact.type, NULL) : (tensor){0};
  }
  tactic list[MAX_TACTICS] = {0};
  l->tactic_count = l->layer.kernel->tactics(&l->layer, shapes, shapes + n->in_count, list);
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
  l->signature = text.failed ? NULL : arena_string(p->graph->arena, text.data, text.size);
  buffer_free(&text);
  NEED_MEMORY(l->tactics && l->signature);
  if (l->tactic_count < 2) l->signature = NULL;
  return INGOT_OK;
}

// Brings into memory the constants that are read as they are, not packed.
static ingot_status keep_constants(program *p, const node *n, uint32_t packed_inputs, bool *kept) {
  for (int i = 0; i < n->in_count; i++) {
    const value *v = n->in[i];
    if (!v || !v->constant || packed_inputs & INPUT_BIT(i) || kept[v->id]) continue;
    kept[v->id] = true;
    TRY(constant_keep(p->graph->arena, v->constant), "tensor '%s'", v->name);
    p->constant_bytes += tensor_bytes(&v->constant->tensor);
  }
  return INGOT_OK;
}

static ingot_status add_layers(program *p, bool optimized, tensor *shapes, bool *kept) {
  FOR_EACH_NODE (n, p->graph) {
    program_layer *l = &p->layers[p->layer_count];
    l->role = role_of(p, n, optimized);
    bool is_fast = optimized && l->role == ROLE_KERNEL;
    l->layer =
        (layer){n, p->device, is_fast ? choose_kernel(p->device->backend, n) : &reference_kernel};
    PASS(add_to_segment(p, l));
    if (l->layer.kernel->tactics) PASS(list_tactics(p, l, shapes));
    PASS(keep_constants(p, n, l->layer.kernel->packed_inputs, kept));
    for (int i = 0; i < n->out_count; i++)
      if (n->out[i]) p->values[n->out[i]->id].producer = p->layer_count;
    p->layer_count++;
  }
  return keep_constants(p, p->graph->sink, 0, kept);
}

ingot_status program_create(program *p, graph *g, const device *d, bool optimized) {
  *p = (program){g, d, .segment_count = 1, .max_operands = 2};
  size_t node_count = 0;
  FOR_EACH_NODE (n, g) {
    node_count++;
    p->max_operands = (int)max_i64(p->max_operands, n->in_count + n->out_count);
  }
  p->layers = ARENA_NEW(g->arena, program_layer, node_count);
  p->segments = ARENA_NEW(g->arena, segment, node_count + 1);
  p->values = ARENA_NEW(g->arena, value_info, g->value_count);
  NEED_MEMORY(p->layers && p->segments && p->values);
  for (int id = 0; id < g->value_count; id++) p->values[id].producer = -1;

  tensor *shapes = calloc((size_t)p->max_operands, sizeof *shapes);
  bool *kept = calloc((size_t)g->value_count + 1, sizeof *kept);
  ingot_status status =
      shapes && kept ? add_layers(p, optimized, shapes, kept) : fail_out_of_memory();
  free(shapes);
  free(kept);
  return status;
}

void program_free(program *p) { arena_free(&p->weights); }
