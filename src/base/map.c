#include "base/map.h"

#include <string.h>

#include "base/checksum.h"

struct map_entry {
  const void *key;
  size_t key_size;
  void *item;
};

static struct map_entry *find_entry(const map *m, const void *key, size_t key_size) {
  for (size_t i = checksum(key, key_size);; i++) {
    struct map_entry *entry = &m->entries[i & (m->capacity - 1)];
    if (!entry->key || (entry->key_size == key_size && !memcmp(entry->key, key, key_size)))
      return entry;
  }
}

void *map_get(const map *m, const void *key, size_t key_size) {
  return m->count ? find_entry(m, key, key_size)->item : NULL;
}

ingot_status map_put(map *m, const void *key, size_t key_size, void *item) {
  if (m->count * 2 >= m->capacity) {
    map grown = {m->arena, NULL, m->count, m->capacity ? m->capacity * 2 : 16};
    NEED_MEMORY(grown.entries = ARENA_NEW(m->arena, struct map_entry, grown.capacity));
    for (size_t i = 0; i < m->capacity; i++) {
      const struct map_entry *old = &m->entries[i];
      if (old->key) *find_entry(&grown, old->key, old->key_size) = *old;
    }
    *m = grown;
  }
  struct map_entry *entry = find_entry(m, key, key_size);
  m->count += !entry->key;
  *entry = (struct map_entry){key, key_size, item};
  return INGOT_OK;
}
