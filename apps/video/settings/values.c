#include "settings/values.h"

#include <math.h>
#include <strings.h>

#include "base/address.h"
#include "text_file.h"

enum { MAX_SIDE = 16384 };

const key_spec *find_key(const key_spec *table, const char *key) {
  for (; table->key; table++)
    if (same(table->key, key)) return table;
  return NULL;
}

const char *key_names(const key_spec *table) {
  const char *names = table->key;
  while ((++table)->key) names = lasting("%s, %s", names, table->key);
  return names;
}

// The choice that is `word` in any letter case, or NULL.
static const char *find_choice(const char *word, const char *choices) {
  text_list words = split(choices, ",");
  const char *found = NULL;
  EACH (choice, words)
    if (strcasecmp(word, *choice) == 0) found = *choice;
  free((void *)words.items);
  return found;
}

bool means_off(const char *value) { return find_choice(value, "0, false, no, off"); }

static bool read_number(const char *text, double low, double high, bool whole, double *x) {
  const char *end = scan_real(text, x);
  return end && !*end && *x >= low && *x <= high && (!whole || *x == floor(*x));
}

static bool read_numbers(const char *text, const char *separators, number_list *numbers) {
  text_list words = split(text, separators);
  bool valid = true;
  numbers->count = 0;
  EACH (word, words) valid &= read_number(*word, -1e9, 1e9, false, APPEND(*numbers));
  free((void *)words.items);
  return valid;
}

static bool read_size(const char *text, dimensions *size) {
  number_list sides = {0};
  bool valid = read_numbers(text, "xX", &sides) && sides.count >= 1 && sides.count <= 2;
  EACH (side, sides) valid &= *side >= 0 && *side <= MAX_SIDE && *side == floor(*side);
  if (valid) *size = (dimensions){(int64_t)sides.items[0], (int64_t)sides.items[sides.count - 1]};
  free(sides.items);
  return valid;
}

// Gives what was expected instead, or NULL.
static const char *store(const key_spec *spec, const char *value, const char *beside, void *field) {
  double x = 0;
  switch (spec->kind) {
    case AS_TEXT:
    case AS_PATH:
      *(const char **)field = spec->kind == AS_PATH ? address_resolve(value, beside) : value;
      if (spec->kind == AS_PATH && is_url(*(const char **)field)) return "a file's path";
      return *value ? NULL : "a value";
    case AS_CHOICE:
      if (!(value = find_choice(value, spec->choices))) return lasting("one of %s", spec->choices);
      *(const char **)field = value;
      return NULL;
    case AS_SWITCH:
      *(bool *)field = find_choice(value, "1, true, yes, on");
      return *(bool *)field || means_off(value) ? NULL : "1 or 0";
    case AS_WHOLE:
      if (!read_number(value, spec->low, spec->high, true, &x))
        return lasting("a whole number from %.0f to %.0f", spec->low, spec->high);
      *(int64_t *)field = (int64_t)x;
      return NULL;
    case AS_REAL:
      return read_number(value, spec->low, spec->high, false, field)
                 ? NULL
                 : lasting("a number from %g to %g", spec->low, spec->high);
    case AS_SIZE:
      return read_size(value, field)
                 ? NULL
                 : lasting("WIDTHxHEIGHT, such as 1280x720, with sides of up to %d", MAX_SIDE);
    case AS_NUMBERS: return read_numbers(value, ",; \t", field) ? NULL : "a list of numbers";
    case AS_WORDS:
      free((void *)((text_list *)field)->items);
      *(text_list *)field = split(value, ",;");
  }
  return NULL;
}

outcome read_value(const key_spec *spec, const char *value, const char *beside, void *owner) {
  const char *expected = store(spec, value, beside, (char *)owner + spec->offset);
  if (!expected) return DONE;
  return FAIL_USAGE("%s takes %s, not '%s'", spec->key, expected, address_without_secrets(value));
}
