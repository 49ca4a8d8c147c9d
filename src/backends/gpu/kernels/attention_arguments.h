typedef struct {
  places heads;
  int row, column;
} matrix_strides;

typedef struct {
  int vectors;
  int rows, depth, keys, width;
  divisor row_tiles, column_tiles;
  matrix_strides q, k, v, mask, y;
  int has_mask, zero_nan_rows;
  float scale;
} attention_arguments;
