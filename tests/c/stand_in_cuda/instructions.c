// The inline assembly of Ingot's kernels, written out from the PTX manual, but for Hopper's own.
// A copy spoils its destination when it starts, and lands as late as it may.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/half.h"
#include "threads.h"

enum { MAX_OPERANDS = 160, MAX_COPIES = 96 };

typedef struct {
  char *to;
  const char *from;  // NULL for zeros.
  unsigned set;
} copy;

typedef struct {
  copy *copies;
  unsigned copy_count, closed_sets;
  bool has_awaited_earlier_kernels;
  uint32_t shown[6];  // To the rest of its warp.
} thread_state;

static thread_state threads[MAX_CLUSTER * MAX_THREADS];
static thread_state *own_state(void) { return &threads[own_number()]; }

static void await_earlier_kernels(const char *text, void *const *operands) {
  own_state()->has_awaited_earlier_kernels = true;
}

static void ignore(const char *text, void *const *operands) {}

static void touch(const char *text, void *const *operands) {
  (void)*OPERAND(const volatile char *, 0);
}

// ---- Copies -------------------------------------------------------------------------------------

static void start_copy(const char *text, void *const *operands) {
  thread_state *t = own_state();
  if (!t->copies) t->copies = calloc(MAX_COPIES, sizeof(copy));
  const copy c = {shared_pointer(OPERAND(unsigned, 0), 16),
                  OPERAND(int, 2) ? OPERAND(const char *, 1) : NULL, t->closed_sets};
  if (((uintptr_t)c.to | (uintptr_t)c.from) % 16) misuse("cp.async is given an unaligned address");
  if (!t->copies || t->copy_count == MAX_COPIES) misuse("too many copies are under way");
  memset(c.to, 0xff, 16);
  t->copies[t->copy_count++] = c;
}

static void close_copies(const char *text, void *const *operands) { own_state()->closed_sets++; }

static void await_copies(const char *text, void *const *operands) {
  static const char zeros[16];
  thread_state *t = own_state();
  unsigned kept = 0;
  for (const copy *c = t->copies; c < t->copies + t->copy_count; c++) {
    if (c->set + OPERAND(unsigned, 0) >= t->closed_sets) {
      t->copies[kept++] = *c;
    } else {
      memcpy(c->to, c->from ? c->from : zeros, 16);
      note_unpublished_writes();
    }
  }
  t->copy_count = kept;
}

void end_warp_thread(bool started_early) {
  thread_state *t = own_state();
  if (t->copy_count) misuse("a thread ends while its copies are under way");
  if (started_early && !t->has_awaited_earlier_kernels)
    misuse("a thread of a kernel that starts early never waits for the kernels before");
  t->has_awaited_earlier_kernels = false;
}

// ---- Fragments ----------------------------------------------------------------------------------

// Gives the states of the warp's lanes. Meet the warp again before leaving.
static const thread_state *show_to_warp(void *const *operands, int count) {
  for (int i = 0; i < count; i++) own_state()->shown[i] = OPERAND(uint32_t, i);
  the_machine.meet(~0U);
  return own_state() - the_machine.thread.x % WARP;
}

static void load_matrices(const char *text, void *const *operands) {
  const bool transposes = strstr(text, ".trans");
  const unsigned lane = the_machine.thread.x % WARP;
  if (OPERAND(unsigned, 4) % 16) misuse("ldmatrix is given an unaligned row");
  const thread_state *lanes = show_to_warp(operands + 4, 1);
  for (unsigned i = 0; i < 8; i++) {
    const unsigned across = lane % 4 * 2 + i % 2, down = lane / 4;
    const char *row = shared_pointer(lanes[i / 2 * 8 + (transposes ? across : down)].shown[0], 16);
    memcpy((uint16_t *)operands[i / 2] + i % 2, row + 2UL * (transposes ? down : across), 2);
  }
  the_machine.meet(~0U);
}

float factor_value(factor_type type, uint32_t word) {
  switch (type) {
    case HALF: return half_to_float((uint16_t)word);
    case BFLOAT: return float_from_bits(word << 16);
    case TF32: return float_from_bits(word & ~0x1fffU);
    case UNSIGNED_BYTE: return (uint8_t)word;
    default: return (int8_t)word;
  }
}

// A lane has a word of each 8 rows by 16 bytes of `a`, rows first, and of each 16 bytes of `b`.
static void multiply(void *const *operands, int row_blocks, int depth_blocks, factor_type type) {
  const int sums = 2 * row_blocks, lefts = row_blocks * depth_blocks;
  const int bits = type == TF32 ? 32 : type == UNSIGNED_BYTE ? 8 : 16;
  const int lane = (int)the_machine.thread.x % WARP;
  const thread_state *lanes = show_to_warp(operands + sums, lefts + depth_blocks);
  for (int i = 0; i < sums; i++) {
    float sum = 0;
    for (int word = 0; word < 4 * depth_blocks; word++) {
      const uint32_t a = lanes[lane / 4 * 4 + word % 4].shown[word / 4 * row_blocks + i / 2];
      const uint32_t b = lanes[(lane % 4 * 2 + i % 2) * 4 + word % 4].shown[lefts + word / 4];
      for (int shift = 0; shift < 32; shift += bits)
        sum += factor_value(type, a >> shift) *
               factor_value(bits == 8 ? SIGNED_BYTE : type, b >> shift);
    }
    const int added = sums + lefts + depth_blocks + i;
    if (bits == 8)
      OPERAND(int, i) = OPERAND(int, added) + (int)sum;
    else
      OPERAND(float, i) = OPERAND(float, added) + sum;
  }
  the_machine.meet(~0U);
}

#define MULTIPLIER(name, ...) \
  static void name(const char *text, void *const *operands) { multiply(operands, __VA_ARGS__); }
MULTIPLIER(multiply_halves, 2, 2, HALF)
MULTIPLIER(multiply_bfloats, 2, 2, BFLOAT)
MULTIPLIER(multiply_tf32, 2, 2, TF32)
MULTIPLIER(multiply_bytes, 2, 2, UNSIGNED_BYTE)
MULTIPLIER(multiply_halves_on_turing, 2, 1, HALF)
MULTIPLIER(multiply_bytes_on_turing, 1, 1, UNSIGNED_BYTE)

// ---- Numbers ------------------------------------------------------------------------------------

static void widen_half(const char *text, void *const *operands) {
  OPERAND(float, 0) = half_to_float(OPERAND(uint16_t, 1));
}

static void round_to_half(const char *text, void *const *operands) {
  OPERAND(uint16_t, 0) = half_from_float(OPERAND(float, 1));
}

static void round_to_halves(const char *text, void *const *operands) {
  OPERAND(uint32_t, 0) =
      (uint32_t)half_from_float(OPERAND(float, 1)) << 16 | half_from_float(OPERAND(float, 2));
}

static void round_to_bfloats(const char *text, void *const *operands) {
  OPERAND(uint32_t, 0) =
      (uint32_t)bfloat_from_float(OPERAND(float, 1)) << 16 | bfloat_from_float(OPERAND(float, 2));
}

static void round_to_tf32(const char *text, void *const *operands) {
  uint32_t bits;
  memcpy(&bits, operands[1], sizeof bits);
  OPERAND(uint32_t, 0) = isnan(OPERAND(float, 1)) ? 0x7fffffff : (bits + 0x1000) & ~0x1fffU;
}

static void power_of_two(const char *text, void *const *operands) {
  OPERAND(float, 0) = exp2f(OPERAND(float, 1));
}

static void invert(const char *text, void *const *operands) {
  OPERAND(float, 0) = 1 / OPERAND(float, 1);
}

static void pick(const char *text, void *const *operands) {
  const float a = OPERAND(float, 1), b = OPERAND(float, 2);
  OPERAND(float, 0) = isnan(a) || isnan(b) ? NAN : text[1] == 'a' ? fmaxf(a, b) : fminf(a, b);
}

const instruction warp_instructions[] = {
    {"griddepcontrol.wait", await_earlier_kernels},
    {"griddepcontrol.launch_dependents", ignore},
    {"prefetch.tensormap", ignore},
    {"prefetch.global", touch},
    {"cp.async.cg.shared.global", start_copy},
    {"cp.async.commit_group", close_copies},
    {"cp.async.wait_group", await_copies},
    {"ldmatrix.sync.aligned.m8n8.x4", load_matrices},
    {"m16n8k16.row.col.f32.f16.f16.f32", multiply_halves},
    {"m16n8k16.row.col.f32.bf16.bf16.f32", multiply_bfloats},
    {"m16n8k8.row.col.f32.tf32.tf32.f32", multiply_tf32},
    {"m16n8k32.row.col.s32.u8.s8.s32", multiply_bytes},
    {"m16n8k8.row.col.f32.f16.f16.f32", multiply_halves_on_turing},
    {"m8n8k16.row.col.s32.u8.s8.s32", multiply_bytes_on_turing},
    {"cvt.f32.f16", widen_half},
    {"cvt.rn.f16.f32", round_to_half},
    {"cvt.rn.f16x2.f32", round_to_halves},
    {"cvt.rn.bf16x2.f32", round_to_bfloats},
    {"cvt.rna.tf32.f32", round_to_tf32},
    {"ex2.approx", power_of_two},
    {"rcp.approx", invert},
    {"max.NaN.f32", pick},
    {"min.NaN.f32", pick},
    {0},
};

// ---- Reading the text ---------------------------------------------------------------------------

typedef struct statement {
  const char *text;
  const instruction *instruction;
  int count, order[MAX_OPERANDS];
  struct statement *next;
} statement;

static const instruction *find_in(const instruction *list, const char *text) {
  while (list->name && !strstr(text, list->name)) list++;
  return list->name ? list : NULL;
}

// Kernels stay loaded, so a text's address identifies it.
static const statement *statement_of(const char *text) {
  static statement *known[1021];
  statement **list = &known[(uintptr_t)text % (sizeof known / sizeof(statement *))];
  for (const statement *s = *list; s; s = s->next)
    if (s->text == text) return s;
  statement *s = calloc(1, sizeof *s);
  if (!s) misuse("the host has no memory");
  *s = (statement){text, find_in(warp_instructions, text), .next = *list};
  if (!s->instruction) s->instruction = find_in(hopper_instructions, text);
  if (!s->instruction) misuse(text);
  for (const char *at = text; (at = strchr(at, '%')) && s->count < MAX_OPERANDS;)
    s->order[s->count++] = (int)strtol(++at, NULL, 10);
  return *list = s;
}

void execute(const char *text, const void *const *operands) {
  if (!*text) return;
  const statement *s = statement_of(text);
  void *ordered[MAX_OPERANDS];
  for (int i = 0; i < s->count; i++) ordered[i] = (void *)operands[s->order[i]];
  s->instruction->run(text, ordered);
}
