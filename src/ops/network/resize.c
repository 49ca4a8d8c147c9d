// Resize and Upsample: their forms, checks and shapes. The kernel is in resampling.c.
#include <math.h>
#include <string.h>

#include "ops/arguments.h"
#include "ops/emit.h"
#include "ops/network/resampling.h"

#define MAPPING "coordinate_transformation_mode"

typedef enum { STRETCH, NOT_LARGER, NOT_SMALLER } aspect_policy;

// A string attribute and its values, of which the first is the default.
typedef struct {
  const char *attribute, *values[7];
} choice;

static const choice filters = {"mode", {"nearest", "linear", "cubic"}};
static const choice mappings = {MAPPING,
                                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                 "align_corners", "asymmetric", "tf_crop_and_resize"}};
static const choice roundings = {"nearest_mode",
                                 {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}};
static const choice policies = {"keep_aspect_ratio_policy",
                                {"stretch", "not_larger", "not_smaller"}};

static int chosen(const node *n, const choice *c) {
  return choice_attribute(n, c->attribute, c->values);
}

static bool is_empty(const tensor_type *type) {
  return type->rank != UNKNOWN_RANK && dim_is(type_span(type, 0, type->rank), 0);
}

// Opset 11 had no way to skip an input but to leave it empty.
static const fact *given_input(const node *n, const fact *in, int index) {
  return node_input(n, index) && !is_empty(&in[index].type) ? &in[index] : NULL;
}

static bool only_shrinks(const fact *scales) {
  if (!scales->data) return false;
  for (int64_t i = 0; i < dim_value(type_span(&scales->type, 0, scales->type.rank)); i++)
    if (fact_real(scales, i) > 1) return false;
  return true;
}

// Upsample and Resize-10 leave coordinates unsaid. This is how ONNX Runtime reads them.
static ingot_status import_two_input_form(node *n, int opset, patch *p) {
  patch_attribute_to_input(p, "scales", 1);
  if (p->status) return INGOT_OK;
  PASS(check_before_replacing(n));
  REQUIRE(n->in_count == 2 && n->in[1], "at opset %d it takes an input and scales", opset);
  attribute rounding =
      STRING_ATTR("nearest_mode", only_shrinks(&n->in[1]->fact) ? "ceil" : "floor");
  value *y = patch_node_like(p, &op_resize, n, VALUES(n->in[0], NULL, n->in[1]),
                             ATTRS(STRING_ATTR(MAPPING, "asymmetric"), rounding));
  patch_replace(p, n->out[0], y);
  return INGOT_OK;
}

static ingot_status resize_import(node *n, int opset, patch *p) {
  if (opset < 11) return import_two_input_form(n, opset, p);
  for (int i = RESIZE_ROI; i < RESIZE_INPUTS; i++)
    if (node_input(n, i) && is_empty(&n->in[i]->fact.type)) patch_set_input(p, i, NULL);
  if (!attr_string_is(n, MAPPING, "", "tf_half_pixel_for_nn")) return INGOT_OK;
  if (chosen(n, &filters) != NEAREST || chosen(n, &roundings) != ROUND_DOWN)
    return fail(INGOT_UNSUPPORTED,
                "Ingot has tf_half_pixel_for_nn only with mode nearest and nearest_mode floor");
  // Opset 13 dropped this mapping, which is half_pixel plus a half.
  patch_set_attribute(p, STRING_ATTR(MAPPING, "half_pixel"));
  patch_set_attribute(p, STRING_ATTR("nearest_mode", "round_prefer_ceil"));
  return INGOT_OK;
}

static ingot_status resized_axes(const node *n, int rank, int_list *axes) {
  axis_set resized;
  PASS(list_of_attribute(n, "axes", axes));
  if (!axes->count) *axes = list_counting(rank);
  return list_to_axes(axes, rank, &resized);
}

static ingot_status check_list(const fact *f, dtype_set types, int count, const char *what) {
  PASS(check_dtype(f, types, what));
  REQUIRE(!f || (f->type.rank == 1 && !dim_differs(f->type.dims[0], dim_of(count))),
          "'%s' has shape %s, but needs %d elements", what, SHAPE(&f->type), count);
  return INGOT_OK;
}

static ingot_status check_resize(const node *n, const fact *in, int count) {
  const choice *choices[] = {&filters, &mappings, &roundings, &policies};
  for (size_t i = 0; i < COUNT_OF(choices); i++)
    PASS(check_choice(n, choices[i]->attribute, choices[i]->values));
  REQUIRE(dtype_in(in->type.dtype, NUMBER_TYPES) || chosen(n, &filters) == NEAREST,
          "%s elements cannot be interpolated", ingot_dtype_name(in->type.dtype));
  const fact *scales = given_input(n, in, RESIZE_SCALES), *sizes = given_input(n, in, RESIZE_SIZES);
  REQUIRE(!scales != !sizes, "it needs either 'scales' or 'sizes'");
  PASS(check_list(scales, FLOAT_TYPES, count, "scales"));
  PASS(check_list(sizes, INDEX_TYPES, count, "sizes"));
  if (chosen(n, &mappings) != CROP) return INGOT_OK;
  REQUIRE(in->type.dtype != INGOT_STRING, "tf_crop_and_resize cannot fill with strings");
  REQUIRE(given_input(n, in, RESIZE_ROI), "tf_crop_and_resize needs 'roi'");
  return check_list(&in[RESIZE_ROI], FLOAT_TYPES, 2 * count, "roi");
}

// The product is rounded to float32 first, as the scale was: 10 * 0.7F is meant to be 7.
static int64_t scaled_length(int64_t length, double scale) {
  double product = fmin((double)length * scale, 2.0 * MAX_ELEMENTS);
  return (int64_t)(product < 0x1p23 ? (float)product : product);
}

static ingot_status apply_scale(const node *n, double scale, dim *length) {
  REQUIRE(scale > 0 && scale <= (double)MAX_ELEMENTS, "a scale cannot be %g", scale);
  // A whole number of 256ths is exact, so the length can stay symbolic.
  int64_t parts = 1;
  while (parts < 256 && scale * (double)parts != floor(scale * (double)parts)) parts *= 2;
  double whole = scale * (double)parts;
  if (whole == floor(whole))
    *length = dim_floor_div(dim_mul(*length, dim_of((int64_t)whole)), dim_of(parts));
  else
    *length = dim_is_known(*length) ? dim_of(scaled_length(dim_value(*length), scale))
                                    : node_unknown_length(n);
  return INGOT_OK;
}

// The one scale that keeps the aspect ratio. The lengths and sizes are numbers.
static resize_scale common_scale(const node *n, const tensor_type *x, const fact *sizes,
                                 const int_list *axes) {
  resize_scale best = {1, 1};
  for (int i = 0; i < axes->count; i++) {
    resize_scale s = {(double)dim_value(fact_element(sizes, i)),
                      (double)max_i64(dim_value(x->dims[dim_value(axes->at[i])]), 1)};
    bool smaller = s.numerator * best.denominator < best.numerator * s.denominator;
    if (!i || smaller == (chosen(n, &policies) == NOT_LARGER)) best = s;
  }
  return best;
}

static ingot_status apply_sizes(const node *n, const fact *in, const int_list *axes,
                                tensor_type *out) {
  int_list sizes;
  PASS(list_of_input(n, in, RESIZE_SIZES, "sizes", &sizes));
  bool stretches = chosen(n, &policies) == STRETCH, known = sizes.known;
  for (int i = 0; i < axes->count; i++) known &= dim_is_known(out->dims[dim_value(axes->at[i])]);
  for (int i = 0; i < sizes.count; i++)
    REQUIRE(!dim_is_known(sizes.at[i]) || dim_value(sizes.at[i]) >= 0, "a size is negative");
  resize_scale s =
      known ? common_scale(n, &in->type, &in[RESIZE_SIZES], axes) : (resize_scale){1, 1};
  for (int i = 0; i < axes->count; i++) {
    dim *length = &out->dims[dim_value(axes->at[i])];
    if (stretches && sizes.count != UNKNOWN_COUNT)
      *length = sizes.at[i];
    else if (known)
      *length = dim_of((int64_t)fmin((double)dim_value(*length) * s.numerator / s.denominator + 0.5,
                                     2.0 * MAX_ELEMENTS));
    else
      *length = node_unknown_length(n);
  }
  return INGOT_OK;
}

// Some releases of ONNX space the samples by the fractional length, and others by the whole one.
static ingot_status check_corners(const node *n, double scale, dim length) {
  if (chosen(n, &mappings) != ALIGN_CORNERS || chosen(n, &filters) == NEAREST ||
      !dim_is_known(length) || comes_from_constants(n->in[RESIZE_SCALES]))
    return INGOT_OK;
  float scaled = (float)fmin((double)dim_value(length) * scale, 2.0 * MAX_ELEMENTS);
  if (!(scaled > floorf(scaled))) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED,
              "a scale given at run time makes the length %g, and ONNX's releases disagree on what "
              "align_corners means for a fraction; give 'sizes' instead of 'scales'",
              scaled);
}

static ingot_status resize_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type;
  const fact *scales = given_input(n, in, RESIZE_SCALES);
  const fact *sizes = given_input(n, in, RESIZE_SIZES);
  // One of the two may yet turn out to be empty.
  if (scales && sizes && !(type_is_known(&scales->type) && type_is_known(&sizes->type)))
    return set_unknown_lengths(n, x->rank, out);
  int_list axes;
  PASS(resized_axes(n, x->rank, &axes));
  PASS(check_resize(n, in, axes.count));
  *out = *x;
  if (!scales) PASS(apply_sizes(n, in, &axes, out));
  for (int i = 0; scales && i < axes.count; i++) {
    dim *length = &out->dims[dim_value(axes.at[i])];
    if (scales->data) {
      PASS(check_corners(n, fact_real(scales, i), *length));
      PASS(apply_scale(n, fact_real(scales, i), length));
    } else {
      *length = node_unknown_length(n);
    }
  }
  for (int axis = 0; axis < x->rank; axis++)
    REQUIRE(!dim_is(x->dims[axis], 0) || !dim_differs(out->dims[axis], dim_of(0)),
            "the empty shape %s cannot be resized to %s", SHAPE(x), SHAPE(out));
  return INGOT_OK;
}

resize_plan resize_plan_of(const node *n, const tensor *in, const tensor *y) {
  resize_plan plan = {(resize_filter)chosen(n, &filters), (resize_mapping)chosen(n, &mappings),
                      (resize_rounding)chosen(n, &roundings)};
  for (int axis = 0; axis < in->rank; axis++) {
    plan.scales[axis] = (resize_scale){(double)y->shape[axis], (double)in->shape[axis]};
    plan.listed_at[axis] = -1;
  }
  fact facts[RESIZE_INPUTS] = {0};
  for (int i = 0; i < n->in_count; i++) facts[i] = fact_of_tensor(&in[i]);
  const fact *scales = given_input(n, facts, RESIZE_SCALES);
  int_list axes;
  ingot_status_free(resized_axes(n, in->rank, &axes));  // Inference has accepted them.
  plan.listed = axes.count;
  for (int i = 0; i < axes.count; i++) {
    int64_t axis = dim_value(axes.at[i]);
    plan.listed_at[axis] = i;
    if (scales)
      plan.scales[axis] = (resize_scale){fact_real(scales, i), 1};
    else if (chosen(n, &policies) != STRETCH)
      plan.scales[axis] = common_scale(n, &facts[0].type, &facts[RESIZE_SIZES], &axes);
  }
  return plan;
}

const op op_resize = {
    "Resize",
    .since = 10,
    .notes =
        "`tf_half_pixel_for_nn` only with `nearest` and `floor`. With `tf_crop_and_resize`, `roi` "
        "does not change the output's shape. `align_corners` spaces samples by the output's whole "
        "length; ONNX's releases disagree there, so linear and cubic resizing to a fractional "
        "length is refused if the scales arrive at run time. In opset 10, as `Upsample`.",
    .min_inputs = 1,
    .max_inputs = RESIZE_INPUTS,
    .attributes =
        "antialias:i axes:I coordinate_transformation_mode:s cubic_coeff_a:f exclude_outside:i "
        "extrapolation_value:f keep_aspect_ratio_policy:s mode:s nearest_mode:s",
    .types = ALL_TYPES,
    .shape_inputs = INPUT_BIT(RESIZE_SCALES) | INPUT_BIT(RESIZE_SIZES),
    .import = resize_import,
    .infer = resize_infer,
    .reference = resize_reference,
    .steps = resize_steps,
};

const op op_upsample = {
    "Upsample",
    .since = 7,
    .notes =
        "Coordinates are `asymmetric` and rounded down, or up if the scales are constants and none "
        "is above 1.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "mode:s scales:F",
    .types = ALL_TYPES,
    .import = import_two_input_form,
};
