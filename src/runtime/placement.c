// Decides where each value lies, and in which order of axes. This is the one owner of layout.
#include <string.h>

#include "runtime/binder.h"

// Bounds the search through Concats of Concats.
enum { MAX_HOME_DEPTH = 64 };

ingot_status place_fresh(binder *b, const layout *l, placement *at) {
  storage *s = ARENA_NEW(b->memory, storage, 1);
  NEED_MEMORY(s);
  *s = (storage){arena_slot(b->plan->program, b->index, at->on_device), 0,
                 tensor_bytes(&at->tensor), b->step_count, b->step_count};
  *b->next_storage[at->on_device] = s;
  b->next_storage[at->on_device] = &s->next;
  *at = (placement){at->tensor, s, .placed = true, at->on_device};
  layout_apply(l, &at->tensor);
  return INGOT_OK;
}

ingot_status place_in_output(binder *b, int index, placement *at) {
  storage *s = ARENA_NEW(b->memory, storage, 1);
  NEED_MEMORY(s);
  s->slot = output_slot(b->plan->program, index);
  const tensor *t = &at->tensor;
  *at = (placement){tensor_dense(t->dtype, t->rank, t->shape, NULL), s, .placed = true,
                    plan_end_on_device(b->plan, s->slot)};
  return INGOT_OK;
}

bool same_place(const placement *a, const placement *b) {
  if (!a->storage || !b->storage || a->storage->slot != b->storage->slot || a->offset != b->offset)
    return false;
  if (a->storage != b->storage && (a->storage->bytes || b->storage->bytes)) return false;
  for (int axis = 0; axis < a->tensor.rank; axis++)
    if (a->tensor.shape[axis] > 1 && a->tensor.strides[axis] != b->tensor.strides[axis])
      return false;
  return true;
}

int join_axis(const binder *b, const node *join) {
  int64_t axis = attr_int(join, "axis", 0);
  return (int)(axis < 0 ? axis + placement_of(b, join->out[0])->tensor.rank : axis);
}

placement joined_part(const binder *b, const node *join, int input, int64_t start) {
  int axis = join_axis(b, join);
  placement part = *placement_of(b, join->out[0]);
  part.tensor.shape[axis] = placement_of(b, join->in[input])->tensor.shape[axis];
  part.offset += start * part.tensor.strides[axis] * (int64_t)ingot_dtype_size(part.tensor.dtype);
  return part;
}

static ingot_status find_join_starts(binder *b, const node *join, const int64_t **found) {
  const int *id = &join->out[0]->id;
  if ((*found = map_get(&b->join_starts, id, sizeof *id))) return INGOT_OK;
  int64_t *starts = ARENA_NEW(b->join_starts.arena, int64_t, join->in_count);
  NEED_MEMORY(*found = starts);
  for (int i = 1, axis = join_axis(b, join); i < join->in_count; i++)
    starts[i] = starts[i - 1] + placement_of(b, join->in[i - 1])->tensor.shape[axis];
  return map_put(&b->join_starts, id, sizeof *id, starts);
}

layout join_layout(const node *join, const layout *preferred) {
  // A Reshape or the caller would need the result copied out of any other order.
  const node *reader = value_sole_reader(join->out[0]);
  if (reader && (reader == join->graph->sink || reader->op->traits & OP_RESHAPES))
    return layout_row_major(LAYOUT_ANY);
  layout l = *preferred;
  l.kind = LAYOUT_ANY;
  return l;
}

static ingot_status place_at_depth(binder *b, const value *v, const layout *l, int depth);

static layer_role role_in_segment(const binder *b, const node *n) {
  const program_layer *l = program_producer(b->plan->program, n->out[0]);
  return l->segment == b->index ? l->role : ROLE_KERNEL;
}

// Sets home->placed if `v` can lie inside the memory of this reader's result.
static ingot_status find_home(binder *b, const value *v, const use *u, const layout *l, int depth,
                              placement *home) {
  const node *reader = u->node;
  int input = (int)(u - reader->in_uses);
  const tensor *shape = &placement_of(b, v)->tensor;
  tensor dense = tensor_dense(shape->dtype, shape->rank, shape->shape, NULL);
  *home = (placement){dense};
  bool on_device = placement_of(b, v)->on_device;
  if (reader == reader->graph->sink) {
    if (b->output_taken[input] || !layout_fits(l, &dense) ||
        on_device != plan_end_on_device(b->plan, output_slot(b->plan->program, input)) ||
        program_segment_of(b->plan->program, v) != b->index)
      return INGOT_OK;
    b->output_taken[input] = true;
    return place_in_output(b, input, home);
  }
  if (depth == MAX_HOME_DEPTH) return INGOT_OK;
  layer_role role = role_in_segment(b, reader);
  if (role != ROLE_KERNEL && placement_of(b, reader->out[0])->on_device != on_device)
    return INGOT_OK;
  if (role == ROLE_JOIN) {
    layout whole = join_layout(reader, l);
    PASS(place_at_depth(b, reader->out[0], &whole, depth + 1));
    const int64_t *starts;
    PASS(find_join_starts(b, reader, &starts));
    *home = joined_part(b, reader, input, starts[input]);
    home->placed = layout_fits(l, &home->tensor);
  } else if (role == ROLE_VIEW && input == 0 && reader->op->traits & OP_RESHAPES &&
             value_sole_reader(reader->out[0]) && layout_fits(l, &dense)) {
    layout row_major = layout_row_major(LAYOUT_DENSE);
    PASS(find_home(b, reader->out[0], reader->out[0]->uses, &row_major, depth + 1, home));
    home->tensor = dense;
  }
  return INGOT_OK;
}

static ingot_status place_at_depth(binder *b, const value *v, const layout *l, int depth) {
  placement *at = placement_of(b, v);
  if (at->placed) return INGOT_OK;
  FOR_EACH_USE (u, v) {
    placement home;
    PASS(find_home(b, v, u, l, depth, &home));
    if (!home.placed) continue;
    *at = home;
    return INGOT_OK;
  }
  return place_fresh(b, l, at);
}

ingot_status place_result(binder *b, const value *v, const layout *l) {
  return place_at_depth(b, v, l, 0);
}
