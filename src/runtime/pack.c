// Reads, checks and packs weights a layer at a time, on every core.
#include <stdlib.h>

#include "runtime/program.h"

typedef struct {
  layer *const *layers;
  size_t count;
  const progress *report;
  atomic_size_t started, done;
  atomic_bool failed;
  struct {
    block spare;
    ingot_status status;
  } members[MAX_THREADS];
} packing;

static void pack_one(void *job, int64_t task, int member) {
  packing *p = job;
  if (p->failed) return;
  // From the last layer back, whichever thread asks: late layers are the largest, and one left to
  // the end would keep the other threads waiting.
  const layer *l = p->layers[p->count - ++p->started];
  ingot_status status = l->kernel->pack(l, (void *)l->packed, &p->members[member].spare);
  if (status) status = status_wrap(status, NODE_FORMAT, NODE_ARGS(l->node));
  size_t done = ++p->done;
  if (!status && member == 0 && done < p->count)
    status = progress_report(p->report, "packing", done, p->count);
  if (!status) return;
  p->members[member].status = status;
  p->failed = true;
}

ingot_status pack_layers(layer *const *layers, size_t count, arena *memory,
                         const progress *report) {
  if (!count) return INGOT_OK;
  for (size_t i = 0; i < count; i++)
    NEED_MEMORY(layers[i]->packed =
                    arena_alloc(memory, layers[i]->kernel->packed_bytes(layers[i]), 1));

  packing job = {layers, count, report};
  int threads = layers[0]->device->threads;
  team crew;
  pool_join(threads);
  team_gather(&crew, threads);
  team_run(&crew, pack_one, &job, (int64_t)count);
  team_release(&crew);
  pool_leave(threads);

  ingot_status status = INGOT_OK;
  for (int m = 0; m < threads; m++) {
    block_free(&job.members[m].spare);
    if (status)
      ingot_status_free(job.members[m].status);
    else
      status = job.members[m].status;
  }
  return status ? status : progress_report(report, "packing", count, count);
}

ingot_status program_pack(program *p, const progress *report) {
  layer **layers = calloc((size_t)p->layer_count + 1, sizeof(layer *));
  NEED_MEMORY(layers);
  size_t count = 0;
  for (int i = 0; i < p->layer_count; i++)
    if (p->layers[i].layer.kernel->pack) layers[count++] = &p->layers[i].layer;
  ingot_status status = pack_layers(layers, count, &p->weights, report);
  free(layers);
  return status;
}

ingot_status program_pack_bodies(program *p, const progress *report) {
  for (program *body = p->bodies; body < p->bodies + p->body_count; body++) {
    PASS(program_pack_bodies(body, report));
    PASS(program_pack(body, report));
  }
  return INGOT_OK;
}
