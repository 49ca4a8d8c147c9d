// Convolution with one filter for each channel, in one or two dimensions.
#include "backends/cpu/conv.h"
#include "backends/cpu/panels.h"
#include "ops/fused.h"

enum { HEIGHT = 1, WIDTH = 2 };

static bool depthwise_accepts(const node *n) {
  if (!is_constant_conv(n)) return false;
  const tensor *w = conv_weights(n);
  return w->rank <= 4 && w->shape[1] == 1 && w->shape[0] > 1 &&
         attr_int(n, "group", 1) == w->shape[0];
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

// A unit of work is one output row of one part of the channels.
typedef struct {
  window window;
  epilogue epilogue;
  int64_t rows, part_channels, parts;
} depthwise_params;

static ingot_status depthwise_bind(step *s, arena *memory) {
  const float *bias = (const float *)s->layer.packed + filter_floats(&s->layer);
  depthwise_params p = {conv_window(s->layer.node, s->in, s->out), bind_epilogue(s, bias, 1)};
  const int64_t channels = s->out->shape[1], threads = s->layer.device->threads;
  p.rows = s->out->shape[0] * p.window.output[HEIGHT];
  // Channels are cut only when there are too few rows for the threads.
  p.part_channels =
      even_part(channels, ceil_div(channels, ceil_div(3 * threads, p.rows)), MAX_LANES);
  p.parts = ceil_div(channels, p.part_channels);
  NEED_MEMORY(s->params = arena_copy(memory, &p, sizeof p));
  return INGOT_OK;
}

static void depthwise_units(const step *s, int64_t first, int64_t end, void *scratch) {
  const depthwise_params *p = s->params;
  const window *w = &p->window;
  const epilogue e = current_epilogue(s, p->epilogue);
  depthwise_args a = {0,
                      w->input[WIDTH],
                      w->output[WIDTH],
                      w->kernel[HEIGHT],
                      w->kernel[WIDTH],
                      w->stride[WIDTH],
                      w->dilation[WIDTH],
                      w->pad_begin[WIDTH],
                      .in_pitch = lane_pitch(s->in, 1),
                      .out_pitch = lane_pitch(s->out, 1)};
  a.in_row_step = w->dilation[HEIGHT] * a.in_width * a.in_pitch;
  for (int64_t unit = first; unit < end; unit++) {
    int64_t row = unit / p->parts, channel = unit % p->parts * p->part_channels;
    window_reach taps = window_reach_at(w, HEIGHT, row % w->output[HEIGHT]);
    int64_t line = row / w->output[HEIGHT] * w->input[HEIGHT] + taps.first_input;
    a.channels = min_i64(p->part_channels, s->out->shape[1] - channel);
    a.first_tap_row = taps.first_tap;
    a.tap_rows = taps.count;
    a.filters = (const float *)s->layer.packed + channel * a.kernel_height * a.kernel_width;
    a.in = (const float *)s->in->data + line * a.in_width * a.in_pitch + channel;
    a.out = (float *)s->out->data + row * a.out_width * a.out_pitch + channel;
    a.epilogue = epilogue_at(e, row * a.out_width, channel);
    microkernels_of(&s->layer)->depthwise(&a);
  }
}

static ingot_status depthwise_run(const step *s, const run_env *env) {
  const depthwise_params *p = s->params;
  run_rows(s, env, depthwise_units, p->rows * p->parts,
           p->window.output[WIDTH] * p->part_channels * p->window.kernel[HEIGHT]);
  return INGOT_OK;
}

const kernel depthwise_kernel = {"depthwise",
                                 depthwise_accepts,
                                 .packed_inputs = INPUT_BIT(1) | INPUT_BIT(FUSED_BIAS),
                                 .packed_bytes = depthwise_packed_bytes,
                                 .pack = depthwise_pack,
                                 .layouts = channels_last_layouts,
                                 .bind = depthwise_bind,
                                 .run = depthwise_run};
