// Questions that several rules ask of a graph.
#pragma once

#include "graph/graph.h"

static inline const tensor_type *type_of(const value *v) { return &v->fact.type; }
static inline bool is_float32(const value *v) { return type_of(v)->dtype == INGOT_FLOAT32; }
static inline bool is_absent_or_constant(const value *v) { return !v || v->constant; }

// Whether `x` is `wanted` as nearly as an exporter writes it in the type of `like`.
bool is_about(double x, double wanted, const value *like);
// For a node with two inputs: the other one, if either is a constant of one element.
value *other_than_scalar(const node *n, double *scalar);
// Whether `c` is a constant that, broadcast with `x`, leaves its shape and varies only along
// `axis`.
bool is_constant_along(const value *c, const value *x, int axis);
// For a Reduce node with constant axes, the set of them as bits; otherwise 0.
uint32_t reduced_axes(const node *n);
// How many of its first inputs the node only picks elements from, so that it gives the same on
// their codes.
int picked_inputs(const node *n);

// A tree of Mul nodes, Divs by a number and small whole Pows, each read once.
typedef struct {
  double coefficient;
  int count;  // More than fit if the tree is too large.
  value *factors[4];
} product;
// The root itself may have any readers.
product product_of(value *root);
// `v` without the numbers that it is multiplied or divided by, which go into *scale.
value *without_scale(value *v, double *scale);
