// An input that an output place blends, along one axis.
typedef struct {
  int offset;
  float weight;
} resize_entry;

// Its part of the table has 2^tap_bits entries for each place.
typedef struct {
  divisor places;
  int first_entry, tap_bits, y_stride;
} resize_axis;

// Axes are in the order of the result's memory, the innermost first. Along that one, a thread makes
// `span` elements: 4 if it is not resized, or else 1.
typedef struct {
  int vectors;
  int work, rank, blends;
  int span, inner_length, x_inner, y_inner;
  resize_axis axes[8];
} resize_arguments;
