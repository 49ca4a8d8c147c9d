#include "config/message.h"

#include <stdlib.h>
#include <string.h>

typedef CONFIG_LIST(char) any_list;

static any_list list_in(const void *message, const schema_field *field) {
  any_list list;
  memcpy(&list, (const char *)message + field->offset, sizeof list);
  return list;
}

static void set_list(void *message, const schema_field *field, any_list list) {
  memcpy((char *)message + field->offset, &list, sizeof list);
}

static bool start_message(config_pool *pool, void *message, config_origin place) {
  size_t count = 0;
  for (const schema_field *f = place.type->fields; f->name; f++, count++)
    if (f->kind == FIELD_STRING && f->count != REPEATED)
      *(const char **)((char *)message + f->offset) = "";
  config_origin *origin = arena_alloc(&pool->memory, 1, sizeof *origin + count * sizeof(int));
  if (!origin) return false;
  *origin = place;
  origin->field_lines = (int *)(origin + 1);
  *(config_origin **)message = origin;
  pool->message_count++;
  return true;
}

serve_error *config_create(const char *file, model_config **config) {
  model_config *c = calloc(1, sizeof *c);
  if (c && (c->pool = calloc(1, sizeof *c->pool)) &&
      (c->file = arena_printf(&c->pool->memory, "%s", file)) &&
      start_message(c->pool, c, (config_origin){.type = &model_config_schema})) {
    *config = c;
    return NULL;
  }
  config_free(c);
  return error_out_of_memory();
}

void config_free(model_config *config) {
  if (!config) return;
  if (config->pool) arena_free(&config->pool->memory);
  free(config->pool);
  free(config);
}

const schema_field *field_at(const void *message, const void *member) {
  for (const schema_field *f = origin_of(message)->type->fields; f->name; f++)
    if ((const char *)message + f->offset == member) return f;
  return NULL;
}

static int *line_of(const void *message, const schema_field *field) {
  return &origin_of(message)->field_lines[field - origin_of(message)->type->fields];
}

static bool field_was_given(const void *message, const schema_field *field) {
  return *line_of(message, field) != 0;
}

static size_t field_element_size(const schema_field *field) {
  switch (field->kind) {
    case FIELD_BOOL: return sizeof(bool);
    case FIELD_INT64:
    case FIELD_UINT64:
    case FIELD_DOUBLE: return sizeof(uint64_t);
    case FIELD_STRING: return sizeof(char *);
    case FIELD_MESSAGE: return field->message->size;
    default: return sizeof(uint32_t);
  }
}

field_elements elements_of(const void *message, const schema_field *field) {
  field_elements found = {(const char *)message + field->offset, 1, field_element_size(field)};
  if (field->count == REPEATED) {
    any_list list = list_in(message, field);
    found.first = list.items;
    found.count = list.count;
  } else if (field->kind == FIELD_MESSAGE) {
    found.first = *(const void *const *)found.first;
    // One with no origin is the server's own, and not a part of what clients see.
    found.count = found.first && origin_of(found.first);
  } else if (field->count == ONEOF) {
    found.count = field_was_given(message, field);
  }
  return found;
}

uint64_t scalar_bits(const schema_field *field, const void *element) {
  if (field->kind == FIELD_BOOL) return *(const bool *)element;
  uint64_t wide;
  uint32_t narrow;
  if (field_element_size(field) == sizeof wide) {
    memcpy(&wide, element, sizeof wide);
    return wide;
  }
  memcpy(&narrow, element, sizeof narrow);
  return field->kind == FIELD_INT32 ? (uint64_t)(int64_t)(int32_t)narrow : narrow;
}

bool scalar_is_default(const schema_field *field, const void *element) {
  return field->kind == FIELD_STRING ? !**(const char *const *)element
                                     : !scalar_bits(field, element);
}

serve_error *field_begin(const model_config *config, void *message, const schema_field *field,
                         int line) {
  if (field->count != REPEATED && field_was_given(message, field))
    return config_unreadable(config, message, field, line, "it is given twice; keep one");
  for (const schema_field *f = origin_of(message)->type->fields; f->name; f++)
    if (field->count == ONEOF && f->count == ONEOF && field_was_given(message, f))
      return config_unreadable(config, message, field, line,
                               "it cannot stand together with %s; keep one of them", f->name);
  if (!field_was_given(message, field)) *line_of(message, field) = line;
  return NULL;
}

// A list has room up to the next power of two.
static void *append(config_pool *pool, void *message, const schema_field *field) {
  any_list list = list_in(message, field);
  size_t size = field_element_size(field);
  if (!(list.count & (list.count - 1))) {
    char *larger = arena_alloc(&pool->memory, list.count ? list.count * 2 : 1, size);
    if (!larger) return NULL;
    if (list.count) memcpy(larger, list.items, list.count * size);
    list.items = larger;
  }
  list.count++;
  set_list(message, field, list);
  return memset(list.items + (list.count - 1) * size, 0, size);
}

void *field_add(model_config *config, void *message, const schema_field *field, int line) {
  void *member = (char *)message + field->offset, *element = member;
  config_origin place = {field->message, origin_of(message), field, .line = line};
  if (field->count == REPEATED) {
    place.index = list_in(message, field).count;
    element = append(config->pool, message, field);
  } else if (field->kind == FIELD_MESSAGE) {
    element = arena_alloc(&config->pool->memory, 1, field->message->size);
    memcpy(member, (const void *)&element, sizeof element);
  }
  if (!element || field->kind != FIELD_MESSAGE) return element;
  return start_message(config->pool, element, place) ? element : NULL;
}

static bool same_key(const schema_field *key, const char *a, const char *b) {
  a += key->offset;
  b += key->offset;
  return key->kind == FIELD_STRING ? !strcmp(*(const char *const *)a, *(const char *const *)b)
                                   : scalar_bits(key, a) == scalar_bits(key, b);
}

serve_error *map_entry_end(model_config *config, void *message, const schema_field *field) {
  const schema_field *key = &field->message->fields[0], *value = key + 1;
  any_list list = list_in(message, field);
  size_t size = field->message->size;
  char *last = list.items + (list.count - 1) * size;
  if (!elements_of(last, value).count) SERVE_NEED(field_add(config, last, value, 0));
  for (char *earlier = list.items; earlier < last; earlier += size) {
    if (!same_key(key, earlier, last)) continue;
    config_note(config, earlier, NULL, "a later entry has the same key, and replaces this one");
    memcpy(earlier, last, size);
    list.count--;
    set_list(message, field, list);
    break;
  }
  return NULL;
}
