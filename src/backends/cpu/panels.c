#include "backends/cpu/panels.h"

#include <string.h>

#include "ops/fused.h"

static void pack_panel(const microkernels *mk, const matrix_source *m, int64_t width, float *to) {
  if (m->columns < width) memset(to, 0, (size_t)(m->taps * m->k * width) * sizeof(float));
  if (m->taps == 1 && m->k_stride == 1 && m->column_stride != 1) {
    mk->transpose(m->data, m->column_stride, m->columns, m->k, to, width);
    return;
  }
  for (int64_t k = 0; k < m->k; k++) {
    const float *from = m->data + k * m->k_stride;
    float *row = to + k * width;
    if (m->taps > 1 && m->tap_stride == 1) {
      mk->transpose(from, m->column_stride, m->columns, m->taps, row, m->k * width);
      continue;
    }
    for (int64_t tap = 0; tap < m->taps; tap++, row += m->k * width) {
      const float *line = from + tap * m->tap_stride;
      if (m->column_stride == 1)
        memcpy(row, line, (size_t)m->columns * sizeof(float));
      else
        for (int64_t j = 0; j < m->columns; j++) row[j] = line[j * m->column_stride];
    }
  }
}

// Writes rows from `first_row` on of panels that are `depth` rows deep.
static void pack_rows(const microkernels *mk, const matrix_source *from, int64_t first_row,
                      int64_t depth, float *to) {
  for (int64_t column = 0; from->k && column < from->columns; column += mk->nr) {
    matrix_source panel = *from;
    panel.data += column * from->column_stride;
    panel.columns = min_i64(mk->nr, from->columns - column);
    int64_t width = padded_columns(mk, panel.columns);
    pack_panel(mk, &panel, width, to + column * depth + first_row * width);
  }
}

void pack_panels(const microkernels *mk, const matrix_source *from, float *to) {
  pack_rows(mk, from, 0, from->taps * from->k, to);
}

ingot_status pack_stream(const microkernels *mk, constant_stream *stream, matrix_source from,
                         float *to) {
  enum { PIECE_FLOATS = 32 << 10 };  // Few system calls, and well within any L2 cache.
  const int64_t depth = from.taps * from.k;
  const bool by_columns = from.column_stride == depth;
  const int64_t lines = by_columns ? from.columns : from.k,
                length = by_columns ? depth : from.columns;
  const int64_t piece_lines = round_up(PIECE_FLOATS / length + 1, by_columns ? mk->nr : 1);
  for (int64_t line = 0; line < lines; line += piece_lines) {
    int64_t count = min_i64(piece_lines, lines - line);
    const void *piece;
    PASS(constant_stream_next(stream, (size_t)(count * length) * sizeof(float), &piece));
    from.data = piece;
    *(by_columns ? &from.columns : &from.k) = count;
    pack_rows(mk, &from, by_columns ? 0 : line, depth, by_columns ? to + line * depth : to);
  }
  return INGOT_OK;
}

ingot_status pack_bias(const layer *l, int64_t groups, int64_t columns, block *spare, float *to) {
  const value *given = node_input(l->node, FUSED_BIAS);
  if (!given) return INGOT_OK;
  tensor bias;
  PASS(constant_borrow(given->constant, spare, &bias));
  for (int64_t g = 0; g < groups; g++)
    memcpy(to + g * padded_columns(microkernels_of(l), columns),
           (const float *)bias.data + g * columns, (size_t)columns * sizeof(float));
  return INGOT_OK;
}
