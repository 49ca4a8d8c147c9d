#include "ops/elementwise.h"

#include "ops/elements.h"

ingot_status infer_broadcast(const node *n, const fact *in, tensor_type *out) {
  out->rank = 0;
  for (int i = 0; i < n->in_count; i++) PASS(type_broadcast(out, &in[i].type));
  return INGOT_OK;
}

ingot_dtype result_is_bool(const node *n, const fact *in, int output) { return INGOT_BOOL; }

int64_t tracked_count(const tensor_type *out) { return dim_value(type_span(out, 0, out->rank)); }

dim tracked_operand(const fact *f, const tensor_type *out, int64_t index) {
  tensor operand = type_tensor(&f->type, NULL), result = type_tensor(out, NULL);
  tensor seen = tensor_broadcast(&operand, &result);
  return fact_element(f, strided_offset(&seen, seen.rank, index));
}

static bool is_small(int64_t x) { return x > -(1 << 24) && x < 1 << 24; }

bool tracked_narrow(dim *element, ingot_dtype dtype) {
  if (!dim_is_known(*element))
    return dtype_in(dtype, INDEX_TYPES) && is_small(element->scale) && is_small(element->offset);
  int64_t x = dim_value(*element);
  switch (dtype) {
    case INGOT_BOOL: *element = dim_of(x != 0); break;
    case INGOT_INT8: *element = dim_of((int8_t)x); break;
    case INGOT_INT16: *element = dim_of((int16_t)x); break;
    case INGOT_INT32: *element = dim_of((int32_t)x); break;
    default: break;
  }
  return true;
}
