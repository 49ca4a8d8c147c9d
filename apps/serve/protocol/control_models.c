// Health, metadata, configuration and statistics.
#include "config/write.h"
#include "protocol/control.h"
#include "protocol/inference.h"
#include "protocol/tensor_text.h"

static const wire_field name_and_version[] = {
    {1, "name", WIRE_TEXT}, {2, "version", WIRE_TEXT}, {0}};

// ---- Health ------------------------------------------------------------------------------------

static const wire_field verdict[] = {{1, "verdict", WIRE_BOOL}, {0}};

static serve_error *give_verdict(exchange *x, bool truth) {
  if (x->call->grpc) answer_truth(x, x->answer, "verdict", truth);
  x->call->says_no = !truth;
  return NULL;
}

static serve_error *answer_live(exchange *x) { return give_verdict(x, true); }
const control live_control = {answer_live, NULL, verdict};

static bool wants_requests(service *s) { return !s->is_draining && repository_is_ready(s->repo); }

static serve_error *answer_ready(exchange *x) {
  return give_verdict(x, wants_requests(x->service));
}
const control ready_control = {answer_ready, NULL, verdict};

static serve_error *answer_grpc_health(exchange *x) {
  enum { SERVING = 1, NOT_SERVING };
  answer_count(x, x->answer, "status", wants_requests(x->service) ? SERVING : NOT_SERVING);
  return NULL;
}
const control grpc_health_control = {answer_grpc_health, NULL,
                                     (const wire_field[]){{1, "status", WIRE_UINT}, {0}}};

static serve_error *answer_model_ready(exchange *x) {
  served_model *model;
  serve_error *error = acquire_model(x->service, x->name, x->version, &model);
  if (!error) served_model_release(model);
  if (error && (!x->call->grpc || error->code == SERVE_INVALID_ARGUMENT)) return error;
  bool is_ready = !error;
  error_free(error);
  return give_verdict(x, is_ready);
}
const control model_ready_control = {answer_model_ready, name_and_version, verdict};

// ---- Metadata ----------------------------------------------------------------------------------

static serve_error *answer_server_metadata(exchange *x) {
  static const char *const extensions[] = {
      "classification",       "sequence",
      "model_repository",     "model_repository(unload_dependents)",
      "schedule_policy",      "model_configuration",
      "system_shared_memory", "cuda_shared_memory",
      "binary_tensor_data",   "parameters",
      "statistics",           "logging"};
  answer_text(x, x->answer, "name", "ingot");
  answer_text(x, x->answer, "version", ingot_version());
  json_object *list = answer_add(x, x->answer, "extensions", json_object_new_array());
  for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++)
    answer_text(x, list, NULL, extensions[i]);
  return NULL;
}
const control server_metadata_control = {
    answer_server_metadata, NULL,
    (const wire_field[]){{1, "name", WIRE_TEXT},
                         {2, "version", WIRE_TEXT},
                         {3, "extensions", WIRE_TEXT, WIRE_LIST},
                         {0}}};

static void describe_tensors(exchange *x, const char *key, config_tensors tensors, bool batches) {
  json_object *list = answer_add(x, x->answer, key, json_object_new_array());
  CONFIG_EACH (tensor, tensors) {
    json_object *entry = answer_add(x, list, NULL, json_object_new_object());
    answer_text(x, entry, "name", tensor->name);
    answer_text(x, entry, "datatype", datatype_name(config_dtype(tensor->data_type)));
    json_object *shape = answer_add(x, entry, "shape", json_object_new_array());
    if (batches) answer_add(x, shape, NULL, json_object_new_int64(-1));
    CONFIG_EACH (dim, tensor->dims) answer_add(x, shape, NULL, json_object_new_int64(*dim));
  }
}

// The version that was asked for, or else all that are ready.
static serve_error *visit_versions(exchange *x, json_object *list,
                                   void (*visit)(exchange *, json_object *, served_model *)) {
  if (x->version.size) {
    served_model *model;
    SERVE_PASS(acquire_model(x->service, x->name, x->version, &model));
    visit(x, list, model);
    served_model_release(model);
    return NULL;
  }
  held_models held = {0};
  serve_error *error = repository_acquire_all(x->service->repo, *x->name ? x->name : NULL, &held);
  for (size_t i = 0; !error && i < held.count; i++) visit(x, list, held.items[i]);
  held_models_release(&held);
  return error;
}

static void list_version(exchange *x, json_object *list, served_model *model) {
  answer_version(x, list, NULL, served_model_version(model));
}

static serve_error *answer_model_metadata(exchange *x) {
  served_model *model;
  SERVE_PASS(acquire_model(x->service, x->name, x->version, &model));
  const model_config *config = served_model_config(model);
  answer_text(x, x->answer, "name", x->name);
  json_object *versions = answer_add(x, x->answer, "versions", json_object_new_array());
  answer_text(x, x->answer, "platform", *config->platform ? config->platform : config->backend);
  describe_tensors(x, "inputs", config->input, config->max_batch_size > 0);
  describe_tensors(x, "outputs", config->output, config->max_batch_size > 0);
  served_model_release(model);
  return visit_versions(x, versions, list_version);
}

static const wire_field tensor_metadata[] = {
    {1, "name", WIRE_TEXT}, {2, "datatype", WIRE_TEXT}, {3, "shape", WIRE_INT, WIRE_LIST}, {0}};
static const wire_field model_metadata[] = {
    {1, "name", WIRE_TEXT},
    {2, "versions", WIRE_TEXT, WIRE_LIST},
    {3, "platform", WIRE_TEXT},
    {4, "inputs", WIRE_MESSAGE, WIRE_LIST, tensor_metadata},
    {5, "outputs", WIRE_MESSAGE, WIRE_LIST, tensor_metadata},
    {0}};
const control model_metadata_control = {answer_model_metadata, name_and_version, model_metadata};

static serve_error *answer_config(exchange *x) {
  served_model *model;
  SERVE_PASS(acquire_model(x->service, x->name, x->version, &model));
  buffer *out = &x->call->reply;
  if (x->call->grpc) {
    size_t opened = pb_open(out, 1);
    config_write_protobuf(served_model_config(model), out);
    pb_close(out, opened);
  } else {
    config_write_json(served_model_config(model), out);
  }
  served_model_release(model);
  return NULL;
}
const control model_config_control = {answer_config, name_and_version};

// ---- Statistics --------------------------------------------------------------------------------

static void add_total(exchange *x, json_object *to, const char *key, duration_total total) {
  json_object *pair = answer_add(x, to, key, json_object_new_object());
  answer_count(x, pair, "count", total.count);
  answer_count(x, pair, "ns", total.ns);
}

static void list_statistics(exchange *x, json_object *list, served_model *model) {
  model_statistics s;
  served_model_statistics(model, &s);
  json_object *entry = answer_add(x, list, NULL, json_object_new_object());
  answer_text(x, entry, "name", served_model_config(model)->name);
  answer_version(x, entry, "version", served_model_version(model));
  answer_count(x, entry, "last_inference", s.last_inference_ms);
  answer_count(x, entry, "inference_count", s.inference_count);
  answer_count(x, entry, "execution_count", s.execution_count);
  json_object *totals = answer_add(x, entry, "inference_stats", json_object_new_object());
  add_total(x, totals, "success", s.success);
  add_total(x, totals, "fail", s.fail);
  add_total(x, totals, "queue", s.queue);
  add_total(x, totals, "compute_input", s.compute_input);
  add_total(x, totals, "compute_infer", s.compute_infer);
  add_total(x, totals, "compute_output", s.compute_output);
  add_total(x, totals, "cache_hit", s.cache_hit);
  add_total(x, totals, "cache_miss", s.cache_miss);
  json_object *batches = answer_add(x, entry, "batch_stats", json_object_new_array());
  for (const batch_statistics *b = s.batches; b < s.batches + s.batch_count; b++) {
    json_object *batch = answer_add(x, batches, NULL, json_object_new_object());
    answer_count(x, batch, "batch_size", b->batch_size);
    add_total(x, batch, "compute_input", b->compute_input);
    add_total(x, batch, "compute_infer", b->compute_infer);
    add_total(x, batch, "compute_output", b->compute_output);
  }
  answer_add(x, entry, "memory_usage", json_object_new_array());
  answer_add(x, entry, "response_stats", json_object_new_object());
}

static serve_error *answer_statistics(exchange *x) {
  json_object *list = answer_add(x, x->answer, "model_stats", json_object_new_array());
  return visit_versions(x, list, list_statistics);
}

static const wire_field total[] = {{1, "count", WIRE_UINT}, {2, "ns", WIRE_UINT}, {0}};
#define TOTAL(number, name) \
  { number, name, WIRE_MESSAGE, WIRE_ONE, total }
static const wire_field request_totals[] = {
    TOTAL(1, "success"),       TOTAL(2, "fail"),          TOTAL(3, "queue"),
    TOTAL(4, "compute_input"), TOTAL(5, "compute_infer"), TOTAL(6, "compute_output"),
    TOTAL(7, "cache_hit"),     TOTAL(8, "cache_miss"),    {0}};
static const wire_field batch_totals[] = {{1, "batch_size", WIRE_UINT},
                                          TOTAL(2, "compute_input"),
                                          TOTAL(3, "compute_infer"),
                                          TOTAL(4, "compute_output"),
                                          {0}};
static const wire_field version_statistics[] = {
    {1, "name", WIRE_TEXT},
    {2, "version", WIRE_TEXT},
    {3, "last_inference", WIRE_UINT},
    {4, "inference_count", WIRE_UINT},
    {5, "execution_count", WIRE_UINT},
    {6, "inference_stats", WIRE_MESSAGE, WIRE_ONE, request_totals},
    {7, "batch_stats", WIRE_MESSAGE, WIRE_LIST, batch_totals},
    {0}};
const control statistics_control = {
    answer_statistics, name_and_version,
    (const wire_field[]){{1, "model_stats", WIRE_MESSAGE, WIRE_LIST, version_statistics}, {0}}};
