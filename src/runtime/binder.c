// Turns a segment's layers into steps for concrete shapes.
#include "runtime/binder.h"

#include "base/log.h"
#include "graph/infer.h"

// Room for one layer's operands: its inputs, then its outputs.
typedef struct {
  fact *facts;
  tensor_type *types;
  tensor *tensors;
  placement *places;
  layout *layouts;
} operands;

static const value *operand_of(const node *n, int index) {
  return index < n->in_count ? n->in[index] : n->out[index - n->in_count];
}

// With their strides, and with data only where the contents are known.
static void gather_operands(const binder *b, const node *n, const operands *room) {
  for (int i = 0; i < n->in_count + n->out_count; i++) {
    const value *v = operand_of(n, i);
    room->places[i] = v ? *placement_of(b, v) : (placement){0};
    tensor *t = &room->tensors[i];
    *t = room->places[i].tensor;
    if (i < n->in_count && n->op->shape_inputs & INPUT_BIT(i) && v)
      *t = tensor_dense(t->dtype, t->rank, t->shape, room->places[i].contents);
  }
}

static ingot_status compute_on_host(binder *b, const node *n, const operands *room) {
  tensor *out = room->tensors + n->in_count;
  gather_operands(b, n, room);
  outlay_add(&b->segment->computed, node_outlay(n, room->tensors, out));
  PASS(allowance_check(n->graph->allowance, b->segment->computed, b->plan->input_bytes));
  for (int i = 0; i < n->out_count; i++) {
    if (!n->out[i]) continue;
    placement *at = placement_of(b, n->out[i]);
    NEED_MEMORY(at->tensor.data = arena_alloc(b->memory, tensor_bytes(&at->tensor), 1));
    at->contents = at->tensor.data;
    at->placed = true;
    out[i] = at->tensor;
  }
  return has_elements(out, n->out_count) ? op_compute(n, room->tensors, out) : INGOT_OK;
}

static ingot_status infer_layer(binder *b, const program_layer *l, const operands *room) {
  const node *n = l->layer.node;
  if (n->body_count) return INGOT_OK;  // A body checks its own shapes, when it is bound.
  for (int i = 0; i < n->in_count; i++) {
    const placement *at = n->in[i] ? placement_of(b, n->in[i]) : &(placement){0};
    // Only shape inputs were captured for this segment; other contents may be an old capture's.
    bool is_fresh = at->contents == at->tensor.data || n->op->shape_inputs & INPUT_BIT(i);
    room->facts[i] = (fact){type_of_tensor(&at->tensor), is_fresh ? at->contents : NULL};
  }
  PASS(node_infer_types(n, room->facts, room->types));
  if (l->role == ROLE_DYNAMIC) return INGOT_OK;
  for (int i = 0; i < n->out_count; i++) {
    if (!n->out[i]) continue;
    if (!type_is_known(&room->types[i]))
      return fail(INGOT_UNSUPPORTED, "Ingot cannot work out the shape of its result");
    room->types[i].dtype = n->out[i]->fact.type.dtype;  // It may be stored in fewer bits.
    *placement_of(b, n->out[i]) =
        (placement){type_tensor(&room->types[i], NULL), .on_device = runs_on_accelerator(l)};
  }
  return l->role == ROLE_HOST ? compute_on_host(b, n, room) : INGOT_OK;
}

// Like gather_operands(), after bringing the inputs that the layer reads to its side.
static ingot_status fetch_operands(binder *b, const layer *l, const operands *room) {
  const node *n = l->node;
  gather_operands(b, n, room);
  for (int i = 0; i < n->in_count; i++) {
    if (!n->in[i] || (l->kernel->packed_inputs | n->op->shape_inputs) & INPUT_BIT(i)) continue;
    PASS(place_operand(b, n, n->in[i], l->device->accelerator != NULL, &room->places[i]));
    room->tensors[i] = room->places[i].tensor;
  }
  return INGOT_OK;
}

static ingot_status bind_kernel(binder *b, const layer *l, const operands *room) {
  const node *n = l->node;
  PASS(fetch_operands(b, l, room));
  const tensor *out = room->tensors + n->in_count;
  if (n->op->flops) b->segment->flops += n->op->flops(n, room->tensors, out);
  for (int i = 0; i < n->in_count + n->out_count; i++)
    room->layouts[i] = layout_row_major(LAYOUT_DENSE);
  if (l->kernel->layouts)
    l->kernel->layouts(l, room->tensors, out, room->layouts, room->layouts + n->in_count);
  for (int i = 0; i < n->in_count; i++) {
    if (!n->in[i] || l->kernel->packed_inputs & INPUT_BIT(i)) continue;
    if (n->op->shape_inputs & INPUT_BIT(i)) room->places[i] = (placement){room->tensors[i]};
    PASS(conform(b, n, &room->layouts[i], &room->places[i]));
  }
  for (int i = n->in_count; i < n->in_count + n->out_count; i++) {
    const value *v = operand_of(n, i);
    if (!v) continue;
    PASS(place_result(b, v, &room->layouts[i]));
    room->places[i] = *placement_of(b, v);
  }
  return add_step(b, l->device->accelerator ? STEP_LAUNCH : STEP_ON_HOST, l, room->places,
                  n->in_count, n->out_count);
}

// Its step has no outputs: they are the workspace's, and the next segment places them.
static ingot_status bind_dynamic(binder *b, const layer *l, const operands *room) {
  const node *n = l->node;
  layout dense = layout_row_major(LAYOUT_DENSE);
  for (int i = 0; i < n->in_count; i++) {
    room->places[i] = (placement){0};
    if (!n->in[i]) continue;
    PASS(place_operand(b, n, n->in[i], false, &room->places[i]));
    PASS(conform(b, n, &dense, &room->places[i]));
    // A view may have any stride on an axis of length 1.
    layout_apply(&dense, &room->places[i].tensor);
  }
  return add_step(b, STEP_DYNAMIC, l, room->places, n->in_count, 0);
}

static ingot_status bind_view(binder *b, const layer *l, const operands *room) {
  const node *n = l->node;
  PASS(fetch_operands(b, l, room));
  placement *whole = &room->places[0];
  for (int i = 0; i < n->out_count; i++) {
    if (!n->out[i]) continue;
    placement *at = placement_of(b, n->out[i]);
    int64_t offset = 0;
    if (tensor_count(&at->tensor) && !n->op->view(n, room->tensors, i, &at->tensor, &offset)) {
      layout dense = layout_row_major(LAYOUT_DENSE);
      PASS(conform(b, n, &dense, whole));
      room->tensors[0] = whole->tensor;
      n->op->view(n, room->tensors, i, &at->tensor, &offset);
    }
    offset *= (int64_t)ingot_dtype_size(at->tensor.dtype);
    *at = (placement){at->tensor, whole->storage, whole->offset + offset, .placed = true,
                      whole->on_device};
    at->tensor.data = whole->storage ? NULL : (char *)whole->tensor.data + offset;
  }
  return INGOT_OK;
}

static ingot_status bind_join(binder *b, const node *n) {
  const tensor *largest = &placement_of(b, n->in[0])->tensor;
  for (int i = 1; i < n->in_count; i++) {
    const tensor *t = &placement_of(b, n->in[i])->tensor;
    if (tensor_count(t) > tensor_count(largest)) largest = t;
  }
  layout preferred = layout_like(largest), l = join_layout(n, &preferred);
  PASS(place_result(b, n->out[0], &l));
  int64_t start = 0;
  for (int i = 0, axis = join_axis(b, n); i < n->in_count; i++) {
    placement part = joined_part(b, n, i, start);
    placement from;
    PASS(place_operand(b, n, n->in[i], part.on_device, &from));
    PASS(add_copy(b, n, &from, &part));
    start += part.tensor.shape[axis];
  }
  return INGOT_OK;
}

// A later segment's shapes are worked out on the host.
static ingot_status bring_home(binder *b, const node *n, const value *v) {
  placement *copy = ARENA_NEW(b->memory, placement, 1);
  NEED_MEMORY(copy);
  PASS(place_operand(b, n, v, false, copy));
  keep_alive(b, copy, INT32_MAX);
  placement_of(b, v)->on_host = copy;
  return INGOT_OK;
}

static ingot_status bind_layer(binder *b, const program_layer *l, const operands *room) {
  const node *n = l->layer.node;
  if (l->role == ROLE_DYNAMIC) return bind_dynamic(b, &l->layer, room);
  if (l->role == ROLE_KERNEL) PASS(bind_kernel(b, &l->layer, room));
  if (l->role == ROLE_VIEW) PASS(bind_view(b, &l->layer, room));
  if (l->role == ROLE_JOIN) PASS(bind_join(b, n));
  for (int i = 0; i < n->out_count; i++) {
    const value_info *info = n->out[i] ? &b->plan->program->values[n->out[i]->id] : NULL;
    if (info && info->last_segment > b->index) keep_alive(b, placement_of(b, n->out[i]), INT32_MAX);
    if (info && info->is_captured && runs_on_accelerator(l)) PASS(bring_home(b, n, n->out[i]));
  }
  return INGOT_OK;
}

static ingot_status copy_outputs(binder *b) {
  const node *sink = b->plan->program->graph->sink;
  b->layer_index = -1;
  const segment *s = &b->plan->program->segments[b->index];
  for (int at = 0; at < s->output_count; at++) {
    int i = s->outputs[at];
    const placement *result = placement_of(b, sink->in[i]);
    placement output = *result;
    PASS(place_in_output(b, i, &output));
    PASS(add_copy(b, sink, result, &output));
  }
  return INGOT_OK;
}

static ingot_status bind_layers(binder *b, arena *scratch) {
  const program *p = b->plan->program;
  int count = p->max_operands;
  operands room = {ARENA_NEW(scratch, fact, count), ARENA_NEW(scratch, tensor_type, count),
                   ARENA_NEW(scratch, tensor, count), ARENA_NEW(scratch, placement, count),
                   ARENA_NEW(scratch, layout, count)};
  b->output_taken = ARENA_NEW(scratch, bool, p->graph->sink->in_count);
  NEED_MEMORY(room.facts && room.types && room.tensors && room.places && room.layouts &&
              b->output_taken);
  // All shapes come first, as a layer may write into a later Concat's memory.
  const segment *s = &p->segments[b->index];
  for (int i = s->first_layer; i < s->end_layer; i++)
    TRY(infer_layer(b, &p->layers[i], &room), NODE_FORMAT, NODE_ARGS(p->layers[i].layer.node));
  for (b->layer_index = s->first_layer; b->layer_index < s->end_layer; b->layer_index++) {
    const program_layer *l = &p->layers[b->layer_index];
    TRY(bind_layer(b, l, &room), NODE_FORMAT, NODE_ARGS(l->layer.node));
  }
  return copy_outputs(b);
}

// A step that takes over memory must wait for its last reader, even one in another branch. Small
// layers gain most from running side by side, and their memory costs least.
static void leave_room_for_branches(const binder *b) {
  enum { SMALL_BYTES = 1 << 20, IDLE_STEPS = 12 };
  const program *p = b->plan->program;
  const accelerator *a = p->device->accelerator;
  if (!a || !accelerator_branches(a) || p->family->budget.limit) return;
  for (storage *s = b->first_storage[true]; s; s = s->next)
    if (s->bytes <= SMALL_BYTES && s->last_step < b->step_count) s->last_step += IDLE_STEPS;
}

ingot_status bind_segment(plan *p, int index) {
  bound_segment *s = &p->segments[index];
  binder b = {p, index, s, &s->memory, .next_step = &s->steps};
  for (int side = 0; side < 2; side++) b.next_storage[side] = &b.first_storage[side];
  arena scratch = {0};
  b.crossed.arena = b.join_starts.arena = &scratch;
  if (index) s->computed = s[-1].computed;
  ingot_status status = bind_layers(&b, &scratch);
  arena_free(&scratch);
  PASS(status);
  s->arena_bytes = memory_plan(b.first_storage[false]);
  leave_room_for_branches(&b);
  s->device_arena_bytes = memory_plan(b.first_storage[true]);
  s->scratch_bytes = (size_t)round_up((int64_t)s->scratch_bytes, CACHE_LINE);
  log_message(INGOT_LOG_DEBUG, "bound %d steps over %zu KiB", b.step_count, s->arena_bytes >> 10);
  return INGOT_OK;
}
