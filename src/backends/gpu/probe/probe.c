// Work that reaches an accelerator's ceilings.
#include <string.h>

#include "backends/gpu/gpu.h"
// It builds on the header above.
#include "backends/gpu/probe/probe_arguments.h"

GPU_TEXT(probe);
GPU_TEXT(probe_arguments);

enum { SUMS = 8, GROUPS_PER_UNIT = 16, ROUNDS_PER_EFFORT = 8, VECTOR_BYTES = 16 };

ingot_status gpu_launch_probe(const device *d, const peak_probe *p, const run_env *env,
                              buffer *code, const char *text, double unit, double *work) {
  source_define(code, "THREADS", GROUP_THREADS);
  source_define(code, "SUMS", SUMS);
  source_define(code, "READS", !p->precision);
  buffer_printf(code, "%s%s", gpu_text_probe_arguments, text);
  layer l = {.device = d};
  PASS(gpu_compile(&l, code));

  // With an odd number of groups, each pass gives a group other lines than its own cache holds.
  const int64_t most_groups =
      accelerator_facts(d->accelerator)->compute_units * GROUPS_PER_UNIT - 1;
  const int64_t groups = clamp_i64(p->effort, 1, max_i64(most_groups, 1));
  const int64_t threads = groups * GROUP_THREADS, vectors = (int64_t)p->bytes / VECTOR_BYTES;
  int64_t rounds = ceil_div(p->effort * ROUNDS_PER_EFFORT, groups);
  if (!p->precision) rounds = max_i64(rounds, ceil_div(vectors, threads * SUMS));
  probe_arguments a = {(int)rounds, (int)threads, (int)vectors - 1};
  *work = (double)(threads * rounds) * SUMS * unit;
  launch grid = {{groups, 1, 1}, GROUP_THREADS, 1, {p->memory}, &a, sizeof a};
  return queue_launch(env->queue, l.compiled, &grid);
}

ingot_status gpu_probe(const device *d, const peak_probe *p, const run_env *env, double *work) {
  *work = 0;
  if (p->precision && strcmp(p->precision, "fp32") != 0) return INGOT_OK;
  // A vector is read and written, or takes four multiply-adds.
  return gpu_launch_probe(d, p, env, &(buffer){0}, gpu_text_probe,
                          p->precision ? 8 : 2 * VECTOR_BYTES, work);
}
