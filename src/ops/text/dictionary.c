#include "ops/text/dictionary.h"

#include <math.h>
#include <string.h>

tensor attr_list(const node *n, const char *const *names) {
  for (; *names; names++) {
    const attribute *a = attr_find(n, *names);
    if (!a) continue;
    const int64_t *count = (int64_t[]){a->count}, *one = (int64_t[]){1};
    switch (a->kind) {
      case ATTR_INT: return tensor_dense(INGOT_INT64, 1, one, &a->integer);
      case ATTR_FLOAT: return tensor_dense(INGOT_FLOAT32, 1, one, &a->real);
      case ATTR_STRING: return tensor_dense(INGOT_STRING, 1, one, (const void *)&a->string);
      case ATTR_INTS: return tensor_dense(INGOT_INT64, 1, count, a->ints);
      case ATTR_FLOATS: return tensor_dense(INGOT_FLOAT32, 1, count, a->floats);
      case ATTR_STRINGS: return tensor_dense(INGOT_STRING, 1, count, (const void *)a->strings);
      case ATTR_TENSOR: {
        const tensor *t = &a->tensor->tensor;
        return tensor_dense(t->dtype, 1, (int64_t[]){tensor_count(t)}, t->data);
      }
      default: break;
    }
  }
  return (tensor){.rank = 1};
}

// The bytes that stand for an element. Those of a number are put in `room`.
static const void *key_of(const tensor *t, int64_t at, int64_t *room, size_t *size) {
  if (t->dtype == INGOT_STRING) {
    *size = strlen(tensor_get_string(t, at));
    return tensor_get_string(t, at);
  }
  *size = sizeof *room;
  if (is_float(t->dtype)) {
    double x = tensor_get(t, at);
    x = isnan(x) ? NAN : x == 0 ? 0 : x;
    memcpy(room, &x, sizeof x);
  } else {
    *room = tensor_get_int(t, at);
  }
  return room;
}

typedef struct {
  int64_t number, place;
} entry;

ingot_status dictionary_create(arena *memory, const tensor *keys, map *dictionary) {
  *dictionary = (map){.arena = memory};
  entry *entries = ARENA_NEW(memory, entry, tensor_count(keys));
  NEED_MEMORY(entries);
  for (int64_t i = 0; i < tensor_count(keys); i++) {
    size_t size;
    const void *key = key_of(keys, i, &entries[i].number, &size);
    entries[i].place = i;
    PASS(map_put(dictionary, key, size, &entries[i]));
  }
  return INGOT_OK;
}

int64_t dictionary_find(const map *dictionary, const tensor *x, int64_t at) {
  int64_t room;
  size_t size;
  const void *key = key_of(x, at, &room, &size);
  const entry *found = map_get(dictionary, key, size);
  return found ? found->place : -1;
}

dtype_set dictionary_types(const tensor *keys) {
  if (keys->dtype == INGOT_STRING) return DTYPE_BIT(INGOT_STRING);
  return is_float(keys->dtype) ? FLOAT_TYPES : INTEGER_TYPES;
}
