// Gather, GatherElements, GatherND, ScatterElements and ScatterND.
#include "backends/gpu/generator/move.h"
// It needs move_arguments.
#include "backends/gpu/generator/indexed_arguments.h"
#include "ops/arguments.h"
#include "ops/ops.h"

GPU_TEXT(indexed_arguments);
GPU_TEXT(indexed);

enum { DATA, INDICES, UPDATES };
// Updates that may meet are made in turn, so that the last wins. The host is faster at more.
enum { MOST_SERIAL_UPDATES = 2048 };

typedef struct {
  space places;
  indexed_arguments arguments;
} bound_indices;

static ingot_status indexed_compile(layer *l) {
  return compile_move(l, gpu_text_indexed_arguments, gpu_text_indexed);
}

static bool indexed_may_fault(const node *n) { return true; }

static void indexed_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                            layout *out_layouts) {
  for (int i = 0; i < l->node->in_count; i++) in_layouts[i] = layout_row_major(LAYOUT_ANY);
  out_layouts[0] = layout_row_major(LAYOUT_ANY);
}

// Sees `data` and the indices with the shape of `listed`, which is a gather's result or a scatter's
// updates, and leaves out of the first what the indices choose.
static indexed_arguments align_operands(const node *n, const tensor *data, const tensor *indices,
                                        const tensor *listed, tensor *data_seen,
                                        tensor *indices_seen) {
  bool has_tuples = n->op == &op_gather_nd || n->op == &op_scatter_nd;
  bool is_by_element = !has_tuples && n->op != &op_gather;
  int first = has_tuples ? (int)attr_int(n, "batch_dims", 0) : axis_attribute(n, 0, data->rank);
  int index_axes = indices->rank - has_tuples, skipped = n->op == &op_gather ? first : 0;
  indexed_arguments a = {.depth = has_tuples ? (int)indices->shape[index_axes] : 1,
                         .index_size = (int)ingot_dtype_size(indices->dtype),
                         .index_step = has_tuples ? (int)indices->strides[index_axes] : 0,
                         .updates = 1,
                         .first_serial_axis = SPACE_AXES};
  for (int level = 0; level < a.depth; level++) {
    a.lengths[level] = (int)data->shape[first + level];
    a.strides[level] = (int)data->strides[first + level];
  }
  *data_seen = *indices_seen = *listed;
  for (int axis = 0; axis < listed->rank; axis++) {
    bool is_indices = axis >= skipped && axis < skipped + index_axes;
    bool is_chosen = is_by_element ? axis == first : is_indices && axis >= first;
    int own = is_by_element || axis < first ? axis : axis + data->rank - listed->rank;
    data_seen->strides[axis] = is_chosen ? 0 : data->strides[own];
    indices_seen->strides[axis] = is_indices ? indices->strides[axis - skipped] : 0;
  }
  return a;
}

static ingot_status launch_indexed(const step *s, const run_env *env, const bound_indices *b,
                                   const tensor *from) {
  indexed_arguments a = b->arguments;
  bool is_whole = !b->places.strides[0][MOVE_INDEX] && a.first_serial_axis && !a.combination;
  int run = is_whole ? move_run_length(&b->places, s->out, from) : 1;
  for (int level = 0; level < a.depth; level++)
    while (a.strides[level] % run) run /= 2;
  for (int level = 0; level < a.depth; level++) a.strides[level] /= run;
  a.move = move_arguments_of(&b->places, s->out, from, run);
  a.move.count /= a.updates;
  a.step = s->number;
  launch l = {{ceil_div(a.move.count, GROUP_THREADS), 1, 1},
              GROUP_THREADS,
              4,
              {s->out->data, from->data, s->in[INDICES].data, env->fault},
              &a,
              sizeof a};
  return queue_launch(env->queue, s->layer.compiled, &l);
}

static bool gather_accepts(const node *n) {
  return (n->op == &op_gather || n->op == &op_gather_elements || n->op == &op_gather_nd) &&
         moves_plain_elements(n);
}

static ingot_status gather_bind(step *s, arena *memory) {
  bound_indices *b = s->params = ARENA_NEW(memory, bound_indices, 1);
  NEED_MEMORY(b);
  tensor seen[3] = {*s->out};
  b->arguments = align_operands(s->layer.node, &s->in[DATA], &s->in[INDICES], s->out,
                                &seen[MOVE_FROM], &seen[MOVE_INDEX]);
  b->places = space_over(seen, 3, s->out, UINT32_MAX);
  return INGOT_OK;
}

static ingot_status gather_run(const step *s, const run_env *env) {
  return launch_indexed(s, env, s->params, &s->in[DATA]);
}

const kernel gpu_gather_kernel = {
    "gather",
    gather_accepts,
    .compile = indexed_compile,
    .may_fault = indexed_may_fault,
    .layouts = indexed_layouts,
    .bind = gather_bind,
    .run = gather_run,
};

// Negative for one that the kernel lacks.
static int combination_of(const node *n) {
  static const char *const names[] = {"none", "add", "mul", "max", "min", NULL};
  return choice_attribute(n, "reduction", names);
}

// The axes of the indices along which two updates may go to one place.
static axis_set serial_axes(const node *n, int index_rank) {
  if (n->op == &op_scatter_nd) return (1U << (index_rank - 1)) - 1;
  return 1U << axis_attribute(n, 0, index_rank);
}

static bool scatter_accepts(const node *n) {
  if (n->op != &op_scatter_elements && n->op != &op_scatter_nd) return false;
  const tensor_type *data = &n->in[DATA]->fact.type, *indices = &n->in[INDICES]->fact.type;
  if (!moves_plain_elements(n) || data->rank == UNKNOWN_RANK || indices->rank < 1 ||
      n->in[UPDATES]->fact.type.rank == UNKNOWN_RANK || combination_of(n) < 0 ||
      (combination_of(n) != SCATTER_REPLACE && data->dtype != INGOT_FLOAT32))
    return false;
  dim updates = dim_of(1);
  for (int axis = 0; axis < indices->rank; axis++)
    if (axis_in(axis, serial_axes(n, indices->rank)))
      updates = dim_mul(updates, indices->dims[axis]);
  return dim_is_known(updates) && dim_value(updates) <= MOST_SERIAL_UPDATES;
}

static ingot_status scatter_bind(step *s, arena *memory) {
  const node *n = s->layer.node;
  bound_indices *copy = s->params = ARENA_NEW(memory, bound_indices, 2);
  NEED_MEMORY(copy);
  copy->places = space_over((tensor[]){*s->out, s->in[DATA]}, 2, s->out, UINT32_MAX);
  copy->arguments = (indexed_arguments){.updates = 1, .first_serial_axis = SPACE_AXES};

  bound_indices *b = copy + 1;
  const tensor *updates = &s->in[UPDATES];
  tensor seen[3] = {[MOVE_FROM] = *updates};
  b->arguments =
      align_operands(n, s->out, &s->in[INDICES], updates, &seen[MOVE_TO], &seen[MOVE_INDEX]);
  axis_set serial = serial_axes(n, s->in[INDICES].rank);
  b->places = space_over(seen, 3, updates, ~serial);
  tensor in_order = tensor_dense(updates->dtype, updates->rank, updates->shape, NULL);
  space turns = space_over(seen, 3, &in_order, serial);
  b->arguments.is_scatter = true;
  b->arguments.updates = (int)space_count(&turns);
  b->arguments.first_serial_axis = b->places.rank;
  b->arguments.combination = combination_of(n);
  space_append(&b->places, &turns);
  return INGOT_OK;
}

static ingot_status scatter_run(const step *s, const run_env *env) {
  const bound_indices *copy = s->params;
  PASS(launch_indexed(s, env, copy, &s->in[DATA]));
  if (!tensor_count(&s->in[UPDATES])) return INGOT_OK;
  return launch_indexed(s, env, copy + 1, &s->in[UPDATES]);
}

const kernel gpu_scatter_kernel = {
    "scatter",
    scatter_accepts,
    .compile = indexed_compile,
    .may_fault = indexed_may_fault,
    .layouts = indexed_layouts,
    .bind = scatter_bind,
    .run = scatter_run,
};
