// Checks and hooks that the layers of networks share.
#pragma once

#include "ops/arguments.h"
#include "ops/emit.h"

typedef struct {
  const dim *at;
  int count;
} dim_list;

#define DIMS(...) ((dim_list){(dim[]){__VA_ARGS__}, COUNT_OF(((dim[]){__VA_ARGS__}))})

// These pass an absent input, and one whose rank is unknown.
ingot_status check_rank(const fact *f, int rank, const char *what);
ingot_status check_shape(const fact *f, dim_list wanted, const char *what);
// Refuses an integer attribute outside 1 to 2^24. With `otherwise` 0 it must be there.
ingot_status count_attribute(const node *n, const char *name, int64_t otherwise, int64_t *count);
// The place of a string attribute's value among `names`, which end with NULL; the first is the
// default. -1 if it is none of them.
int choice_attribute(const node *n, const char *name, const char *const *names);
ingot_status check_choice(const node *n, const char *name, const char *const *names);

// For `mixes_axis`.
bool mixes_every_axis(const node *n, int axis);
bool mixes_all_but_batch(const node *n, int axis);

// For an `import`: states the rank of an input, if it is there and the model does not settle it.
void pin_rank(patch *p, int input, int rank);
// The facts of an input, or NULL if it is absent.
static inline const fact *input_fact(const node *n, int index) {
  return node_input(n, index) ? &n->in[index]->fact : NULL;
}
