#include "backends/cpu/kernels/vec.h"

#define QUOTE(name) #name
#define NAME_OF(isa) QUOTE(isa)

_Static_assert(LANES <= MAX_LANES && MR <= MAX_TILE_ROWS, "callers size their arrays by these");

const microkernels ISA_NAME(microkernels) = {
    .name = NAME_OF(ISA_SUFFIX),
    .lanes = LANES,
    .mr = MR,
    .nr = NR,
    .gemm = ISA_NAME(gemm),
    .winograd_input = ISA_NAME(winograd_input),
    .winograd_filter = ISA_NAME(winograd_filter),
    .winograd_output = ISA_NAME(winograd_output),
    .depthwise = ISA_NAME(depthwise),
    .pool = ISA_NAME(pool),
    .map = ISA_NAME(map),
    .softmax = ISA_NAME(softmax),
    .layer_norm = ISA_NAME(layer_norm),
    .widen_halves = ISA_NAME(widen_halves),
    .narrow_to_halves = ISA_NAME(narrow_to_halves),
    .transpose = ISA_NAME(transpose),
};
