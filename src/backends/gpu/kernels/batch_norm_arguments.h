typedef struct {
  int vectors;
  int count;
  places x, y, channel;
  float epsilon;
} batch_norm_arguments;
