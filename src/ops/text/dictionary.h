// Attributes as lists of any type, and finding an element's place in such a list.
#pragma once

#include "ops/arguments.h"

// The first of these attributes that the node has, as a tensor of one axis: ATTR_LIST(n, "a", "b").
// Without any, it is empty and has no type.
#define ATTR_LIST(n, ...) attr_list(n, (const char *const[]){__VA_ARGS__, NULL})
tensor attr_list(const node *n, const char *const *names);

// Maps a list's elements to their places. NaN equals NaN, and of equal ones the last counts.
ingot_status dictionary_create(arena *memory, const tensor *keys, map *dictionary);
// The place of element `at` of `x`, or -1. Both must hold strings, or floats, or integers.
int64_t dictionary_find(const map *dictionary, const tensor *x, int64_t at);
// The types that can be looked up among such keys.
dtype_set dictionary_types(const tensor *keys);
