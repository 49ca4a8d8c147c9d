// Pooling over regions of interest.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"
#include "ops/network/sampling.h"
#include "ops/roi_align.h"
#include "ops/window.h"

#define MAPPING "coordinate_transformation_mode"

static const char *const modes[] = {"avg", "max", NULL};
static const char *const mappings[] = {"half_pixel", "output_half_pixel", NULL};

static double scaled_corner(const node *n, const tensor *rois, int64_t region, int column) {
  double corner = tensor_get(rois, region * rois->strides[0] + column * rois->strides[1]);
  return in_precision(rois, corner * attr_float(n, "spatial_scale", 1));
}

static ingot_status refuse_image(int64_t region, double image, const tensor *x) {
  return fail(INGOT_INVALID_ARGUMENT,
              "region %" PRId64 " names image %g, but the input has shape %s", region, image,
              tensor_shape_text(x).text);
}

static ingot_status check_pictures(const fact *x) {
  PASS(check_rank(x, 4, "X"));
  REQUIRE(!dim_is(type_span(&x->type, 2, 4), 0), "the pictures of shape %s are empty",
          SHAPE(&x->type));
  return INGOT_OK;
}

static ingot_status roi_align_import(node *n, int opset, patch *p) {
  if (opset < 16 && !attr_find(n, MAPPING))
    patch_set_attribute(p, STRING_ATTR(MAPPING, "output_half_pixel"));
  pin_rank(p, 0, 4);
  pin_rank(p, 1, 2);
  pin_rank(p, 2, 1);
  return INGOT_OK;
}

static ingot_status roi_align_infer(const node *n, const fact *in, tensor_type *out) {
  int64_t height, width, ratio = attr_int(n, "sampling_ratio", 0);
  PASS(check_choice(n, "mode", modes));
  PASS(check_choice(n, MAPPING, mappings));
  PASS(count_attribute(n, "output_height", 1, &height));
  PASS(count_attribute(n, "output_width", 1, &width));
  REQUIRE(ratio >= 0, "'sampling_ratio' cannot be %" PRId64, ratio);
  PASS(check_pictures(in));
  PASS(check_rank(&in[1], 2, "rois"));
  dim regions = in[1].type.dims[0];
  PASS(check_shape(&in[1], DIMS(regions, dim_of(4)), "rois"));
  PASS(check_dtype(&in[2], INDEX_TYPES, "batch_indices"));
  PASS(check_shape(&in[2], DIMS(regions), "batch_indices"));
  *out = (tensor_type){out->dtype, 4, {regions, in->type.dims[1], dim_of(height), dim_of(width)}};
  return INGOT_OK;
}

// `column` is where the region's start lies in `rois`: 0 for x, 1 for y.
static roi_axis roi_axis_of(const node *n, const tensor *in, int64_t region, int column) {
  const tensor *rois = &in[1];
  double shift = choice_attribute(n, MAPPING, mappings) == 0 ? 0.5 : 0;
  double start = in_precision(rois, scaled_corner(n, rois, region, column) - shift);
  double end = in_precision(rois, scaled_corner(n, rois, region, column + 2) - shift);
  double extent = in_precision(rois, end - start);
  if (shift == 0 && extent < 1) extent = 1;
  double bins = (double)attr_int(n, column ? "output_height" : "output_width", 1);
  double bin = in_precision(rois, extent / bins);
  int64_t samples = attr_int(n, "sampling_ratio", 0);
  if (!samples) samples = (int64_t)fmin(fmax(ceil(bin), 0), 2.0 * MAX_ROI_SAMPLES);
  return (roi_axis){start, bin, samples, in->shape[3 - column]};
}

ingot_status roi_geometry_of(const node *n, const tensor *in, int64_t region, roi_geometry *g) {
  *g = (roi_geometry){tensor_get_int(&in[2], region * in[2].strides[0]),
                      roi_axis_of(n, in, region, 1), roi_axis_of(n, in, region, 0)};
  if (g->image < 0 || g->image >= in->shape[0]) return refuse_image(region, (double)g->image, in);
  if (mul_saturating(max_i64(g->rows.samples, 1), max_i64(g->columns.samples, 1)) > MAX_ROI_SAMPLES)
    return fail(INGOT_INVALID_ARGUMENT,
                "region %" PRId64 " needs over %" PRId64
                " samples in each bin; check its corners, or set a small 'sampling_ratio'",
                region, MAX_ROI_SAMPLES);
  return INGOT_OK;
}

// Pools one bin in `count` channels, the first of which starts at `start`.
static void pool_bin(const roi_geometry *g, const tensor *x, int64_t start, int64_t count,
                     const int64_t bin[2], bool takes_peak, double *results) {
  int64_t points = g->rows.samples * g->columns.samples;
  double values[CHUNK];
  for (int64_t c = 0; c < count; c++) results[c] = takes_peak && points ? -INFINITY : 0;
  for (int64_t point = 0; point < points; point++) {
    roi_sample row = roi_sample_at(&g->rows, bin[0], point / g->columns.samples);
    roi_sample column = roi_sample_at(&g->columns, bin[1], point % g->columns.samples);
    for (int corner = 0; corner < 4; corner++) {
      double weight = row.weight[corner / 2] * column.weight[corner % 2];
      tensor_load(x, start + row.index[corner / 2] * x->shape[3] + column.index[corner % 2],
                  tensor_span(x, 2, 4), count, values);
      for (int64_t c = 0; c < count; c++)
        results[c] = takes_peak ? real_max(results[c], weight * values[c])
                                : results[c] + weight * values[c] / (double)points;
    }
  }
}

static ingot_status roi_align_reference(const node *n, const tensor *in, tensor *out) {
  bool takes_peak = attr_string_is(n, "mode", "avg", "max");
  int64_t channels = out->shape[1], bins = tensor_span(out, 2, 4);
  double results[CHUNK];
  for (int64_t region = 0; region < out->shape[0]; region++) {
    roi_geometry g;
    PASS(roi_geometry_of(n, in, region, &g));
    for (int64_t first = 0; first < channels; first += CHUNK) {
      int64_t count = min_i64(CHUNK, channels - first);
      for (int64_t bin = 0; bin < bins; bin++) {
        pool_bin(&g, in, (g.image * channels + first) * tensor_span(in, 2, 4), count,
                 (int64_t[]){bin / out->shape[3], bin % out->shape[3]}, takes_peak, results);
        tensor_store(out, (region * channels + first) * bins + bin, bins, count, results);
      }
    }
  }
  return INGOT_OK;
}

const op op_roi_align = {
    "RoiAlign",
    .since = 10,
    .notes =
        "Mode `max` takes the largest weighted corner, as ONNX's cases do. A batch index out "
        "of range, or over 2^22 samples in a bin, fails the run.",
    .min_inputs = 3,
    .max_inputs = 3,
    .attributes =
        MAPPING ":s mode:s output_height:i output_width:i sampling_ratio:i spatial_scale:f",
    .types = FLOAT_TYPES,
    .same_type_inputs = INPUT_BIT(0) | INPUT_BIT(1),
    .import = roi_align_import,
    .traits = OP_HEAVY,
    .infer = roi_align_infer,
    .reference = roi_align_reference,
    .mixes_axis = mixes_every_axis,
};

static ingot_status max_roi_pool_infer(const node *n, const fact *in, tensor_type *out) {
  const int64_t *bins;
  REQUIRE(attr_ints(n, "pooled_shape", &bins) == 2 && min_i64(bins[0], bins[1]) >= 1 &&
              max_i64(bins[0], bins[1]) <= MAX_WINDOW_STEP,
          "'pooled_shape' must hold a height and a width");
  PASS(check_pictures(in));
  PASS(check_rank(&in[1], 2, "rois"));
  dim regions = in[1].type.dims[0];
  PASS(check_shape(&in[1], DIMS(regions, dim_of(5)), "rois"));
  *out =
      (tensor_type){out->dtype, 4, {regions, in->type.dims[1], dim_of(bins[0]), dim_of(bins[1])}};
  return INGOT_OK;
}

typedef struct {
  int64_t first, end;
} span;

// The elements along `axis`, 2 or 3, that one of `bins` covers.
static span bin_span(const node *n, const tensor *in, int64_t region, int axis, int64_t bin,
                     int64_t bins) {
  const tensor *rois = &in[1];
  double start = round(scaled_corner(n, rois, region, 4 - axis));
  double extent = fmax(round(scaled_corner(n, rois, region, 6 - axis)) - start + 1, 1);
  double size = in_precision(rois, extent / (double)bins), length = (double)in->shape[axis];
  double first = start + floor(in_precision(rois, (double)bin * size));
  double end = start + ceil(in_precision(rois, (double)(bin + 1) * size));
  return (span){(int64_t)fmin(fmax(first, 0), length), (int64_t)fmin(fmax(end, 0), length)};
}

static double peak_within(const tensor *x, int64_t plane, span rows, span columns) {
  double peak = rows.first < rows.end && columns.first < columns.end ? -INFINITY : 0;
  for (int64_t i = rows.first; i < rows.end; i++)
    for (int64_t j = columns.first; j < columns.end; j++)
      peak = real_max(peak, tensor_get(x, (plane * x->shape[2] + i) * x->shape[3] + j));
  return peak;
}

static ingot_status max_roi_pool_reference(const node *n, const tensor *in, tensor *out) {
  int64_t channels = out->shape[1], bins = tensor_span(out, 2, 4);
  for (int64_t region = 0; region < out->shape[0]; region++) {
    double image = tensor_get(&in[1], 5 * region);
    if (!(image >= 0 && image < (double)in->shape[0])) return refuse_image(region, image, in);
    for (int64_t bin = 0; bin < bins; bin++) {
      span rows = bin_span(n, in, region, 2, bin / out->shape[3], out->shape[2]);
      span columns = bin_span(n, in, region, 3, bin % out->shape[3], out->shape[3]);
      for (int64_t c = 0; c < channels; c++)
        tensor_set(out, (region * channels + c) * bins + bin,
                   peak_within(in, (int64_t)image * channels + c, rows, columns));
    }
  }
  return INGOT_OK;
}

const op op_max_roi_pool = {
    "MaxRoiPool",
    .since = 1,
    .notes = "A batch index out of range fails the run.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "pooled_shape:I spatial_scale:f",
    .types = FLOAT_TYPES,
    .same_type_inputs = ALL_INPUTS,
    .traits = OP_HEAVY,
    .infer = max_roi_pool_infer,
    .reference = max_roi_pool_reference,
    .mixes_axis = mixes_every_axis,
};
