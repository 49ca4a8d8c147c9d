typedef struct {
  int vectors;
  int rows, length;
} quantize_rows_arguments;
