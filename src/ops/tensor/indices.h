// Turns indices into checked offsets, for the gathers and the scatters. All tensors are dense.
#pragma once

#include "graph/graph.h"

#define CHECKS_INDICES "An index out of range fails the run."

// `count` indices that lie `stride` apart, as places along `axis` of `data`.
ingot_status load_places(const tensor *data, int axis, const tensor *indices, int64_t at,
                         int64_t stride, int64_t count, int64_t *places);

// For inputs 0 and 1 of GatherElements and ScatterElements, in which each index stands for its own
// place with the coordinate along `axis` replaced.
ingot_status check_element_indices(const node *n, const fact *in);
ingot_status element_offsets(const tensor *data, int axis, const tensor *indices, int64_t first,
                             int64_t count, int64_t *offsets);

// For up to CHUNK tuples along the last axis of `indices`, which address axes from `first_axis` on.
ingot_status tuple_offsets(const tensor *data, int first_axis, const tensor *indices, int64_t first,
                           int64_t count, int64_t *offsets);
