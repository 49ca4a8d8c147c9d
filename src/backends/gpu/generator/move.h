// What the kernels that only move elements share.
#pragma once

#include "backends/gpu/generator/space.h"
// It needs `divisor`.
#include "backends/gpu/generator/move_arguments.h"

// The operands of a move's space.
enum { MOVE_TO, MOVE_FROM, MOVE_INDEX };
enum { WIDEST_UNIT = 16 };

extern const kernel gpu_tile_kernel, gpu_gather_kernel, gpu_scatter_kernel, gpu_margins_kernel,
    gpu_top_k_kernel, gpu_running_total_kernel;

// Whether the node's first input has elements that mean the same on a device.
bool moves_plain_elements(const node *n);
// The arguments for moving `run` elements at a time, which both operands allow.
move_arguments move_arguments_of(const space *s, const tensor *to, const tensor *from, int run);
// The most elements that can go as one unit.
int move_run_length(const space *s, const tensor *to, const tensor *from);
// As compile_over_space(), with move_arguments before the kernel's own.
ingot_status compile_move(layer *l, const char *arguments, const char *body);
