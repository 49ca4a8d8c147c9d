// Loading, saving and the life of an engine.
#include "runtime/engine.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "runtime/engine_file.h"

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
  if (!status) status = engine_build(e, options, a);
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
  if (!status) status = engine_build(e, options, a);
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
