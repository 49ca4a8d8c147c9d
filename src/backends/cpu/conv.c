// Convolution as a sum of matrix products over the filter's taps, on channels-last data.
#include "backends/cpu/conv.h"

#include <string.h>

#include "backends/cpu/conv_rows.h"
#include "backends/cpu/panels.h"
#include "ops/banded.h"
#include "ops/ops.h"

bool is_constant_conv(const node *n) {
  return (n->op == &op_conv || n->op == &op_fused_conv || n->op == &op_gated_conv) &&
         is_float32_node(n) && n->in[1]->constant && tensor_count(conv_weights(n)) &&
         (!node_input(n, FUSED_BIAS) || n->in[FUSED_BIAS]->constant);
}

window conv_window(const node *n, const tensor *in, const tensor *out) {
  window w = window_of(n, in, conv_weights(n), out);
  return window_in_3d(&w);
}

static int conv_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list) {
  window w = conv_window(l->node, in, out);
  product_size size = conv_product_size(l->node, &w, out);
  bool winograd_is_best = false;
  int count = is_stem(l->node, &w) ? 0 : winograd_tactics(l, in, out, list, &winograd_is_best);
  tactic direct[MAX_TACTICS];
  int direct_count = is_stem(l->node, &w) ? product_tactics(l, &size, "stem", direct)
                                          : product_tactics_or_pairs(l, &size, "direct", direct);
  if (winograd_is_best) {
    list[count] = direct[0];
    return count + 1;
  }
  count = (int)min_i64(count, 2);
  memmove(list + direct_count, list, (size_t)count * sizeof *list);
  memcpy(list, direct, (size_t)direct_count * sizeof *list);
  return count + direct_count;
}

static void conv_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                         layout *out_layouts) {
  channels_last_layouts(l, in, out, in_layouts, out_layouts);
  window w = conv_window(l->node, in, out);
  if (is_stem(l->node, &w) && !is_winograd(&l->tactic)) in_layouts[0].kind = LAYOUT_ANY;
  if (node_input(l->node, CONV_GATE)) in_layouts[CONV_GATE] = layout_lanes(4, 1);
}

typedef struct {
  product_plan product;
  conv_rows rows;
  int64_t panel_floats, group_floats;
  size_t paired_start, gated_start;  // In the scratch.
  bool gates_weights;
  epilogue epilogue;
} conv_params;

ingot_status conv_bind_parts(step *s, int64_t most_pixels, arena *memory) {
  conv_params *p = s->params = ARENA_NEW(memory, conv_params, 1);
  NEED_MEMORY(p);
  window w = conv_window(s->layer.node, s->in, s->out);
  product_size size = conv_product_size(s->layer.node, &w, s->out);
  p->product = product_plan_for(&s->layer, &size);
  if (most_pixels) p->product.max_rows = round_up(most_pixels, MAX_TILE_ROWS);
  p->panel_floats = conv_panel_floats(&s->layer);
  p->group_floats = conv_group_floats(&s->layer);
  p->epilogue = bind_epilogue(s, conv_bias(&s->layer), 1);
  PASS(conv_rows_bind(s, &p->product, memory, &p->rows));
  p->paired_start = add_scratch(s, product_paired_bytes(&p->product));
  if (node_input(s->layer.node, CONV_GATE)) {
    // With many pixels it is less work to scale the weights. In a batch, a sample's last bits would
    // then depend on its place.
    const product_plan *plan = &p->product;
    p->gates_weights = s->in->shape[0] == 1 && !plan->is_paired && !plan->prefetch_weights &&
                       plan->max_rows > size.n;
    const int64_t floats =
        p->gates_weights ? p->panel_floats : MAX_TILE_ROWS * odd_lines(plan->block_k);
    p->gated_start = add_scratch(s, (size_t)floats * sizeof(float));
  }
  return INGOT_OK;
}

static ingot_status conv_bind(step *s, arena *memory) {
  return is_winograd(&s->layer.tactic) ? winograd_bind(s, memory) : conv_bind_parts(s, 0, memory);
}

static void scale_weights(const microkernels *mk, const product_size *size, const float *weights,
                          const float *gate, float *to) {
  for (int64_t column = 0; column < size->n; column += mk->nr) {
    const int64_t width = min_i64(mk->nr, padded_columns(mk, size->n - column));
    mk->map(&(map_args){MAP_MUL, .rows = size->k, .length = width, .a = weights + column * size->k,
                        .b = gate, .out = to + column * size->k, .a_step = 1, .out_step = 1,
                        .a_pitch = width, .b_pitch = 1, .out_pitch = width});
  }
}

// `first_pixel` is that of the task's product, counted over all samples.
static void compute(const step *s, const product_task *t, int64_t first_pixel, int64_t group,
                    float *out, int64_t pitch, char *scratch) {
  const conv_params *p = s->params;
  const microkernels *mk = microkernels_of(&s->layer);
  const int64_t columns = p->product.size.n;
  product_operands o = {(void *)scratch,
                        conv_rows_list(&p->rows, s, &p->product, t, 0, scratch),
                        (const float *)s->layer.packed + group * p->group_floats,
                        out,
                        pitch,
                        epilogue_at(current_epilogue(s, p->epilogue), first_pixel, group * columns),
                        p->rows.padding,
                        .paired_rows = scratch + p->paired_start};
  o.epilogue.bias = p->epilogue.bias + group * padded_columns(mk, columns);
  o.pairing = o.weights + p->panel_floats;
  if (p->gated_start && !p->gates_weights)
    o.gates = (row_gates){s->in[CONV_GATE].data, lane_pitch(&s->in[CONV_GATE], 1),
                          tensor_span(s->in, 2, 4), (float *)(scratch + p->gated_start)};
  if (p->gates_weights) {
    float *scaled = (float *)(scratch + p->gated_start);
    scale_weights(mk, &p->product.size, o.weights, s->in[CONV_GATE].data, scaled);
    o.weights = scaled;
  }
  product_run(&p->product, mk, t, &o);
}

void conv_compute_part(const step *s, product_task part, float *out, int64_t pitch, void *scratch) {
  const conv_params *p = s->params;
  if (!p->rows.is_stem) {
    part.first_row += part.repeat * tensor_span(s->out, 2, s->out->rank);
    part.repeat = 0;
  }
  compute(s, &part, 0, 0, out, pitch, scratch);
}

static void conv_task(const step *s, const product_task *t, void *scratch) {
  const conv_params *p = s->params;
  const product_size *size = &p->product.size;
  const int64_t group = p->rows.is_stem ? 0 : t->repeat,
                first_pixel = p->rows.is_stem ? t->repeat * size->m : 0,
                pitch = lane_pitch(s->out, 1);
  float *out = (float *)s->out->data + (first_pixel + t->first_row) * pitch + group * size->n +
               t->first_column;
  compute(s, t, first_pixel, group, out, pitch, scratch);
}

static ingot_status conv_run(const step *s, const run_env *env) {
  if (is_winograd(&s->layer.tactic))
    winograd_run(s, env);
  else
    run_product(s, env, &((const conv_params *)s->params)->product, conv_task);
  return INGOT_OK;
}

const kernel conv_kernel = {"conv",
                            is_constant_conv,
                            conv_tactics,
                            .packed_inputs = INPUT_BIT(1) | INPUT_BIT(FUSED_BIAS),
                            .packed_bytes = conv_packed_bytes,
                            .pack = conv_pack,
                            .layouts = conv_layouts,
                            .bind = conv_bind,
                            .run = conv_run};
