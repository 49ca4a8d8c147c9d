// Resize's coordinate arithmetic, shared with the back ends.
#pragma once

#include "graph/graph.h"

static inline bool resize_is_nearest(const node *n) {
  return attr_string_is(n, "mode", "nearest", "nearest");
}

// Such a Resize may give numbers that its input lacks.
static inline bool resize_crops(const node *n) {
  return attr_string_is(n, "coordinate_transformation_mode", "", "tf_crop_and_resize");
}

// For mode "nearest" without cropping: the index along `axis` of the input that each of
// y->shape[axis] output places takes. Reads only the contents of scales or sizes.
void resize_nearest_sources(const node *n, const tensor *in, const tensor *y, int axis,
                            int64_t *sources);

// The inputs that one output place blends, along one axis.
typedef struct {
  int count;
  int64_t index[4];
  float weight[4];
} resize_taps;

// The same for modes "linear" and "cubic" without `antialias`.
void resize_filter_taps(const node *n, const tensor *in, const tensor *y, int axis,
                        resize_taps *list);
