#include "graph/sequence.h"

// Sequences that grew from one another share their items, and the longest may take the next place.
struct item_store {
  int64_t used, capacity;
};

static sequence *create_with_room(arena *heap, int64_t count, int64_t capacity) {
  sequence *s = ARENA_NEW(heap, sequence, 1);
  if (!s) return NULL;
  *s = (sequence){count, ARENA_NEW(heap, tensor, capacity), ARENA_NEW(heap, struct item_store, 1)};
  if (!s->items || !s->store) return NULL;
  *s->store = (struct item_store){count, capacity};
  return s;
}

sequence *sequence_create(arena *heap, int64_t count) {
  return create_with_room(heap, count, count);
}

sequence *sequence_widen(arena *heap, const sequence *s, int64_t place) {
  bool appends = place == s->count;
  if (appends && s->store && s->store->used == s->count && s->count < s->store->capacity) {
    sequence *longer = arena_copy(heap, s, sizeof *s);
    if (longer) longer->count = ++s->store->used;
    return longer;
  }
  sequence *wider = create_with_room(heap, s->count + 1, (s->count + 1) * (appends ? 2 : 1));
  for (int64_t i = 0; wider && i < s->count; i++) wider->items[i + (i >= place)] = s->items[i];
  return wider;
}

ingot_status sequence_set(arena *heap, sequence *s, int64_t place, const tensor *t) {
  tensor *item = &s->items[place];
  *item = tensor_dense(t->dtype, t->rank, t->shape, arena_alloc(heap, tensor_bytes(t), 1));
  NEED_MEMORY(item->data);
  if (tensor_count(t)) tensor_copy(item, t);
  return INGOT_OK;
}
