// Numbers an ensemble's tensors, and checks it against its steps' models.
#include <string.h>

#include "scheduling/ensemble.h"
#include "scheduling/photo_runs.h"
#include "scheduling/tensors.h"

typedef struct {
  ensemble *e;
  const model_config *config;
  arena *memory;
  const char **names;
  serve_tensor *made;  // Each tensor's type and shape, as its maker declares them.
} builder;

serve_error *ensemble_find_step(const ensemble *e, const ensemble_step *step,
                                served_model **model) {
  const model_environment *environment = e->model->environment;
  return environment->find(environment->user, step->config->model_name, step->config->model_version,
                           model);
}

void fit_batch_axis(serve_tensor *t, const model_config *to, size_t dims) {
  bool batched = to->max_batch_size > 0;
  if (batched && (size_t)t->rank == dims && t->rank < SERVE_MAX_RANK) {
    memmove(t->shape + 1, t->shape, (size_t)t->rank++ * sizeof *t->shape);
    t->shape[0] = 1;
  } else if (!batched && (size_t)t->rank == dims + 1 && (t->shape[0] == 1 || t->shape[0] < 0)) {
    memmove(t->shape, t->shape + 1, (size_t)--t->rank * sizeof *t->shape);
  }
}

static size_t number_of(builder *b, const char *name) {
  size_t number = 0;
  while (number < b->e->tensor_count && strcmp(b->names[number], name) != 0) number++;
  if (number == b->e->tensor_count) {
    b->names[b->e->tensor_count++] = name;
    b->e->makers[number] = NO_STEP;
  }
  return number;
}

static serve_error *number_map(builder *b, const config_pairs *map, size_t **numbers) {
  SERVE_NEED(*numbers = ARENA_NEW(b->memory, size_t, map->count + 1));
  for (size_t i = 0; i < map->count; i++) (*numbers)[i] = number_of(b, map->items[i].value);
  return NULL;
}

// An ensemble's own tensor as its steps see it.
static serve_tensor inner_tensor(const builder *b, const config_tensor *declared) {
  config_tensor inner = *declared;
  if (declared->reshape) inner.dims = declared->reshape->shape;
  return declared_tensor(&inner, b->config->max_batch_size > 0);
}

static serve_error *check_agreement(const builder *b, size_t number, const model_config *reader,
                                    serve_tensor taken) {
  serve_tensor given = b->made[number];
  if (!given.dtype) return error_invalid("nothing makes ensemble tensor '%s'", b->names[number]);
  if (given.dtype != taken.dtype)
    return error_invalid(
        "ensemble tensor '%s' has inconsistent data type: it is made as %s, but "
        "'%s' takes %s",
        b->names[number], describe_dtype(given.dtype), taken.name, describe_dtype(taken.dtype));
  fit_batch_axis(&given, reader, (size_t)taken.rank - (reader->max_batch_size > 0));
  if (shapes_agree(&given, &taken)) return NULL;
  return error_invalid(
      "ensemble tensor '%s' has inconsistent shape: it is made as %s, but '%s' "
      "takes %s",
      b->names[number], describe_shape(&b->made[number]).text, taken.name,
      describe_shape(&taken).text);
}

static serve_error *note_outputs(builder *b, const ensemble_step *step, const model_config *face) {
  for (size_t i = 0; i < step->config->output_map.count; i++) {
    const char *name = step->config->output_map.items[i].key;
    const config_tensor *declared = config_tensor_named(&face->output, name);
    if (!declared) return error_invalid("it has no output '%s'", name);
    b->made[step->writes[i]] = declared_tensor(declared, face->max_batch_size > 0);
  }
  return NULL;
}

static serve_error *check_inputs(builder *b, const ensemble_step *step, const model_config *face) {
  if (face->max_batch_size > 0 && face->max_batch_size < b->config->max_batch_size)
    return error_invalid(
        "the ensemble allows maximum batch size %d, but it contains model '%s' "
        "which only allows maximum batch size to be %d",
        b->config->max_batch_size, face->name, face->max_batch_size);
  for (size_t i = 0; i < step->config->input_map.count; i++) {
    const char *name = step->config->input_map.items[i].key;
    const config_tensor *declared = config_tensor_named(&face->input, name);
    if (!declared) return error_invalid("it has no input '%s'", name);
    SERVE_PASS(check_agreement(b, step->reads[i], face,
                               declared_tensor(declared, face->max_batch_size > 0)));
  }
  CONFIG_EACH (input, face->input) {
    if (!input->optional && !config_pair_value(&step->config->input_map, input->name))
      return error_invalid("input_map lacks its input '%s'", input->name);
  }
  return NULL;
}

typedef serve_error *step_check(builder *, const ensemble_step *, const model_config *face);

static serve_error *check_step(builder *b, const ensemble_step *step, step_check *check) {
  served_model *model;
  SERVE_PASS(ensemble_find_step(b->e, step, &model));
  const config_pairs *inputs = &step->config->input_map;
  const model_config *face = model->ports.config;
  serve_error *error = inputs->count == 1 && photo_is_meant(model, inputs->items->key)
                           ? photo_face(model, inputs->items->key, &face)
                           : NULL;
  if (!error) error = check(b, step, face);
  served_model_release(model);
  return error;
}

static serve_error *check_steps(builder *b, step_check *check) {
  for (const ensemble_step *step = b->e->steps; step < b->e->steps + b->e->step_count; step++)
    SERVE_TRY(check_step(b, step, check), "%s: step '%s'",
              config_locate(b->config, step->config, NULL).text, step->config->model_name);
  return NULL;
}

static serve_error *build(builder *b) {
  ensemble *e = b->e;
  const model_config *config = b->config;
  CONFIG_EACH (input, config->input) b->made[number_of(b, input->name)] = inner_tensor(b, input);
  CONFIG_EACH (given, config->ensemble_scheduling->step) {
    ensemble_step *step = &e->steps[e->step_count];
    step->config = given;
    SERVE_PASS(number_map(b, &given->input_map, &step->reads));
    SERVE_PASS(number_map(b, &given->output_map, &step->writes));
    for (size_t i = 0; i < given->output_map.count; i++)
      e->makers[step->writes[i]] = (int)e->step_count;
    e->step_count++;
  }
  SERVE_PASS(check_steps(b, note_outputs));
  SERVE_PASS(check_steps(b, check_inputs));
  for (size_t i = 0; i < config->output.count; i++) {
    const config_tensor *output = &config->output.items[i];
    e->outputs[i] = number_of(b, output->name);
    SERVE_TRY(check_agreement(b, e->outputs[i], config, inner_tensor(b, output)), "%s",
              config_locate(config, output, NULL).text);
  }
  return NULL;
}

serve_error *ensemble_create(served_model *model, ensemble **made) {
  const model_config *config = model->ports.config;
  arena *memory = &model->memory;
  size_t most = config->input.count + config->output.count + 1;
  CONFIG_EACH (step, config->ensemble_scheduling->step) {
    most += step->input_map.count + step->output_map.count;
  }
  ensemble *e = *made = ARENA_NEW(memory, ensemble, 1);
  SERVE_NEED(e);
  *e = (ensemble){model,
                  ARENA_NEW(memory, ensemble_step, config->ensemble_scheduling->step.count + 1),
                  .makers = ARENA_NEW(memory, int, most),
                  .outputs = ARENA_NEW(memory, size_t, most), .turns = {PTHREAD_MUTEX_INITIALIZER}};
  builder b = {e, config, memory, ARENA_NEW(memory, const char *, most),
               ARENA_NEW(memory, serve_tensor, most)};
  SERVE_NEED(e->steps && e->makers && e->outputs && b.names && b.made);
  return build(&b);
}
