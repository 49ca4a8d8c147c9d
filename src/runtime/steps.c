// Adds steps to the segment being bound: layers, copies, and crossings to and from an accelerator.
#include <stdlib.h>

#include "runtime/binder.h"

void keep_alive(const binder *b, const placement *at, int until_step) {
  storage *s = at->storage;
  if (s && s->slot == arena_slot(b->plan->program, b->index, at->on_device) &&
      s->last_step < until_step)
    s->last_step = until_step;
}

static ingot_status add_fixup(binder *b, void **pointer, const storage *s, int64_t offset) {
  pointer_fixup fixup = {pointer, s, offset, b->segment->fixups};
  NEED_MEMORY(b->segment->fixups = arena_copy(b->memory, &fixup, sizeof fixup));
  return INGOT_OK;
}

static ingot_status add_to_table(binder *b, const void *data, size_t bytes, storage **where) {
  static const char zeros[CACHE_LINE];
  buffer *table = &b->segment->table;
  storage s = {table_slot(b->plan->program, b->index), table->size, bytes};
  if (bytes) buffer_append(table, data, bytes);
  buffer_append(table, zeros, CACHE_LINE - bytes % CACHE_LINE);
  NEED_MEMORY(!table->failed && (*where = arena_copy(b->memory, &s, sizeof s)));
  return INGOT_OK;
}

static ingot_status check_indexable(const tensor *t) {
  int64_t span = 0;
  for (int axis = 0; axis < t->rank; axis++) span += (t->shape[axis] - 1) * llabs(t->strides[axis]);
  if (!tensor_count(t) || max_i64(span + 1, tensor_count(t)) <= INT32_MAX) return INGOT_OK;
  return fail(
      INGOT_UNSUPPORTED,
      "shape %s has over 2^31 elements, more than a device's kernels take; use a smaller batch",
      tensor_shape_text(t).text);
}

static ingot_status bind_step(binder *b, step_link *link, int operand_count) {
  step *s = &link->step;
  const kernel *k = s->layer.kernel;
  bound_segment *bound = b->segment;
  if (link->kind == STEP_UPLOAD || link->kind == STEP_DOWNLOAD) {
    link->staging_offset = bound->staging_bytes;
    bound->staging_bytes += (size_t)round_up((int64_t)tensor_bytes(s->in), CACHE_LINE);
    return INGOT_OK;
  }
  for (int i = 0; link->kind == STEP_LAUNCH && i < operand_count; i++)
    PASS(check_indexable(&s->in[i]));
  s->number = b->plan->program->first_number + b->layer_index;
  s->position = b->step_count;
  if (k->bind) PASS(k->bind(s, b->memory));
  if (s->scratch_bytes > bound->scratch_bytes) bound->scratch_bytes = s->scratch_bytes;
  if (s->workspace_bytes > bound->workspace_bytes) bound->workspace_bytes = s->workspace_bytes;
  bound->improvable_count += s->can_improve;
  bound->may_fault |= k->may_fault && k->may_fault(s->layer.node);
  if (!s->table) return INGOT_OK;
  storage *where;
  PASS(add_to_table(b, s->table, s->table_bytes, &where));
  return add_fixup(b, &s->table, where, 0);
}

ingot_status add_step(binder *b, step_kind kind, const layer *l, const placement *places,
                      int in_count, int out_count) {
  step_link *link = ARENA_NEW(b->memory, step_link, 1);
  tensor *tensors = ARENA_NEW(b->memory, tensor, in_count + out_count);
  NEED_MEMORY(link && tensors);
  for (int i = 0; i < in_count + out_count; i++) tensors[i] = places[i].tensor;
  if (kind != STEP_DYNAMIC && !has_elements(tensors + in_count, out_count)) return INGOT_OK;

  bool touches_ends = false;
  for (int i = 0; i < in_count + out_count; i++) {
    if (!places[i].storage) continue;
    keep_alive(b, &places[i], b->step_count);
    touches_ends |= places[i].storage->slot < result_slot(b->plan->program, 0);
    // An empty view's offset may lie outside its storage.
    PASS(add_fixup(b, &tensors[i].data, places[i].storage,
                   tensor_count(&tensors[i]) ? places[i].offset : 0));
  }
  *link = (step_link){
      {*l, tensors, tensors + in_count}, b->layer_index, kind, in_count + out_count, touches_ends};
  link->is_copy = l->kernel == l->device->backend->copy;
  PASS(bind_step(b, link, in_count + out_count));
  *b->next_step = link;
  b->next_step = &link->next;
  b->step_count++;
  b->segment->step_counts[kind]++;
  return INGOT_OK;
}

ingot_status add_copy(binder *b, const node *n, const placement *from, const placement *to) {
  if (same_place(from, to)) return INGOT_OK;
  const program *p = b->plan->program;
  const device *host = host_of(p->device);
  layer copy = from->on_device ? p->family->copy : (layer){n, host, host->backend->copy};
  copy.node = n;
  placement ends[] = {*from, *to};
  if (from->on_device == to->on_device)
    return add_step(b, to->on_device ? STEP_LAUNCH : STEP_ON_HOST, &copy, ends, 1, 1);
  // What it crosses to has no gaps.
  layout alike = layout_dense_like(&to->tensor);
  PASS(conform(b, n, &alike, &ends[0]));
  return add_step(b, to->on_device ? STEP_UPLOAD : STEP_DOWNLOAD, &copy, ends, 1, 1);
}

ingot_status conform(binder *b, const node *n, const layout *l, placement *at) {
  if (layout_fits(l, &at->tensor)) return INGOT_OK;
  placement original = *at;
  PASS(place_fresh(b, l, at));
  return add_copy(b, n, &original, at);
}

// What binding has computed goes up once, in the segment's table.
static ingot_status place_in_table(binder *b, const placement *known, placement *at) {
  const tensor *t = &known->tensor;
  tensor dense =
      tensor_dense(t->dtype, t->rank, t->shape, arena_alloc(b->crossed.arena, tensor_bytes(t), 1));
  NEED_MEMORY(dense.data);
  if (tensor_count(t)) tensor_copy(&dense, t);
  *at = (placement){dense, .placed = true, .on_device = true};
  return add_to_table(b, dense.data, tensor_bytes(t), &at->storage);
}

// An upload among the launches would cut their recording in two. But a large input stays there, to
// be staged while the device works, and to take its memory late.
static bool goes_up_first(const binder *b, const placement *from) {
  const program *p = b->plan->program;
  return !from->on_device && from->storage->slot < p->graph->input_count &&
         tensor_bytes(&from->tensor) <= 1 << 20 && accelerator_replays(p->device->accelerator);
}

// Takes the links to the last step, and to the last storage on the accelerator.
static void move_to_front(binder *b, step_link **last_step, storage **last_storage) {
  step_link *link = *last_step;
  storage *s = *last_storage;
  s->first_step = 0;
  if (link != b->segment->steps) {
    *(b->next_step = last_step) = NULL;
    link->next = b->segment->steps;
    b->segment->steps = link;
  }
  if (s != b->first_storage[true]) {
    *(b->next_storage[true] = last_storage) = NULL;
    s->next = b->first_storage[true];
    b->first_storage[true] = s;
  }
}

static ingot_status cross(binder *b, const node *reader, const value *v, placement *at) {
  placement from = *placement_of(b, v);
  const void *address = b->plan->program->values[v->id].address;
  *at = (placement){from.tensor, .placed = true, !from.on_device};
  if (address) {
    at->tensor.data = (void *)address;
    return INGOT_OK;
  }
  if (!from.on_device && !from.storage) return place_in_table(b, &from, at);
  layout alike = layout_dense_like(&from.tensor);
  PASS(conform(b, reader, &alike, &from));
  step_link **upload = b->next_step;
  storage **room = b->next_storage[true];
  PASS(place_fresh(b, &alike, at));
  PASS(add_copy(b, reader, &from, at));
  if (goes_up_first(b, &from) && *upload && (*upload)->kind == STEP_UPLOAD)
    move_to_front(b, upload, room);
  return INGOT_OK;
}

ingot_status place_operand(binder *b, const node *reader, const value *v, bool on_device,
                           placement *at) {
  const placement *found = placement_of(b, v);
  if (found->on_device != on_device) found = map_get(&b->crossed, &v->id, sizeof v->id);
  if (!found) {
    placement *made = ARENA_NEW(b->crossed.arena, placement, 1);
    NEED_MEMORY(found = made);
    PASS(cross(b, reader, v, made));
    PASS(map_put(&b->crossed, &v->id, sizeof v->id, made));
  }
  *at = *found;
  return INGOT_OK;
}
