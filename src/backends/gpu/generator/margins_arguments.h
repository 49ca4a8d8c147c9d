// The first four are those of pad_mode.
enum { MARGIN_CONSTANT, MARGIN_EDGE, MARGIN_REFLECT, MARGIN_WRAP, KEEPS_UPPER, KEEPS_LOWER };

typedef struct {
  move_arguments move;
  int mode;
  int scalar_size;  // Of the filler, or of a triangle's diagonal; 0 if there is none.
  int run;          // The elements in a unit.
  // Along each axis, `kept` places of the input from `first` on come after `before` of the margin.
  int before[8], first[8], kept[8];
} margins_arguments;
