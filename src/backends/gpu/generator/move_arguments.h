// For the kernels that move elements. Strides count units of to_size and from_size bytes.
enum { MOVE_TILE = 32 };

typedef struct {
  divisor length;
  int to, from, index;
} move_axis;

typedef struct {
  int count, rank, to_size, from_size;
  move_axis axes[16];

  // In a copy that transposes, the first two axes count tiles, and these are their true lengths.
  int is_tiled, written_length, read_length;
} move_arguments;
