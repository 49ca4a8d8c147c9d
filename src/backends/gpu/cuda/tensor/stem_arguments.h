// Pairs are height and width.
typedef struct {
  int vectors;
  divisor tiles[2];
  int inputs[2], pads[2];
  int sums[2], pool_pads[2];  // The convolution's own result, and the pooling's padding before it.
  int outputs[2], filters, y_pitch;
  picture_strides x;
  float x_scale, x_zero, scales[4], shifts[4];
  epilogue_terms epilogue;
  float y_inverse_scale, y_zero;
} stem_arguments;
