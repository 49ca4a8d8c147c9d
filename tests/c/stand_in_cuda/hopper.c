// Hopper's own instructions, written out from the PTX manual, and the driver's tensor maps. Bulk
// copies and products happen as late as they may, and a product's factors must not change
// meanwhile.
#include <stdlib.h>
#include <string.h>

#include "threads.h"

enum { MAX_BULK_COPIES = 64, MAX_PRODUCTS = 16, ROW_BYTES = 128, STEP_BYTES = 32 };

// The 16-byte unit within each 128 bytes is exchanged by the three address bits above them.
static unsigned swizzled(unsigned address) { return address ^ (address >> 7 & 7) << 4; }

// ---- Bulk copies --------------------------------------------------------------------------------

typedef struct {
  const char *start;
  uint64_t lengths[2], pitch;
  uint32_t box_rows;
} matrix_map;

unsigned cuTensorMapEncodeTiled(cu_tensor_map *map, unsigned type, uint32_t rank, void *start,
                                const uint64_t *lengths, const uint64_t *pitches,
                                const uint32_t *box, const uint32_t *steps, unsigned interleave,
                                unsigned swizzle, unsigned promotion, unsigned fill) {
  ENTER(true);
  if (current_card()->capability < 90) return NOT_SUPPORTED;
  if (type != CUDA_TENSOR_MAP_DATA_TYPE_UINT8 || rank != 2 || steps[0] != 1 || steps[1] != 1 ||
      interleave || swizzle != CUDA_TENSOR_MAP_SWIZZLE_128B || fill || box[0] != ROW_BYTES)
    misuse("the stand-in has no such tensor map");
  if ((uintptr_t)map % 64 || (uintptr_t)start % 16 || pitches[0] % 16 || pitches[0] < lengths[0] ||
      !lengths[0] || !lengths[1] || !box[1] || box[1] > 256 ||
      !is_allocated(current_card(), (uintptr_t)start, (lengths[1] - 1) * pitches[0] + lengths[0]))
    return INVALID_VALUE;
  const matrix_map m = {start, {lengths[0], lengths[1]}, pitches[0], box[1]};
  memcpy(map, &m, sizeof m);
  return 0;
}

typedef struct {
  uint16_t parity, missing_arrivals;
  int32_t missing_bytes;
} barrier;

typedef struct {
  unsigned to, barrier;
  matrix_map map;
  int byte, row;
} bulk_copy;

static struct {
  bulk_copy copies[MAX_BULK_COPIES];
  int copy_count, unpublished_count;
} groups[MAX_CLUSTER];

static barrier *barrier_at(unsigned address) {
  if (address % 8) misuse("a barrier is unaligned");
  return (barrier *)shared_pointer(address, sizeof(barrier));
}

static void start_barrier(const char *text, void *const *operands) {
  *barrier_at(OPERAND(unsigned, 0)) = (barrier){0, 1};
  note_unpublished_writes();
}

static void expect_bytes(const char *text, void *const *operands) {
  barrier *b = barrier_at(OPERAND(unsigned, 0));
  if (b->missing_arrivals != 1) misuse("a barrier is used again before its phase has ended");
  b->missing_arrivals = 0;
  b->missing_bytes += OPERAND(int, 1);
}

static void start_bulk_copy(const char *text, void *const *operands) {
  bulk_copy c = {OPERAND(unsigned, 0), OPERAND(unsigned, 4), .byte = OPERAND(int, 2),
                 OPERAND(int, 3)};
  memcpy(&c.map, OPERAND(const void *, 1), sizeof c.map);
  if (c.to % 1024 || c.byte % 16 || !c.map.start) misuse("a bulk copy is unaligned, or has no map");
  if (groups[own_rank()].copy_count == MAX_BULK_COPIES)
    misuse("too many bulk copies are under way");
  const size_t bytes = (size_t)c.map.box_rows * ROW_BYTES;
  memset(shared_pointer(c.to, bytes), 0xff, bytes);
  groups[own_rank()].copies[groups[own_rank()].copy_count++] = c;
}

static void land(const bulk_copy *c) {
  for (unsigned i = 0; i < c->map.box_rows * ROW_BYTES; i += 16) {
    const uint64_t row = (uint64_t)c->row + i / ROW_BYTES, byte = (uint64_t)c->byte + i % ROW_BYTES;
    char *to = memset(shared_pointer(swizzled(c->to + i), 16), 0, 16);
    if (row < c->map.lengths[1] && byte < c->map.lengths[0])
      memcpy(to, c->map.start + row * c->map.pitch + byte,
             c->map.lengths[0] - byte < 16 ? c->map.lengths[0] - byte : 16);
  }
  barrier_at(c->barrier)->missing_bytes -= (int)c->map.box_rows * ROW_BYTES;
}

static void try_wait(const char *text, void *const *operands) {
  barrier *b = barrier_at(OPERAND(unsigned, 0));
  if (b->parity == OPERAND(int, 1) && !b->missing_arrivals) {
    bulk_copy *copies = groups[own_rank()].copies;
    int *count = &groups[own_rank()].copy_count;
    for (int i = *count; i--;) {
      if (copies[i].barrier != OPERAND(unsigned, 0)) continue;
      land(&copies[i]);
      copies[i] = copies[--*count];
    }
    if (b->missing_bytes < 0) misuse("bulk copies bring more bytes than their barrier expects");
    if (!b->missing_bytes) *b = (barrier){!b->parity, 1};
  }
  OPERAND(unsigned, 2) = b->parity != OPERAND(int, 1);
  if (!OPERAND(unsigned, 2)) idle();
}

void end_hopper_group(void) {
  if (groups[own_rank()].copy_count) misuse("a group ends while its bulk copies are under way");
}

// ---- Products -----------------------------------------------------------------------------------

typedef struct {
  void *sums;
  uint64_t left, right, checksum;
  int columns;
  factor_type type;
  unsigned set;
} product;

typedef struct {
  product *products;
  unsigned product_count, closed_sets;
  bool has_unpublished_writes, has_fenced;
} thread_state;

static thread_state threads[MAX_CLUSTER * MAX_THREADS];

static void set_unpublished(bool has_some) {
  bool *own = &threads[own_number()].has_unpublished_writes;
  groups[own_rank()].unpublished_count += has_some - *own;
  *own = has_some;
}

void note_unpublished_writes(void) { set_unpublished(true); }
static void publish_writes(const char *text, void *const *operands) { set_unpublished(false); }

static void read_row(uint64_t descriptor, unsigned row, uint32_t *words) {
  if (descriptor >> 62 != 1 || descriptor >> 46 & 0xffff) misuse("a factor's layout is unknown");
  const unsigned start = (descriptor & 0x3fff) << 4, stride = (descriptor >> 32 & 0x3fff) << 4;
  for (unsigned at = 0; at < STEP_BYTES; at += 16)
    memcpy(words + at / 4,
           shared_pointer(swizzled(start + row / 8 * stride + row % 8 * ROW_BYTES + at), 16), 16);
}

static void read_values(uint64_t descriptor, unsigned row, factor_type type, float *values) {
  uint32_t words[STEP_BYTES / 4];
  read_row(descriptor, row, words);
  const int bits = type >= UNSIGNED_BYTE ? 8 : 16;
  for (int i = 0; i < STEP_BYTES * 8 / bits; i++)
    values[i] = factor_value(type, words[i * bits / 32] >> i * bits % 32);
}

static unsigned own_first_row(void) { return the_machine.thread.x % 128 / WARP * 16; }

// Between them, a warp's lanes cover its factors.
static uint64_t checksum_of(const product *p) {
  uint64_t sum = 0;
  for (unsigned row = the_machine.thread.x % WARP; row < 16 + (unsigned)p->columns; row += WARP) {
    uint32_t words[STEP_BYTES / 4];
    read_row(row < 16 ? p->left : p->right, row < 16 ? own_first_row() + row : row - 16, words);
    for (int i = 0; i < STEP_BYTES / 4; i++) sum = sum * 1000003 + words[i];
  }
  return sum;
}

static void fence_products(const char *text, void *const *operands) {
  threads[own_number()].has_fenced = true;
}

static void start_product(const char *text, void *const *operands) {
  thread_state *t = &threads[own_number()];
  char *form;
  const int columns = (int)strtol(strstr(text, "m64n") + 4, &form, 10), sums = columns / 2;
  product p = {operands[0],
               OPERAND(uint64_t, sums),
               OPERAND(uint64_t, sums + 1),
               .columns = columns,
               form[1] == '3'   ? UNSIGNED_BYTE
               : form[8] == 'b' ? BFLOAT
                                : HALF,
               t->closed_sets};
  if (!t->products) t->products = calloc(MAX_PRODUCTS, sizeof p);
  if (!t->products || t->product_count == MAX_PRODUCTS) misuse("too many products are under way");
  if (!t->has_fenced || groups[own_rank()].unpublished_count) misuse("a product lacks a fence");
  if (operands[sums - 1] != (float *)p.sums + sums - 1) misuse("a product's sums are no array");
  p.checksum = checksum_of(&p);
  t->products[t->product_count++] = p;
}

static void finish_product(const product *p) {
  if (p->checksum != checksum_of(p)) misuse("a factor has changed while it was multiplied");
  const unsigned lane = the_machine.thread.x % WARP;
  const bool is_integer = p->type == UNSIGNED_BYTE;
  float left[2][STEP_BYTES], right[STEP_BYTES];
  for (unsigned i = 0; i < 2; i++)
    read_values(p->left, own_first_row() + 8 * i + lane / 4, p->type, left[i]);
  for (unsigned j = 0; j < (unsigned)p->columns / 4; j++) {
    read_values(p->right, j / 2 * 8 + lane % 4 * 2 + j % 2, is_integer ? SIGNED_BYTE : p->type,
                right);
    for (unsigned i = 0; i < 2; i++) {
      float sum = 0;
      for (int k = 0; k < (is_integer ? 32 : 16); k++) sum += left[i][k] * right[k];
      if (is_integer)
        ((int *)p->sums)[j / 2 * 4 + 2 * i + j % 2] += (int)sum;
      else
        ((float *)p->sums)[j / 2 * 4 + 2 * i + j % 2] += sum;
    }
  }
}

static void close_products(const char *text, void *const *operands) {
  threads[own_number()].closed_sets++;
}

static void await_products(const char *text, void *const *operands) {
  thread_state *t = &threads[own_number()];
  unsigned kept = 0;
  for (const product *p = t->products; p < t->products + t->product_count; p++) {
    if (p->set + OPERAND(unsigned, 0) >= t->closed_sets)
      t->products[kept++] = *p;
    else
      finish_product(p);
  }
  t->product_count = kept;
}

void end_hopper_thread(void) {
  thread_state *t = &threads[own_number()];
  if (t->product_count) misuse("a thread ends while its products are under way");
  t->has_fenced = false;
  set_unpublished(false);
}

// ---- Clusters -----------------------------------------------------------------------------------

// Ingot's kernels wait straight after they arrive.
static void arrive(const char *text, void *const *operands) {}
static void wait_for_cluster(const char *text, void *const *operands) { meet_cluster(); }

static void map_address(const char *text, void *const *operands) {
  OPERAND(char *, 0) =
      shared_array_of(OPERAND(unsigned, 2)) + (OPERAND(char *, 1) - the_machine.shared);
}

const instruction hopper_instructions[] = {
    {"fence.proxy.async", publish_writes},
    {"mbarrier.init.shared::cta.b64 [%0], 1;", start_barrier},
    {"mbarrier.arrive.expect_tx", expect_bytes},
    {"mbarrier.try_wait.parity", try_wait},
    {"cp.async.bulk.tensor.2d", start_bulk_copy},
    {"wgmma.fence", fence_products},
    {"wgmma.mma_async", start_product},
    {"wgmma.commit_group", close_products},
    {"wgmma.wait_group", await_products},
    {"barrier.cluster.arrive", arrive},
    {"barrier.cluster.wait", wait_for_cluster},
    {"mapa.u64", map_address},
    {0},
};
