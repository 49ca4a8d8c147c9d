// ONNX Runtime's normalisations that first add a residual, or embeddings.
#include "ops/attention/heads.h"
#include "ops/network/norms.h"

enum { MEAN = 1, INVERSE_DEVIATION, SKIP_SUM };

static float epsilon_of(const node *n) { return attr_float(n, "epsilon", 1e-12F); }

// The bias goes first, so that both sums fold into the product that made the input.
static value *skip_sum(patch *p, const node *n, value *bias) {
  value *sum = EMIT(p, add, bias ? EMIT(p, add, n->in[0], bias) : n->in[0], n->in[1]);
  replace_output(p, SKIP_SUM, sum, sum);
  return sum;
}

static ingot_status skip_norm_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  value *results[3] = {0};
  int count = node_output(n, MEAN) || node_output(n, INVERSE_DEVIATION) ? 3 : 1;
  patch_node_outputs(p, &op_layer_normalization,
                     VALUES(skip_sum(p, n, node_input(n, 4)), n->in[2], node_input(n, 3)),
                     ATTRS(FLOAT_ATTR("epsilon", epsilon_of(n))), results, count);
  while (count--) patch_replace(p, node_output(n, count), results[count]);
  return INGOT_OK;
}

static ingot_status skip_rms_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  if (node_output(n, MEAN)) return fail(INGOT_UNSUPPORTED, "Ingot lacks its output 'mean'");
  value *inverse = NULL, *sum = skip_sum(p, n, node_input(n, 3));
  value *y = emit_rms_norm(p, sum, n->in[2], -1, epsilon_of(n), &inverse);
  replace_output(p, INVERSE_DEVIATION, inverse, inverse);
  patch_replace(p, n->out[0], y);
  return INGOT_OK;
}

#define SKIPS                                                                                 \
  MICROSOFT_DOMAIN, .since = 1, .min_inputs = 3, .max_outputs = 4, .attributes = "epsilon:f", \
                    .types = FLOAT_TYPES

const op op_ms_skip_layer_normalization = {"SkipLayerNormalization", SKIPS, .max_inputs = 5,
                                           .import = skip_norm_import};
const op op_ms_skip_simplified_layer_normalization = {"SkipSimplifiedLayerNormalization", SKIPS,
                                                      .notes = "No output `mean`.", .max_inputs = 4,
                                                      .import = skip_rms_import};

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };

static value *word_counts(patch *p, value *ids, value *mask) {
  if (!mask) return EMIT(p, expand, patch_scalar(p, INGOT_INT32, 0), emit_lengths(p, ids, 0, 1));
  value *is_word = emit_cast(p, EMIT(p, equal, mask, emit_number(p, mask, 1)), INGOT_INT32);
  return patch_node(p, &op_reduce_sum, VALUES(is_word, INTS(p, 1)), ATTRS(INT_ATTR("keepdims", 0)));
}

static ingot_status embed_norm_import(node *n, int opset, patch *p) {
  PASS(check_before_replacing(n));
  PASS(check_output_count(n));
  REQUIRE(node_input(n, WORDS) && node_input(n, POSITIONS) && node_input(n, GAMMA),
          "it needs 'word_embedding', 'position_embedding' and 'gamma'");
  REQUIRE(!node_input(n, SEGMENT_IDS) == !node_input(n, SEGMENTS),
          "it needs both 'segment_ids' and 'segment_embedding', or neither");
  PASS(check_rank(input_fact(n, WORD_IDS), 2, "input_ids"));
  value *ids = emit_with_rank(p, n->in[WORD_IDS], 2), *places = node_input(n, POSITION_IDS);
  if (!places) places = emit_places(p, emit_length(p, ids, 1));
  value *sum = EMIT(p, add, emit_gather(p, n->in[WORDS], ids, 0),
                    emit_gather(p, n->in[POSITIONS], places, 0));
  if (node_input(n, SEGMENTS))
    sum = EMIT(p, add, sum, emit_gather(p, n->in[SEGMENTS], n->in[SEGMENT_IDS], 0));
  if (node_output(n, 1)) patch_replace(p, n->out[1], word_counts(p, ids, node_input(n, MASK)));
  replace_output(p, 2, sum, sum);
  patch_replace(
      p, n->out[0],
      patch_node(p, &op_layer_normalization, VALUES(sum, n->in[GAMMA], node_input(n, BETA)),
                 ATTRS(FLOAT_ATTR("epsilon", epsilon_of(n)))));
  return INGOT_OK;
}

const op op_ms_embed_layer_normalization = {
    "EmbedLayerNormalization",
    MICROSOFT_DOMAIN,
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 9,
    .max_outputs = 3,
    .attributes = "epsilon:f mask_index_type:i",
    .types = INDEX_TYPES,
    .import = embed_norm_import,
};
