// Convolutions by cuDNN: it lists engines for a graph, and a plan is made of one or read from disk.
#include <pthread.h>
#include <stdlib.h>

#include "backends/gpu/cuda/interop.h"
#include "backends/gpu/cuda/tensor/cudnn_graph.h"
#include "backends/gpu/cuda/tensor/spare_handles.h"
#include "backends/gpu/kernel_cache.h"
#include "base/log.h"

enum { MOST_ATTEMPTS = 6 };

static const char *loaded_version;

typedef struct {
  dnn_builder graph, engine;  // The plan is among the second's descriptors.
  dnn_descriptor plan;
  bool has_operand[PRODUCT_Y + 1];
} dnn_plan;

static void load_library(void) {
#define LOCATE(name, ...) {"cudnn" #name, offsetof(cudnn_functions, name)},
  static const library_function functions[] = {CUDNN_FUNCTIONS(LOCATE)};
  loaded_version = load_or_warn(NVIDIA_CUDNN, functions, COUNT_OF(functions), &dnn, "convolutions");
}

static const char *dnn_version(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_library);
  return loaded_version;
}

// Its engines that fuse anything at all need tensor cores, and so cannot compute in FP32.
static bool dnn_takes(const library_product *p) {
  bool is_plain_relu = p->activation == ACTIVATION_CLAMP && !dnn_is_capped(p) &&
                       (p->residual_first || !p->residual_dtype);
  bool is_precompiled =
      p->has_bias ? !p->activation || is_plain_relu : !p->activation && !p->residual_dtype;
  bool has_one_type =
      p->y_dtype == p->x_dtype && (!p->residual_dtype || p->residual_dtype == p->x_dtype);
  return has_one_type && dnn_has_activation(p) && (p->floats != FLOATS_FP32 || is_precompiled);
}

static ingot_status create_handle(accelerator *a, device_queue *q, void **state) {
  // cuDNN's manual asks that a first handle be made before threads make theirs at once.
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  dnn_handle handle = spare_handle_take(a, &cudnn_library);
  if (!handle) {
    pthread_mutex_lock(&lock);
    const unsigned result = dnn.Create(&handle);
    pthread_mutex_unlock(&lock);
    PASS(dnn_status(result, "creating", "a handle"));
  }
  ingot_status status =
      q ? dnn_status(dnn.SetStream(handle, cuda_stream(q)), "setting", "its stream") : INGOT_OK;
  if (status)
    spare_handle_keep(a, &cudnn_library, handle);
  else
    *state = handle;
  return status;
}

// The queue's stream is about to go, so the handle must forget it.
static void retire_handle(accelerator *a, void *state) {
  ingot_status refusal = cuda_enter(a);
  if (!refusal) {
    if (!dnn.SetStream(state, NULL)) spare_handle_keep(a, &cudnn_library, state);
    cuda_leave();
  }
  ingot_status_free(refusal);
}

static void dnn_free_plan(void *made) {
  dnn_plan *plan = made;
  ingot_status_free(dnn_finish(&plan->engine));
  ingot_status_free(dnn_finish(&plan->graph));
  free(plan);
}

static int list_engines(dnn_builder *b, dnn_handle handle, const library_product *p,
                        dnn_engine *engines) {
  dnn_descriptor operations[MAX_OPERATIONS];
  const int operation_count = dnn_operations(b, p, operations);
  dnn_descriptor whole =
      DESCRIBE(b, OPERATIONGRAPH,
               SET_LIST(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, operation_count, operations),
               SET(OPERATIONGRAPH_HANDLE, HANDLE, dnn_handle, handle));
  return dnn_list_engines(b, whole, (dnn_setting){0}, p->floats, engines);
}

// `from` is an engine, or a stored plan. On failure the plan is as it was.
static ingot_status try_plan(dnn_plan *plan, dnn_handle handle, dnn_setting from,
                             size_t *workspace_bytes) {
  dnn_builder *b = &plan->engine;
  int64_t bytes = 0;
  plan->plan =
      DESCRIBE(b, EXECUTION_PLAN, SET(EXECUTION_PLAN_HANDLE, HANDLE, dnn_handle, handle), from);
  dnn_get(b, plan->plan, (dnn_setting)SET_LIST(EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, &bytes));
  if (!b->status && (size_t)bytes > MAX_WORKSPACE_BYTES)
    b->status = fail(INGOT_UNSUPPORTED, "it needs a workspace of %" PRId64 " MiB", bytes >> 20);
  if (b->status) return dnn_finish(b);
  *workspace_bytes = (size_t)bytes;
  return INGOT_OK;
}

static bool load_plan(dnn_plan *plan, dnn_handle handle, const buffer *key,
                      size_t *workspace_bytes) {
  buffer stored = {0};
  bool found = kernel_cache_find(key, &stored);
  ingot_status refusal =
      !found ? INGOT_OK
             : try_plan(plan, handle,
                        (dnn_setting)SET_LIST(EXECUTION_PLAN_JSON_REPRESENTATION, CHAR,
                                              (int64_t)stored.size, stored.data),
                        workspace_bytes);
  buffer_free(&stored);
  if (!refusal) return found;
  log_message(INGOT_LOG_INFO, "planning anew, as a cached plan was refused: %s",
              ingot_status_message(refusal));
  ingot_status_free(refusal);
  return false;
}

static void store_plan(const dnn_plan *plan, const buffer *key) {
  dnn_builder b = {0};
  int64_t size = dnn_get(&b, plan->plan,
                         (dnn_setting)SET_LIST(EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, 0, NULL));
  buffer stored = {size > 0 ? calloc((size_t)size + 1, 1) : NULL};
  if (stored.data)
    stored.size = (size_t)dnn_get(
        &b, plan->plan,
        (dnn_setting)SET_LIST(EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, size, stored.data));
  if (stored.size) kernel_cache_store(key, &stored);
  if (b.status)
    log_message(INGOT_LOG_INFO, "a plan was not cached: %s", ingot_status_message(b.status));
  free(stored.data);
  ingot_status_free(dnn_finish(&b));
}

// An engine may still refuse when its kernel is compiled; then the next is tried.
static ingot_status build_plan(dnn_plan *plan, dnn_handle handle, const library_product *p,
                               size_t *workspace_bytes) {
  dnn_engine engines[MOST_ENGINES];
  const int count = list_engines(&plan->graph, handle, p, engines);
  if (!count) return dnn_finish(&plan->graph);
  for (int attempt = 1;; attempt++) {
    const dnn_engine *e = &engines[(p->candidate + attempt - 1) % count];
    ingot_status refusal =
        try_plan(plan, handle, (dnn_setting)SET_PART(EXECUTION_PLAN_ENGINE_CONFIG, e->choice),
                 workspace_bytes);
    if (!refusal) return INGOT_OK;
    refusal = status_wrap(refusal, "engine %" PRId64, e->number);
    if (attempt == min_i64(count, MOST_ATTEMPTS)) return refusal;
    log_message(INGOT_LOG_DEBUG, "%s", ingot_status_message(refusal));
    ingot_status_free(refusal);
  }
}

static ingot_status dnn_make_plan(accelerator *a, void *handle, const library_product *p,
                                  void **made, size_t *workspace_bytes) {
  dnn_plan *plan = malloc(sizeof *plan);
  NEED_MEMORY(plan);
  *plan = (dnn_plan){.has_operand = {true, true, p->has_bias, p->residual_dtype, true}};
  const device_facts *facts = accelerator_facts(a);
  buffer key = {0};
  buffer_printf(&key, "%s\ncuDNN %s\n%s\n%s\n", INGOT_VERSION, loaded_version, facts->name,
                facts->version);
  buffer_append(&key, p, sizeof *p);
  ingot_status status = key.failed ? fail_out_of_memory() : INGOT_OK;
  if (!status && !load_plan(plan, handle, &key, workspace_bytes)) {
    status = build_plan(plan, handle, p, workspace_bytes);
    if (!status) store_plan(plan, &key);
  }
  buffer_free(&key);
  if (status)
    dnn_free_plan(plan);
  else
    *made = plan;
  return status;
}

static ingot_status dnn_run(void *handle, void *made, void *const *pointers, void *stream) {
  const dnn_plan *plan = made;
  int64_t ids[PRODUCT_Y + 1], count = 0;
  void *present[PRODUCT_Y + 1];
  for (int i = 0; i <= PRODUCT_Y; i++) {
    ids[count] = FIRST_TENSOR_ID + i;
    present[count] = pointers[i];
    count += plan->has_operand[i];
  }
  dnn_builder b = {0};
  dnn_descriptor pack =
      DESCRIBE(&b, VARIANT_PACK, SET_LIST(VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, present),
               SET_LIST(VARIANT_PACK_UNIQUE_IDS, INT64, count, ids),
               SET_LIST(VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &pointers[PRODUCT_WORKSPACE]));
  if (!b.status)
    b.status = dnn_status(dnn.BackendExecute(handle, plan->plan, pack), "running", "a plan");
  return dnn_finish(&b);
}

const product_library cudnn_library = {
    "cudnn",       "cuDNN",       dnn_version, dnn_takes, {create_handle, retire_handle},
    dnn_make_plan, dnn_free_plan, dnn_run};
