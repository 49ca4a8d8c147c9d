// Reads a run's outputs where they lie, whatever their element type and order.
#pragma once

#include "base/half.h"
#include "vision/decode.h"

// One picture's part of an output, as rows of values. Steps count elements.
typedef struct {
  const void *data;
  ingot_dtype dtype;
  int64_t rows, columns, row_step, column_step;
} table;

static inline float table_at(const table *t, int64_t row, int64_t column) {
  int64_t i = row * t->row_step + column * t->column_step;
  if (t->dtype == INGOT_FLOAT32) return ((const float *)t->data)[i];
  switch (t->dtype) {
    case INGOT_FLOAT16: return half_to_float(((const uint16_t *)t->data)[i]);
    case INGOT_BFLOAT16: return bfloat_to_float(((const uint16_t *)t->data)[i]);
    case INGOT_FLOAT64: return (float)((const double *)t->data)[i];
    case INGOT_INT32: return (float)((const int32_t *)t->data)[i];
    case INGOT_INT64: return (float)((const int64_t *)t->data)[i];
    default: return NAN;
  }
}

// All of the item's values as one column.
ingot_status table_read_column(const decoder *d, int output, table *t);
// The head's main output, a row for each box.
ingot_status table_read_rows(const decoder *d, int64_t least_columns, table *t);
table table_column(table t, int64_t column);
// The first row from `row` on that may reach `threshold` in the `columns` after its box's four.
int64_t table_next_likely_row(const table *t, int64_t row, int64_t columns, float threshold);
