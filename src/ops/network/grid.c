// GridSample, and AffineGrid, which makes its grids. A grid lists the last axis's coordinate first.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"
#include "ops/network/sampling.h"
#include "ops/sampling.h"

static const char *const filters[] = {"linear", "nearest", "cubic", NULL};
static const char *const paddings[] = {"zeros", "border", "reflection", NULL};

static ingot_status grid_sample_import(node *n, int opset, patch *p) {
  if (attr_string_is(n, "mode", "", "bilinear")) patch_drop_attribute(p, "mode");
  if (attr_string_is(n, "mode", "", "bicubic"))
    patch_set_attribute(p, STRING_ATTR("mode", "cubic"));
  return INGOT_OK;
}

static ingot_status grid_sample_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type, *grid = &in[1].type;
  PASS(check_choice(n, "mode", filters));
  PASS(check_choice(n, "padding_mode", paddings));
  PASS(check_dtype(&in[1], FLOAT_TYPES, "grid"));
  REQUIRE(x->rank >= 3 && grid->rank == x->rank && !dim_differs(grid->dims[0], x->dims[0]) &&
              !dim_differs(grid->dims[x->rank - 1], dim_of(x->rank - 2)),
          "a grid of shape %s does not fit an input of shape %s", SHAPE(grid), SHAPE(x));
  REQUIRE(!dim_is(type_span(x, 2, x->rank), 0), "the pictures of shape %s are empty", SHAPE(x));
  *out = *x;
  for (int axis = 2; axis < x->rank; axis++) out->dims[axis] = grid->dims[axis - 1];
  return INGOT_OK;
}

// From -1 to 1 across the picture, to a place among its elements.
static double grid_place(const tensor *grid, int64_t at, int64_t length, bool aligns_corners) {
  double shifted = in_precision(grid, tensor_get(grid, at) + 1);
  double scaled = in_precision(grid, shifted * (double)(length - aligns_corners));
  return in_precision(grid, scaled - !aligns_corners) / 2;
}

sampler grid_sampler_of(const node *n) {
  return (sampler){(sample_filter)choice_attribute(n, "mode", filters),
                   (sample_padding)choice_attribute(n, "padding_mode", paddings),
                   attr_int(n, "align_corners", 0)};
}

void grid_taps(sampler s, const tensor *in, int64_t point, axis_taps *taps) {
  for (int rank = in->rank - 2, i = 0; i < rank; i++) {
    int64_t length = in->shape[2 + i], at = (point + 1) * rank - 1 - i;
    taps[i] = taps_at(s, grid_place(&in[1], at, length, s.aligns_corners), length);
  }
}

static ingot_status grid_sample_reference(const node *n, const tensor *in, tensor *out) {
  sampler s = grid_sampler_of(n);
  int64_t channels = in->shape[1], plane = tensor_span(out, 2, out->rank);
  axis_taps taps[MAX_RANK];
  double values[CHUNK];
  for (int64_t point = 0; point < in->shape[0] * plane; point++) {
    grid_taps(s, in, point, taps);
    for (int64_t done = 0; done < channels; done += CHUNK) {
      int64_t first = point / plane * channels + done, count = min_i64(CHUNK, channels - done);
      sample_channels(in, first, count, taps, values);
      tensor_store(out, first * plane + point % plane, plane, count, values);
    }
  }
  return INGOT_OK;
}

static bool grid_sample_mixes_axis(const node *n, int axis) { return axis >= 2; }

const op op_grid_sample = {
    "GridSample",
    .since = 16,
    .notes =
        "Padding applies to each element that a point blends, as in PyTorch. Integers are blended "
        "in `float64` and truncated. No strings.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "align_corners:i mode:s padding_mode:s",
    .types = NUMBER_TYPES | DTYPE_BIT(INGOT_BOOL),
    .import = grid_sample_import,
    .traits = OP_HEAVY,
    .infer = grid_sample_infer,
    .reference = grid_sample_reference,
    .mixes_axis = grid_sample_mixes_axis,
};

static ingot_status affine_grid_infer(const node *n, const fact *in, tensor_type *out) {
  tensor_type picture = {0};
  PASS(shape_of_input(n, in, 1, &picture));
  if (picture.rank == UNKNOWN_RANK) return INGOT_OK;
  REQUIRE(picture.rank == 4 || picture.rank == 5, "'size' has %d elements, but needs 4 or 5",
          picture.rank);
  int rank = picture.rank - 2;
  PASS(check_shape(in, DIMS(picture.dims[0], dim_of(rank), dim_of(rank + 1)), "theta"));
  *out = (tensor_type){out->dtype, picture.rank, {in->type.dims[0]}};
  for (int i = 0; i < rank; i++) out->dims[1 + i] = picture.dims[2 + i];
  out->dims[1 + rank] = dim_of(rank);
  return INGOT_OK;
}

static ingot_status affine_grid_reference(const node *n, const tensor *in, tensor *out) {
  bool aligns_corners = attr_int(n, "align_corners", 0);
  int rank = out->rank - 2;
  for (int64_t point = 0, points = tensor_count(out) / rank; point < points; point++) {
    double place[3];
    int64_t rest = point;
    for (int i = 0; i < rank; rest /= out->shape[rank - i++]) {
      int64_t length = out->shape[rank - i];
      place[i] = (double)(2 * (rest % length) + !aligns_corners) /
                     (double)max_i64(length - aligns_corners, 1) -
                 1;
    }
    for (int row = 0; row < rank; row++) {
      int64_t start = (rest * rank + row) * (rank + 1);
      double sum = tensor_get(in, start + rank);
      for (int i = 0; i < rank; i++) sum += tensor_get(in, start + i) * place[i];
      tensor_set(out, point * rank + row, sum);
    }
  }
  return INGOT_OK;
}

const op op_affine_grid = {
    "AffineGrid",
    .since = 20,
    .notes = "With `align_corners`, the only point of an axis of length 1 is at -1.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "align_corners:i",
    .types = FLOAT_TYPES,
    .shape_inputs = INPUT_BIT(1),
    .infer = affine_grid_infer,
    .reference = affine_grid_reference,
    .mixes_axis = mixes_all_but_batch,
};
