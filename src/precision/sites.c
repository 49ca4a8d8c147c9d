#include "precision/sites.h"

#include <math.h>
#include <string.h>

#include "ops/integer.h"
#include "precision/difference.h"

size_t stem_length(const char *name, const char *suffix) {
  size_t length = strlen(name), cut = strlen(suffix);
  return length > cut && !strcmp(name + length - cut, suffix) ? length - cut : 0;
}

const value *sites_find_original(const site_list *list, const char *name) {
  return map_get(&list->originals, name, strlen(name));
}

// Another engine gives a made-up name to something else.
static void add_name(site *s, const char *name) {
  size_t at = 0;
  while (s->names[at]) at++;
  if (!graph_name_is_fresh(name) && at + 1 < COUNT_OF(s->names)) s->names[at] = name;
}

static bool read_coding(site *s, const node *n) {
  return value_scalar(n->in[1], &s->scale) && s->scale > 0 &&
         (!node_input(n, 2) || value_scalar(n->in[2], &s->zero));
}

static ingot_status name_codes(site *s, arena *memory) {
  const value *codes = s->original;
  const node *reader = NULL, *writer = quantizes(codes->producer) ? codes->producer : NULL;
  FOR_EACH_USE (u, codes)
    if (dequantizes(u->node) && u->node->in[0] == codes) reader = u->node;
  // A QLinear product has divided by the scale already, and then quantises with a scale of 1.
  if (!(reader ? read_coding(s, reader) : writer && read_coding(s, writer) && s->scale != 1)) {
    s->scale = s->zero = 0;
    return INGOT_OK;
  }
  if (codes->fact.type.dtype == INGOT_INT8 && site_dtype(s) == INGOT_UINT8) s->zero += 128;
  if (writer) add_name(s, writer->in[0]->name);
  if (reader) add_name(s, reader->out[0]->name);
  // As ONNX Runtime names the tensors between QLinear operators.
  size_t stem = stem_length(codes->name, "_quantized");
  const char *name = arena_string(memory, codes->name, stem ? stem : strlen(codes->name));
  NEED_MEMORY(name);
  add_name(s, name);
  return INGOT_OK;
}

// Lowering keeps names, but for the int8 codes that it makes unsigned.
static const value *original_of(const site_list *list, const value *v) {
  const value *found = sites_find_original(list, v->name);
  return found ? found : map_get(&list->originals, v->name, stem_length(v->name, UNSIGNED_SUFFIX));
}

// The result of the last of the model's nodes that went into `fused`.
static const value *result_of_origins(const site_list *list, const node *fused) {
  const value *result = NULL;
  FOR_EACH_NODE (n, list->engine->model.graph)
    for (const origin *o = fused->origins; o && n->origins && n->out_count; o = o->next)
      if (o->name == n->origins->name) result = n->out[0];
  return result;
}

static ingot_status add_site(site_list *list, arena *memory, const value *v) {
  site *s = &list->sites[list->count];
  *s = (site){v, original_of(list, v)};
  // A product that rounds its own result has the name of the Cast that lowering had put after it.
  if (!s->original && attr_int(v->producer, "bfloat_result", 0))
    s->original = result_of_origins(list, v->producer);
  // A rewrite may have left the name on a reshaped view.
  for (const value *view = v; !s->original;) {
    const node *reader = value_sole_reader(view);
    if (!reader || !(reader->op->traits & OP_RESHAPES) || reader->in[0] != view ||
        tap_sees(program_producer(&list->engine->program, reader->out[0])))
      break;
    view = reader->out[0];
    s->original = original_of(list, view);
  }
  if (dtype_in(site_dtype(s), FLOAT_TYPES)) {
    if (s->original && !dequantizes(s->original->producer)) add_name(s, s->original->name);
  } else {
    if (s->original && dtype_in(site_dtype(s), INTEGER_TYPES)) PASS(name_codes(s, memory));
    if (s->scale == 0) return INGOT_OK;
  }
  list->by_id[v->id] = s;
  list->count++;
  return INGOT_OK;
}

// A layer whose result is only ever quantised is judged by its codes. ONNX Runtime even drops a
// Relu there, and leaves it to their range.
static bool only_leads_to_codes(const site_list *list, const site *s) {
  FOR_EACH_USE (u, s->value) {
    const site *next =
        u->node->out_count && u->node->out[0] ? list->by_id[u->node->out[0]->id] : NULL;
    if (!next || next->scale == 0 || next->names[0] != s->names[0]) return false;
  }
  return true;
}

static ingot_status add_original(site_list *list, const value *v) {
  return v ? map_put(&list->originals, v->name, strlen(v->name), (void *)v) : INGOT_OK;
}

ingot_status sites_list(site_list *list, arena *memory, const ingot_engine *engine) {
  const program *p = &engine->program;
  const graph *g = engine->model.graph;
  *list = (site_list){engine,
                      ARENA_NEW(memory, site, p->graph->value_count),
                      .by_id = ARENA_NEW(memory, site *, p->graph->value_count),
                      {memory}};
  NEED_MEMORY(list->sites && list->by_id);
  for (int i = 0; i < g->input_count; i++) PASS(add_original(list, g->inputs[i]));
  FOR_EACH_NODE (n, g)
    for (int i = 0; i < n->out_count; i++) PASS(add_original(list, n->out[i]));
  for (const program_layer *l = p->layers; l < p->layers + p->layer_count; l++)
    for (int i = 0; tap_sees(l) && i < l->layer.node->out_count; i++)
      if (l->layer.node->out[i]) PASS(add_site(list, memory, l->layer.node->out[i]));
  for (site *s = list->sites; s < list->sites + list->count; s++)
    if (s->scale == 0 && only_leads_to_codes(list, s)) s->names[0] = NULL;
  return INGOT_OK;
}

// ---- Contents

bool site_is_narrow(const site *s) {
  return s->scale > 0 || ingot_dtype_size(site_dtype(s)) < sizeof(float);
}

void site_load(const site *s, const tensor *contents, float *numbers) {
  int64_t count = tensor_count(contents);
  tensor_load_floats(contents, 0, count, numbers);
  for (int64_t i = 0; s->scale > 0 && i < count; i++)
    numbers[i] = (numbers[i] - (float)s->zero) * (float)s->scale;
}

void site_store(const site *s, const tensor *contents, const float *numbers) {
  if (contents->dtype == INGOT_FLOAT32) {
    memcpy(contents->data, numbers, tensor_bytes(contents));
    return;
  }
  for (int64_t i = 0, count = tensor_count(contents); i < count; i++) {
    double x = s->scale > 0 ? nearbyintf(numbers[i] / (float)s->scale) + s->zero : numbers[i];
    if (contents->dtype == INGOT_FLOAT16 && isfinite(x) && fabs(x) > LARGEST_HALF)
      x = copysign(LARGEST_HALF, x);
    tensor_set(contents, i, x);
  }
}

void site_round(const site *s, float *numbers, int64_t count) {
  double stored[512];
  for (int64_t at = 0; at < count; at += (int64_t)COUNT_OF(stored)) {
    int64_t length = min_i64(COUNT_OF(stored), count - at);
    tensor piece = tensor_dense(site_dtype(s), 1, &length, stored);
    site_store(s, &piece, numbers + at);
    site_load(s, &piece, numbers + at);
  }
}
