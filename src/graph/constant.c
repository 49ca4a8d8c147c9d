#include "graph/constant.h"

#include <stdlib.h>
#include <string.h>

#include "graph/graph.h"

// A longer recipe is evaluated and kept, which bounds both recursion and repeated work.
enum { MAX_RECIPE_COST = 24 };

constant *constant_create(arena *a, ingot_dtype dtype, int rank, const int64_t *shape) {
  constant *c = ARENA_NEW(a, constant, 1);
  if (!c) return NULL;
  c->tensor = tensor_dense(dtype, rank, shape, NULL);
  c->tensor.data = arena_alloc(a, tensor_bytes(&c->tensor), 1);
  return c->tensor.data ? c : NULL;
}

ingot_status constant_fold_outlay(const node *n, outlay *cost) {
  PASS(node_known_outlay(n, cost));
  for (int i = 0; i < n->in_count; i++)
    if (n->in[i]) cost->steps += constant_steps(n->in[i]->constant);
  return INGOT_OK;
}

ingot_status constant_fold(arena *a, const node *n, constant **made) {
  constant **operands = ARENA_NEW(a, constant *, n->in_count);
  tensor *results = ARENA_NEW(a, tensor, n->out_count);
  NEED_MEMORY(operands && results);
  int cost = 1;
  outlay work;
  PASS(constant_fold_outlay(n, &work));
  for (int i = 0; i < n->in_count; i++) {
    operands[i] = n->in[i] ? n->in[i]->constant : NULL;
    if (operands[i] && !operands[i]->tensor.data) cost += operands[i]->cost;
  }
  for (int i = 0; i < n->out_count; i++)
    if (n->out[i]) results[i] = type_tensor(&n->out[i]->fact.type, NULL);
  for (int i = 0; i < n->out_count; i++) {
    made[i] = NULL;
    if (!n->out[i]) continue;
    NEED_MEMORY(made[i] = ARENA_NEW(a, constant, 1));
    *made[i] = (constant){results[i], .recipe = n, operands, results, i, cost, work.steps};
    if (cost > MAX_RECIPE_COST || tensor_bytes(&results[i]) <= SMALL_CONSTANT_BYTES)
      PASS(constant_keep(a, made[i]));
  }
  return INGOT_OK;
}

// tensors[] and spare[] have an entry for each input, then for each output.
static ingot_status follow_recipe(const constant *c, void *to, tensor *tensors, block *spare) {
  const node *n = c->recipe;
  for (int i = 0; i < n->in_count; i++)
    if (c->operands[i]) PASS(constant_borrow(c->operands[i], &spare[i], &tensors[i]));
  tensor *out = tensors + n->in_count;
  for (int i = 0; i < n->out_count; i++) {
    out[i] = c->results[i];
    if (i != c->result_index) PASS(block_reserve(&spare[n->in_count + i], tensor_bytes(&out[i])));
    out[i].data = i == c->result_index ? to : spare[n->in_count + i].data;
  }
  TRY(op_compute(n, tensors, out), NODE_FORMAT, NODE_ARGS(n));
  return INGOT_OK;
}

static ingot_status compute(const constant *c, void *to) {
  size_t count = (size_t)c->recipe->in_count + (size_t)c->recipe->out_count;
  tensor *tensors = calloc(count, sizeof *tensors);
  block *spare = calloc(count, sizeof *spare);
  ingot_status status =
      tensors && spare ? follow_recipe(c, to, tensors, spare) : fail_out_of_memory();
  for (size_t i = 0; spare && i < count; i++) block_free(&spare[i]);
  free(spare);
  free(tensors);
  return status;
}

static ingot_status verify(const constant *c, uint64_t found) {
  if (found == c->checksum) return INGOT_OK;
  return fail(INGOT_INVALID_MODEL,
              "the file is damaged: the weights at byte %" PRIu64
              " fail their checksum; copy it again, or build it again from the ONNX model",
              c->offset);
}

ingot_status constant_read(const constant *c, void *to) {
  size_t bytes = tensor_bytes(&c->tensor);
  if (!bytes) return INGOT_OK;
  if (c->tensor.data) {
    memcpy(to, c->tensor.data, bytes);
    return INGOT_OK;
  }
  if (c->recipe) return compute(c, to);
  PASS(source_read(c->source, c->offset, bytes, to));
  return c->has_checksum ? verify(c, checksum(to, bytes)) : INGOT_OK;
}

ingot_status constant_borrow(const constant *c, block *spare, tensor *contents) {
  *contents = c->tensor;
  if (contents->data) return INGOT_OK;
  PASS(block_reserve(spare, tensor_bytes(contents)));
  contents->data = spare->data;
  return constant_read(c, spare->data);
}

ingot_status constant_keep(arena *a, constant *c) {
  if (c->tensor.data) return INGOT_OK;
  void *data = arena_alloc(a, tensor_bytes(&c->tensor), 1);
  NEED_MEMORY(data);
  PASS(constant_read(c, data));
  c->tensor.data = data;
  return INGOT_OK;
}

const constant *constant_unpermuted(const constant *c, tensor *view) {
  const node *n = c->tensor.data ? NULL : c->recipe;
  *view = c->tensor;
  if (!n || !n->op->view || n->in_count != 1 || n->out_count != 1) return c;
  int64_t offset = 0;
  n->op->view(n, &c->operands[0]->tensor, 0, view, &offset);
  return c->operands[0];
}

ingot_status constant_stream_next(constant_stream *s, size_t bytes, const void **piece) {
  const constant *c = s->constant;
  size_t start = s->done;
  s->done += bytes;
  if (c->tensor.data || c->recipe) {
    tensor whole;
    if (!start) PASS(constant_borrow(c, s->spare, &whole));
    *piece = (const char *)(c->tensor.data ? c->tensor.data : s->spare->data) + start;
    return INGOT_OK;
  }
  PASS(block_reserve(s->spare, bytes));
  PASS(source_read(c->source, c->offset + start, bytes, s->spare->data));
  *piece = s->spare->data;
  if (!c->has_checksum) return INGOT_OK;
  checksum_add(&s->checksum, *piece, bytes);
  return s->done < tensor_bytes(&c->tensor) ? INGOT_OK : verify(c, checksum_result(&s->checksum));
}
