// CumSum and CumProd.
#include "backends/gpu/generator/move.h"
#include "backends/gpu/generator/running_total_arguments.h"
#include "ops/arguments.h"
#include "ops/ops.h"

GPU_TEXT(running_total_arguments);
GPU_TEXT(running_total);

typedef struct {
  running_total_arguments arguments;
  int64_t groups;
} bound_total;

static bool total_accepts(const node *n) {
  if (n->op != &op_cum_sum && n->op != &op_cum_prod) return false;
  ingot_dtype dtype = n->in[0]->fact.type.dtype;
  return dtype == INGOT_FLOAT32 || !is_float(dtype);
}

static bool total_may_fault(const node *n) { return !n->in[1]->constant; }

static ingot_status total_compile(layer *l) {
  const node *n = l->node;
  ingot_dtype dtype = n->in[0]->fact.type.dtype;
  buffer code = {0};
  if (is_float(dtype)) {
    buffer_printf(&code, "#define NUMBER float\n");
    source_float_operand(&code, "X", n->in[0]);
    source_float_operand(&code, "Y", n->out[0]);
  } else {
    // Signed integers wrap to the same bits.
    buffer_printf(&code,
                  "#define NUMBER u%zu\n#define X_TYPE NUMBER\n#define Y_TYPE NUMBER\n"
                  "#define X_LOAD(p) *(p)\n#define Y_STORE(p, x) *(p) = (x)\n",
                  8 * ingot_dtype_size(dtype));
  }
  return compile_over_space(
      l, &code, (const char *[]){gpu_text_running_total_arguments, gpu_text_running_total, NULL});
}

static ingot_status total_bind(step *s, arena *memory) {
  const node *n = s->layer.node;
  const tensor *x = s->in;
  bound_total *b = s->params = ARENA_NEW(memory, bound_total, 1);
  NEED_MEMORY(b);
  b->arguments = (running_total_arguments){.rank = x->rank,
                                           .axis_size = (int)ingot_dtype_size(s->in[1].dtype),
                                           .is_product = n->op == &op_cum_prod,
                                           .is_exclusive = attr_int(n, "exclusive", 0) != 0,
                                           .is_reversed = attr_int(n, "reverse", 0) != 0};
  b->groups = 1;
  double named;
  bool is_settled = value_scalar(n->in[1], &named);
  for (int axis = 0; axis < x->rank; axis++) {
    int64_t length = x->shape[axis], inner = tensor_span(x, axis + 1, x->rank);
    int64_t lanes = tensor_count(x) / length;
    int team_shift = inner >= WARP ? 0 : shift_to_reach(length, GROUP_THREADS);
    b->arguments.plans[axis] = (lane_plan){(int)lanes, (int)length, (int)inner, team_shift};
    if (!is_settled || axis == axis_from_front((int64_t)named, x->rank))
      b->groups = max_i64(b->groups, ceil_div(lanes, GROUP_THREADS >> team_shift));
  }
  return INGOT_OK;
}

static ingot_status total_run(const step *s, const run_env *env) {
  const bound_total *b = s->params;
  running_total_arguments a = b->arguments;
  a.step = s->number;
  launch l = {{b->groups, 1, 1},
              GROUP_THREADS,
              4,
              {s->out->data, s->in->data, s->in[1].data, env->fault},
              &a,
              sizeof a};
  return queue_launch(env->queue, s->layer.compiled, &l);
}

const kernel gpu_running_total_kernel = {
    "running_total",    total_accepts,    .compile = total_compile, .may_fault = total_may_fault,
    .bind = total_bind, .run = total_run,
};
