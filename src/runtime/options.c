#include "runtime/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/pool.h"
#include "runtime/aipp.h"

ingot_status ingot_options_create(ingot_options **options) {
  if (!options) return fail(INGOT_INVALID_ARGUMENT, "`options` is NULL");
  NEED_MEMORY(*options = calloc(1, sizeof **options));
  return INGOT_OK;
}

void ingot_options_free(ingot_options *options) {
  if (options) arena_free(&options->memory);
  free(options);
}

void ingot_options_set_progress(ingot_options *options, ingot_progress_fn *report, void *user) {
  if (options) options->progress = (progress){report, user};
}

ingot_status progress_report(const progress *p, const char *stage, size_t done, size_t total) {
  if (!p->report || p->report(p->user, stage, done, total)) return INGOT_OK;
  return fail(INGOT_CANCELLED, "cancelled while %s", stage);
}

// Reads digits and moves past them; -1 if there are none, or too many.
static int64_t take_number(const char **text) {
  size_t digits = strspn(*text, "0123456789");
  int64_t number = digits && digits <= 12 ? strtoll(*text, NULL, 10) : -1;
  *text += digits;
  return number;
}

static ingot_status parse_number(const char *text, int64_t low, int64_t high, int64_t *number) {
  *number = take_number(&text);
  if (!*text && *number >= low && *number <= high) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT, "give a whole number from %" PRId64 " to %" PRId64, low,
              high);
}

ingot_status parse_shape(const char *text, tensor *shape) {
  *shape = (tensor){0};
  while (*text && shape->rank < MAX_RANK) {
    if (shape->rank && !strchr("xX,", *text++)) break;
    int64_t length = shape->shape[shape->rank++] = take_number(&text);
    if (length < 0) break;
    if (!*text) return INGOT_OK;
  }
  return fail(INGOT_INVALID_ARGUMENT, "write a shape as up to %d lengths, such as 1x3x640x640",
              MAX_RANK);
}

static ingot_status set_shape(ingot_options *options, const char *text) {
  const char *equals = strrchr(text, '=');
  if (!equals)
    return fail(INGOT_INVALID_ARGUMENT, "write it as NAME=SHAPE, such as images=1x3x640x640");
  declared_shape *d = ARENA_NEW(&options->memory, declared_shape, 1);
  NEED_MEMORY(d && (d->input = arena_string(&options->memory, text, (size_t)(equals - text))));
  PASS(parse_shape(equals + 1, &d->shape));
  d->next = options->shapes;
  options->shapes = d;
  return INGOT_OK;
}

static ingot_status set_type(arena *memory, declared_type **list, const char *text) {
  static const ingot_dtype types[] = {INGOT_FLOAT32, INGOT_FLOAT16, INGOT_BFLOAT16,
                                      INGOT_FLOAT64, INGOT_INT32,   INGOT_INT64};
  const char *equals = strrchr(text, '=');
  for (size_t i = 0; equals && i < COUNT_OF(types); i++) {
    if (strcmp(equals + 1, ingot_dtype_name(types[i])) != 0) continue;
    declared_type added = {arena_string(memory, text, (size_t)(equals - text)), types[i]};
    NEED_MEMORY(added.name);
    while (*list && strcmp((*list)->name, added.name) != 0) list = &(*list)->next;
    if (!*list) NEED_MEMORY(*list = arena_copy(memory, &added, sizeof added));
    (*list)->dtype = types[i];
    return INGOT_OK;
  }
  return fail(INGOT_INVALID_ARGUMENT,
              "write it as NAME=TYPE, with float32, float16, bfloat16, float64, int32 or int64");
}

static bool is_numbered(const char *text, const char *prefix) {
  size_t length = strlen(prefix);
  if (strncmp(text, prefix, length) != 0) return false;
  text += length;
  return !*text || (*text++ == ':' && take_number(&text) >= 0 && !*text);
}

static ingot_status set_device(ingot_options *options, const char *text) {
  if (strcmp(text, "cpu") != 0 && strcmp(text, "auto") != 0 && !is_numbered(text, "cuda") &&
      !is_numbered(text, "opencl"))
    return fail(INGOT_INVALID_ARGUMENT, "choose cpu, auto, cuda[:N] or opencl[:N]");
  NEED_MEMORY(options->device = arena_printf(&options->memory, "%s", text));
  return INGOT_OK;
}

const char *precision_named(const char *name) {
  static const char *const names[] = {"fp32", "tf32", "fp16", "bf16", "int8"};
  for (size_t i = 0; name && i < COUNT_OF(names); i++)
    if (!strcmp(name, names[i])) return names[i];
  return NULL;
}

static ingot_status set_precision(ingot_options *options, const char *text) {
  if (!precision_named(text))
    return fail(INGOT_INVALID_ARGUMENT, "choose fp32, tf32, fp16, bf16 or int8");
  options->precision = precision_named(text);
  return INGOT_OK;
}

static ingot_status add_keep_rule(ingot_options *options, const char *text, bool may_miss) {
  size_t length = strcspn(text, ":");
  const char *name = arena_string(&options->memory, text, length);
  NEED_MEMORY(name);
  const char *precision = precision_named(name);
  if (!precision || !text[length] || !text[length + 1])
    return fail(INGOT_INVALID_ARGUMENT,
                "write it as PRECISION:PATTERN, such as fp32:Softmax or fp32:/head/*");
  keep_rule added = {precision, arena_printf(&options->memory, "%s", text + length + 1), may_miss};
  keep_rule **last = &options->keeps;
  while (*last) last = &(*last)->next;
  NEED_MEMORY(added.pattern && (*last = arena_copy(&options->memory, &added, sizeof added)));
  return INGOT_OK;
}

// "512M", "1.5G" or "2GiB", in any locale.
static ingot_status set_memory_limit(ingot_options *options, const char *text) {
  double amount = (double)take_number(&text);
  if (*text == '.') {
    double unit = 1;
    while (isdigit((unsigned char)*++text)) amount += (*text - '0') * (unit /= 10);
  }
  text += strspn(text, " ");
  const char *units = "KMGT", *unit = *text ? strchr(units, toupper((unsigned char)*text)) : NULL;
  for (const char *u = units; unit && u <= unit; u++) amount *= 1024;
  text += unit != NULL;
  if (amount < 0 || amount > 0x1p60 ||
      (*text && strcasecmp(text, "B") != 0 && (!unit || strcasecmp(text, "iB") != 0)))
    return fail(INGOT_INVALID_ARGUMENT, "write it as bytes, or such as 512M or 1.5G");
  options->memory_limit = (int64_t)amount;
  return INGOT_OK;
}

static ingot_status add_name(arena *memory, name_list **list, const char *name) {
  if (!*name) return fail(INGOT_INVALID_ARGUMENT, "it must name a tensor");
  for (; *list; list = &(*list)->next)
    if (!strcmp((*list)->name, name)) return INGOT_OK;
  name_list added = {arena_printf(memory, "%s", name)};
  NEED_MEMORY(added.name && (*list = arena_copy(memory, &added, sizeof added)));
  return INGOT_OK;
}

static ingot_status set_option(ingot_options *options, const char *key, const char *text) {
  if (!strcmp(key, "device")) return set_device(options, text);
  if (!strcmp(key, "precision")) return set_precision(options, text);
  if (!strcmp(key, "keep")) return add_keep_rule(options, text, false);
  if (!strcmp(key, "keep-if-present")) return add_keep_rule(options, text, true);
  if (!strcmp(key, "input-type")) return set_type(&options->memory, &options->input_types, text);
  if (!strcmp(key, "output-type")) return set_type(&options->memory, &options->output_types, text);
  if (!strcmp(key, "shape")) return set_shape(options, text);
  if (!strcmp(key, "memory-limit")) return set_memory_limit(options, text);
  if (!strcmp(key, "output")) return add_name(&options->memory, &options->outputs, text);
  if (!strcmp(key, "override")) return add_name(&options->memory, &options->overrides, text);
  int64_t number;
  if (!strcmp(key, "threads")) {
    PASS(parse_number(text, 0, MAX_THREADS, &number));
    options->threads = (int)number;
  } else if (!strcmp(key, "batch")) {
    PASS(parse_number(text, 1, INT32_MAX, &number));
    options->batch = number;
  } else if (!strcmp(key, "optimize")) {
    PASS(parse_number(text, 0, 1, &number));
    options->optimize_given = true;
    options->unoptimized = !number;
  } else if (!strcmp(key, "tune")) {
    PASS(parse_number(text, 0, 1, &number));
    options->tune = number;
  } else if (!strcmp(key, "fallback")) {
    PASS(parse_number(text, 0, 1, &number));
    options->forbid_fallback = !number;
  } else if (!strcmp(key, "mmap")) {
    PASS(parse_number(text, 0, 1, &number));
    options->copies_file = !number;
  } else {
    return fail(
        INGOT_INVALID_ARGUMENT,
        "there is no such option; there are device, precision, keep, threads, optimize, tune, "
        "fallback, mmap, memory-limit, shape, batch, output, override, keep-if-present, "
        "input-type, output-type and aipp");
  }
  return INGOT_OK;
}

ingot_status ingot_options_set(ingot_options *options, const char *key, const char *text) {
  if (!options || !key || !text)
    return fail(INGOT_INVALID_ARGUMENT, "`options`, `key` or `value` is NULL");
  if (!strcmp(key, "aipp")) return aipp_parse(&options->memory, text, &options->aipp);
  TRY(set_option(options, key, text), "%s '%s'", key, text);
  return INGOT_OK;
}
