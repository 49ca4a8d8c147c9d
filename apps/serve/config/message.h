// Builds and walks a configuration's messages through the schema.
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "config/schema.h"

// Some checks compare every pair of messages.
enum { MAX_CONFIG_MESSAGES = 20000, MAX_CONFIG_BYTES = 4 << 20 };
// The line of what came from JSON.
enum { NO_LINE = -1 };

struct config_origin {
  const schema_message *type;
  const config_origin *parent;
  const schema_field *field;  // The parent's.
  size_t index;
  int line;
  int *field_lines;  // Zero for a field that was not given.
};

struct config_pool {
  arena memory;
  size_t message_count;
  config_strings notes;
};

// An empty configuration.
serve_error *config_create(const char *file, model_config **config);
static inline config_origin *origin_of(const void *message) {
  return *(config_origin *const *)message;
}
// `member` is the address of a member of `message`.
const schema_field *field_at(const void *message, const void *member);

// The elements of a field, side by side. An unset message has none, and a scalar has one.
typedef struct {
  const char *first;
  size_t count, stride;
} field_elements;
field_elements elements_of(const void *message, const schema_field *field);
// Whether a single scalar is zero or empty.
bool scalar_is_default(const schema_field *field, const void *element);
// Of a bool, an enum or an integer. Signed ones are extended.
uint64_t scalar_bits(const schema_field *field, const void *element);

// Records that the field stands on this line. Refuses a second value, or a second of a oneof.
serve_error *field_begin(const model_config *config, void *message, const schema_field *field,
                         int line);
// The place of the field's next value; a message is made, empty. It may move a list's elements.
// NULL if there is no memory.
void *field_add(model_config *config, void *message, const schema_field *field, int line);
#define CONFIG_ADD(config, message, member) \
  field_add(config, message, field_at(message, &(message)->member), 0)
// After a map's last entry was filled: gives it a value, and lets it replace one of the same key.
serve_error *map_entry_end(model_config *config, void *message, const schema_field *field);

// These begin with config_locate(). A note is for the log, and does not fail the load.
NEVER_NULL PRINTF_LIKE(4) serve_error *config_invalid(const model_config *config,
                                                      const void *message, const void *member,
                                                      const char *format, ...);
PRINTF_LIKE(4)
void config_note(const model_config *config, const void *message, const void *member,
                 const char *format, ...);
// The same for a reader, which knows the line better. `field` may be NULL.
NEVER_NULL PRINTF_LIKE(5) serve_error *config_unreadable(const model_config *config,
                                                         const void *message,
                                                         const schema_field *field, int line,
                                                         const char *format, ...);

#ifdef __clang_analyzer__
#ifndef DEFINES_CONFIG_ERRORS
#define config_invalid(...) known_error(config_invalid(__VA_ARGS__))
#define config_unreadable(...) known_error(config_unreadable(__VA_ARGS__))
#endif
#endif

// "[3, -1, 224]".
config_place dims_text(const int64_t *dims, size_t count);
