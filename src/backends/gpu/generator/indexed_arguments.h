// For gathers and scatters. Each place reads `depth` indices, index_step apart, for the data's axes
// of these lengths and strides.
enum { SCATTER_REPLACE, SCATTER_ADD, SCATTER_MUL, SCATTER_MAX, SCATTER_MIN };

typedef struct {
  move_arguments move;
  int step, depth, index_size, index_step;
  int lengths[8], strides[8];

  // A scatter's first launch only copies. In its second, a thread makes `updates` in turn, which
  // are the places along the axes from first_serial_axis on.
  int is_scatter, updates, first_serial_axis, combination;
} indexed_arguments;
