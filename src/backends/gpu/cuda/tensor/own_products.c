#include "backends/gpu/cuda/tensor/own_products.h"

#include "backends/gpu/cuda/tensor/hopper.h"
#include "backends/gpu/cuda/tensor/product_tiles.h"
// It builds on the headers above.
#include "backends/gpu/cuda/tensor/warp_product_arguments.h"

GPU_TEXT(hopper);
GPU_TEXT(hopper_product);
GPU_TEXT(product_ending);
GPU_TEXT(product_tile);
GPU_TEXT(warp_product);
GPU_TEXT(warp_product_arguments);

// The kernels' operands.
enum { X, WEIGHTS, TERMS, RESIDUAL, Y, X_SCALES, X_ZEROS, EXTRA, OPERAND_COUNT };

// As in hopper_product.gpu.
typedef struct {
  warp_product_arguments product;
  cu_tensor_map x, w;
} hopper_arguments;
_Static_assert(sizeof(hopper_arguments) <= MAX_ARGUMENT_BYTES, "a launch must have room for them");

static bool differs_by_row(const node *n, int input) {
  const value *v = is_integer_product(n) ? node_input(n, input) : NULL;
  return v && !dim_is(type_span(&v->fact.type, 0, v->fact.type.rank), 1);
}

ingot_status own_product_compile(layer *l) {
  const node *n = l->node;
  const product_tile *t = tile_of(&l->tactic);
  const char *precision = l->tactic.precision;
  buffer code = {0};
  source_inputs(&code, n, TEXTS("X"));
  source_float_operand(&code, "EXTRA", n->op == &op_joined_conv ? n->in[EXTRA_INPUT] : NULL);
  source_typed_operand(&code, "W", product_weight_dtype(l));
  source_ending(&code, n, product_weight_dtype(l));
  source_define(&code, "HAS_RESIDUAL", node_input(n, FUSED_RESIDUAL) != NULL);
  source_define(&code, "IS_INTEGER", is_integer_product(n));
  source_define(&code, "SCALES_BY_ROWS", differs_by_row(n, INTEGER_X_SCALE));
  source_define(&code, "ZEROS_BY_ROWS", differs_by_row(n, INTEGER_X_ZERO));
  source_define(&code, "IS_JOINED", n->op == &op_joined_conv);
  source_define(&code, "IS_HEAD", n->op == &op_detector_head);
  source_define(&code, "WINDOW_AXES", !is_windowed(n) ? 0 : n->out[0]->fact.type.rank == 5 ? 3 : 2);
  source_define(&code, "TILE_ROWS", t->rows);
  source_define(&code, "TILE_COLUMNS", t->columns);
  source_define(&code, "SLICE_BYTES", t->slice_bytes);
  source_define(&code, "STAGES", stage_count(l, t));
  source_define(&code, "RESIDENT_GROUPS", t->resident);
  if (t->is_hopper) {
    source_hopper_product(&code, precision, t->columns);
  } else {
    source_define(&code, "WARPS_DOWN", t->warps_down);
    source_define(&code, "WARPS_ACROSS", t->warps_across);
    source_define(&code, "WARPS_DEEP", warps_deep(t));
    if (has_warp_products(l->device, precision))
      buffer_printf(&code, "#define MULTIPLY multiply_%s\n", precision);
  }
  return compile_layer(
      l, &code, t->threads,
      TEXTS(gpu_text_warps, gpu_text_endings, gpu_text_warp_product_arguments,
            gpu_text_product_tile, gpu_text_product_ending, t->is_hopper ? gpu_text_hopper : "",
            t->is_hopper ? gpu_text_hopper_product : gpu_text_warp_product));
}

window product_window(const step *s) {
  if (is_convolution(s->layer.node)) {
    const window declared = window_of(s->layer.node, s->in, &s->in[1], s->out);
    return window_in_3d(&declared);
  }
  const int64_t rows = tensor_span(s->out, 0, s->out->rank - 1);
  return (window){3, {1, rows, 1}, {1, rows, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}};
}

static void describe_codes(const step *s, warp_product_arguments *a, layer_launch *l) {
  const node *n = s->layer.node;
  const coding residual = integer_coding(n, CODED_RESIDUAL),
               result = integer_coding(n, CODED_RESULT);
  l->operands[X_SCALES] = &s->in[INTEGER_X_SCALE];
  l->operands[X_ZEROS] = OPTIONAL_INPUT(n, s->in, INTEGER_X_ZERO);
  double zero = 0;
  const value *zeros = node_input(n, INTEGER_X_ZERO);
  a->known_x_zero = !zeros || value_scalar(zeros, &zero) ? (int)zero : -1;
  a->residual_scale = residual.scale;
  a->residual_zero = residual.scale ? (float)residual.zero : 0;
  a->y_inverse_scale = inverse_scale(result);
  a->y_zero = (float)result.zero;
}

static ingot_status describe_second_input(const step *s, warp_product_arguments *a,
                                          layer_launch *l) {
  const tensor *second = l->operands[EXTRA] = &s->in[EXTRA_INPUT];
  const int64_t *strides, *repeats;
  attr_ints(s->layer.node, "second_strides", &strides);
  attr_ints(s->layer.node, "second_repeats", &repeats);
  a->x_depth = (int)s->in->shape[1];
  a->second_pitch = (int)lane_pitch(second, 1);
  a->vectors |= has_wide_vectors(second, 1) << EXTRA;
  for (int i = 0; i < 2; i++) a->repeats[i] = divisor_of(repeats[i]);
  const window w = {3,
                    {1, second->shape[2], second->shape[3]},
                    {1, s->out->shape[2], s->out->shape[3]},
                    {1, 1, 1},
                    {1, strides[0], strides[1]},
                    {1, 1, 1}};
  return window_steps_of(&w, &a->window);
}

static void describe_head(const step *s, warp_product_arguments *a, layer_launch *l) {
  const tensor *curves = l->operands[EXTRA] = &s->in[EXTRA_INPUT];
  a->entries = divisor_of(s->out->shape[2]);
  a->pixels = divisor_of(tensor_span(s->in, 2, 4));
  a->curved_entries = (int)curves->shape[curves->rank - 1];
  a->curves_pitch = (int)curves->strides[0];
  a->y_sample_step = step_along(s->out, 0);
  a->y_pitch = step_along(s->out, 1);
  a->y_entry_step = step_along(s->out, 2);
}

static ingot_status describe_operands(const step *s, warp_product_arguments *a, layer_launch *l) {
  const node *n = s->layer.node;
  const weight_shape w = product_shape(n);
  const int axis = column_axis(n, s->out);
  const int64_t unit = 16 / (int64_t)ingot_dtype_size(s->in->dtype);
  a->x_pitch = (int)lane_pitch(s->in, axis);
  a->y_pitch = (int)lane_pitch(s->out, axis);
  if (l->operands[RESIDUAL]) a->residual_pitch = (int)lane_pitch(l->operands[RESIDUAL], axis);
  a->vectors = (w.channels % unit == 0 && a->x_pitch % unit == 0) << X |
               (a->residual_pitch % 8 == 0) << RESIDUAL |
               (w.columns % 8 == 0 && a->y_pitch % 8 == 0) << Y;
  if (is_integer_product(n)) describe_codes(s, a, l);
  if (n->op == &op_detector_head) describe_head(s, a, l);
  if (n->op == &op_joined_conv) return describe_second_input(s, a, l);
  if (!is_windowed(n)) return INGOT_OK;
  const window whole = product_window(s);
  return window_steps_of(&whole, &a->window);
}

ingot_status own_product_bind(step *s, arena *memory) {
  const node *n = s->layer.node;
  const product_grid g = grid_of(&s->layer, &s->layer.tactic, s->out);
  const weight_shape w = product_shape(n);
  const packed_product packed = packed_product_of(&s->layer);
  warp_product_arguments a = {.rows = (int)g.rows,
                              .columns = (int)w.columns,
                              .depth = (int)(w.taps * w.channels),
                              .splits = divisor_of(g.splits),
                              .column_tiles = divisor_of(g.column_tiles),
                              .row_tiles = divisor_of(g.row_tiles),
                              .channels = divisor_of(w.channels),
                              .slices_each = g.slices_each,
                              // So it starts on what the launch before wrote last, which is in L2.
                              .goes_backwards = s->position % 2,
                              .w_pitch = (int)packed.pitch,
                              .terms_pitch = (int)packed.terms_pitch,
                              .epilogue = epilogue_terms_of(n)};
  tensor *parts = ARENA_NEW(memory, tensor, 2);
  NEED_MEMORY(parts);
  parts[0] = (tensor){INGOT_UINT8, .data = (char *)s->layer.packed};
  parts[1] = (tensor){INGOT_FLOAT32, .data = (char *)s->layer.packed + packed.terms_offset};
  layer_launch l = {g.groups,
                    g.tile->threads,
                    OPERAND_COUNT,
                    {s->in, &parts[0], &parts[1], OPTIONAL_INPUT(n, s->in, FUSED_RESIDUAL), s->out},
                    &a,
                    sizeof a,
                    .wide_operands = 1 << X | 1 << RESIDUAL | 1 << Y | 1 << EXTRA,
                    .shared_bytes = g.shared_bytes,
                    .cluster = g.splits};
  PASS(describe_operands(s, &a, &l));
  return bind_warp_launch(s, memory, l);
}

// A map holds an address, so it is made for each launch. A graph keeps its own copy.
ingot_status own_product_run(const step *s, const run_env *env) {
  const product_tile *t = tile_of(&s->layer.tactic);
  if (!t->is_hopper) return run_launch(s, env);
  const node *n = s->layer.node;
  accelerator *card = s->layer.device->accelerator;
  layer_launch l = *(const layer_launch *)s->params;
  hopper_arguments all = {*(const warp_product_arguments *)l.arguments};
  warp_product_arguments *a = &all.product;
  const weight_shape w = product_shape(n);
  const ingot_dtype dtype = product_weight_dtype(&s->layer);
  const int64_t size = (int64_t)ingot_dtype_size(dtype), bytes = a->depth * size;
  PASS(map_matrix(card,
                  (byte_matrix){s->layer.packed, w.groups * w.columns, bytes, a->w_pitch * size},
                  t->columns, &all.w));
  a->copies_x_in_bulk = !is_windowed(n) && n->op != &op_joined_conv && w.groups == 1 &&
                        s->in->dtype == dtype && a->x_pitch >= a->depth &&
                        ((uintptr_t)s->in->data | (uintptr_t)(a->x_pitch * size)) % 16 == 0;
  if (a->copies_x_in_bulk)
    PASS(map_matrix(card, (byte_matrix){s->in->data, a->rows, bytes, a->x_pitch * size}, t->rows,
                    &all.x));
  l.arguments = &all;
  l.argument_bytes = sizeof all;
  return queue_layer_launch(s, &l, env);
}
