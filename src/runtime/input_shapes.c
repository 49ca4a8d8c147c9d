// The shapes that inputs may have, and those that an engine is prepared for.
#include <string.h>

#include "passes/passes.h"
#include "runtime/engine.h"

static const char shape_key_prefix[] = "ingot.shape.";

ingot_status check_input_shape(const value *input, const tensor *shape) {
  const tensor_type *wanted = &input->fact.type;
  tensor_type given = type_of_tensor(shape);
  ingot_status status = type_check_size(&given);
  if (status)
    return status_wrap(status_recode(status, INGOT_INVALID_ARGUMENT), "input '%s'", input->name);
  int wrong_axes = 0;
  for (int axis = 0; wanted->rank == given.rank && axis < given.rank; axis++)
    wrong_axes += dim_differs(wanted->dims[axis], given.dims[axis]);
  if (wanted->rank == UNKNOWN_RANK || (wanted->rank == given.rank && !wrong_axes)) return INGOT_OK;
  bool only_batch = wrong_axes == 1 && dim_is(wanted->dims[0], 1) && shape->shape[0] > 1;
  return fail(INGOT_INVALID_ARGUMENT, "input '%s' must have shape %s, not %s; %s", input->name,
              type_shape_text(wanted).text, tensor_shape_text(shape).text,
              only_batch ? "to change the batch, declare the shape when loading (--shape)"
                         : "give it that shape, or export the model with other or variable axes");
}

// `firsts` leads from an axis's name to the first length that was given for it.
static ingot_status compare_named_axes(const graph *g, const tensor *inputs, map *firsts) {
  for (int i = 0; i < g->input_count; i++) {
    const tensor_type *type = &g->inputs[i]->fact.type;
    for (int axis = 0; axis < type->rank && axis < inputs[i].rank; axis++) {
      const char *name = dim_name(type->dims[axis]);
      if (!name) continue;
      const int64_t *length = &inputs[i].shape[axis], *agreed = map_get(firsts, name, strlen(name));
      if (!agreed) PASS(map_put(firsts, name, strlen(name), (void *)length));
      if (!agreed || *agreed == *length) continue;
      size_t first = (size_t)((const char *)agreed - (const char *)inputs) / sizeof *inputs;
      return fail(INGOT_INVALID_ARGUMENT,
                  "axis '%s' is %" PRId64 " in input '%s', but %" PRId64
                  " in input '%s'; make them equal, or export the model with a name for each",
                  name, *agreed, g->inputs[first]->name, *length, g->inputs[i]->name);
    }
  }
  return INGOT_OK;
}

ingot_status check_named_axes(const graph *g, const tensor *inputs) {
  arena scratch = {0};
  ingot_status status = compare_named_axes(g, inputs, &(map){&scratch});
  arena_free(&scratch);
  return status;
}

static bool has_fixed_batch(const value *input) {
  return input->fact.type.rank > 0 && dim_is_known(input->fact.type.dims[0]);
}

static ingot_status free_batch_if_needed(graph *g, const ingot_options *options,
                                         const tensor *declared) {
  bool needed = false, any_variable = false;
  const value *fixed = NULL;
  for (int i = 0; i < g->input_count; i++) {
    const value *input = g->inputs[i];
    any_variable |= input->fact.type.rank != 0 && !has_fixed_batch(input);
    if (!has_fixed_batch(input)) continue;
    int64_t own = dim_value(input->fact.type.dims[0]);
    needed |= own == 1 && declared[i].rank == input->fact.type.rank && declared[i].shape[0] > 1;
    if (!fixed || own == 1) fixed = input;
  }
  if (options->batch && fixed && !any_variable &&
      !dim_is(fixed->fact.type.dims[0], options->batch)) {
    if (!dim_is(fixed->fact.type.dims[0], 1))
      return fail(INGOT_INVALID_ARGUMENT,
                  "input '%s' has the fixed shape %s; export the model with a variable batch, or "
                  "with batch 1, to run it with batch %" PRId64,
                  fixed->name, type_shape_text(&fixed->fact.type).text, options->batch);
    needed = true;
  }
  return needed ? pass_free_batch(g) : INGOT_OK;
}

// A length for each symbol, which the first to speak for it sets.
typedef struct {
  map lengths;
  arena *memory;
} symbol_lengths;

static const int64_t *length_of(const symbol_lengths *s, const dim *symbol) {
  return map_get(&s->lengths, symbol, sizeof *symbol);
}

static ingot_status suggest(symbol_lengths *s, const dim *symbol, int64_t length) {
  if (dim_is_known(*symbol) || length_of(s, symbol)) return INGOT_OK;
  int64_t *kept = arena_copy(s->memory, &length, sizeof length);
  NEED_MEMORY(kept);
  return map_put(&s->lengths, symbol, sizeof *symbol, kept);
}

static ingot_status suggest_shape(symbol_lengths *s, const value *input, const tensor *shape) {
  PASS(check_input_shape(input, shape));
  for (int axis = 0; axis < input->fact.type.rank; axis++)
    PASS(suggest(s, &input->fact.type.dims[axis], shape->shape[axis]));
  return INGOT_OK;
}

static ingot_status stored_shape(const ingot_engine *e, arena *scratch, const value *input,
                                 tensor *shape) {
  const char *key = arena_printf(scratch, "%s%s", shape_key_prefix, input->name);
  NEED_MEMORY(key);
  const char *text = ingot_engine_metadata(e, key);
  *shape = (tensor){0};
  if (text) TRY(parse_shape(text, shape), "metadata '%s'", key);
  return INGOT_OK;
}

// In falling order of authority: the batch option, declared shapes, stored ones, a batch of one.
static ingot_status gather_lengths(const ingot_engine *e, int64_t batch, tensor *declared,
                                   symbol_lengths *s) {
  const graph *g = e->model.graph;
  for (int i = 0; batch && i < g->input_count; i++)
    if (g->inputs[i]->fact.type.rank > 0) PASS(suggest(s, g->inputs[i]->fact.type.dims, batch));
  for (int i = 0; i < g->input_count; i++)
    if (declared[i].rank) PASS(suggest_shape(s, g->inputs[i], &declared[i]));
  for (int i = 0; i < g->input_count; i++) {
    if (!declared[i].rank) PASS(stored_shape(e, s->memory, g->inputs[i], &declared[i]));
    if (declared[i].rank) PASS(suggest_shape(s, g->inputs[i], &declared[i]));
  }
  for (int i = 0; i < g->input_count; i++)
    if (g->inputs[i]->fact.type.rank > 0) PASS(suggest(s, g->inputs[i]->fact.type.dims, 1));
  return INGOT_OK;
}

static ingot_status store_shape(ingot_engine *e, arena *scratch, const ingot_tensor *prepared) {
  const char *key = arena_printf(scratch, "%s%s", shape_key_prefix, prepared->name), *text = "";
  for (int axis = 0; text && axis < prepared->rank; axis++)
    text = arena_printf(scratch, "%s%s%" PRId64, text, axis ? "x" : "", prepared->shape[axis]);
  NEED_MEMORY(key && text);
  return ingot_engine_set_metadata(e, key, text);
}

static void prepare_input(const symbol_lengths *s, const value *input, const tensor *declared,
                          ingot_tensor *prepared) {
  const tensor_type *type = &input->fact.type;
  *prepared = tensor_info_of(input->name, type);
  if (type->rank == UNKNOWN_RANK && declared->rank) tensor_info_set_shape(prepared, declared);
  for (int axis = 0; axis < type->rank; axis++) {
    const int64_t *length = length_of(s, &type->dims[axis]);
    if (length) prepared->shape[axis] = *length;
    // Undeclared, it is taken for a picture's side or a text's length.
    dim_expect(type->dims[axis], length ? *length : type->rank == 4 ? 320 : 128);
  }
}

static ingot_status declare_shapes(ingot_engine *e, const ingot_options *options, arena *scratch) {
  graph *g = e->model.graph;
  ingot_tensor *prepared = e->prepared_inputs = ARENA_NEW(&e->memory, ingot_tensor, g->input_count);
  tensor *declared = ARENA_NEW(scratch, tensor, g->input_count);
  NEED_MEMORY(prepared && declared);
  for (int i = 0; i < g->input_count; i++) prepared[i].name = g->inputs[i]->name;
  for (const declared_shape *d = options->shapes; d; d = d->next) {
    int index;
    PASS(tensor_info_find(prepared, g->input_count, "input", d->input, &index));
    if (!declared[index].rank) declared[index] = d->shape;
  }
  PASS(free_batch_if_needed(g, options, declared));
  PASS(check_named_axes(g, declared));
  symbol_lengths lengths = {{scratch}, scratch};
  PASS(gather_lengths(e, options->batch, declared, &lengths));
  for (int i = 0; i < g->input_count; i++) {
    prepare_input(&lengths, g->inputs[i], &declared[i], &prepared[i]);
    if ((options->shapes || options->batch) && !type_is_known(&g->inputs[i]->fact.type) &&
        tensor_info_is_fixed(&prepared[i]))
      PASS(store_shape(e, scratch, &prepared[i]));
  }
  return INGOT_OK;
}

ingot_status engine_declare_shapes(ingot_engine *e, const ingot_options *options) {
  arena scratch = {0};
  ingot_status status = declare_shapes(e, options, &scratch);
  arena_free(&scratch);
  return status;
}

ingot_status engine_prepare_input_again(ingot_engine *e, int index) {
  const value *input = e->model.graph->inputs[index];
  ingot_tensor *prepared = &e->prepared_inputs[index];
  int64_t batch = prepared->shape[0];
  *prepared = tensor_info_of(input->name, &input->fact.type);
  prepared->shape[0] = batch;
  return store_shape(e, &e->memory, prepared);
}

ingot_status engine_prepared_shapes(const ingot_engine *e, arena *memory, const tensor **shapes) {
  int count = e->model.graph->input_count;
  tensor *list = ARENA_NEW(memory, tensor, count);
  NEED_MEMORY(list);
  *shapes = NULL;
  for (int i = 0; i < count; i++) {
    const ingot_tensor *input = &e->prepared_inputs[i];
    if (!tensor_info_is_fixed(input)) return INGOT_OK;
    list[i] = tensor_dense(input->dtype, input->rank, input->shape, NULL);
    PASS(check_input_shape(e->model.graph->inputs[i], &list[i]));
  }
  *shapes = list;
  return INGOT_OK;
}
