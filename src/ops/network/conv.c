// Convolution over one to three spatial axes.
#include "ops/network/conv.h"
#include "ops/arguments.h"
#include "ops/ops.h"
#include "ops/window.h"

// Summing a tile of outputs together spreads the cost of fetching an element of any type.
enum { TILE_FILTERS = 16, TILE_PLACES = 64 };

typedef struct {
  int64_t image, first_channel;  // Of the input.
  int64_t first_filter, filters, first_place, places;
} tile;

ingot_status convolution_infer(const node *n, const tensor_type *x, const tensor_type *weights,
                               const fact *bias, tensor_type *out) {
  PASS(window_infer(n, x, weights, out));
  int64_t groups = attr_int(n, "group", 1);
  REQUIRE(groups >= 1 && groups <= MAX_ELEMENTS, "'group' cannot be %" PRId64, groups);
  dim filters = out->dims[1] = weights->dims[0];
  REQUIRE(!dim_differs(x->dims[1], dim_mul(weights->dims[1], dim_of(groups))) &&
              (!dim_is_known(filters) || dim_value(filters) % groups == 0),
          "weights of shape %s do not fit an input of shape %s with group=%" PRId64, SHAPE(weights),
          SHAPE(x), groups);
  REQUIRE(!bias || (bias->type.rank == 1 && !dim_differs(bias->type.dims[0], filters)),
          "a bias of shape %s does not fit weights of shape %s", SHAPE(&bias->type),
          SHAPE(weights));
  return INGOT_OK;
}

static ingot_status conv_infer(const node *n, const fact *in, tensor_type *out) {
  return convolution_infer(n, &in[0].type, &in[1].type, OPTIONAL_INPUT(n, in, 2), out);
}

// Where one tap of each window lies within a channel; -1 in the padding.
static void locate_tap(const window *w, int64_t tap, int64_t origins[][3], int64_t count,
                       int64_t *offsets) {
  int64_t shift[3];
  for (int i = 2; i >= 0; tap /= w->kernel[i--]) shift[i] = tap % w->kernel[i] * w->dilation[i];
  for (int64_t place = 0; place < count; place++) {
    int64_t offset = 0;
    for (int i = 0; i < 3 && offset >= 0; i++) {
      int64_t at = origins[place][i] + shift[i];
      offset = at >= 0 && at < w->input[i] ? offset * w->input[i] + at : -1;
    }
    offsets[place] = offset;
  }
}

static void sum_tile(const window *w, const tensor *x, const tensor *weights, const tile *t,
                     double sums[][TILE_PLACES]) {
  int64_t channels = weights->shape[1], taps = tensor_span(weights, 2, weights->rank);
  int64_t plane = tensor_span(x, 2, x->rank), origins[TILE_PLACES][3], offsets[TILE_PLACES];
  for (int64_t i = 0; i < t->places; i++) window_origin(w, t->first_place + i, origins[i]);
  for (int64_t tap = 0; channels && tap < taps; tap++) {
    locate_tap(w, tap, origins, t->places, offsets);
    for (int64_t channel = 0; channel < channels; channel++) {
      int64_t start = (t->image * x->shape[1] + t->first_channel + channel) * plane;
      double values[TILE_PLACES], factors[TILE_FILTERS];
      for (int64_t i = 0; i < t->places; i++)
        values[i] = offsets[i] < 0 ? 0 : tensor_get(x, start + offsets[i]);
      tensor_load(weights, (t->first_filter * channels + channel) * taps + tap, channels * taps,
                  t->filters, factors);
      for (int64_t f = 0; f < t->filters; f++)
        for (int64_t i = 0; i < t->places; i++) sums[f][i] += factors[f] * values[i];
    }
  }
}

// Computes the tile's filters at every place.
static void convolve_filters(const window *w, const tensor *in, const tensor *bias, const tensor *y,
                             tile t) {
  int64_t plane = tensor_span(y, 2, y->rank);
  for (t.first_place = 0; t.first_place < plane; t.first_place += TILE_PLACES) {
    t.places = min_i64(TILE_PLACES, plane - t.first_place);
    double sums[TILE_FILTERS][TILE_PLACES];
    for (int64_t f = 0; f < t.filters; f++) {
      double start = bias ? tensor_get(bias, t.first_filter + f) : 0;
      for (int64_t i = 0; i < t.places; i++) sums[f][i] = start;
    }
    sum_tile(w, &in[0], &in[1], &t, sums);
    for (int64_t f = 0; f < t.filters; f++)
      tensor_store(y, (t.image * y->shape[1] + t.first_filter + f) * plane + t.first_place, 1,
                   t.places, sums[f]);
  }
}

static ingot_status conv_reference(const node *n, const tensor *in, tensor *out) {
  window declared = window_of(n, &in[0], &in[1], out), w = window_in_3d(&declared);
  int64_t filters = out->shape[1], group_filters = filters / attr_int(n, "group", 1);
  for (tile t = {0}; t.image < out->shape[0]; t.image++) {
    for (t.first_filter = 0; t.first_filter < filters; t.first_filter += t.filters) {
      t.first_channel = t.first_filter / group_filters * in[1].shape[1];
      t.filters = min_i64(TILE_FILTERS, group_filters - t.first_filter % group_filters);
      convolve_filters(&w, in, OPTIONAL_INPUT(n, in, 2), out, t);
    }
  }
  return INGOT_OK;
}

static double conv_flops(const node *n, const tensor *in, const tensor *out) {
  return 2 * (double)tensor_count(out) * (double)tensor_span(&in[1], 1, in[1].rank);
}

const op op_conv = {
    "Conv",
    .since = 1,
    .notes = WINDOW_NOTES,
    .min_inputs = 2,
    .max_inputs = 3,
    .attributes = WINDOW_ATTRIBUTES " group:i",
    .types = FLOAT_TYPES,
    .same_type_inputs = ALL_INPUTS,
    .import = window_import,
    .infer = conv_infer,
    .reference = conv_reference,
    .mixes_axis = mixes_all_but_batch,
    .flops = conv_flops,
};
