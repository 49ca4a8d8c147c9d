#include "backends/cpu/cpu.h"

#include "backends/cpu/bands.h"
#include "base/log.h"
#include "ops/fused.h"
#include "passes/passes.h"

// Raise it when a change to the kernels makes older timings misleading.
enum { KERNEL_REVISION = 2 };

ingot_status cpu_open(arena *memory, int threads, float_format floats, const device **opened) {
  cpu_device *cpu = ARENA_NEW(memory, cpu_device, 1);
  NEED_MEMORY(cpu);
  const processor *p = &cpu->processor;
  PASS(processor_detect(&cpu->processor));
  if (floats == FLOATS_BF16 && !p->kernels->bfloat_gemm)
    log_message(INGOT_LOG_WARNING,
                "this processor lacks AVX-512 BF16, so it computes bf16 layers in FP32");
  if (floats != FLOATS_BF16 || !p->kernels->bfloat_gemm) floats = FLOATS_FP32;
  const char *key =
      arena_printf(memory, "cpu/%s/%s/l2=%" PRId64 "K/threads=%d/revision=%d", p->name,
                   p->kernels->name, p->l2_bytes >> 10, threads, KERNEL_REVISION);
  NEED_MEMORY(key);
  cpu->device = (device){&cpu_backend, threads, p->name, p->kernels->name, key, floats};
  *opened = &cpu->device;
  return INGOT_OK;
}

static bool takes_any_layer(const node *n) { return true; }

static ingot_status lower_for_cpu(const device *d, graph *g, rule_tally **tallies) {
  PASS(pass_lower(
      g, &(lowering){takes_any_layer, d->floats == FLOATS_BF16, .takes_result_factors = true},
      tallies));
  PASS(pass_join_formulas(g, tallies));
  return pass_band_layers(g, banding_pays, d, tallies);
}

static const kernel *const kernels[] = {&callback_kernel,
                                        &custom_kernel,
                                        &banded_kernel,
                                        &conv_kernel,
                                        &matmul_kernel,
                                        &batched_matmul_kernel,
                                        &attention_kernel,
                                        &pool_kernel,
                                        &global_pool_kernel,
                                        &resize_kernel,
                                        &interpolate_kernel,
                                        &overlap_kernel,
                                        &roi_align_kernel,
                                        &grid_sample_kernel,
                                        &sum_kernel,
                                        &pad_kernel,
                                        &scatter_kernel,
                                        &recurrent_kernel,
                                        &softmax_kernel,
                                        &layer_norm_kernel,
                                        &elementwise_kernel,
                                        &formula_kernel,
                                        &half_cast_kernel,
                                        &integer_conv_kernel,
                                        &integer_matmul_kernel,
                                        &bfloat_conv_kernel,
                                        &bfloat_matmul_kernel,
                                        &recode_kernel,
                                        &lookup_kernel,
                                        &bfloat_cast_kernel,
                                        &quantize_rows_kernel,
                                        &dynamic_quantize_kernel,
                                        &code_pool_kernel,
                                        &code_global_pool_kernel,
                                        NULL};

static const kernel *choose_kernel(const node *n) { return first_accepting(kernels, n); }

// How wide a group may be depends on the vectors.
static const kernel *choose_for_groups(const device *d, const node *n) {
  return fits_depthwise(&((const cpu_device *)d)->processor, n) ? &depthwise_kernel : NULL;
}

const backend cpu_backend = {"cpu",        lower_for_cpu, choose_kernel,
                             &copy_kernel, cpu_probe,     choose_for_groups};

bool is_float32_of_any_rank(const node *n) {
  if (!node_input(n, 0) || n->in[0]->fact.type.dtype != INGOT_FLOAT32) return false;
  return n->out_count == 1 && n->out[0]->fact.type.dtype == INGOT_FLOAT32;
}

bool is_float32_node(const node *n) {
  for (int i = 0; i < n->in_count; i++)
    if (n->in[i] && input_rank(n, i) == UNKNOWN_RANK) return false;
  return is_float32_of_any_rank(n);
}

typedef struct {
  const step *step;
  const run_env *env;
  rows_fn *rows;
  step_task_fn *task;
  int64_t row_count, task_count;
} step_job;

static void run_stretch(void *job, int64_t task, int member) {
  const step_job *j = job;
  j->rows(j->step, share_start(j->row_count, j->task_count, task),
          share_start(j->row_count, j->task_count, task + 1), scratch_of(j->env, member));
}

void run_rows(const step *s, const run_env *env, rows_fn *rows, int64_t count,
              int64_t work_per_row) {
  // Less than this takes no longer than handing it to another core.
  enum { MIN_TASK_WORK = 12 << 10, TASKS_PER_THREAD = 4 };
  int64_t threads = env->team->size,
          worthwhile = mul_saturating(count, work_per_row) / MIN_TASK_WORK;
  int64_t tasks =
      clamp_i64(min_i64(worthwhile, count), 1, threads > 1 ? threads * TASKS_PER_THREAD : 1);
  if (tasks > threads) tasks -= tasks % threads;
  team_run(env->team, run_stretch, &(step_job){s, env, rows, NULL, count, tasks}, tasks);
}

static void run_task(void *job, int64_t task, int member) {
  const step_job *j = job;
  j->task(j->step, task, scratch_of(j->env, member));
}

void run_tasks(const step *s, const run_env *env, step_task_fn *task, int64_t count) {
  team_run(env->team, run_task, &(step_job){s, env, .task = task}, count);
}

void channels_last_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                           layout *out_layouts) {
  in_layouts[0] = out_layouts[0] = layout_lanes(out->rank, 1);
  if (l->node->op->flops && node_input(l->node, FUSED_RESIDUAL))
    in_layouts[FUSED_RESIDUAL] = out_layouts[0];
}

epilogue bind_epilogue(const step *s, const float *bias, int axis) {
  const node *n = s->layer.node;
  const tensor *residual = OPTIONAL_INPUT(n, s->in, FUSED_RESIDUAL);
  return (epilogue){bias, NULL, residual ? lane_pitch(residual, axis) : 0,
                    fused_residual_comes_first(n), fused_activation(n)};
}

epilogue current_epilogue(const step *s, epilogue bound) {
  if (node_input(s->layer.node, FUSED_RESIDUAL)) bound.residual = s->in[FUSED_RESIDUAL].data;
  return bound;
}
