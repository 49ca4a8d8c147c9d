// Convolution with one filter for each channel, or in groups of channels that fit a vector, in one
// or two dimensions.
#include "backends/cpu/bands.h"
#include "backends/cpu/conv.h"
#include "backends/cpu/panels.h"
#include "ops/fused.h"

enum { HEIGHT = 1, WIDTH = 2 };

bool fits_depthwise(const processor *p, const node *n) {
  if (!is_constant_conv(n)) return false;
  const tensor *w = conv_weights(n);
  const int64_t groups = attr_int(n, "group", 1);
  return w->rank <= 4 && groups > 1 && groups * w->shape[1] == w->shape[0] &&
         p->kernels->lanes % w->shape[1] == 0;
}

// The filters come first, then the bias.
static int64_t filter_floats(const layer *l) {
  const tensor *w = conv_weights(l->node);
  return padded_columns(microkernels_of(l), w->shape[0]) * w->strides[0];
}

static size_t depthwise_packed_bytes(const layer *l) {
  int64_t bias = padded_columns(microkernels_of(l), conv_weights(l->node)->shape[0]);
  return (size_t)(filter_floats(l) + bias) * sizeof(float);
}

static ingot_status depthwise_pack(const layer *l, void *packed, block *spare) {
  const microkernels *mk = microkernels_of(l);
  tensor w;
  PASS(constant_borrow(l->node->in[1]->constant, spare, &w));
  int64_t channels = w.shape[0], taps = w.strides[0];
  for (int64_t c = 0; c < channels; c += mk->lanes)
    mk->transpose((const float *)w.data + c * taps, taps, min_i64(mk->lanes, channels - c), taps,
                  (float *)packed + c * taps, mk->lanes);
  return pack_bias(l, 1, channels, spare, (float *)packed + filter_floats(l));
}

// A unit of work is a few output rows of one part of the channels.
typedef struct {
  window window;
  epilogue epilogue;
  int64_t rows, part_channels, parts;
} depthwise_params;

enum { UNIT_ROWS = 2 };

static ingot_status depthwise_bind(step *s, arena *memory) {
  const float *bias = (const float *)s->layer.packed + filter_floats(&s->layer);
  depthwise_params p = {conv_window(s->layer.node, s->in, s->out), bind_epilogue(s, bias, 1)};
  const int64_t channels = s->out->shape[1], threads = s->layer.device->threads;
  p.rows = s->out->shape[0] * p.window.output[HEIGHT];
  // Channels are cut only when there are too few rows for the threads.
  const int64_t parts = threads > 1 ? ceil_div(3 * threads, ceil_div(p.rows, UNIT_ROWS)) : 1;
  p.part_channels = even_part(channels, ceil_div(channels, parts), MAX_LANES);
  p.parts = ceil_div(channels, p.part_channels);
  NEED_MEMORY(s->params = arena_copy(memory, &p, sizeof p));
  return INGOT_OK;
}

void depthwise_band(const step *s, const band *from, int64_t first, int64_t end, void *scratch) {
  const depthwise_params *p = s->params;
  const window *w = &p->window;
  const tensor *weights = conv_weights(s->layer.node);
  const int64_t pixel = (from->sample * w->output[HEIGHT] + first) * w->output[WIDTH],
                out_pitch = lane_pitch(s->out, 1);
  microkernels_of(&s->layer)->depthwise(
      &(depthwise_args){from->channels,
                        from->lines,
                        w->input[WIDTH],
                        end - first,
                        w->output[WIDTH],
                        w->kernel[HEIGHT],
                        w->kernel[WIDTH],
                        w->stride[HEIGHT],
                        w->stride[WIDTH],
                        w->dilation[HEIGHT],
                        w->dilation[WIDTH],
                        first * w->stride[HEIGHT] - w->pad_begin[HEIGHT] - from->first_line,
                        -w->pad_begin[WIDTH],
                        (int)weights->shape[1],
                        from->data,
                        from->pitch,
                        (const float *)s->layer.packed + from->first_channel * weights->strides[0],
                        (float *)s->out->data + pixel * out_pitch + from->first_channel,
                        out_pitch,
                        epilogue_at(current_epilogue(s, p->epilogue), pixel, from->first_channel)});
}

static void depthwise_units(const step *s, int64_t first, int64_t end, void *scratch) {
  const depthwise_params *p = s->params;
  for (int64_t unit = first, count; unit < end; unit += count) {
    const int64_t row = unit / p->parts * UNIT_ROWS, channel = unit % p->parts * p->part_channels;
    count = p->parts == 1 ? end - first : 1;
    run_on_input(s, depthwise_band, channel, min_i64(p->part_channels, s->out->shape[1] - channel),
                 row, min_i64(row + count * UNIT_ROWS, p->rows), scratch);
  }
}

static ingot_status depthwise_run(const step *s, const run_env *env) {
  const depthwise_params *p = s->params;
  run_rows(s, env, depthwise_units, ceil_div(p->rows, UNIT_ROWS) * p->parts,
           UNIT_ROWS * p->window.output[WIDTH] * p->part_channels * p->window.kernel[HEIGHT] *
               conv_weights(s->layer.node)->shape[1]);
  return INGOT_OK;
}

const kernel depthwise_kernel = {"depthwise",

                                 .packed_inputs = INPUT_BIT(1) | INPUT_BIT(FUSED_BIAS),
                                 .packed_bytes = depthwise_packed_bytes,
                                 .pack = depthwise_pack,
                                 .layouts = channels_last_layouts,
                                 .bind = depthwise_bind,
                                 .run = depthwise_run};
