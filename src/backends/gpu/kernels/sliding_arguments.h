// A layer in which each thread makes `span` channels, 1 or 4, of a pixel or of a few in a line.
typedef struct {
  int vectors;
  int work, channels, span;  // `work` counts threads.
  int channels_last;         // Whether neighbouring threads differ in channel, or else in pixel.
  divisor spans, line_parts;
  window_steps window;
  picture_strides x, y, residual;
  epilogue_terms epilogue;

  int w_pitch;  // Depthwise.

  int pad_ends[3], counts_padding;  // Pooling.
  float power;

  divisor group_filters;  // Transposed.
  int group_channels;
} sliding_arguments;
