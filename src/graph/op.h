// What the rest of Ingot knows of an operator.
#pragma once

#include "graph/attribute.h"
#include "graph/fact.h"
#include "graph/results.h"

typedef struct patch patch;

#define ANY_NUMBER INT32_MAX
// Sets of inputs. The top bit stands for that input and all later ones.
#define INPUT_BIT(index) ((uint32_t)1 << ((index) < 31 ? (index) : 31))
#define ALL_INPUTS UINT32_MAX
// For `attributes`: any numbers, strings and tensors.
#define ANY_ATTRIBUTES "*"

typedef enum {
  // Each output element depends only on the inputs' elements at the same, broadcast, place.
  OP_ELEMENTWISE = 1 << 0,
  // It reads the shapes of its inputs, never their contents.
  OP_READS_SHAPE_ONLY = 1 << 1,
  // Its output is its inputs one after another along attribute "axis".
  OP_JOINS = 1 << 2,
  // Its output is its first input's elements in the same order, with another shape.
  OP_RESHAPES = 1 << 3,
  // Equal inputs may give other outputs, so it is never computed ahead of a run.
  OP_RANDOM = 1 << 4,
  // Its meaning depends on its inputs' exact types, so 16-bit floats are not widened for it.
  OP_KEEPS_TYPES = 1 << 5,
  // Its inputs may be sequences or optionals, and its own hooks check them.
  OP_TAKES_CONTAINERS = 1 << 6,
  // Any input after the first min_inputs may be absent, although max_inputs is ANY_NUMBER.
  OP_ALLOWS_GAPS = 1 << 7,
  // Its `infer` also takes inputs of UNKNOWN_RANK, as it may know its results' ranks all the same.
  OP_TAKES_ANY_RANK = 1 << 8,
  // It is there to copy elements, so its floats are best all stored alike. Views need not say so.
  OP_MOVES_ELEMENTS = 1 << 9,
  // A plug-in has added it, and `detail` is its custom_op.
  OP_CUSTOM = 1 << 10,
  // Its operands' sizes do not bound its work, so it is never computed ahead of a run.
  OP_HEAVY = 1 << 11,
} op_trait;

// Nodes are held in their operator's newest form, so only `import` knows about older opsets.
// in[] and out[] have the node's in_count and out_count entries.
typedef struct op {
  const char *name;
  const char *domain;  // NULL for ONNX's own.
  int since;           // The oldest opset of that domain that is accepted.
  const char *notes;   // Optional. Limits and choices, in Markdown, for docs/operators.md.
  // Counts in the newest form. The first min_inputs are present; max_outputs 0 means 1.
  int min_inputs, max_inputs, max_outputs;
  // Every attribute of any accepted opset, as "axis:i pads:I": i, f, s and t for an integer, a
  // float, a string and a tensor; I, F and S for lists; g for a graph; y for a type. A node with
  // another one is refused.
  const char *attributes;
  dtype_set types;            // Allowed for the first input.
  uint32_t same_type_inputs;  // Inputs that must share one element type.
  uint32_t shape_inputs;      // Inputs whose contents settle the outputs' shapes.
  // Inputs whose elements are only copied to the output. Symbolic elements then follow by running
  // `reference` on int64 stand-ins for those inputs, so no `track` is needed.
  uint32_t moved_inputs;
  unsigned traits;

  // Optional. Brings a node of `opset` to the newest form, by editing it (patch_set_input() and the
  // like) or by replacing its outputs. Its inputs have been inferred; their number is unchecked.
  ingot_status (*import)(node *n, int opset, patch *p);

  // Optional; the default is the first input's type. It must work when ranks are unknown.
  ingot_dtype (*result_dtype)(const node *n, const fact *in, int output);

  // Sets each output's rank and dims, and refuses whatever `reference` could not safely run. Input
  // ranks are known, and out[].dtype is set. It runs while compiling, on symbols, and again for
  // each new shape, on numbers and with `data` for all shape_inputs: then it must give numbers.
  // Otherwise a length that it cannot tell is node_unknown_length(), and a rank UNKNOWN_RANK.
  ingot_status (*infer)(const node *n, const fact *in, tensor_type *out);

  // Optional. The symbolic elements of a single small integer or bool output; false if unknown. All
  // inputs have contents, unless the operator is OP_READS_SHAPE_ONLY.
  bool (*track)(const node *n, const fact *in, const tensor_type *out, dim *elements);

  // Optional. Sets out->strides and *offset (in elements from in[0].data) so that output `index` is
  // a view of in[0], whose strides are arbitrary and whose data must not be read. It may return
  // false only when in[0] is not dense. The other inputs are dense and have data.
  bool (*view)(const node *n, const tensor *in, int index, tensor *out, int64_t *offset);

  // The plain kernel, on dense tensors, computing in double or exactly in integers. It allocates
  // nothing, and fails only on contents (an index out of range). It is not called when all the
  // outputs are empty. An absent output has dtype INGOT_DTYPE_UNDEFINED.
  ingot_status (*reference)(const node *n, const tensor *in, tensor *out);

  // In place of `reference`, a kernel that needs working memory, whose contents are arbitrary.
  // `scratch_bytes` reads only shapes, and the contents of shape_inputs.
  size_t (*scratch_bytes)(const node *n, const tensor *in, const tensor *out);
  ingot_status (*reference_in_scratch)(const node *n, const tensor *in, tensor *out, void *scratch);

  // In place of `reference`, a kernel that sizes its own outputs, or makes strings or sequences. It
  // must set every output that is present. `infer` has passed for these inputs, and gives
  // dim_from_data() for the lengths that only this can tell.
  ingot_status (*evaluate)(const node *n, const tensor *in, result_set *r);

  // Optional. Whether elements at different places along `axis` of the first input meet in one
  // output element even though the output keeps that axis, as in Softmax.
  bool (*mixes_axis)(const node *n, int axis);

  // Optional. Floating-point operations of a convolution or a matrix product.
  double (*flops)(const node *n, const tensor *in, const tensor *out);

  // Optional. About how many elements the reference kernel visits, if that is many times those that
  // it has. It reads only shapes, and the contents of shape_inputs.
  double (*steps)(const node *n, const tensor *in, const tensor *out);

  const void *detail;  // For the operator's own family.
} op;

// Runs `reference` or `reference_in_scratch`, outside a run: it allocates what the second needs.
ingot_status op_compute(const node *n, const tensor *in, tensor *out);
