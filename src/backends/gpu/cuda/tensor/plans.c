// Makes each library plan once, on whichever thread first asks, and keeps it for others.
#include "backends/gpu/cuda/tensor/plans.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/accelerator_state.h"
#include "backends/gpu/cuda/interop.h"
#include "backends/gpu/cuda/libraries.h"
#include "backends/gpu/cuda/tensor/tensor_cores.h"
#include "base/clock.h"
#include "base/log.h"

// Plans that no step uses are kept up to this number, the longest idle going first.
enum { MOST_IDLE_PLANS = 1024 };

const product_library *const product_libraries[] = {&cublaslt_library, &cudnn_library};

struct shared_plan {
  accelerator *owner;
  library_product product;
  pthread_mutex_t lock;  // Held while it is made, and while it is queued.
  atomic_bool is_settled;
  const product_library *library;  // NULL if none would take the product.
  void *made;
  size_t workspace_bytes;
  bool has_run, has_failed;
  int references;
  shared_plan *next;
};

// A plan may go on using the handle that made it, so these are never destroyed.
typedef struct planning_handle {
  accelerator *owner;
  const product_library *library;
  void *handle;
  bool is_busy, was_refused;
  struct planning_handle *next;
} planning_handle;

static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;
static shared_plan *plans;  // The most recently asked for comes first.
static planning_handle *handles;

const char *load_or_warn(nvidia_library which, const library_function *functions, size_t count,
                         void *table, const char *layers) {
  const opened_library *opened;
  ingot_status refusal = nvidia_open(which, &opened);
  if (!refusal) refusal = nvidia_load(which, functions, count, table);
  if (!refusal) return opened->version;
  log_message(INGOT_LOG_WARNING,
              "%s run on Ingot's own kernels, which do not reach the card's full speed: %s", layers,
              ingot_status_message(refusal));
  ingot_status_free(refusal);
  return NULL;
}

static char versions[96];

static void find_versions(void) {
  const char *found[] = {cublaslt_library.version(), cudnn_library.version()};
  snprintf(versions, sizeof versions, "/cublaslt=%s/cudnn=%s", found[0] ? found[0] : "none",
           found[1] ? found[1] : "none");
}

const char *cuda_library_versions(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_versions);
  return versions;
}

// The caller holds the lists' lock.
static shared_plan *find_plan(accelerator *a, const library_product *p) {
  for (shared_plan **link = &plans, *plan; (plan = *link); link = &plan->next) {
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): its floats are copies, never sums.
    if (plan->owner != a || memcmp(&plan->product, p, sizeof *p) != 0) continue;
    *link = plan->next;
    plan->next = plans;
    return plans = plan;
  }
  return NULL;
}

shared_plan *plan_at_hand(accelerator *a, const library_product *p) {
  if (drivers_are_inherited()) return NULL;
  pthread_mutex_lock(&lists_lock);
  shared_plan *plan = find_plan(a, p);
  if (plan && !plan->is_settled) plan = NULL;
  if (plan) plan->references++;
  pthread_mutex_unlock(&lists_lock);
  return plan;
}

// The caller holds the lists' lock.
static bool cannot_start(const accelerator *a, const product_library *library) {
  const planning_handle *h = handles;
  while (h && !(h->was_refused && h->owner == a && h->library == library)) h = h->next;
  return h != NULL;
}

// Consumes the refusal, which is of the library and not of a layer, and so is told once.
static void give_up_on(planning_handle *h, ingot_status refusal) {
  pthread_mutex_lock(&lists_lock);
  const bool is_known = cannot_start(h->owner, h->library);
  h->was_refused = true;
  pthread_mutex_unlock(&lists_lock);
  if (!is_known)
    log_message(
        INGOT_LOG_WARNING,
        "%s %s does not start on %s (%s), so its layers run on slower kernels: %s; run `pip "
        "install --upgrade " CUDA_13_WHEELS
        "`, or with a driver for CUDA 12 or a card "
        "older than Turing, " CUDA_12_WHEELS,
        h->library->title, h->library->version(), h->owner->name, h->owner->facts.version,
        ingot_status_message(refusal));
  ingot_status_free(refusal);
}

// What is borrowed has no handle if the library cannot start.
static ingot_status borrow_handle(accelerator *a, const product_library *library,
                                  planning_handle **borrowed) {
  pthread_mutex_lock(&lists_lock);
  planning_handle *h = handles;
  while (h && (h->is_busy || h->owner != a || h->library != library)) h = h->next;
  if (!h && (h = malloc(sizeof *h))) {
    *h = (planning_handle){a, library, .next = handles};
    handles = h;
  }
  if (h) h->is_busy = true;
  const bool is_hopeless = cannot_start(a, library);
  pthread_mutex_unlock(&lists_lock);
  NEED_MEMORY(*borrowed = h);
  if (h->handle || is_hopeless) return INGOT_OK;
  ingot_status status = library->handles.create(a, NULL, &h->handle);
  if (!status || ingot_status_code(status) == INGOT_OUT_OF_MEMORY) return status;
  give_up_on(h, status);
  return INGOT_OK;
}

static ingot_status plan_with(shared_plan *plan, const product_library *library,
                              const library_product *p) {
  PASS(cuda_enter(plan->owner));
  planning_handle *h = NULL;
  ingot_status status = borrow_handle(plan->owner, library, &h);
  if (!status && h->handle) {
    status = library->plan(plan->owner, h->handle, p, &plan->made, &plan->workspace_bytes);
    if (!status) plan->library = library;
  }
  cuda_leave();
  pthread_mutex_lock(&lists_lock);
  if (h) h->is_busy = false;
  pthread_mutex_unlock(&lists_lock);
  return status;
}

// Consumes the refusal. Libraries often have fewer candidates than the tuner asks for.
static void report_refusal(const layer *l, const library_product *p, const char *doing,
                           ingot_status refusal) {
  log_message(p->candidate ? INGOT_LOG_INFO : INGOT_LOG_WARNING,
              NODE_FORMAT ": tactic %s failed %s, so the next takes over: %s (batch %" PRId64
                          ", %" PRId64 "x%" PRId64 "x%" PRId64 " pixels, %" PRId64
                          " channels to %" PRId64 ", %s)",
              NODE_ARGS(l->node), l->tactic.name, doing, ingot_status_message(refusal), p->batch,
              p->input[0], p->input[1], p->input[2], p->channels, p->filters, l->tactic.precision);
  ingot_status_free(refusal);
}

static ingot_status settle(shared_plan *plan, const layer *l) {
  const double start = monotonic_seconds();
  library_product p = plan->product;
  for (; p.library < LIBRARY_COUNT && !plan->library; p.library++, p.candidate = 0) {
    const product_library *library = product_libraries[p.library];
    if (!library->version() || !library->takes(&p)) continue;
    ingot_status refusal = plan_with(plan, library, &p);
    if (refusal && ingot_status_code(refusal) == INGOT_OUT_OF_MEMORY) return refusal;
    if (refusal) report_refusal(l, &plan->product, "to plan", refusal);
  }
  if (plan->library)
    log_message(INGOT_LOG_DEBUG, "%s planned %s in %.0f ms for " NODE_FORMAT, plan->library->title,
                l->tactic.name, 1e3 * (monotonic_seconds() - start), NODE_ARGS(l->node));
  plan->is_settled = true;
  return INGOT_OK;
}

ingot_status plan_obtain(const layer *l, const library_product *p, shared_plan **obtained) {
  PASS(check_drivers_usable());
  pthread_mutex_lock(&lists_lock);
  shared_plan *plan = find_plan(l->device->accelerator, p);
  if (!plan && (plan = malloc(sizeof *plan))) {
    *plan = (shared_plan){l->device->accelerator, *p, .next = plans};
    pthread_mutex_init(&plan->lock, NULL);
    plans = plan;
  }
  if (plan) plan->references++;
  pthread_mutex_unlock(&lists_lock);
  NEED_MEMORY(plan);
  pthread_mutex_lock(&plan->lock);
  ingot_status status = plan->is_settled ? INGOT_OK : settle(plan, l);
  pthread_mutex_unlock(&plan->lock);
  if (status)
    plan_release(plan);
  else
    *obtained = plan;
  return status;
}

static void free_plan(shared_plan *plan) {
  ingot_status refusal = cuda_enter(plan->owner);
  if (!refusal && plan->library) plan->library->free_plan(plan->made);
  if (!refusal) cuda_leave();
  ingot_status_free(refusal);
  pthread_mutex_destroy(&plan->lock);
  free(plan);
}

void plan_release(shared_plan *plan) {
  if (!plan || drivers_are_inherited()) return;
  pthread_mutex_lock(&lists_lock);
  plan->references--;
  int idle = 0;
  shared_plan **link = &plans;
  while (*link && ((*link)->references || ++idle <= MOST_IDLE_PLANS)) link = &(*link)->next;
  shared_plan *oldest = *link;
  if (oldest) *link = oldest->next;
  pthread_mutex_unlock(&lists_lock);
  if (oldest) free_plan(oldest);
}

size_t plan_workspace_bytes(const shared_plan *plan) { return plan->workspace_bytes; }

// A refusal at the first attempt is of the plan. A later one is of the run, which it fails.
static ingot_status queue_product(shared_plan *plan, const layer *l, device_queue *q,
                                  void *const *pointers, bool *ran) {
  if (plan->has_failed) return INGOT_OK;
  void *handle;
  ingot_status status = queue_attachment(q, &plan->library->handles, &handle);
  if (!status) status = plan->library->run(handle, plan->made, pointers, cuda_stream(q));
  plan->has_run |= *ran = !status;
  if (plan->has_run || ingot_status_code(status) == INGOT_OUT_OF_MEMORY) return status;
  report_refusal(l, &plan->product, "to run", status);
  plan->has_failed = true;
  return INGOT_OK;
}

ingot_status plan_run(shared_plan *plan, const layer *l, device_queue *q,
                      const void *const *addresses, bool *ran) {
  PASS(check_drivers_usable());
  if (!plan->library) return INGOT_OK;
  void *pointers[PRODUCT_POINTERS];
  for (int i = 0; i < PRODUCT_POINTERS; i++) {
    PASS(cuda_pointer(plan->owner, addresses[i], &pointers[i]));
    if ((uintptr_t)pointers[i] % LIBRARY_ALIGNMENT) return INGOT_OK;
  }
  PASS(cuda_enter(plan->owner));
  pthread_mutex_lock(&plan->lock);
  ingot_status status = queue_product(plan, l, q, pointers, ran);
  pthread_mutex_unlock(&plan->lock);
  cuda_leave();
  return status;
}
