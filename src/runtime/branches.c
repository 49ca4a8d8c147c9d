#include "runtime/branches.h"

#include <stdlib.h>
#include <string.h>

// Steps are compared within blocks of so many, which keeps the time linear.
enum { BLOCK_STEPS = 256 };

// The bytes of an operand: runs of `width`, a multiple of `pitch` apart, from `start` to `end`.
typedef struct {
  uintptr_t start, end;
  int64_t width, pitch;
  bool is_written;
} footprint;

typedef struct {
  footprint *footprints;
  int footprint_count;
  bool has_workspace;
  bool is_barrier;            // It follows all before it, and all after it follow it.
  bool follows[BLOCK_STEPS];  // Directly or not.
  void **nodes;               // Those of the recording that end it.
  size_t node_count;
} recorded_step;

typedef struct {
  arena memory;
  device_queue *queue;
  recorded_step *steps;
  int count;
} recorder;

static int64_t common_divisor(int64_t a, int64_t b) {
  while (b) {
    const int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

static footprint footprint_of(const tensor *t, uintptr_t pointer) {
  const int64_t size = (int64_t)ingot_dtype_size(t->dtype);
  footprint f = {pointer, pointer + (uintptr_t)size, size};
  const layout order = layout_like(t);
  for (int i = t->rank - 1; i >= 0; i--) {
    const int64_t length = t->shape[order.order[i]], stride = t->strides[order.order[i]] * size;
    if (length == 1) continue;
    *(stride < 0 ? &f.start : &f.end) += (uintptr_t)((length - 1) * stride);
    if (!f.pitch && llabs(stride) == f.width)
      f.width *= length;
    else
      f.pitch = common_divisor(f.pitch, llabs(stride));
  }
  return f;
}

// The parts of a Concat lie between one another, and do not meet.
static bool meet(const footprint *a, const footprint *b) {
  if (a->end <= b->start || b->end <= a->start) return false;
  const int64_t pitch = common_divisor(a->pitch, b->pitch);
  if (!pitch) return true;
  const int64_t gap = ((int64_t)(b->start - a->start) % pitch + pitch) % pitch;
  return gap < a->width || gap + b->width > pitch;
}

static bool conflict(const recorded_step *a, const recorded_step *b) {
  for (const footprint *x = a->footprints; x < a->footprints + a->footprint_count; x++)
    for (const footprint *y = b->footprints; y < b->footprints + b->footprint_count; y++)
      if ((x->is_written || y->is_written) && meet(x, y)) return true;
  return a->is_barrier || b->is_barrier || (a->has_workspace && b->has_workspace);
}

// By the device's own pointers, as a caller may give one buffer under two names.
static ingot_status describe(recorder *r, const step_link *link, recorded_step *to) {
  const step *s = &link->step;
  *to = (recorded_step){ARENA_NEW(&r->memory, footprint, link->operand_count),
                        .has_workspace = s->workspace_bytes};
  NEED_MEMORY(to->footprints);
  for (const tensor *t = s->in; t < s->in + link->operand_count; t++) {
    const void *pointer = t->dtype && t->data && tensor_count(t)
                              ? accelerator_pointer(s->layer.device->accelerator, t->data)
                              : NULL;
    if (!pointer) continue;
    to->footprints[to->footprint_count] = footprint_of(t, (uintptr_t)pointer);
    to->footprints[to->footprint_count++].is_written = t >= s->out;
  }
  return INGOT_OK;
}

// A step that launches nothing ends where it began, so two may have the same nodes.
static void add_nodes(buffer *nodes, const recorded_step *s) {
  for (size_t i = 0; i < s->node_count; i++) {
    bool is_new = true;
    for (size_t at = 0; at < nodes->size / sizeof(void *); at++)
      is_new &= ((void **)nodes->data)[at] != s->nodes[i];
    if (is_new) buffer_append(nodes, (const void *)&s->nodes[i], sizeof(void *));
  }
}

// Makes the next launch follow the latest steps that it must, unless it would anyway.
static ingot_status place_after_conflicts(recorder *r, recorded_step *s) {
  buffer nodes = {0};
  bool is_in_line = true;
  for (int i = r->count - 1; i >= 0; i--) {
    const recorded_step *earlier = &r->steps[i];
    const bool is_direct = !s->follows[i] && conflict(earlier, s);
    is_in_line &= is_direct == (i == r->count - 1);
    if (!is_direct) continue;
    add_nodes(&nodes, earlier);
    for (int j = 0; j <= i; j++) s->follows[j] |= j == i || earlier->follows[j];
  }
  ingot_status status =
      nodes.failed ? fail_out_of_memory()
      : is_in_line ? INGOT_OK
                   : queue_record_after(r->queue, (void **)nodes.data, nodes.size / sizeof(void *));
  buffer_free(&nodes);
  return status;
}

static ingot_status record_step(const step_link *link, const run_env *env) {
  TRY(link->step.layer.kernel->run(&link->step, env), NODE_FORMAT,
      NODE_ARGS(link->step.layer.node));
  return INGOT_OK;
}

static ingot_status record_branch(recorder *r, const step_link *link, const run_env *env) {
  recorded_step s;
  PASS(describe(r, link, &s));
  s.is_barrier = r->count == BLOCK_STEPS;
  PASS(place_after_conflicts(r, &s));
  PASS(record_step(link, env));
  void *const *nodes;
  PASS(queue_last_recorded(r->queue, &nodes, &s.node_count));
  if (s.node_count)
    NEED_MEMORY(s.nodes = (void **)arena_copy(&r->memory, (const void *)nodes,
                                              s.node_count * sizeof *nodes));
  if (s.is_barrier) {
    r->count = 0;
    memset(s.follows, 0, sizeof s.follows);
  }
  r->steps[r->count++] = s;
  return INGOT_OK;
}

ingot_status record_steps(const step_link *first, const step_link *end, const run_env *env,
                          bool branches) {
  recorder r = {.queue = env->queue};
  if (branches) NEED_MEMORY(r.steps = ARENA_NEW(&r.memory, recorded_step, BLOCK_STEPS));
  ingot_status status = INGOT_OK;
  for (const step_link *link = first; link != end && !status; link = link->next)
    status = branches ? record_branch(&r, link, env) : record_step(link, env);
  arena_free(&r.memory);
  return status;
}
