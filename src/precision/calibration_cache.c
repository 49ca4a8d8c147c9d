#include "precision/calibration_cache.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/half.h"
#include "base/new_file.h"
#include "base/protobuf.h"
#include "precision/weight_layer.h"

static const char magic[8] = "\x89INGCAL\n";
enum { FORMAT_VERSION = 1, MAX_FILE_BYTES = 1 << 30 };

typedef struct {
  char magic[8];
  uint32_t version, oldest_reader;
  uint64_t checksum;  // Of all that follows the header.
} header;

enum { CACHE_SAMPLES = 1, CACHE_METHOD, CACHE_LAYER, CACHE_TENSOR, CACHE_INPUT, CACHE_PIXELS };
// Every record starts with the name of a tensor.
enum { RECORD_NAME = 1 };
enum { LAYER_COUNT = 2, LAYER_SIZE };
enum { TENSOR_RANGES = 2, TENSOR_AXIS, TENSOR_VALUES_PER_CHANNEL, TENSOR_CHANNELS };
enum { INPUT_COUNT = 2, INPUT_NUMBERS };

// The mean magnitude of a layer's weights. Unlike a checksum, it stays nearly the same if a later
// release folds constants in another order.
static ingot_status measure_weights(const weight_layer *l, block *spare, float *size) {
  tensor t;
  PASS(constant_borrow(l->weights, spare, &t));
  double sum = 0;
  for (int64_t i = 0, count = tensor_count(&t); i < count; i++) sum += fabsf(((float *)t.data)[i]);
  *size = (float)(sum / (double)tensor_count(&t));
  return INGOT_OK;
}

// What a cache calls the graph's tensors.
typedef struct {
  arena memory;
  map values;
  const char **names;  // By id.
} key_table;

// A fresh name may belong to another tensor in a later release, so the node's name stands in for
// it.
static ingot_status add_keys(key_table *keys, value *const *list, int count) {
  for (int i = 0; i < count; i++) {
    const value *v = list[i];
    if (!v) continue;
    const node *n = graph_name_is_fresh(v->name) ? v->producer : NULL;
    const char *key = n ? arena_printf(&keys->memory, "%s>%s", node_name(n), n->op->name) : v->name;
    while (key && map_get(&keys->values, key, strlen(key)))
      key = arena_printf(&keys->memory, "%s'", key);
    NEED_MEMORY(keys->names[v->id] = key);
    PASS(map_put(&keys->values, key, strlen(key), list[i]));
  }
  return INGOT_OK;
}

static ingot_status list_keys(key_table *keys, const graph *g) {
  keys->values = (map){&keys->memory};
  NEED_MEMORY(keys->names = ARENA_NEW(&keys->memory, const char *, g->value_count));
  PASS(add_keys(keys, g->inputs, g->input_count));
  FOR_EACH_NODE (n, g) PASS(add_keys(keys, n->out, n->out_count));
  return INGOT_OK;
}

static buffer start_record(const char *key) {
  buffer record = {0};
  pb_put_string(&record, RECORD_NAME, key);
  return record;
}

static void put_tensor(buffer *b, const char *key, const tensor_statistics *t) {
  if (!t->has_ranges && !t->channels) return;
  buffer record = start_record(key);
  if (t->has_ranges) pb_put_bytes(&record, TENSOR_RANGES, t->ranges, sizeof t->ranges);
  if (t->channels) {
    pb_put_int(&record, TENSOR_AXIS, t->channel_axis);
    pb_put_int(&record, TENSOR_VALUES_PER_CHANNEL, t->values_per_channel);
    pb_put_bytes(&record, TENSOR_CHANNELS, t->channels,
                 (size_t)t->channel_count * sizeof *t->channels);
  }
  pb_put_message(b, CACHE_TENSOR, &record);
}

static void put_input(buffer *b, const char *key, const input_range *r) {
  buffer record = start_record(key);
  const double numbers[] = {r->low, r->high, r->sum, r->sum_of_squares};
  pb_put_int(&record, INPUT_COUNT, r->count);
  pb_put_bytes(&record, INPUT_NUMBERS, numbers, sizeof numbers);
  pb_put_message(b, CACHE_INPUT, &record);
}

static ingot_status put_records(buffer *b, const statistics *s, const graph *g, const char **keys,
                                block *spare) {
  pb_put_int(b, CACHE_SAMPLES, (int64_t)s->sample_count);
  pb_put_string(b, CACHE_METHOD, method_names[s->method]);
  if (s->pixels.scale > 0) pb_put_bytes(b, CACHE_PIXELS, &s->pixels, sizeof s->pixels);
  for (int i = 0; i < g->input_count; i++) {
    put_input(b, keys[g->inputs[i]->id], &s->inputs[i]);
    put_tensor(b, keys[g->inputs[i]->id], &s->tensors[g->inputs[i]->id]);
  }
  FOR_EACH_NODE (n, g) {
    for (int i = 0; i < n->out_count; i++)
      if (n->out[i]) put_tensor(b, keys[n->out[i]->id], &s->tensors[n->out[i]->id]);
    weight_layer l = weight_layer_of(n);
    if (!l.kind) continue;
    float size;
    PASS(measure_weights(&l, spare, &size));
    buffer record = start_record(keys[node_id(n)]);
    pb_put_int(&record, LAYER_COUNT, tensor_count(&l.weights->tensor));
    pb_put_float(&record, LAYER_SIZE, size);
    pb_put_message(b, CACHE_LAYER, &record);
  }
  NEED_MEMORY(!b->failed);
  return INGOT_OK;
}

ingot_status calibration_cache_check_target(const char *path) {
  struct stat info;
  if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || !info.st_size) return INGOT_OK;
  char start[sizeof magic] = {0};
  FILE *file = fopen(path, "rbe");
  bool is_cache =
      file && fread(start, sizeof start, 1, file) && !memcmp(start, magic, sizeof magic);
  if (file) fclose(file);
  if (is_cache) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT,
              "will not write a cache over '%s', which is another kind of file; choose another "
              "path, or delete it",
              path);
}

ingot_status calibration_cache_write(const char *path, const statistics *s, const graph *g) {
  buffer body = {0};
  block spare = {0};
  key_table keys = {0};
  new_file file;
  ingot_status status = new_file_begin(&file, path);
  if (!status) status = list_keys(&keys, g);
  if (!status) status = put_records(&body, s, g, keys.names, &spare);
  header h = {.version = FORMAT_VERSION, FORMAT_VERSION, checksum(buffer_text(&body), body.size)};
  memcpy(h.magic, magic, sizeof magic);
  if (!status) status = new_file_write(&file, 0, &h, sizeof h);
  if (!status) status = new_file_write(&file, sizeof h, body.data, body.size);
  block_free(&spare);
  buffer_free(&body);
  arena_free(&keys.memory);
  TRY(new_file_finish(&file, status), "writing '%s'", path);
  return INGOT_OK;
}

typedef struct {
  arena *memory;
  block spare;
  source *file;
  key_table keys;
  const graph *graph;
  statistics *statistics;
} reading;

static ingot_status refuse_damaged(void) {
  return fail(INGOT_INVALID_ARGUMENT, "the cache is damaged; copy it again, or calibrate again");
}

static const value *value_of(const reading *r, pb_reader record) {
  pb_reader name = pb_get(record, RECORD_NAME).bytes;
  return pb_size(name) ? map_get(&r->keys.values, name.at, pb_size(name)) : NULL;
}

static bool is_range(float low, float high) {
  return isfinite(low) && isfinite(high) && low <= 0 && high >= 0;
}

static ingot_status read_tensor(reading *r, pb_reader record, tensor_statistics *t) {
  pb_reader ranges = pb_get(record, TENSOR_RANGES).bytes;
  pb_reader channels = pb_get(record, TENSOR_CHANNELS).bytes;
  *t = (tensor_statistics){pb_size(ranges) >= sizeof t->ranges};
  if (t->has_ranges) memcpy(t->ranges, ranges.at, sizeof t->ranges);
  for (int m = 0; m < METHOD_COUNT; m++)
    if (!is_range(t->ranges[m].low, t->ranges[m].high)) return refuse_damaged();
  if (!pb_size(channels)) return INGOT_OK;
  t->channel_axis = (int)(pb_get(record, TENSOR_AXIS).integer % MAX_RANK);
  t->values_per_channel = (int64_t)pb_get(record, TENSOR_VALUES_PER_CHANNEL).integer;
  t->channel_count = (int64_t)(pb_size(channels) / sizeof *t->channels);
  if (t->values_per_channel < 1 || pb_size(channels) % sizeof *t->channels) return refuse_damaged();
  NEED_MEMORY(t->channels = arena_copy(r->memory, channels.at, pb_size(channels)));
  for (const channel_statistics *c = t->channels; c < t->channels + t->channel_count; c++)
    if (!is_range(c->low, c->high) || !isfinite(c->mean) || !is_range(0, c->variance))
      return refuse_damaged();
  return INGOT_OK;
}

static void read_input(reading *r, pb_reader record, const value *v) {
  pb_reader bytes = pb_get(record, INPUT_NUMBERS).bytes;
  double x[4];
  if (pb_size(bytes) != sizeof x) return;
  memcpy(x, bytes.at, sizeof x);
  int64_t count = (int64_t)pb_get(record, INPUT_COUNT).integer;
  for (int i = 0; i < r->graph->input_count; i++)
    if (r->graph->inputs[i] == v)
      r->statistics->inputs[i] = (input_range){x[0], x[1], x[2], x[3], count};
}

#define FROM_ANOTHER_MODEL "the cache is from another model"

static ingot_status check_layers(reading *r, pb_reader body) {
  int layers = 0, known = 0;
  FOR_EACH_NODE (n, r->graph) layers += weight_layer_of(n).kind != LAYER_NONE;
  for (pb_field record; pb_find(&body, CACHE_LAYER, &record);) {
    const value *v = value_of(r, record.bytes);
    weight_layer l = v && v->producer ? weight_layer_of(v->producer) : (weight_layer){0};
    if (!l.kind) continue;
    float size, stored = float_from_bits((uint32_t)pb_get(record.bytes, LAYER_SIZE).integer);
    PASS(measure_weights(&l, &r->spare, &size));
    if (pb_get(record.bytes, LAYER_COUNT).integer != (uint64_t)tensor_count(&l.weights->tensor) ||
        !(fabsf(size - stored) <= 1e-4F * size))
      return fail(INGOT_INVALID_ARGUMENT,
                  FROM_ANOTHER_MODEL ", in which " NODE_FORMAT
                                     " has other weights; calibrate again",
                  NODE_ARGS(l.node));
    known++;
  }
  if (2 * known >= layers) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT,
              FROM_ANOTHER_MODEL ": it knows %d of this one's %d layers; calibrate again", known,
              layers);
}

static ingot_status read_own(reading *r, const uint8_t *bytes, size_t size) {
  header h;
  if (size < sizeof h) return refuse_damaged();
  memcpy(&h, bytes, sizeof h);
  if (h.oldest_reader > FORMAT_VERSION && h.version >= h.oldest_reader)
    return fail(INGOT_UNSUPPORTED,
                "the cache is from a later release; update Ingot, or calibrate again");
  if (checksum(bytes + sizeof h, size - sizeof h) != h.checksum) return refuse_damaged();
  pb_damage damage = PB_SOUND;
  pb_reader body = {bytes + sizeof h, bytes + size, &damage};
  PASS(check_layers(r, body));
  statistics *s = r->statistics;
  s->sample_count = pb_get(body, CACHE_SAMPLES).integer;
  for (int m = 0; m < METHOD_COUNT; m++)
    if (pb_equals(pb_get(body, CACHE_METHOD).bytes, method_names[m])) s->method = (range_method)m;
  pb_reader pixels = pb_get(body, CACHE_PIXELS).bytes;
  if (pb_size(pixels) == sizeof s->pixels) memcpy(&s->pixels, pixels.at, sizeof s->pixels);
  for (pb_field record; pb_next(&body, &record);) {
    bool is_named = record.number == CACHE_TENSOR || record.number == CACHE_INPUT;
    const value *v = is_named ? value_of(r, record.bytes) : NULL;
    if (v && record.number == CACHE_INPUT) read_input(r, record.bytes, v);
    if (v && record.number == CACHE_TENSOR) PASS(read_tensor(r, record.bytes, &s->tensors[v->id]));
  }
  return damage ? refuse_damaged() : INGOT_OK;
}

static ingot_status read_tensorrt(reading *r, const char *bytes, size_t size) {
  char *text = NULL;
  ingot_status status = ingot_text_decode(bytes, size, &text);
  if (ingot_status_code(status) == INGOT_OUT_OF_MEMORY) return status;
  ingot_status_free(status);
  status = text && is_tensorrt_cache(text)
               ? tensorrt_cache_read(text, r->statistics, r->graph, &r->keys.values)
               : fail(INGOT_INVALID_ARGUMENT,
                      "it is not a calibration cache; give one that --save-calibration wrote, or "
                      "TensorRT's, which is text that starts like TRT-8601-EntropyCalibration2");
  ingot_string_free(text);
  return status;
}

static ingot_status read_file(reading *r, const char *path) {
  PASS(list_keys(&r->keys, r->graph));
  PASS(source_open(&r->file, path, true));
  size_t size = r->file->size;
  if (size > MAX_FILE_BYTES)
    return fail(INGOT_INVALID_ARGUMENT,
                "it is over 1 GiB, the limit for a calibration cache; check the path");
  char *bytes = arena_alloc(&r->keys.memory, size + 1, 1);
  NEED_MEMORY(bytes);
  if (size) PASS(source_read(r->file, 0, size, bytes));
  if (size >= sizeof magic && !memcmp(bytes, magic, sizeof magic))
    return read_own(r, (const uint8_t *)bytes, size);
  return read_tensorrt(r, bytes, size);
}

ingot_status calibration_cache_read(const char *path, statistics *s, arena *memory,
                                    const graph *g) {
  reading r = {memory, .graph = g, s};
  ingot_status status = read_file(&r, path);
  source_close_all(r.file);
  block_free(&r.spare);
  arena_free(&r.keys.memory);
  return status ? status_wrap(status, "reading '%s'", path) : INGOT_OK;
}
