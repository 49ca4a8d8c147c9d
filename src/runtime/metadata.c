#include <string.h>

#include "runtime/engine.h"

const char *ingot_engine_metadata(const ingot_engine *engine, const char *key) {
  for (const metadata_entry *e = engine->model.metadata; e && key; e = e->next)
    if (!strcmp(e->key, key)) return e->value;
  return NULL;
}

const char *ingot_engine_metadata_key(const ingot_engine *engine, size_t index) {
  const metadata_entry *e = engine->model.metadata;
  for (; e && index; index--) e = e->next;
  return e ? e->key : NULL;
}

ingot_status ingot_engine_set_metadata(ingot_engine *engine, const char *key, const char *text) {
  if (!engine || !key || !text)
    return fail(INGOT_INVALID_ARGUMENT, "`engine`, `key` or `value` is NULL");
  metadata_entry **link = &engine->model.metadata;
  while (*link && strcmp((*link)->key, key) != 0) link = &(*link)->next;
  metadata_entry *entry = ARENA_NEW(&engine->memory, metadata_entry, 1);
  NEED_MEMORY(entry);
  *entry = (metadata_entry){arena_string(&engine->memory, key, strlen(key)),
                            arena_string(&engine->memory, text, strlen(text)),
                            *link ? (*link)->next : NULL};
  NEED_MEMORY(entry->key && entry->value);
  *link = entry;
  return INGOT_OK;
}
