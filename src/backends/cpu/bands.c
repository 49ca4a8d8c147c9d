#include "backends/cpu/bands.h"

static int64_t height_of(const tensor *t) { return t->rank == 4 ? t->shape[2] : 1; }

void run_on_input(const step *s, band_fn *work, int64_t first_channel, int64_t channels,
                  int64_t first, int64_t end, void *scratch) {
  const int64_t height = height_of(s->out), size = (int64_t)ingot_dtype_size(s->in->dtype);
  band whole = {NULL,    lane_pitch(s->in, 1), first / height, 0, height_of(s->in), first_channel,
                channels};
  for (int64_t top = whole.sample * height; top < end; top += height, whole.sample++) {
    const int64_t pixel = whole.sample * tensor_span(s->in, 2, s->in->rank);
    whole.data = (const char *)s->in->data + (pixel * whole.pitch + first_channel) * size;
    work(s, &whole, max_i64(first - top, 0), min_i64(end - top, height), scratch);
  }
}
