#include "backends/gpu/generator/move.h"

const kernel *const gpu_generated_kernels[] = {&gpu_tile_kernel, NULL};

ingot_status gpu_fuse_chains(graph *g, rule_tally **tallies) { return INGOT_OK; }
