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

typedef struct {
  window window;
  epilogue epilogue;
} depthwise_params;

static ingot_status depthwise_bind(step *s, arena *memory) {
  const float *bias = (const float *)s->layer.packed + filter_floats(&s->layer);
  depthwise_params p = {conv_window(s->layer.node, s->in, s->out), bind_epilogue(s, bias, 1)};
  NEED_MEMORY(s->params = arena_copy(memory, &p, sizeof p));
  return INGOT_OK;
}

static void depthwise_rows(const step *s, int64_t first, int64_t end, void *scratch) {
  const depthwise_params *p = s->params;
  const window *w = &p->window;
  const epilogue e = current_epilogue(s, p->epilogue);
  depthwise_args a = {s->in->shape[1],
                      w->input[WIDTH],
                      w->output[WIDTH],
                      w->kernel[HEIGHT],
                      w->kernel[WIDTH],
                      w->stride[WIDTH],
                      w->dilation[WIDTH],
                      w->pad_begin[WIDTH],
                      .in_pitch = lane_pitch(s->in, 1),
                      .filters = s->layer.packed,
                      .out_pitch = lane_pitch(s->out, 1)};
  a.in_row_step = w->dilation[HEIGHT] * a.in_width * a.in_pitch;
  for (int64_t row = first; row < end; row++) {
    window_reach taps = window_reach_at(w, HEIGHT, row % w->output[HEIGHT]);
    int64_t line = row / w->output[HEIGHT] * w->input[HEIGHT] + taps.first_input;
    a.first_tap_row = taps.first_tap;
    a.tap_rows = taps.count;
    a.in = (const float *)s->in->data + line * a.in_width * a.in_pitch;
    a.out = (float *)s->out->data + row * a.out_width * a.out_pitch;
    a.epilogue = epilogue_at(e, row * a.out_width, 0);
    microkernels_of(&s->layer)->depthwise(&a);
  }
}

static ingot_status depthwise_run(const step *s, const run_env *env) {
  const window *w = &((const depthwise_params *)s->params)->window;
  run_rows(s, env, depthwise_rows, s->out->shape[0] * w->output[HEIGHT],
           w->output[WIDTH] * s->out->shape[1] * w->kernel[HEIGHT]);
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
