// The steps from an engine's model to its tuned and packed program.
#include <string.h>

#include "base/cores.h"
#include "base/log.h"
#include "passes/passes.h"
#include "runtime/ends.h"
#include "runtime/engine.h"
#include "runtime/improver.h"
#include "runtime/precision.h"
#include "runtime/tuner.h"

static const char optimize_key[] = "ingot.optimize";

static ingot_status start_family(ingot_engine *e, accelerator *a, int threads, float_format floats,
                                 const ingot_options *options) {
  const device *d;
  PASS(cpu_open(&e->memory, threads, a ? FLOATS_FP32 : floats, &d));
  if (a) PASS(gpu_open(&e->memory, a, d, floats, &d));
  e->family = (program_family){{d, (uint64_t)options->memory_limit},
                               {&e->family.budget},
                               {NULL, d, d->backend->copy},
                               .optimized = e->optimized,
                               options->forbid_fallback};
  return INGOT_OK;
}

static ingot_status open_device(ingot_engine *e, const ingot_options *options, accelerator *a) {
  float_format floats;
  PASS(engine_settle_precision(e, options, a, &floats));
  int threads = options->threads ? options->threads : (int)min_i64(available_cores(), MAX_THREADS);
  return start_family(e, a, threads, floats, options);
}

// An engine that was built without rewrites runs without them, unless the options say otherwise.
static ingot_status settle_optimization(ingot_engine *e, const ingot_options *options) {
  const char *stored = ingot_engine_metadata(e, optimize_key);
  e->optimized =
      options->optimize_given ? !options->unoptimized : !stored || strcmp(stored, "0") != 0;
  if (e->optimized && !stored) return INGOT_OK;
  return ingot_engine_set_metadata(e, optimize_key, e->optimized ? "1" : "0");
}

static ingot_status lower(const device *d, graph *g, rule_tally **tallies) {
  PASS(d->backend->lower(d, g, tallies));
  FOR_EACH_NODE (n, g) {
    for (int i = 0; i < n->body_count; i++)
      TRY(lower(d, n->bodies[i], tallies), NODE_FORMAT, NODE_ARGS(n));
  }
  return INGOT_OK;
}

static ingot_status create_program(ingot_engine *e) {
  if (!e->optimized) return program_create(&e->program, e->model.graph, &e->family);
  graph *lowered = graph_clone(e->model.graph);
  NEED_MEMORY(lowered);
  lowered->allowance->folded_steps = 0;
  PASS(lower(e->family.budget.device, lowered, &e->rewrites));
  return program_create(&e->program, lowered, &e->family);
}

static ingot_status compile(ingot_engine *e, const ingot_options *options) {
  e->model.graph->allowance->folded_steps = 0;
  if (e->optimized) PASS(pass_simplify(e->model.graph, &e->rewrites));
  PASS(engine_apply_precision(e, options));
  return create_program(e);
}

static ingot_status describe_ends(ingot_engine *e) {
  const graph *g = e->model.graph;
  e->inputs = ARENA_NEW(&e->memory, ingot_tensor, g->input_count);
  e->outputs = ARENA_NEW(&e->memory, ingot_tensor, g->sink->in_count);
  NEED_MEMORY(e->inputs && e->outputs);
  for (int i = 0; i < g->input_count; i++)
    e->inputs[i] = tensor_info_of(g->inputs[i]->name, &g->inputs[i]->fact.type);
  for (int i = 0; i < g->sink->in_count; i++)
    e->outputs[i] = tensor_info_of(g->output_names[i], &g->sink->in[i]->fact.type);
  PASS(tensor_index_create(&e->input_index, &e->memory, "input", e->inputs, g->input_count));
  return tensor_index_create(&e->output_index, &e->memory, "output", e->outputs, g->sink->in_count);
}

// So that a declared shape which the model cannot take is refused at once, not at the first run.
// With `improving`, the faster plans for that shape are built too.
static ingot_status try_binding(const program *p, const tensor *shapes, const progress *improving) {
  if (p->segments[0].captures) return INGOT_OK;
  plan *trial;
  PASS(plan_create(p, shapes, NULL, &trial));
  ingot_status status = plan_bind(trial, 0, NULL, NULL);
  if (!status && improving) status = improve_ahead(trial->segments, improving);
  plan_free(trial);
  return status;
}

static ingot_status tune_and_record(ingot_engine *e, const tensor *shapes, const progress *report) {
  bool tuned = false;
  if (shapes)
    PASS(tune(&e->program, shapes, report, &tuned));
  else
    log_message(INGOT_LOG_WARNING,
                "not tuned, as an input has variable axes; declare its usual shape with --shape");
  if (!tuned) return INGOT_OK;
  e->tuning = TUNING_TUNED;
  buffer merged = {0};
  ingot_status status = records_merge(e->records, &e->program, &merged);
  const char *kept = arena_string(&e->memory, merged.data, merged.size);
  buffer_free(&merged);
  PASS(status);
  NEED_MEMORY(e->records = kept);
  return INGOT_OK;
}

static bool has_choice_of_tactics(const program *p) {
  for (int i = 0; i < p->layer_count; i++)
    if (p->layers[i].signature) return true;
  return false;
}

static ingot_status choose_tactics(ingot_engine *e, const ingot_options *options) {
  const tensor *shapes;
  PASS(engine_prepared_shapes(e, &e->memory, &shapes));
  if (shapes && (options->shapes || options->batch)) PASS(try_binding(&e->program, shapes, NULL));
  PASS(records_apply(e->records, &e->program, &e->tuning));
  // Tuning such an engine left no records.
  if (e->from_engine_file && !has_choice_of_tactics(&e->program)) e->tuning = TUNING_TUNED;
  if (options->tune) return tune_and_record(e, shapes, &options->progress);
  // Someone who sweeps batch sizes need not hear of it at each one.
  bool is_expected = options->batch && strstr(e->records, e->program.device->key);
  if (e->tuning == TUNING_STALE)
    log_message(is_expected ? INGOT_LOG_DEBUG : INGOT_LOG_INFO,
                "the engine was tuned for another device, thread count, shape or release, so it "
                "was planned again; `ingot build ENGINE -o NEW` tunes it here");
  return INGOT_OK;
}

static ingot_status plan_ahead(ingot_engine *e, const progress *report) {
  bool can_improve = false;
  for (int i = 0; i < e->program.layer_count; i++)
    can_improve |= e->program.layers[i].layer.kernel->improve != NULL;
  const tensor *shapes = NULL;
  if (can_improve) PASS(engine_prepared_shapes(e, &e->memory, &shapes));
  ingot_status status = shapes ? try_binding(&e->program, shapes, report) : INGOT_OK;
  if (!status || ingot_status_code(status) != INGOT_INVALID_ARGUMENT) return status;
  ingot_status_free(status);  // Nobody declared this shape, and runs may bring others.
  return INGOT_OK;
}

ingot_status engine_build(ingot_engine *e, const ingot_options *options, accelerator *a) {
  PASS(settle_optimization(e, options));
  PASS(open_device(e, options, a));
  PASS(engine_declare_shapes(e, options));
  PASS(engine_adapt_ends(e, options));
  PASS(compile(e, options));
  PASS(describe_ends(e));
  PASS(program_pack_untuned(&e->program, &options->progress));
  PASS(choose_tactics(e, options));
  PASS(program_pack(&e->program, &options->progress));
  return plan_ahead(e, &options->progress);
}

ingot_status engine_compile_beside(ingot_engine *e, const ingot_engine *base, bool in_float32) {
  static const ingot_options defaults;
  const device *d = base->family.budget.device;
  e->optimized = base->optimized;
  e->precision = in_float32 ? "fp32" : base->precision;
  e->records = "";
  PASS(
      start_family(e, d->accelerator, d->threads, in_float32 ? FLOATS_FP32 : d->floats, &defaults));
  PASS(create_program(e));
  PASS(describe_ends(e));
  PASS(program_pack_untuned(&e->program, &defaults.progress));
  return program_pack(&e->program, &defaults.progress);
}
