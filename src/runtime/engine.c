// Loading, saving and the life of an engine.
#include "runtime/engine.h"

#include <stdlib.h>
#include <string.h>

#include "base/cores.h"
#include "base/log.h"
#include "passes/passes.h"
#include "runtime/ends.h"
#include "runtime/engine_file.h"
#include "runtime/improver.h"
#include "runtime/precision.h"
#include "runtime/tuner.h"

static const char optimize_key[] = "ingot.optimize";

const char *ingot_version(void) { return INGOT_VERSION; }

// NULL for the CPU.
static ingot_status find_accelerator(const ingot_options *options, accelerator **a) {
  const char *name = options->device ? options->device : cpu_backend.name;
  *a = NULL;
  if (!strcmp(name, "auto")) {
    *a = accelerator_open_best();
    if (*a)
      log_message(INGOT_LOG_INFO, "device auto: using %s (%s)", accelerator_name(*a),
                  accelerator_facts(*a)->name);
    else
      log_message(INGOT_LOG_INFO, "device auto: using the CPU");
  } else if (strcmp(name, cpu_backend.name) != 0) {
    PASS(accelerator_open(name, a));
  }
  return INGOT_OK;
}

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

static ingot_status read_mapped(ingot_engine *e, onnx_input *input) {
  e->records = "";
  e->from_engine_file = is_engine_file(input->file_bytes, input->size);
  if (e->from_engine_file) PASS(engine_file_open(input, &e->memory, &e->records));
  ingot_status status = onnx_read(input, &e->memory, &e->model);
  ingot_status foreign = status && !e->from_engine_file
                             ? onnx_refuse_foreign(input->file_bytes, input->size)
                             : INGOT_OK;
  if (foreign) ingot_status_free(status);
  return foreign ? foreign : status;
}

static ingot_status read_model(ingot_engine *e, const ingot_options *options, bool is_own) {
  onnx_input input = {e->sources,
                      .size = e->sources->size,
                      .is_engine = is_own,
                      .sources = &e->sources,
                      options->outputs,
                      options->overrides,
                      (double)options->memory_limit};
  PASS(source_map(input.file, options->copies_file, &input.file_bytes));
  ingot_status status = read_mapped(e, &input);
  source_unmap(input.file, input.file_bytes);
  return status;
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

static ingot_status build(ingot_engine *e, const ingot_options *options, accelerator *a) {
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

// From `path` if there is one, else from memory.
static ingot_status load(const char *path, const void *data, size_t size,
                         const ingot_options *options, ingot_engine **engine) {
  static const ingot_options defaults;
  if (!engine) return fail(INGOT_INVALID_ARGUMENT, "`engine` is NULL");
  *engine = NULL;
  if (!path && !data) return fail(INGOT_INVALID_ARGUMENT, "the model is NULL");
  ingot_engine *e = calloc(1, sizeof *e);
  NEED_MEMORY(e);
  e->references = 1;
  ingot_status status =
      path ? source_open(&e->sources, path, true) : source_copy(&e->sources, data, size);
  if (!options) options = &defaults;
  accelerator *a = NULL;
  if (!status) status = find_accelerator(options, &a);
  if (!status) status = read_model(e, options, false);
  if (!status) status = build(e, options, a);
  if (!status) {
    *engine = e;
    return INGOT_OK;
  }
  ingot_engine_free(e);
  return path ? status_wrap(status, "loading '%s'", path)
              : status_wrap(status, "loading the model");
}

static ingot_status borrow_model(ingot_engine *e, const model *m) {
  e->model = *m;
  e->model.metadata = (metadata){.texts = {&e->memory}};
  e->records = "";
  for (size_t i = 0; i < m->metadata.count; i++) {
    const char *key = m->metadata.keys[i];
    PASS(metadata_set(&e->model.metadata, key, metadata_get(&m->metadata, key)));
  }
  return INGOT_OK;
}

static ingot_status copy_model(ingot_engine *e, const model *m) {
  buffer proto = {0};
  ingot_status status = onnx_write(m, NULL, &proto);
  if (!status) status = source_copy(&e->sources, proto.data, proto.size);
  buffer_free(&proto);
  PASS(status);
  // The model has already been cut to the options' outputs, and has their overrides.
  PASS(read_model(e, &(ingot_options){.memory_limit = (int64_t)m->graph->allowance->memory_limit},
                  true));
  e->model.node_count = m->node_count;
  return INGOT_OK;
}

typedef ingot_status model_taker(ingot_engine *e, const model *m);

static ingot_status derive(const model *m, model_taker *take, const ingot_options *options,
                           ingot_engine **engine) {
  accelerator *a;
  *engine = NULL;
  PASS(find_accelerator(options, &a));
  ingot_engine *e = calloc(1, sizeof *e);
  NEED_MEMORY(e);
  e->references = 1;
  ingot_status status = take(e, m);
  if (!status) status = build(e, options, a);
  if (status)
    ingot_engine_free(e);
  else
    *engine = e;
  return status;  // NOLINT(clang-analyzer-unix.Malloc): it cannot follow the count of references.
}

ingot_status engine_from_model(const model *m, const ingot_options *options,
                               ingot_engine **engine) {
  return derive(m, borrow_model, options, engine);
}

ingot_status engine_from_copy(const model *m, const ingot_options *options, ingot_engine **engine) {
  return derive(m, copy_model, options, engine);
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

ingot_status ingot_engine_load(const char *path, const ingot_options *options,
                               ingot_engine **engine) {
  return load(path, NULL, 0, options, engine);
}

ingot_status ingot_engine_load_memory(const void *data, size_t size, const ingot_options *options,
                                      ingot_engine **engine) {
  return load(NULL, data, size, options, engine);
}

ingot_status ingot_engine_save(const ingot_engine *engine, const char *path) {
  if (!engine || !path) return fail(INGOT_INVALID_ARGUMENT, "`engine` or `path` is NULL");
  TRY(engine_file_write(path, &engine->model, engine->records), "writing '%s'", path);
  return INGOT_OK;
}

ingot_status ingot_engine_export(const ingot_engine *engine, const char *path) {
  if (!engine || !path) return fail(INGOT_INVALID_ARGUMENT, "`engine` or `path` is NULL");
  TRY(onnx_export(&engine->model, path), "writing '%s'", path);
  return INGOT_OK;
}

void ingot_engine_free(ingot_engine *engine) {
  if (!engine || --engine->references) return;
  program_free(&engine->program);
  device_weights_free(&engine->family.weights);
  source_close_all(engine->sources);
  arena_free(&engine->memory);
  free(engine);
}

size_t ingot_engine_input_count(const ingot_engine *engine) {
  return (size_t)engine->model.graph->input_count;
}

size_t ingot_engine_output_count(const ingot_engine *engine) {
  return (size_t)engine->model.graph->sink->in_count;
}

const ingot_tensor *ingot_engine_input(const ingot_engine *engine, size_t index) {
  return index < ingot_engine_input_count(engine) ? &engine->inputs[index] : NULL;
}

const ingot_tensor *ingot_engine_prepared_input(const ingot_engine *engine, size_t index) {
  return index < ingot_engine_input_count(engine) ? &engine->prepared_inputs[index] : NULL;
}

const ingot_tensor *ingot_engine_output(const ingot_engine *engine, size_t index) {
  return index < ingot_engine_output_count(engine) ? &engine->outputs[index] : NULL;
}

const char *ingot_engine_overridable_input(const ingot_engine *engine, size_t index) {
  return index < engine->model.overridable_count ? engine->model.overridable[index] : NULL;
}
