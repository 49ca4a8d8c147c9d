#include "graph/results.h"

#include "graph/fact.h"

// With room to spare, so that sizes which creep upwards do not allocate each time.
static ingot_status reserve(block *b, size_t bytes) {
  return b->data && bytes <= b->size ? INGOT_OK : block_reserve(b, bytes + bytes / 4);
}

ingot_status result_create(result_set *r, int index, int rank, const int64_t *shape) {
  if (rank > MAX_RANK) return fail(INGOT_UNSUPPORTED, "its result has over %d axes", MAX_RANK);
  tensor t = tensor_dense(r->out[index].dtype, rank, shape, NULL);
  tensor_type type = type_of_tensor(&t);
  PASS(type_check_size(&type));
  PASS(reserve(&r->blocks[index], tensor_bytes(&t)));
  t.data = r->blocks[index].data;
  r->out[index] = t;
  return INGOT_OK;
}

ingot_status results_scratch(result_set *r, size_t count, size_t size, void **memory) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
    return fail_out_of_memory();
  PASS(reserve(r->scratch, bytes));
  *memory = r->scratch->data;
  return INGOT_OK;
}
