// Pack and Unpack: small codes end to end along one axis, from the lowest bit up.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/ops.h"

#define WORD_TYPES (DTYPE_BIT(INGOT_UINT8) | DTYPE_BIT(INGOT_UINT32))

// Each `group` codes are the digits of one number, which takes `bits` bits.
typedef struct {
  int64_t radix, group;
  int bits;  // 0 if the attributes are wrong.
} coding;

static coding coding_of(const node *n) {
  coding c = {attr_int(n, "radix", 0), attr_int(n, "group_size", 0)};
  if (attr_find(n, "bits")) {
    int64_t bits = attr_int(n, "bits", 0);
    return c.radix || c.group || bits < 1 || bits > 8 ? c : (coding){1 << bits, 1, (int)bits};
  }
  if (c.radix < 2 || c.radix > 256 || c.group < 1) return c;
  int64_t numbers = 1;
  for (int64_t i = 0; i < c.group; i++)
    if (__builtin_mul_overflow(numbers, c.radix, &numbers)) return c;
  c.bits = 64 - __builtin_clzll((uint64_t)numbers - 1);
  return c;
}

static ingot_status check_coding(const node *n, const tensor_type *x) {
  REQUIRE(coding_of(n).bits,
          "it needs either 'bits' from 1 to 8, or 'radix' from 2 to 256 and a 'group_size' whose "
          "groups fit 63 bits");
  return check_axis(attr_int(n, "axis", -1), x);
}

static dim dim_ceil_div(dim a, int64_t b) {
  return dim_floor_div(dim_add(a, dim_of(b - 1)), dim_of(b));
}

static dim word_count(coding c, dim codes, ingot_dtype word) {
  return dim_ceil_div(dim_mul(dim_ceil_div(codes, c.group), dim_of(c.bits)), dtype_bits(word));
}

// The byte that holds bit `bit` of a lane of words.
static uint8_t *byte_at(const tensor *words, lane l, int64_t bit) {
  int64_t byte = bit / 8;
  if (words->dtype == INGOT_UINT8) return (uint8_t *)words->data + lane_place(l, byte);
  return (uint8_t *)words->data + 4 * lane_place(l, byte / 4) + byte % 4;
}

static ingot_dtype pack_dtype(const node *n, const fact *in, int output) {
  return dtype_attribute(n, "output_type", INGOT_UINT8);
}

static ingot_status pack_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_coding(n, &in->type));
  PASS(check_result_dtype(out, WORD_TYPES, "output_type"));
  PASS(infer_same_shape(n, in, out));
  dim *length = &out->dims[axis_attribute(n, -1, out->rank)];
  *length = word_count(coding_of(n), *length, out->dtype);
  return INGOT_OK;
}

static ingot_status pack_reference(const node *n, const tensor *in, tensor *out) {
  coding c = coding_of(n);
  int axis = axis_attribute(n, -1, in->rank);
  memset(out->data, 0, tensor_bytes(out));
  for (int64_t row = 0, rows = lane_count(in, axis); row < rows; row++) {
    lane from = lane_at(in, axis, row), to = lane_at(out, axis, row);
    for (int64_t first = 0, bit = 0; first < from.length; first += c.group, bit += c.bits) {
      uint64_t number = 0;
      for (int64_t i = min_i64(first + c.group, from.length); i-- > first;) {
        uint8_t code = ((const uint8_t *)in->data)[lane_place(from, i)];
        if (code >= c.radix)
          return fail(INGOT_INVALID_ARGUMENT, "the code %d is not below %" PRId64, code, c.radix);
        number = number * (uint64_t)c.radix + code;
      }
      for (int64_t done = 0; done < c.bits; done += 8 - (bit + done) % 8)
        *byte_at(out, to, bit + done) |= (uint8_t)(number >> done << (bit + done) % 8);
    }
  }
  return INGOT_OK;
}

static bool packing_mixes_axis(const node *n, int axis) {
  return names_axis(n, attr_int(n, "axis", -1), axis);
}

const op op_pack = {
    "Pack",
    .since = 29,
    .notes = "A code that is out of range is an error.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "axis:i bits:i group_size:i output_type:i radix:i",
    .types = DTYPE_BIT(INGOT_UINT8),
    .result_dtype = pack_dtype,
    .infer = pack_infer,
    .reference = pack_reference,
    .mixes_axis = packing_mixes_axis,
};

static ingot_dtype unpack_dtype(const node *n, const fact *in, int output) { return INGOT_UINT8; }

static ingot_status unpack_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_coding(n, &in->type));
  PASS(check_dtype(&in[1], DTYPE_BIT(INGOT_INT64), "count"));
  PASS(check_scalar(&in[1], "count"));
  PASS(infer_same_shape(n, in, out));
  int axis = axis_attribute(n, -1, out->rank);
  dim count = out->dims[axis] = length_of_scalar(n, &in[1]);
  REQUIRE(!dim_differs(word_count(coding_of(n), count, in->type.dtype), in->type.dims[axis]),
          "axis %d of shape %s does not hold the %" PRId64 " codes that are asked for", axis,
          SHAPE(&in->type), dim_estimate(count));
  return INGOT_OK;
}

// Weights take this way, which divides nothing.
static void unpack_whole_bytes(const uint8_t *bytes, int bits, int64_t count, uint8_t *codes) {
  for (int64_t i = 0, bit = 0; i < count; i++, bit += bits)
    codes[i] = (uint8_t)(bytes[bit >> 3] >> (bit & 7) & ((1 << bits) - 1));
}

static void unpack_lane(coding c, const tensor *words, lane from, uint8_t *codes, lane to) {
  for (int64_t first = 0, bit = 0; first < to.length; first += c.group, bit += c.bits) {
    uint64_t number = 0;
    for (int64_t done = 0; done < c.bits; done += 8 - (bit + done) % 8)
      number |= (uint64_t)(*byte_at(words, from, bit + done) >> (bit + done) % 8) << done;
    number &= ((uint64_t)1 << c.bits) - 1;
    for (int64_t i = first; i < min_i64(first + c.group, to.length); i++) {
      codes[lane_place(to, i)] = (uint8_t)(number % (uint64_t)c.radix);
      number /= (uint64_t)c.radix;
    }
  }
}

static ingot_status unpack_reference(const node *n, const tensor *in, tensor *out) {
  coding c = coding_of(n);
  int axis = axis_attribute(n, -1, in->rank);
  bool whole_bytes = attr_find(n, "bits") && !(c.bits & (c.bits - 1));
  for (int64_t row = 0, rows = lane_count(in, axis); row < rows; row++) {
    lane from = lane_at(in, axis, row), to = lane_at(out, axis, row);
    if (whole_bytes && to.stride == 1)
      unpack_whole_bytes(byte_at(in, from, 0), c.bits, to.length, (uint8_t *)out->data + to.start);
    else
      unpack_lane(c, in, from, out->data, to);
  }
  return INGOT_OK;
}

const op op_unpack = {
    "Unpack",
    .since = 29,
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "axis:i bits:i group_size:i radix:i",
    .types = WORD_TYPES,
    .shape_inputs = INPUT_BIT(1),
    .result_dtype = unpack_dtype,
    .infer = unpack_infer,
    .reference = unpack_reference,
    .mixes_axis = packing_mixes_axis,
};
