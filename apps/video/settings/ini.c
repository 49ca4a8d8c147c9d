#include "settings/ini.h"

#include <ctype.h>
#include <strings.h>

#include "base/address.h"
#include "text_file.h"

ini_group *ini_group_named(const ini_file *file, const char *name) {
  EACH (group, *file)
    if (same(group->name, name)) return group;
  return NULL;
}

static ini_entry *find_entry(const ini_group *group, const char *key) {
  if (!group) return NULL;
  EACH (entry, group->entries)
    if (same(entry->key, key)) return entry;
  return NULL;
}

static char *unquote(char *value) {
  size_t length = strlen(value);
  if (length < 2 || (*value != '"' && *value != '\'') || value[length - 1] != *value) return value;
  value[length - 1] = 0;
  return value + 1;
}

// A comment may follow a value, after a blank: people write that, though GLib would not take it.
static void cut_comment(char *line) {
  char quote = 0;
  for (char *at = line + 1; *at; at++) {
    bool after_blank = at[-1] == ' ' || at[-1] == '\t';
    if (quote ? *at == quote : (*at == '"' || *at == '\'') && (after_blank || at[-1] == '='))
      quote = (char)(quote ? 0 : *at);
    if (quote || *at != '#' || !after_blank) continue;
    *at = 0;
    return;
  }
}

static char *lower_start(char *text, size_t length) {
  for (size_t i = 0; i < length; i++) text[i] = (char)tolower((unsigned char)text[i]);
  return text;
}

// Letter case counts only in the names that users choose: in [line NAME], and at the end of
// DeepStream's keys for rules.
static char *fold_group(char *name) { return lower_start(name, strcspn(name, " \t")); }

static char *fold_key(char *key) {
  static const char *const before_names[] = {"roi-", "line-crossing-", "direction-"};
  for (size_t i = 0; i < COUNT_OF(before_names); i++)
    if (!strncasecmp(key, before_names[i], strlen(before_names[i])))
      return lower_start(key, strlen(before_names[i]));
  return lower_start(key, strlen(key));
}

// No message quotes the line, which may hold a password.
static outcome parse(const char *path, char *text, ini_file *file) {
  ini_group *group = NULL;
  int number = 0;
  for (char *line; (line = next_line(&text));) {
    number++;
    line = trim(line);
    if (!*line || *line == '#' || *line == ';') continue;
    cut_comment(line);
    line = trim(line);
    char *last = line + strlen(line) - 1, *equals = strchr(line, '=');
    if (*line == '[' && *last == ']') {
      *last = 0;
      const char *name = fold_group(trim(line + 1));
      group = ini_group_named(file, name);
      if (!group) *(group = APPEND(*file)) = (ini_group){path, name, number};
    } else if (!equals || equals == line || *line == '[') {
      return FAIL("%s:%d: this is not a [group], a key=value or a # comment; mend it", path,
                  number);
    } else if (!group) {
      return FAIL("%s:%d: a key comes before any group; put [video] above it", path, number);
    } else {
      *equals = 0;
      const char *key = fold_key(trim(line));
      ini_entry *entry = find_entry(group, key);
      *(entry ? entry : APPEND(group->entries)) =
          (ini_entry){key, unquote(trim(equals + 1)), number};
    }
  }
  return file->count ? DONE : FAIL("'%s' has no settings; write some under [video]", path);
}

outcome ini_read(const char *path, ini_file *file) {
  *file = (ini_file){0};
  char *text = NULL;
  PASS(read_text(path, &text));
  char *kept = lasting("%s", text);
  free(text);
  return parse(path, kept, file);
}

void ini_free(ini_file *file) {
  EACH (group, *file) free(group->entries.items);
  free(file->items);
}

int ini_group_number(const ini_group *group, const char *prefix) {
  int64_t number = 0;
  const char *end = starts_with(group->name, prefix)
                        ? scan_count(group->name + strlen(prefix), 0, &number)
                        : NULL;
  return end && !*end ? (int)number : -1;
}

const char *ini_text(ini_group *group, const char *key) {
  ini_entry *entry = find_entry(group, key);
  if (!entry) return NULL;
  entry->used = true;
  return *entry->value ? entry->value : NULL;
}

outcome ini_locate(const char *path, int line, outcome result) {
  hold_complaints(false);
  return result == DONE ? DONE : FAIL("%s:%d: %s", path, line, lasting("%s", last_complaint()));
}

outcome ini_fill(ini_group *group, const key_spec *table, void *owner) {
  for (; table->key; table++) {
    const char *value = ini_text(group, table->key);
    if (value)
      PASS(AT_LINE(group, find_entry(group, table->key)->line,
                   read_value(table, value, group->path, owner)));
  }
  return DONE;
}

outcome ini_whole(ini_group *group, const char *key, double low, double high, int64_t *number) {
  return ini_fill(group, (const key_spec[]){{key, AS_WHOLE, 0, low, high}, {0}}, number);
}

bool ini_is_enabled(ini_group *group) {
  const char *value = ini_text(group, "enable");
  if (value && !means_off(value)) return true;
  if (group)
    EACH (entry, group->entries) entry->used = true;
  return false;
}

void ini_warn_of_unused(const ini_file *file) {
  EACH (group, *file) {
    const char *keys = NULL;
    EACH (entry, group->entries) {
      const char *key = address_without_secrets(entry->key);
      if (!entry->used) keys = keys ? lasting("%s, %s", keys, key) : key;
    }
    if (keys)
      note("warning: %s: [%s]: ignoring %s", group->path, address_without_secrets(group->name),
           keys);
  }
}
