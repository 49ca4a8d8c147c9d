// Takes one request through an ensemble. Each step starts as soon as its inputs exist.
#include <string.h>

#include "scheduling/brood.h"
#include "scheduling/ensemble.h"
#include "scheduling/queue.h"
#include "scheduling/tensors.h"

// Reloads can make a cycle of ensembles that no one load could see.
enum { MOST_NESTING = 32 };

typedef struct {
  serve_tensor tensor;  // No type for an optional input that was left out.
  bool exists, is_needed, is_needed_on_host;
} value;

typedef struct {
  served_model *model;  // NULL if no wanted output needs the step.
  bool is_started;
} step_state;

typedef struct {
  brood brood;
  const ensemble *ensemble;
  value *values;
  step_state *steps;
} passage;

static bool may_read_on_device(const served_model *model) {
  if (model->cache) return false;
  for (size_t i = 0; i < model->source->placement_count; i++)
    if (strcmp(model->source->placements[i].device, "cpu") != 0) return true;
  return model->ensemble != NULL;
}

static void release_model(void *model) { served_model_release(model); }

// Holds the steps that lead to the needed tensors, so that a reload cannot come between them.
static serve_error *hold_needed_steps(passage *p, job *j) {
  const ensemble *e = p->ensemble;
  for (bool grew = true; grew;) {
    grew = false;
    for (size_t n = e->tensor_count; n--;) {
      int maker = e->makers[n];
      if (!p->values[n].is_needed || maker == NO_STEP || p->steps[maker].model) continue;
      const ensemble_step *step = &e->steps[maker];
      served_model **model = &p->steps[maker].model;
      SERVE_TRY(ensemble_find_step(e, step, model), "in ensemble '%s'", j->face->name);
      SERVE_PASS(job_hold(j, release_model, *model));
      for (size_t i = 0; i < step->config->input_map.count; i++) {
        p->values[step->reads[i]].is_needed = true;
        p->values[step->reads[i]].is_needed_on_host |= !may_read_on_device(*model);
      }
      grew = true;
    }
  }
  return NULL;
}

static serve_error *start_step(passage *p, size_t number) {
  const ensemble_step *step = &p->ensemble->steps[number];
  const config_pairs *inputs = &step->config->input_map, *outputs = &step->config->output_map;
  served_model *model = p->steps[number].model;
  const model_config *config = model->ports.config;
  job *child;
  SERVE_PASS(brood_create_child(&p->brood, number, &child));
  infer_request *r = &child->request;
  child->may_exceed_batch = true;
  SERVE_NEED(r->inputs = request_allocate_array(r, inputs->count, sizeof *r->inputs));
  SERVE_NEED(r->wanted = request_allocate_array(r, outputs->count, sizeof *r->wanted));
  for (size_t i = 0; i < inputs->count; i++) {
    serve_tensor t = p->values[step->reads[i]].tensor;
    if (!t.dtype) continue;
    t.name = inputs->items[i].key;
    const config_tensor *declared = config_tensor_named(&config->input, t.name);
    if (declared) fit_batch_axis(&t, config, declared->dims.count);
    r->inputs[r->input_count++] = t;
  }
  for (size_t i = 0; i < outputs->count; i++) {
    const value *v = &p->values[step->writes[i]];
    if (v->is_needed)
      r->wanted[r->wanted_count++] =
          (wanted_output){outputs->items[i].key, .may_stay_on_device = !v->is_needed_on_host};
  }
  p->steps[number].is_started = true;
  brood_submit(&p->brood, model, child);
  return NULL;
}

static serve_error *advance(brood *b) {
  passage *p = (passage *)b;
  for (size_t n = 0; n < p->ensemble->step_count; n++) {
    const ensemble_step *step = &p->ensemble->steps[n];
    bool is_ready = p->steps[n].model && !p->steps[n].is_started;
    for (size_t i = 0; is_ready && i < step->config->input_map.count; i++)
      is_ready = p->values[step->reads[i]].exists;
    if (is_ready) SERVE_PASS(start_step(p, n));
  }
  return NULL;
}

static serve_error *collect(brood *b, job *child, size_t number) {
  passage *p = (passage *)b;
  const ensemble_step *step = &p->ensemble->steps[number];
  const serve_error *error = child->request.error;
  if (error)
    return error_new(error->code, "in ensemble '%s', step '%s': %s", b->parent->face->name,
                     step->config->model_name, error->message);
  const serve_tensor *output = child->request.outputs;
  for (size_t i = 0; i < step->config->output_map.count; i++) {
    value *v = &p->values[step->writes[i]];
    v->exists = v->is_needed;
    if (v->is_needed) v->tensor = *output++;
  }
  return NULL;
}

static serve_error *conclude(brood *b) {
  passage *p = (passage *)b;
  job *j = b->parent;
  served_model *model = p->ensemble->model;
  for (size_t i = 0; i < j->face->output.count; i++) {
    if (!j->wants[i]) continue;
    const config_tensor *declared = &j->face->output.items[i];
    serve_tensor *t = &j->results[i];
    *t = p->values[p->ensemble->outputs[i]].tensor;
    if (t->dtype != config_dtype(declared->data_type))
      return error_new(SERVE_INTERNAL,
                       "in ensemble '%s', no step made output '%s' as %s; load the ensemble again",
                       j->face->name, declared->name,
                       describe_dtype(config_dtype(declared->data_type)));
    if (!j->wants[i]->may_stay_on_device) SERVE_PASS(bring_to_host(&j->request, t));
    fit_batch_axis(t, j->face,
                   (declared->reshape ? declared->reshape->shape : declared->dims).count);
    SERVE_PASS(present_output(&model->ports, declared, t));
  }
  tally_run(&model->tally, j->rows, j->compute);
  return NULL;
}

static serve_error *begin(const ensemble *e, job *j, passage **made) {
  size_t depth = 0;
  for (const job *above = j->parent; above; above = above->parent) depth++;
  if (depth > MOST_NESTING)
    return error_invalid("ensembles are nested over %d deep; one may contain itself", MOST_NESTING);
  infer_request *r = &j->request;
  passage *p = *made = request_allocate_array(r, 1, sizeof *p);
  SERVE_NEED(p);
  p->ensemble = e;
  SERVE_NEED(p->values = request_allocate_array(r, e->tensor_count, sizeof *p->values));
  SERVE_NEED(p->steps = request_allocate_array(r, e->step_count, sizeof *p->steps));
  for (size_t i = 0; i < j->face->input.count; i++) p->values[i] = (value){j->feed[i], true};
  for (size_t i = 0; i < j->face->output.count; i++) {
    if (!j->wants[i]) continue;
    p->values[e->outputs[i]].is_needed = true;
    p->values[e->outputs[i]].is_needed_on_host = !j->wants[i]->may_stay_on_device;
  }
  return hold_needed_steps(p, j);
}

void ensemble_start(job *j) {
  static const brood_kind kind = {advance, collect, conclude};
  passage *p;
  serve_error *error = begin(j->request.model->ensemble, j, &p);
  if (error)
    job_finish(j, error);
  else
    brood_start(&p->brood, &kind, j);
}

void ensemble_submit(ensemble *e, job *j) {
  // The request whose turn it is may be waiting for a script's call.
  turn when = job_names_sequence(j) && !j->caller ? turns_join(&e->turns, j) : TURN_NOW;
  if (when == TURN_NOW) ensemble_start(j);
  if (when == TURN_NEVER)
    job_finish(j, queue_full_error(MOST_WAITING_TURNS, "requests", "have fewer under way"));
}

// ---- Labels ------------------------------------------------------------------------------------

// The request that `j` made of a step; NULL if it made none, as when it was cached.
static const job *request_of_step(const job *j, size_t step) {
  const brood *b = j ? j->brood : NULL;
  for (const job *child = b ? b->children : NULL; child; child = child->next_sibling) {
    if (child->is_part) return request_of_step(child, step);
    if (child->number == step) return child;
  }
  return NULL;
}

// NULL if it is gone.
static const served_model *hold_step(job *holder, const ensemble *e, const ensemble_step *step) {
  served_model *model;
  serve_error *error = ensemble_find_step(e, step, &model);
  if (!error) error = job_hold(holder, release_model, model);
  if (!error) return model;
  error_free(error);
  return NULL;
}

config_strings response_labels(infer_request *request, const char *output) {
  const served_model *model = request->model;
  const job *ran = job_of(request);
  for (int depth = 0; model && depth <= MOST_NESTING; depth++) {
    const config_tensors *outputs = &model->ports.config->output;
    const config_tensor *declared = config_tensor_named(outputs, output);
    const ensemble *e = model->ensemble;
    if (!declared) break;
    if (declared->labels.count || !e) return declared->labels;
    size_t tensor = e->outputs[declared - outputs->items], at = 0;
    if (e->makers[tensor] == NO_STEP) break;
    const ensemble_step *step = &e->steps[e->makers[tensor]];
    while (step->writes[at] != tensor) at++;
    output = step->config->output_map.items[at].key;
    ran = request_of_step(ran, (size_t)e->makers[tensor]);
    model = ran ? ran->request.model : hold_step(job_of(request), e, step);
  }
  return (config_strings){0};
}
