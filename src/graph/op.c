#include "graph/graph.h"

ingot_status op_compute(const node *n, const tensor *in, tensor *out) {
  if (n->op->reference) return n->op->reference(n, in, out);
  block scratch = {0};
  PASS(block_reserve(&scratch, n->op->scratch_bytes(n, in, out)));
  ingot_status status = n->op->reference_in_scratch(n, in, out, scratch.data);
  block_free(&scratch);
  return status;
}
