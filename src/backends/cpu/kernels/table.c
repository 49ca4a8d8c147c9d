#include "backends/cpu/kernels/vec.h"

#define QUOTE(name) #name
#define NAME_OF(isa) QUOTE(isa)

_Static_assert(LANES <= MAX_LANES && MR <= MAX_TILE_ROWS, "callers size their arrays by these");

const microkernels EXTENSION_NAME(microkernels) = {
    .name = NAME_OF(EXTENSION),
    .lanes = LANES,
    .mr = MR,
    .nr = NR,
    .gemm = isa_gemm,
#if LANES == 16
    .paired = &isa_paired,
#endif
    .winograd_input = isa_winograd_input,
    .winograd_filter = isa_winograd_filter,
    .winograd_output = isa_winograd_output,
    .depthwise = isa_depthwise,
    .pool = isa_pool,
    .blend = isa_blend,
    .sum = isa_sum,
    .map = isa_map,
    .formula = isa_formula,
    .softmax = isa_softmax,
    .layer_norm = isa_layer_norm,
    .widen_halves = isa_widen_halves,
    .narrow_to_halves = isa_narrow_to_halves,
    .transpose = isa_transpose,
    .code_gemm = isa_code_gemm,
#ifdef __AVX512BF16__
    .bfloat_gemm = isa_bfloat_gemm,
#endif
    .code_depthwise = isa_code_depthwise,
    .recode = isa_recode,
    .code_pool = isa_code_pool,
    .range = isa_range,
    .quantize_row = isa_quantize_row,
};
