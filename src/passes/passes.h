// Rewrites that know no device.
#pragma once

#include "passes/rewrite.h"

// Folds constants and recognises spelled-out operators. The result is still standard ONNX, and
// weights that were quantised or had 16 bits are still stored so.
ingot_status pass_simplify(graph *g, rule_tally **tallies);

struct device;

// What a device offers beyond layers of float32.
typedef struct {
  // Whether it runs this IntegerConv or IntegerMatMul, which has no more than a bias yet; the
  // others multiply floats. Unless this is NULL, it must also run the other operators on codes.
  bool (*takes_integers)(const node *layer);
  bool multiplies_bfloats;
  bool takes_result_factors;  // In its integer products.
  // Optional. Whether this layer is faster with a formula as a step after it than as its ending.
  bool (*declines_formula)(const struct device *d, const node *layer);
  const struct device *device;
} lowering;

// Widens 16-bit floats, and makes the operators of ops/fused.h and ops/integer.h.
ingot_status pass_lower(graph *g, const lowering *offers, rule_tally **tallies);
// The operator that is the layer with a bias, a residual and an activation; NULL if it has none.
const op *fused_form_of(const node *n);
// Makes the elementwise nodes that read only a product's result and numbers its activation.
ingot_status pass_end_with_formulas(graph *g, const lowering *offers, rule_tally **tallies);
// Makes a FusedFormula of each group of elementwise nodes that is left.
ingot_status pass_join_formulas(graph *g, rule_tally **tallies);
// Whether a device runs the two nodes as a BandedConv. Each has constant weights and no residual.
typedef bool banding_test(const struct device *d, const node *first, const node *second);
// Makes the operators of ops/banded.h. It must be the last pass.
ingot_status pass_band_layers(graph *g, banding_test *takes, const struct device *d,
                              rule_tally **tallies);
// Computes in float32 what the model computes in 16-bit floats. Inputs, outputs and the model's own
// Casts keep their types.
ingot_status pass_widen(graph *g);
// Stores in `dtype`, which has 16 bits, the layers' large float32 weights that are in its range and
// that no reader keeps in float32.
ingot_status pass_narrow_weights(graph *g, ingot_dtype dtype);
// The same for one input of `reader`, which is the first node that reads it.
ingot_status pass_narrow_constant(node *reader, value *v, ingot_dtype dtype, block *spare);
// Makes the first axis variable in the inputs where it is 1, or names the node that forbids it.
ingot_status pass_free_batch(graph *g);

// Moves into a node's body the constants that it reads from outside, so that they can be packed.
ingot_status pass_embed_constants(node *n, int body_index);
void pass_drop_unread_captures(node *n, int body_index);

extern const rule folding_rules[], reindexing_rules[], weight_rules[], recognition_rules[];
extern const rule gemm_rules[], epilogue_rules[], composite_rules[], expansion_rules[];
