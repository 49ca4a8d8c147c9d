// What the ways of computing a convolution share.
#pragma once

#include "backends/cpu/product.h"
#include "ops/window.h"

// How a layer's weights are packed: as GEMM panels, or as panels of transformed filters.
enum { FORM_PLAIN, FORM_WINOGRAD_2, FORM_WINOGRAD_4 };

// A float32 Conv or FusedConv with constant weights and bias.
bool is_constant_conv(const node *n);
static inline const tensor *conv_weights(const node *n) { return &n->in[1]->constant->tensor; }
// With three spatial axes.
window conv_window(const node *n, const tensor *in, const tensor *out);
// With m left at zero. The groups are the repeats.
product_size conv_filter_size(const node *n);

size_t conv_packed_bytes(const layer *l);
ingot_status conv_pack(const layer *l, void *packed, block *spare);
int64_t conv_group_floats(const layer *l);
const float *conv_bias(const layer *l);

// Adds Winograd's tactics if the layer can use them, best first. *is_best tells whether that one
// should beat direct convolution.
int winograd_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list,
                     bool *is_best);
bool is_winograd(const tactic *t);
// `plain` is one panel, of `count` floats for each tap.
void winograd_transform_panel(const layer *l, const float *plain, int64_t count, float *to);
ingot_status winograd_bind(step *s, arena *memory);
void winograd_run(const step *s, const run_env *env);
