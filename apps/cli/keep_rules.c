#include "keep_rules.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files.h"
#include "json_text.h"
#include "text_file.h"

#define EXAMPLE "{\"/head/*\": \"fp32\", \"Softmax\": \"fp32\"}"

static outcome set_rules(ingot_options *options, const char *path, json_object *rules) {
  for (size_t i = 0; i < list_length(rules); i++) {
    const char *rule = json_object_get_string(json_object_array_get_idx(rules, i));
    PASS(check_about(path, ingot_options_set(options, "keep", rule ? rule : "null")));
  }
  if (json_object_is_type(rules, json_type_array)) return DONE;
  if (!json_object_is_type(rules, json_type_object))
    return FAIL("'%s' must give a precision for each pattern, as in " EXAMPLE, path);
  json_object_object_foreach(rules, pattern, precision) {
    if (!json_object_is_type(precision, json_type_string))
      return FAIL("'%s': '%s' must have a precision, as in " EXAMPLE, path,
                  printable(pattern).text);
    char *rule = NULL;
    NEED_MEMORY(asprintf(&rule, "%s:%s", json_object_get_string(precision), pattern) >= 0);
    outcome result = check_about(path, ingot_options_set(options, "keep", rule));
    free(rule);
    PASS(result);
  }
  return DONE;
}

static outcome read_rules(const char *path, json_object **rules) {
  char *text = NULL;
  PASS(read_text(path, &text));
  json_tokener *tokener = json_tokener_new();
  // A length of -1 reads to the end of the text, and a comment there takes its NUL too.
  *rules = tokener ? json_tokener_parse_ex(tokener, text, -1) : NULL;
  const char *fault = !tokener ? "out of memory"
                      : json_tokener_get_error(tokener) != json_tokener_success
                          ? json_tokener_error_desc(json_tokener_get_error(tokener))
                      : json_tokener_get_parse_end(tokener) < strlen(text) ? "more follows its end"
                                                                           : NULL;
  if (tokener) json_tokener_free(tokener);
  free(text);
  if (!fault) return DONE;
  json_object_put(*rules);
  return FAIL("'%s' is not JSON (%s); write it as in " EXAMPLE, path, fault);
}

outcome set_keep_rules(ingot_options *options, const char *text) {
  if (strchr(text, ':') ? access(text, F_OK) != 0
                        : !has_suffix(text, ".json") && access(text, F_OK) != 0)
    return check_usage(ingot_options_set(options, "keep", text));
  json_object *rules = NULL;
  PASS(read_rules(text, &rules));
  outcome result = set_rules(options, text, rules);
  json_object_put(rules);
  return result;
}
