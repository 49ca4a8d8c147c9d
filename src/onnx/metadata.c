#include "onnx/metadata.h"

#include <string.h>

const char *metadata_get(const metadata *m, const char *key) {
  return map_get(&m->texts, key, strlen(key));
}

ingot_status metadata_set(metadata *m, const char *key, const char *text) {
  arena *memory = m->texts.arena;
  if (m->count == m->capacity) {
    const char **keys = ARENA_NEW(memory, const char *, 2 * m->count + 4);
    NEED_MEMORY(keys);
    for (size_t i = 0; i < m->count; i++) keys[i] = m->keys[i];
    m->keys = keys;
    m->capacity = 2 * m->count + 4;
  }
  char *own_key = arena_string(memory, key, strlen(key));
  char *own_text = arena_string(memory, text, strlen(text));
  NEED_MEMORY(own_key && own_text);
  PASS(map_put(&m->texts, own_key, strlen(key), own_text));
  if (m->texts.count > m->count) m->keys[m->count++] = own_key;
  return INGOT_OK;
}
