// A batch of products, rows x depth times depth x columns. For a convolution, the batch is its
// groups, the rows are its pixels, and the depth runs over [tap][channel].
typedef struct {
  int vectors;
  int rows, columns, depth;
  divisor row_tiles, column_tiles, channels;
  places x_batch, x_rows, w_batch;
  picture_strides x;  // Its `channel` is the step along the depth.
  window_steps window;
  int w_tap, w_channel, w_column, w_by_columns;
  int y_batch, y_pitch, residual_batch, residual_pitch;
  epilogue_terms epilogue;
} product_arguments;
