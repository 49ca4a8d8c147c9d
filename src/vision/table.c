#include "vision/table.h"

#include "base/status.h"

ingot_status table_read_column(const decoder *d, int output, table *t) {
  const ingot_tensor *tensor = ingot_context_output(d->context, (size_t)output);
  if (!tensor || ingot_tensor_rank(tensor) < 1 ||
      (!ingot_tensor_data(tensor) && ingot_tensor_bytes(tensor)))
    return vision_not_run();
  int rank = ingot_tensor_rank(tensor);
  const int64_t *shape = ingot_tensor_shape(tensor);
  // Some classifiers squeeze the batch away.
  bool batched = rank > 1 || output == d->vision->outputs.count;
  int64_t batch = batched ? shape[0] : 1, count = 1;
  for (int axis = 0; axis < rank; axis++) {
    if (shape[axis] == INGOT_VARIABLE) return vision_not_run();
    if (axis > 0 || !batched) count *= shape[axis];
  }
  if (d->item >= (size_t)batch) return vision_no_such_item(d->item, batch);
  *t = (table){ingot_tensor_data(tensor), ingot_tensor_dtype(tensor), count, 1, 1, 0};
  if (count) t->data = (const char *)t->data + d->item * (size_t)count * ingot_dtype_size(t->dtype);
  return INGOT_OK;
}

ingot_status table_read_rows(const decoder *d, int64_t least_columns, table *t) {
  const head_outputs *outputs = &d->vision->outputs;
  PASS(table_read_column(d, outputs->main, t));
  const ingot_tensor *tensor = ingot_context_output(d->context, (size_t)outputs->main);
  if (ingot_tensor_rank(tensor) != 3) return vision_unexpected_shape();
  const int64_t *shape = ingot_tensor_shape(tensor);
  *t = outputs->channels_first ? (table){t->data, t->dtype, shape[2], shape[1], 1, shape[2]}
                               : (table){t->data, t->dtype, shape[1], shape[2], shape[2], 1};
  return t->columns < least_columns ? vision_unexpected_shape() : INGOT_OK;
}

table table_column(table t, int64_t column) {
  if (t.rows)
    t.data = (const char *)t.data + (size_t)(column * t.column_step) * ingot_dtype_size(t.dtype);
  return t;
}

// The first row from `row` on that may have a value of `least` or more in the columns from `first`
// to before `end`. The bits of floats above zero are in their order, so nothing is converted.
static inline int64_t find_row(const table *t, int64_t row, int64_t first, int64_t end,
                               int32_t least, size_t size) {
  enum { BLOCK = 32 };  // Where a column's values are neighbours, this many rows go at once.
  const int16_t *halves = t->data;
  const int32_t *singles = t->data;
  for (; row < t->rows; row++) {
    for (; t->row_step == 1 && row % BLOCK == 0 && row + BLOCK < t->rows; row += BLOCK) {
      int16_t any_half = 0;
      int32_t any_single = 0;
      for (int64_t at = row + first * t->column_step; at < end * t->column_step;
           at += t->column_step)
        for (int i = 0; i < BLOCK; i++)
          if (size == 2)
            any_half = (int16_t)(any_half | (halves[at + i] >= (int16_t)least));
          else
            any_single |= singles[at + i] >= least;
      if (any_half || any_single) break;
    }
    for (int64_t c = first, at = row * t->row_step + c * t->column_step; c < end;
         c++, at += t->column_step)
      if ((size == 2 ? halves[at] : singles[at]) >= least) return row;
  }
  return row;
}

int64_t table_next_likely_row(const table *t, int64_t row, int64_t columns, float threshold) {
  if (!(threshold > 0)) return row;
  switch (t->dtype) {
    case INGOT_FLOAT32:
      return find_row(t, row, 4, 4 + columns, (int32_t)float_to_bits(threshold), 4);
    case INGOT_FLOAT16: return find_row(t, row, 4, 4 + columns, half_from_float(threshold), 2);
    case INGOT_BFLOAT16: return find_row(t, row, 4, 4 + columns, bfloat_from_float(threshold), 2);
    default: return row;
  }
}
