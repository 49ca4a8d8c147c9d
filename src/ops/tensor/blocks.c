// DepthToSpace and SpaceToDepth, as a transposition between two reshapes.
#include "ops/arguments.h"
#include "ops/emit.h"
#include "ops/view.h"

enum { MAX_BLOCK = 1 << 24 };

typedef struct {
  value *x, *batch, *channels, *height, *width;  // The lengths are lists of one.
  value *side, *area;
  bool channel_first;  // Within the depth, as opposed to after the place in the block.
} blocks;

static ingot_status check_divisible(const tensor_type *x, int axis, int64_t by) {
  REQUIRE(!dim_is_known(x->dims[axis]) || dim_value(x->dims[axis]) % by == 0,
          "axis %d of shape %s is not a multiple of %" PRId64, axis, SHAPE(x), by);
  return INGOT_OK;
}

static ingot_status read_blocks(const node *n, patch *p, blocks *b) {
  static const char *const modes[] = {"DCR", "CRD", NULL};
  PASS(check_before_expanding(n));
  int mode = choice_attribute(n, "mode", modes);
  REQUIRE(mode >= 0, "there is no mode '%s'", attr_string(n, "mode", ""));
  int64_t side = attr_int(n, "blocksize", 0);
  REQUIRE(side >= 1 && side <= MAX_BLOCK, "'blocksize' cannot be %" PRId64 ": it is from 1 to 2^24",
          side);
  const tensor_type *type = &n->in[0]->fact.type;
  if (type->rank != UNKNOWN_RANK) {
    REQUIRE(type->rank == 4, "it needs 4 axes, but the input has shape %s", SHAPE(type));
    if (n->op == &op_depth_to_space) PASS(check_divisible(type, 1, side * side));
    for (int axis = 2; n->op == &op_space_to_depth && axis < 4; axis++)
      PASS(check_divisible(type, axis, side));
  }
  *b = (blocks){emit_with_rank(p, n->in[0], 4), .channel_first = mode};
  value **lengths[] = {&b->batch, &b->channels, &b->height, &b->width};
  for (int axis = 0; axis < 4; axis++) *lengths[axis] = emit_lengths(p, b->x, axis, axis + 1);
  b->side = INTS(p, side);
  b->area = INTS(p, side * side);
  return INGOT_OK;
}

static ingot_status depth_to_space_import(node *n, int opset, patch *p) {
  blocks b;
  PASS(read_blocks(n, p, &b));
  value *channels = EMIT(p, div, b.channels, b.area), *y;
  if (b.channel_first) {
    y = emit_reshape_to(p, b.x, VALUES(b.batch, channels, b.side, b.side, b.height, b.width));
    y = TRANSPOSE(p, y, 0, 1, 4, 2, 5, 3);
  } else {
    y = emit_reshape_to(p, b.x, VALUES(b.batch, b.side, b.side, channels, b.height, b.width));
    y = TRANSPOSE(p, y, 0, 3, 4, 1, 5, 2);
  }
  value *height = EMIT(p, mul, b.height, b.side), *width = EMIT(p, mul, b.width, b.side);
  patch_replace(p, n->out[0], emit_reshape_to(p, y, VALUES(b.batch, channels, height, width)));
  return INGOT_OK;
}

static ingot_status space_to_depth_import(node *n, int opset, patch *p) {
  blocks b;
  PASS(read_blocks(n, p, &b));
  value *height = EMIT(p, div, b.height, b.side), *width = EMIT(p, div, b.width, b.side);
  value *y = emit_reshape_to(p, b.x, VALUES(b.batch, b.channels, height, b.side, width, b.side));
  y = b.channel_first ? TRANSPOSE(p, y, 0, 1, 3, 5, 2, 4) : TRANSPOSE(p, y, 0, 3, 5, 1, 2, 4);
  value *channels = EMIT(p, mul, b.channels, b.area);
  patch_replace(p, n->out[0], emit_reshape_to(p, y, VALUES(b.batch, channels, height, width)));
  return INGOT_OK;
}

#define MOVES_BLOCKS                                                                \
  .since = 1, .min_inputs = 1, .max_inputs = 1, .attributes = "blocksize:i mode:s", \
  .types = ALL_TYPES

const op op_depth_to_space = {"DepthToSpace", MOVES_BLOCKS, .import = depth_to_space_import};
const op op_space_to_depth = {"SpaceToDepth", MOVES_BLOCKS, .import = space_to_depth_import};
