// A length, with the numbers that turn a division by it into a multiplication.
typedef struct {
  int length, multiplier, shift;
} divisor;
