#include "backends/gpu/generator/move.h"

GPU_TEXT(move_arguments);

bool moves_plain_elements(const node *n) { return !dtype_is_pointer(n->in[0]->fact.type.dtype); }

int move_run_length(const space *s, const tensor *to, const tensor *from) {
  if (to->dtype != from->dtype) return 1;
  int limit = WIDEST_UNIT / (int)ingot_dtype_size(to->dtype);
  return space_run_length(s, MOVE_FROM, from, space_run_length(s, MOVE_TO, to, limit));
}

move_arguments move_arguments_of(const space *s, const tensor *to, const tensor *from, int run) {
  move_arguments a = {(int)(space_count(s) / run), s->rank, run * (int)ingot_dtype_size(to->dtype),
                      run * (int)ingot_dtype_size(from->dtype)};
  for (int axis = 0; axis < s->rank; axis++) {
    const int *strides = s->strides[axis];
    int unit = axis ? run : 1;
    a.axes[axis] =
        (move_axis){divisor_of(axis ? s->shape[axis] : s->shape[0] / run), strides[MOVE_TO] / unit,
                    strides[MOVE_FROM] / unit, strides[MOVE_INDEX]};
  }
  return a;
}

ingot_status compile_move(layer *l, const char *arguments, const char *body) {
  return compile_over_space(l, &(buffer){0},
                            (const char *[]){gpu_text_move_arguments, arguments, body, NULL});
}
