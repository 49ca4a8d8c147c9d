// The tensors that an engine's runs really write, and what each is in the ONNX model.
#pragma once

#include "ops/ops.h"
#include "precision/tap.h"

#define LARGEST_HALF 65504.0

typedef struct {
  const value *value;     // In the engine's program.
  const value *original;  // In its simplified graph; NULL if lowering made it up.
  // What the model, or the float model that it was quantised from, may call these numbers. NULL
  // ends the list. It is empty for a tensor that only leads to or from another site's codes.
  const char *names[4];
  double scale, zero;  // If it holds codes; otherwise the scale is 0.
} site;

typedef struct {
  const ingot_engine *engine;
  site *sites;  // In the order of a run.
  int count;
  site **by_id;   // Of the program's values.
  map originals;  // The simplified graph's values, by name.
} site_list;

ingot_status sites_list(site_list *list, arena *memory, const ingot_engine *engine);
const value *sites_find_original(const site_list *list, const char *name);

static inline ingot_dtype site_dtype(const site *s) { return s->value->fact.type.dtype; }
// Whether it cannot hold every float32.
bool site_is_narrow(const site *s);
// Between a dense tensor of the site's and the numbers that it stands for. Storing saturates.
void site_load(const site *s, const tensor *contents, float *numbers);
void site_store(const site *s, const tensor *contents, const float *numbers);
// Makes the numbers what the site would give back.
void site_round(const site *s, float *numbers, int64_t count);

// `n` may be NULL.
static inline bool quantizes(const node *n) { return n && n->op == &op_quantize_linear; }
static inline bool dequantizes(const node *n) { return n && n->op == &op_dequantize_linear; }
// The length of `name` without `suffix`; 0 if it does not end so.
size_t stem_length(const char *name, const char *suffix);
