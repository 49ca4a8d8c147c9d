// Names sites after the layers of the model that lead to them.
#pragma once

#include "precision/sites.h"

// The nodes of the ONNX model that lead to a site.
typedef struct {
  const char *name, *op;  // Of the one that does the most work.
  const char *kept;       // What `keep` must name, in the float model, to lift it.
  name_list *nodes;
} layer_label;

// Labels each site that is `chosen`, or all if that is NULL, with the nodes since earlier such
// sites. Both arrays go by the site's index.
ingot_status sites_label(const site_list *list, arena *memory, const bool *chosen,
                         layer_label *labels);
// The layers that the site holds codes for, as `keep` names them. It is rounded until all of them
// are lifted, whatever its own layer's precision.
ingot_status site_readers(const site_list *list, const site *s, arena *memory, name_list **names);
