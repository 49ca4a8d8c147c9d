// The public description of an input or an output.
#pragma once

#include "base/map.h"
#include "graph/fact.h"

struct ingot_tensor {
  const char *name;
  ingot_dtype dtype;  // With SEQUENCE_OF and OPTIONAL_OF.
  int rank;
  int64_t shape[MAX_RANK];
  const char *axis_names[MAX_RANK];
  const void *data;
  bool has_value;
  const ingot_tensor *items;
  size_t item_count;
};

ingot_tensor tensor_info_of(const char *name, const tensor_type *type);
// Takes the rank and lengths of `t`.
void tensor_info_set_shape(ingot_tensor *info, const tensor *t);
// Describes an output of a run. A sequence's items are described in `heap`.
ingot_status tensor_info_set_contents(ingot_tensor *info, const tensor *t, arena *heap);
bool tensor_info_is_fixed(const ingot_tensor *info);
// The index of the one with this name, or with a NULL name the only one. `kind` is for the message.
ingot_status tensor_info_find(const ingot_tensor *list, int count, const char *kind,
                              const char *name, int *index);

// For a list that is searched in every run.
typedef struct {
  const ingot_tensor *list;
  int count;
  const char *kind;
  map by_name;
} tensor_index;

ingot_status tensor_index_create(tensor_index *t, arena *memory, const char *kind,
                                 const ingot_tensor *list, int count);
// As tensor_info_find().
ingot_status tensor_index_find(const tensor_index *t, const char *name, int *index);
