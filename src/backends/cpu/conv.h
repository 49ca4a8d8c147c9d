// What the ways of computing a convolution share.
#pragma once

#include "backends/cpu/product.h"
#include "ops/window.h"

// A float32 Conv, FusedConv or GatedConv with constant weights and bias.
bool is_constant_conv(const node *n);
static inline const tensor *conv_weights(const node *n) { return &n->in[1]->constant->tensor; }
// With three spatial axes.
window conv_window(const node *n, const tensor *in, const tensor *out);
// With m left at zero. The groups are the repeats.
product_size conv_filter_size(const node *n);

size_t conv_packed_bytes(const layer *l);
ingot_status conv_pack(const layer *l, void *packed, block *spare);
// A group's panels, and then what pairing adds.
int64_t conv_panel_floats(const layer *l);
int64_t conv_group_floats(const layer *l);
const float *conv_bias(const layer *l);

// For a BandedConv, which has its own tasks: binds a direct convolution for parts of up to
// `most_pixels` of one sample, and computes one. Its `repeat` is the sample, and `out` takes its
// first pixel and column.
ingot_status conv_bind_parts(step *s, int64_t most_pixels, arena *memory);
void conv_compute_part(const step *s, product_task part, float *out, int64_t pitch, void *scratch);

// Adds Winograd's tactics if the layer can use them, best first. *is_best tells whether that one
// should beat direct convolution.
int winograd_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list,
                     bool *is_best);
bool is_winograd(const tactic *t);
// `plain` is one panel, of `count` floats for each tap.
void winograd_transform_panel(const layer *l, const float *plain, int64_t count, float *to);
ingot_status winograd_bind(step *s, arena *memory);
void winograd_run(const step *s, const run_env *env);
