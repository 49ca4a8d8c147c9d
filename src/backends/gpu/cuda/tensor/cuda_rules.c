// Rewrites for CUDA devices. Each removes nodes, or gives a convolution channels that it leaves be.
#include "backends/gpu/cuda/tensor/tensor_cores.h"
#include "ops/emit.h"
#include "passes/match.h"

// An addition that no product has taken as its residual.
static bool fuse_add_norm(node *n, patch *p) {
  const node *add = sole_producer_if(n->in[0], &op_add);
  if (!add || !norm_fits_a_warp(n) || !type_same_shape(type_of(add->in[0]), type_of(add->in[1])))
    return false;
  patch_replace(
      p, n->out[0],
      patch_node_like(p, &op_add_layer_norm, n,
                      VALUES(add->in[0], n->in[1], node_input(n, 2), add->in[1]), NO_ATTRS));
  return true;
}

const rule cuda_rules[] = {
    RULE(&op_layer_normalization, fuse_add_norm, "additions fused into layer normalisations"),
    {0},
};

// Space to depth: a filter of k taps with stride s becomes one of ceil(k / s) taps with stride 1,
// over blocks of s pixels. Where that would not pay, s is 1 and the convolution keeps its window.
static bool fold_pixels(node *n, patch *p) {
  enum { UNIT = 8, MOST_STEM_CHANNELS = 4, FEWEST_FILTERS = 16 };
  if (!is_plain_convolution(n) || rank_of(n->in[0]) == UNKNOWN_RANK) return false;
  const tensor *w = &n->in[1]->constant->tensor, x = type_tensor(type_of(n->in[0]), NULL);
  if (w->shape[1] % UNIT == 0 || w->shape[0] < FEWEST_FILTERS ||
      !dim_is_known(type_of(n->in[0])->dims[1]))
    return false;
  const window conv = window_of(n, &x, w, &x);
  const int rank = conv.rank;
  bool folds =
      w->shape[1] <= MOST_STEM_CHANNELS && attr_string_is(n, "auto_pad", "NOTSET", "NOTSET");
  for (int i = 0; i < rank; i++) folds &= conv.dilation[i] == 1 && conv.stride[i] <= conv.kernel[i];

  int64_t sides[3], pads[6] = {0}, channels = w->shape[1];
  int64_t more_taps[10] = {0}, more_channels[10] = {0};
  int64_t split[MAX_RANK] = {0, 0}, order[MAX_RANK] = {0, 1}, joined[MAX_RANK] = {0, -1};
  for (int i = 0; i < rank; i++) {
    channels *= split[3 + 2 * i] = sides[i] = folds ? conv.stride[i] : 1;
    split[2 + 2 * i] = joined[2 + i] = ceil_div(conv.kernel[i], sides[i]);
    more_taps[w->rank + 2 + i] = joined[2 + i] * sides[i] - conv.kernel[i];
    order[2 + i] = 3 + 2 * i;
    order[2 + rank + i] = 2 + 2 * i;
    pads[i] = folds ? conv.pad_begin[i] : 0;
    pads[rank + i] = folds ? conv.pad_end[i] + more_taps[w->rank + 2 + i] : 0;
  }
  more_channels[w->rank + 1] = round_up(channels, UNIT) - channels;
  value *weights = EMIT(p, pad, n->in[1], patch_ints(p, more_taps, 2 * w->rank));
  weights = EMIT(p, reshape, weights, patch_ints(p, split, 2 + 2 * rank));
  weights = EMIT(p, reshape, emit_transpose(p, weights, order, 2 + 2 * rank),
                 patch_ints(p, joined, w->rank));
  weights = EMIT(p, pad, weights, patch_ints(p, more_channels, 2 * w->rank));
  value *folded =
      patch_node(p, &op_fold_pixels, VALUES(n->in[0]),
                 ATTRS(INTS_ATTR("strides", sides, rank), INTS_ATTR("pads", pads, 2 * rank),
                       INT_ATTR("channels", round_up(channels, UNIT))));
  const attribute_list plain = ATTRS(INTS_ATTR("strides", ((int64_t[]){1, 1, 1}), rank),
                                     INTS_ATTR("pads", (int64_t[6]){0}, 2 * rank),
                                     INTS_ATTR("kernel_shape", joined + 2, rank));
  patch_replace(p, n->out[0],
                patch_node_like(p, n->op, n,
                                VALUES(folded, weights, node_input(n, FUSED_BIAS),
                                       node_input(n, FUSED_RESIDUAL)),
                                folds ? plain : NO_ATTRS));
  return true;
}

const rule cuda_tensor_core_rules[] = {
    RULE(NULL, fold_pixels, "convolutions' channels padded for tensor cores"),
    {0},
};
