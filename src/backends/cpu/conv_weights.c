// Packs a convolution's weights: each group's panels, then each group's bias.
#include "backends/cpu/conv.h"
#include "backends/cpu/pairing.h"
#include "backends/cpu/panels.h"

product_size conv_filter_size(const node *n) {
  const tensor *w = conv_weights(n);
  int64_t groups = attr_int(n, "group", 1);
  return (product_size){groups, 0, w->shape[0] / groups, w->shape[1], tensor_span(w, 2, w->rank)};
}

static int64_t packed_taps(const layer *l, const product_size *size) {
  return l->tactic.form == FORM_WINOGRAD_4   ? 36
         : l->tactic.form == FORM_WINOGRAD_2 ? 16
                                             : size->taps;
}

int64_t conv_panel_floats(const layer *l) {
  product_size size = conv_filter_size(l->node);
  return packed_taps(l, &size) * size.k * padded_columns(microkernels_of(l), size.n);
}

int64_t conv_group_floats(const layer *l) {
  product_size size = conv_filter_size(l->node);
  return conv_panel_floats(l) + pairing_floats(l, &size);
}

const float *conv_bias(const layer *l) {
  product_size size = conv_filter_size(l->node);
  return (const float *)l->packed + size.repeats * conv_group_floats(l);
}

size_t conv_packed_bytes(const layer *l) {
  product_size size = conv_filter_size(l->node);
  return (size_t)(size.repeats *
                  (conv_group_floats(l) + padded_columns(microkernels_of(l), size.n))) *
         sizeof(float);
}

static ingot_status pack_transformed(const layer *l, constant_stream *stream, matrix_source all,
                                     float *to) {
  const microkernels *mk = microkernels_of(l);
  product_size size = conv_filter_size(l->node);
  block plain = {0};
  ingot_status status = block_reserve(&plain, (size_t)(all.taps * all.k * mk->nr) * sizeof(float));
  for (int64_t column = 0; !status && column < all.columns; column += mk->nr) {
    matrix_source panel = all;
    panel.columns = min_i64(mk->nr, all.columns - column);
    status = pack_stream(mk, stream, panel, plain.data);
    winograd_transform_panel(l, plain.data, all.k * padded_columns(mk, panel.columns),
                             to + column * packed_taps(l, &size) * all.k);
  }
  block_free(&plain);
  return status;
}

ingot_status conv_pack(const layer *l, void *packed, block *spare) {
  product_size size = conv_filter_size(l->node);
  constant_stream stream = {l->node->in[1]->constant, spare};
  matrix_source group = {NULL, size.taps, size.k, size.n, 1, size.taps, size.taps * size.k};
  float *to = packed;
  const bool is_transformed =
      l->tactic.form == FORM_WINOGRAD_2 || l->tactic.form == FORM_WINOGRAD_4;
  for (int64_t g = 0; g < size.repeats; g++, to += conv_group_floats(l)) {
    PASS(is_transformed ? pack_transformed(l, &stream, group, to)
                        : pack_stream(microkernels_of(l), &stream, group, to));
    pairing_pack(l, &size, to, to + conv_panel_floats(l));
  }
  return pack_bias(l, size.repeats, size.n, spare, to);
}
