// A chain: elementwise nodes, perhaps with a reduction after them, that run as one kernel.
#pragma once

#include "backends/gpu/generator/space.h"
// It needs `divisor`.
#include "backends/gpu/generator/chain_arguments.h"

enum { MAX_CHAIN_NODES = 48, MAX_CHAIN_TERMS = 96, REDUCED_AXES = 1, NO_TERM = -1 };

typedef enum {
  TERM_OPERAND,  // A tensor on the device.
  TERM_SCALAR,   // A constant of one element, which travels as an argument.
  TERM_AXES,     // The reduction's axes, on the host.
  TERM_NODE,
} term_kind;

typedef struct {
  term_kind kind;
  ingot_dtype dtype;  // As the model computes it, however it is stored.
  value *value;
  const node *node;  // That computes it; for an operand, that it lies along an axis of, if any.
  int input;         // An operand's place among the inputs of the node that runs the chain.
  int slot;          // An operand's number, or the first word of a scalar or of a node's settings.
  int inputs[CHAIN_OPERANDS];  // A node's, as earlier terms. An operand has the one it lies along.
} chain_term;

// The last term is the result.
typedef struct {
  int term_count, operand_count, word_count;
  bool reduces;
  int words[CHAIN_SCALAR_WORDS];
  chain_term terms[MAX_CHAIN_TERMS];
} chain;

// Their `prepared` is a chain.
extern const op op_fused_chain, op_fused_reduction;
extern const kernel gpu_elementwise_kernel, gpu_reduction_kernel;

static inline const chain_term *chain_result(const chain *c) {
  return &c->terms[c->term_count - 1];
}
// Whether the node can be part of a chain.
bool is_chainable(const node *n);
// From nodes that are listed with the last to run first. False if they are too much for a kernel.
bool chain_build(node *const *members, int count, chain *c);
// The chain of a fused node, or else that of the node alone, which is made in `spare`.
const chain *chain_of(const node *n, chain *spare);
// Runs the members' own shape rules. `in` is for the node that runs the chain.
ingot_status chain_infer(const chain *c, const fact *in, fact *terms);
// Writes element 0 of `t` as a kernel reads a scalar, and gives the number of words.
int scalar_words(const tensor *t, int words[2]);

// Defines what chain.gpu needs for this layer.
void chain_source(buffer *code, const layer *l, const chain *c);
