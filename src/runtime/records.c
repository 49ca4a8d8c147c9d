#include "runtime/records.h"

#include <string.h>

typedef struct {
  const char *start, *end;     // Of the whole line.
  const char *layer, *tactic;  // NULL unless it is a whole record of this device.
  size_t layer_size;
} record_line;

static bool next_line(const char **records, const char *device_key, record_line *line) {
  if (!**records) return false;
  *line = (record_line){*records, *records + strcspn(*records, "\n")};
  *records = line->end + (*line->end == '\n');
  size_t key_size = strlen(device_key);
  if (strncmp(line->start, device_key, key_size) != 0 || line->start[key_size] != '\t') return true;
  const char *layer_start = line->start + key_size + 1;
  line->layer_size = strcspn(layer_start, "\t\n");
  if (layer_start[line->layer_size] != '\t') return true;
  line->layer = layer_start;
  line->tactic = layer_start + line->layer_size + 1;
  return true;
}

static bool apply_record(program_layer *l, const char *name) {
  size_t length = name ? strcspn(name, "\n") : 0;
  for (int i = 0; name && i < l->tactic_count; i++) {
    if (strlen(l->tactics[i].name) != length || memcmp(l->tactics[i].name, name, length) != 0)
      continue;
    l->layer.tactic = l->tactics[i];
    return true;
  }
  return false;
}

static ingot_status apply_all(const char *records, program *p, map *by_layer, tuning_state *state) {
  for (record_line line; next_line(&records, p->device->key, &line);)
    if (line.layer) PASS(map_put(by_layer, line.layer, line.layer_size, (void *)line.tactic));
  *state = TUNING_TUNED;
  for (program_layer *l = p->layers; l < p->layers + p->layer_count; l++)
    if (l->signature && !apply_record(l, map_get(by_layer, l->signature, strlen(l->signature))))
      *state = TUNING_STALE;
  return INGOT_OK;
}

ingot_status records_apply(const char *records, program *p, tuning_state *state) {
  *state = TUNING_NONE;
  arena scratch = {0};
  ingot_status status = *records ? apply_all(records, p, &(map){&scratch}, state) : INGOT_OK;
  arena_free(&scratch);
  return status;
}

static ingot_status merge_all(const char *records, const program *p, map *written, buffer *merged) {
  for (program_layer *l = p->layers; l < p->layers + p->layer_count; l++) {
    if (!l->signature || map_get(written, l->signature, strlen(l->signature))) continue;
    PASS(map_put(written, l->signature, strlen(l->signature), l));
    buffer_printf(merged, "%s\t%s\t%s\n", p->device->key, l->signature, l->layer.tactic.name);
  }
  for (record_line line; next_line(&records, p->device->key, &line);)
    if (!line.layer || !map_get(written, line.layer, line.layer_size))
      buffer_printf(merged, "%.*s\n", (int)(line.end - line.start), line.start);
  NEED_MEMORY(!merged->failed);
  return INGOT_OK;
}

ingot_status records_merge(const char *records, const program *p, buffer *merged) {
  arena scratch = {0};
  ingot_status status = merge_all(records, p, &(map){&scratch}, merged);
  arena_free(&scratch);
  return status;
}
