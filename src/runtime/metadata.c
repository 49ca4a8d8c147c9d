#include "runtime/engine.h"

const char *ingot_engine_metadata(const ingot_engine *engine, const char *key) {
  return key ? metadata_get(&engine->model.metadata, key) : NULL;
}

const char *ingot_engine_metadata_key(const ingot_engine *engine, size_t index) {
  const metadata *m = &engine->model.metadata;
  return index < m->count ? m->keys[index] : NULL;
}

ingot_status ingot_engine_set_metadata(ingot_engine *engine, const char *key, const char *text) {
  if (!engine || !key || !text)
    return fail(INGOT_INVALID_ARGUMENT, "`engine`, `key` or `value` is NULL");
  return metadata_set(&engine->model.metadata, key, text);
}
