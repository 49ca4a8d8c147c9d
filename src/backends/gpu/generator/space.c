#include "backends/gpu/generator/space.h"

#include <string.h>

#include "graph/walk.h"

GPU_TEXT(space_arguments);
GPU_TEXT(elements);

void space_add_axis(space *s, int64_t length, const int64_t *strides) {
  if (length == 1) return;
  bool continues = s->rank > 0;
  for (int i = 0; continues && i < s->operands; i++)
    continues = strides[i] == s->strides[s->rank - 1][i] * s->shape[s->rank - 1];
  if (continues) {
    s->shape[s->rank - 1] *= length;
    return;
  }
  for (int i = 0; i < s->operands; i++) s->strides[s->rank][i] = (int)strides[i];
  s->shape[s->rank++] = length;
}

space space_over(const tensor *tensors, int count, const tensor *lead, uint32_t chosen_axes) {
  space s = {count};
  int order[MAX_RANK];
  axes_by_stride(lead, order);
  for (int place = lead->rank - 1; place >= 0; place--) {
    int axis = order[place];
    int64_t strides[SPACE_OPERANDS] = {0};
    for (int i = 0; i < count; i++) strides[i] = tensors[i].strides[axis];
    if (chosen_axes >> axis & 1U) space_add_axis(&s, lead->shape[axis], strides);
  }
  return s;
}

void space_append(space *s, const space *outer) {
  for (int axis = 0; axis < outer->rank; axis++, s->rank++) {
    s->shape[s->rank] = outer->shape[axis];
    memcpy(s->strides[s->rank], outer->strides[axis], sizeof s->strides[0]);
  }
}

int64_t space_count(const space *s) {
  int64_t count = 1;
  for (int axis = 0; axis < s->rank; axis++) count = mul_saturating(count, s->shape[axis]);
  return count;
}

int space_run_length(const space *s, int operand, const tensor *t, int limit) {
  if (!s->rank || s->strides[0][operand] != 1) return 1;
  uint64_t multiples =
      (uint64_t)limit | (uint64_t)s->shape[0] | (uintptr_t)t->data / ingot_dtype_size(t->dtype);
  for (int axis = 1; axis < s->rank; axis++) multiples |= (uint64_t)s->strides[axis][operand];
  return (int)(multiples & -multiples);
}

// Granlund and Montgomery's method, which is exact for any dividend below 2^31.
divisor divisor_of(int64_t length) {
  uint64_t by = (uint64_t)max_i64(length, 1);
  int shift = shift_to_reach(length, INT32_MAX);
  uint64_t multiplier = ((((uint64_t)1 << shift) - by) << 32) / by + 1;
  return (divisor){(int)length, (int)(uint32_t)multiplier, shift};
}

int shift_to_reach(int64_t count, int64_t limit) {
  int shift = 0;
  while ((int64_t)1 << shift < min_i64(count, limit)) shift++;
  return shift;
}

ingot_status compile_over_space(layer *l, buffer *code, const char *const *texts) {
  source_define(code, "THREADS", GROUP_THREADS);
  source_define(code, "FAULT_INDEX", FAULT_INDEX);
  source_define(code, "FAULT_DIVISION", FAULT_DIVISION);
  buffer_printf(code, "%s%s", gpu_text_space_arguments, gpu_text_elements);
  for (; *texts; texts++) buffer_printf(code, "%s", *texts);
  return gpu_compile(l, code);
}
