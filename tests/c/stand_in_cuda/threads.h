// The threads of the cluster of groups that is running, and the instructions that they execute.
#pragma once

#include "stand_in.h"

#pragma GCC visibility push(hidden)

enum { MAX_THREADS = 1024, WARP = 32, MAX_CLUSTER = 8, MAX_SHARED_BYTES = 256 << 10 };

typedef struct {
  const host_kernel *code;
  extent grid;
  unsigned threads, shared_bytes, cluster;
  bool starts_early;
} grid_launch;

void run_grid(const grid_launch *l, void **parameters);

extern machine the_machine;
// The running thread's group within its cluster, and its number among all the cluster's threads.
unsigned own_rank(void);
unsigned own_number(void);
void meet_cluster(void);
// Lets the other threads run.
void idle(void);
// Fails unless so many bytes lie in the group's shared memory.
char *shared_pointer(unsigned address, size_t bytes);
char *shared_array_of(unsigned rank);

// An instruction gets its operands in the order in which its text names them.
typedef struct {
  const char *name;
  void (*run)(const char *text, void *const *operands);
} instruction;
#define OPERAND(type, index) (*(type *)operands[index])

// Each ends with a zeroed row. The first name that a text contains counts.
extern const instruction warp_instructions[], hopper_instructions[];
void execute(const char *text, const void *const *operands);

// What an element of a factor is: its bits are the low ones of `word`.
typedef enum { HALF, BFLOAT, TF32, UNSIGNED_BYTE, SIGNED_BYTE } factor_type;
float factor_value(factor_type type, uint32_t word);

// These check that nothing is left under way.
void end_warp_thread(bool started_early);
void end_hopper_thread(void);
void end_hopper_group(void);
// The thread has written what Hopper's products cannot see until it executes a fence.
void note_unpublished_writes(void);

#pragma GCC visibility pop
