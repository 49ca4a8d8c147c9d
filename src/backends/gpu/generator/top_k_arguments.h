enum { MOST_SORTED = 1024 };

typedef struct {
  move_arguments move;  // Over the lanes. Its `index` is for the result's indices.
  int length, k, to_step, from_step, index_step;
  int is_largest, has_indices;
  int is_signed, mantissa_bits;  // The second is 0 for integers.
  int sorted;                    // The candidates that are sorted at once, a power of 2.
} top_k_arguments;
