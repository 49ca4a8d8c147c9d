// What the processor can do.
#pragma once

#include "backends/cpu/kernels/microkernels.h"
#include "backends/cpu/kernels/pixel_kernels.h"

typedef struct {
  const microkernels *kernels;
  bool (*is_supported)(void);
  const pixel_kernels *pixels;
  const char *precisions;  // Those that it has instructions to multiply.
  int vector_bytes;
} instruction_set;

// Best first, ending with a zeroed row.
extern const instruction_set instruction_sets[];

typedef struct {
  char name[64];
  const microkernels *kernels;  // The best that it supports and INGOT_CPU_ISA allows.
  int64_t l2_bytes;             // Of one core.
  bool has_separate_adders;     // As many as its multipliers, for its widest vectors.
} processor;

ingot_status processor_detect(processor *p);
