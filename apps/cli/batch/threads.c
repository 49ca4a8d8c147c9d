#include <stdatomic.h>
#include <stdlib.h>

#include "batch/workers.h"

typedef struct {
  const batch_model *model;
  ledger *ledger;
  atomic_size_t next;
  atomic_bool has_failed;
} shared_work;

static void *work(void *user) {
  shared_work *shared = user;
  scorer s = {shared->model};
  for (size_t i; !shared->has_failed && (i = shared->next++) < shared->ledger->count;) {
    if (shared->ledger->files[i].has_result) continue;
    json_object *entry = scorer_score(&s, shared->ledger->files[i].name);
    if (ledger_take(shared->ledger, entry) != DONE) shared->has_failed = true;
    json_object_put(entry);
  }
  scorer_free(&s);
  return NULL;
}

outcome score_in_threads(const batch_model *model, ledger *l, int64_t workers) {
  shared_work shared = {model, l};
  size_t wanted = (size_t)workers < l->count ? (size_t)workers : l->count, started = 0;
  pthread_t *threads = calloc(wanted, sizeof *threads);
  NEED_MEMORY(threads);
  // Where threads run short, those that there are do it all.
  while (started + 1 < wanted && pthread_create(&threads[started], NULL, work, &shared) == 0)
    started++;
  work(&shared);
  while (started) pthread_join(threads[--started], NULL);
  free(threads);
  return shared.has_failed ? FAILED : DONE;
}
