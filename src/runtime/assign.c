// Decides which layers run on the accelerator, and which on its host.
#include "base/buffer.h"
#include "graph/stages.h"
#include "runtime/program.h"

static bool is_shape_input(const node *n, int index) {
  return n->op->shape_inputs & INPUT_BIT(index);
}

static bool is_on_accelerator(const program *p, const value *v) {
  const program_layer *producer = v ? program_producer(p, v) : NULL;
  return producer && runs_on_accelerator(producer);
}

// If the host has its operands, it computes such a node without waiting for the accelerator.
static bool is_shape_arithmetic(const program *p, const node *n, const uint8_t *marks) {
  for (int i = 0; i < n->in_count; i++)
    if (n->in[i] && (is_on_accelerator(p, n->in[i]) || !(marks[n->in[i]->id] & SETTLES_A_SHAPE)))
      return false;
  return marks[n->out[0]->id] & SETTLES_A_SHAPE && n->op->reference;
}

// A view or a join stays where its inputs are. Those that a host layer made cross over whole, and
// so only once, if a kernel is about to read them.
static bool moves_on_accelerator(const program *p, const program_layer *l) {
  const node *n = l->layer.node;
  if (dtype_is_pointer(n->out[0]->fact.type.dtype)) return false;
  for (int i = 0; i < n->in_count; i++) {
    const value *v = is_shape_input(n, i) ? NULL : n->in[i];
    if (v && (is_on_accelerator(p, v) || (!v->producer && !v->constant))) return true;
  }
  for (int i = 0; i < n->out_count; i++)
    for (const use *u = n->out[i] ? n->out[i]->uses : NULL; u; u = u->next)
      if (u->node != p->graph->sink && device_kernel_for(p->device, u->node)) return true;
  return false;
}

static const char *why_on_host(const program *p, const node *n) {
  if (!p->family->optimized) return "--optimize 0 runs the reference kernels";
  if (n->op->traits & OP_CUSTOM) return "its plug-in has no kernel for this device";
  for (int i = 0; i < n->in_count + n->out_count; i++) {
    const value *v = i < n->in_count ? n->in[i] : n->out[i - n->in_count];
    ingot_dtype dtype = v ? v->fact.type.dtype : INGOT_FLOAT32;
    if (dtype == INGOT_FLOAT64 || !dtype_in(dtype, NUMBER_TYPES | DTYPE_BIT(INGOT_BOOL)))
      return arena_printf(p->graph->arena, "the device has no kernel for it in %s",
                          ingot_dtype_name(dtype));
  }
  return n->op->evaluate ? "the size of its result depends on the data"
                         : "the device has no kernel for this form of the operator";
}

static bool lacks_host_form(const node *n) {
  return n->op->traits & OP_CUSTOM && !n->op->reference && !n->op->evaluate;
}

static ingot_status assign(program *p, program_layer *l, const uint8_t *marks) {
  const node *n = l->layer.node;
  const device *d = p->device, *host = host_of(d);
  bool is_fast = (p->family->optimized || lacks_host_form(n)) && l->role == ROLE_KERNEL;
  l->layer = (layer){n, d, &reference_kernel};
  if (d->accelerator && l->role != ROLE_HOST && !n->body_count &&
      !is_shape_arithmetic(p, n, marks)) {
    const kernel *k = is_fast ? device_kernel_for(d, n) : NULL;
    if (k) l->layer.kernel = k;
    bool only_moves = l->role == ROLE_VIEW || l->role == ROLE_JOIN;
    if (k || (only_moves && moves_on_accelerator(p, l))) return INGOT_OK;
    if (!only_moves || dtype_is_pointer(n->out[0]->fact.type.dtype))
      NEED_MEMORY(l->fallback = why_on_host(p, n));
  }
  if (lacks_host_form(n))
    return fail(INGOT_UNSUPPORTED,
                NODE_FORMAT
                ": its plug-in has only a GPU kernel, which %s cannot run; choose a device of that "
                "kernel's kind, or give the operator a `compute` (`cpu=` in Python)",
                NODE_ARGS(n), device_name(d));
  // A plug-in's is the only one that it has, and names the layer even if it sizes its outputs.
  const kernel *k = is_fast || n->op->traits & OP_CUSTOM ? device_kernel_for(host, n) : NULL;
  l->layer = (layer){n, host, k ? k : &reference_kernel};
  return INGOT_OK;
}

static ingot_status refuse_fallbacks(const program *p) {
  enum { MOST_LISTED = 20 };
  buffer list = {0};
  int count = 0;
  for (const program_layer *l = p->layers; l < p->layers + p->layer_count; l++)
    if (l->fallback && count++ < MOST_LISTED)
      buffer_printf(&list, "\n  " NODE_FORMAT ": %s", NODE_ARGS(l->layer.node), l->fallback);
  if (count > MOST_LISTED) buffer_printf(&list, "\n  and %d more", count - MOST_LISTED);
  ingot_status status =
      count
          ? fail(INGOT_UNSUPPORTED,
                 "these would run on the CPU, not on %s:%s\nLeave out --no-fallback to allow that",
                 device_name(p->device), buffer_text(&list))
          : INGOT_OK;
  buffer_free(&list);
  return status;
}

ingot_status program_assign_devices(program *p, uint8_t *marks) {
  if (p->device->accelerator) mark_shape_sources(p->graph, marks);
  ingot_status status = INGOT_OK;
  for (int i = 0; i < p->layer_count && !status; i++) status = assign(p, &p->layers[i], marks);
  return status || !p->family->forbids_fallback ? status : refuse_fallbacks(p);
}
