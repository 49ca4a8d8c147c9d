// Conversions and transposition.
#include "backends/cpu/kernels/quads.h"
#include "backends/cpu/kernels/vec.h"

void isa_widen_halves(const uint16_t *in, float *out, int64_t count) {
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) vec_store(out + i, vec_load_halves(in + i));
  for (; i < count; i++) out[i] = half_to_float(in[i]);
}

void isa_narrow_to_halves(const float *in, uint16_t *out, int64_t count) {
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) vec_store_halves(out + i, vec_load(in + i));
  for (; i < count; i++) out[i] = half_from_float(in[i]);
}

INLINE void transpose_4x4(const float *in, int64_t in_pitch, float *out, int64_t out_pitch) {
  quad r[4];
  UNROLL
  for (int i = 0; i < 4; i++) memcpy(&r[i], in + i * in_pitch, sizeof(quad));
  transpose_quads(r);
  UNROLL
  for (int i = 0; i < 4; i++) memcpy(out + i * out_pitch, &r[i], sizeof(quad));
}

void isa_transpose(const float *in, int64_t in_pitch, int64_t rows, int64_t columns, float *out,
                   int64_t out_pitch) {
  enum { BAND = 16 };  // Columns at a time: one line of each input row.
  const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  for (int64_t band = 0; band < whole_columns; band += BAND)
    for (int64_t i = 0; i < whole_rows; i += 4)
      for (int64_t j = band; j < min_i64(band + BAND, whole_columns); j += 4)
        transpose_4x4(in + i * in_pitch + j, in_pitch, out + j * out_pitch + i, out_pitch);
  for (int64_t i = whole_columns < columns ? 0 : whole_rows; i < rows; i++)
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; j++)
      memcpy(out + j * out_pitch + i, in + i * in_pitch + j, sizeof(float));
}
