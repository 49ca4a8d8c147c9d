#include "backends/gpu/cuda/tensor/hopper.h"

#include <string.h>

#include "backends/gpu/cuda/interop.h"

bool has_hopper_products(const device *d, const char *precision) {
  return cuda_compiles_for_hopper(d->accelerator) && !strstr(precision, "32");
}

void source_hopper_product(buffer *code, const char *precision, int columns) {
  const bool is_integer = !strcmp(precision, "int8");
  const char *types = is_integer                   ? "k32.s32.u8.s8"
                      : !strcmp(precision, "fp16") ? "k16.f32.f16.f16"
                                                   : "k16.f32.bf16.bf16";
  const int sums = columns / 2;
  buffer_printf(code,
                "#define START_PRODUCT(c, left, right) "
                "asm volatile(\"wgmma.mma_async.sync.aligned.m64n%d%s {",
                columns, types);
  for (int i = 0; i < sums; i++) buffer_printf(code, "%s%%%d", i ? ", " : "", i);
  // It adds to the sums, and neither negates nor transposes a factor.
  buffer_printf(code, "}, %%%d, %%%d, 1%s;\" :", sums, sums + 1, is_integer ? "" : ", 1, 1, 0, 0");
  for (int i = 0; i < sums; i++)
    buffer_printf(code, "%s \"+%c\"(c[%d])", i ? "," : "", is_integer ? 'r' : 'f', i);
  buffer_printf(code, " : \"l\"(left), \"l\"(right))\n");
}

ingot_status map_matrix(accelerator *a, byte_matrix m, int tile_rows, cu_tensor_map *made) {
  const uint64_t lengths[] = {(uint64_t)m.bytes, (uint64_t)m.rows}, pitch = (uint64_t)m.pitch_bytes;
  const uint32_t box[] = {HOPPER_SLICE_BYTES, (uint32_t)tile_rows}, steps[] = {1, 1};
  void *pointer;
  PASS(cuda_pointer(a, m.address, &pointer));
  PASS(cuda_enter(a));
  const unsigned error = cu.TensorMapEncodeTiled(
      made, CUDA_TENSOR_MAP_DATA_TYPE_UINT8, 2, pointer, lengths, &pitch, box, steps,
      CUDA_TENSOR_MAP_INTERLEAVE_NONE, CUDA_TENSOR_MAP_SWIZZLE_128B,
      CUDA_TENSOR_MAP_L2_PROMOTION_L2_128B, CUDA_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  cuda_leave();
  return cuda_status(error, "describing a matrix for bulk copies");
}
