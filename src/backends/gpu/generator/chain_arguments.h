// For the kernels that are generated from a chain.
enum { CHAIN_OPERANDS = 12, CHAIN_SCALAR_WORDS = 28 };

typedef struct {
  int count;  // Of the results, or in an elementwise kernel of the threads.
  int width;  // 1 or 4: the places along axis 0 that a thread takes at once. That axis counts them.
  int vectors;  // A bit for each operand whose four places are one aligned vector.
  int step;
  // The reduced axes, then the kept ones, each from the innermost out. The result's strides come
  // after the operands'.
  int reduced_rank, rank;
  divisor axes[8];
  int strides[8][CHAIN_OPERANDS + 1];
  int scalars[CHAIN_SCALAR_WORDS];

  int length;      // The places that make one result, divided by `width`.
  int team_shift;  // 2 to this power of a group's threads share a result...
  int is_across;   // ...and then neighbouring threads have different results.
  int parts;       // So many groups share a result. If several do, a second launch `merges`.
  int merges, last_wins;
  int identity[2];  // What nothing reduces to, as a scalar.
} chain_arguments;
