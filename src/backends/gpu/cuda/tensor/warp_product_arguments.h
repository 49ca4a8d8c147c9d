// For each group, pixels x [tap][channel] times [tap][channel] x columns. Pitches count elements.
typedef struct {
  int vectors;
  int rows, columns, depth;
  divisor splits, column_tiles, row_tiles, channels;
  int slices_each;  // Of the depth, for each split.
  int goes_backwards, copies_x_in_bulk;
  window_steps window;
  int x_pitch, w_pitch, y_pitch, residual_pitch;
  int terms_pitch;  // From the biases to the weights' scales, and on to their sums.
  epilogue_terms epilogue;
  int known_x_zero;  // Negative unless it is a constant, which spares the first copies a wait.
  float residual_scale, residual_zero, y_inverse_scale, y_zero;
  // A JoinedConv's second input, whose channels follow so many of x's. `window` places it.
  int x_depth, second_pitch;
  divisor repeats[2];
  // A DetectorHead's.
  divisor entries, pixels;
  int curved_entries, curves_pitch, y_sample_step, y_entry_step;
} warp_product_arguments;
