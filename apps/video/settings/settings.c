#include "settings/settings.h"

#include <stdio.h>

#include "base/address.h"

void settings_start(video_settings *s) {
  *s = (video_settings){.draw = true,
                        .queue = 4,
                        .batch_wait_ms = 10,
                        .status_seconds = -1,
                        .tiled_size = {1280, 720}};
  settings_add_stage(s, "detector");
}

stage_settings *settings_add_stage(video_settings *s, const char *name) {
  stage_settings *stage = APPEND(s->stages);
  *stage = (stage_settings){.name = name, .kind = "auto"};
  return stage;
}

rule_settings *settings_add_rule(video_settings *s, rule_kind kind, const char *name) {
  rule_settings *rule = APPEND(s->rules);
  *rule = (rule_settings){.name = name, .kind = kind, .hold_seconds = 1};
  return rule;
}

int settings_find_stage(const video_settings *s, const char *name) {
  EACH (stage, s->stages)
    if (same(stage->name, name)) return (int)(stage - s->stages.items);
  return -1;
}

static int find_named_source(const video_settings *s, const char *name) {
  EACH (source, s->sources) {
    if (source->name && same(source->name, name)) return (int)(source - s->sources.items);
  }
  return -1;
}

int settings_find_source(const video_settings *s, const char *name) {
  int64_t number = 0;
  const char *end = scan_count(name, 0, &number);
  int named = find_named_source(s, name);
  return named < 0 && end && !*end && (size_t)number < s->sources.count ? (int)number : named;
}

const char *settings_stream_path(const video_settings *s, const char *path, size_t stream) {
  if (s->sources.count == 1) return path;
  const char *suffix = strrchr(path, '.');
  if (!suffix || strchr(suffix, '/')) suffix = path + strlen(path);
  return lasting("%.*s_%zu%s", (int)(suffix - path), path, stream, suffix);
}

static outcome check_name(const char *what, const char *name) {
  if (is_plain_name(name)) return DONE;
  return FAIL_USAGE("'%s' cannot name a %s; use letters, digits, '.', '_' and '-'",
                    address_without_secrets(name), what);
}

static outcome finish_source(video_settings *s, source_settings *source) {
  if (source->name) PASS(check_name("source", source->name));
  if (!source->address || !*source->address)
    return FAIL_USAGE("source '%s' has no uri; give one", source->name ? source->name : "");
  if (source->name && &s->sources.items[find_named_source(s, source->name)] != source)
    return FAIL_USAGE("two sources are called '%s'; rename one", source->name);
  const char *stem = address_name(source->address), *name = stem;
  for (int copy = 2; find_named_source(s, name) >= 0; copy++) name = lasting("%s-%d", stem, copy);
  *source = (source_settings){.name = source->name ? source->name : name,
                              .address = source->address,
                              .shown = address_without_secrets(source->address),
                              .given = source->given,
                              .tls_verify = true,
                              .every = 1,
                              .attempts = -1,
                              .timeout_seconds = 10,
                              .jitter_ms = 100,
                              .transport = "auto"};
  source_apply_options(source, &s->for_all_sources);
  return DONE;
}

static outcome finish_stage(video_settings *s, stage_settings *stage) {
  int index = (int)(stage - s->stages.items);
  PASS(check_name("stage", stage->name));
  if (settings_find_stage(s, stage->name) != index)
    return FAIL_USAGE("two stages are called '%s'; rename one", stage->name);
  if (stage->nvinfer.input_id > 0 && index && !stage->on) {
    EACH (earlier, s->stages) {
      if (earlier < stage && earlier->nvinfer.id == stage->nvinfer.input_id)
        stage->on = earlier->name;
    }
    if (!stage->on && s->stages.items[0].nvinfer.used)
      return FAIL_USAGE("stage '%s' has operate-on-gie-id=%" PRId64
                        ", but no earlier one has that gie-unique-id; correct it",
                        stage->name, stage->nvinfer.input_id);
  }
  if (stage->on &&
      (settings_find_stage(s, stage->on) < 0 || settings_find_stage(s, stage->on) >= index))
    return FAIL_USAGE(
        "stage '%s' is on '%s', but no earlier stage has that name; the first is '%s'", stage->name,
        stage->on, s->stages.items[0].name);
  return DONE;
}

static outcome finish_rule(video_settings *s, rule_settings *rule) {
  rule->source_index = rule->source ? settings_find_source(s, rule->source) : -1;
  size_t count = rule->points.count;
  if (!rule->deepstream) PASS(check_name("line or region", rule->name));
  if (rule->kind == RULE_REGION && (count < 6 || count % 2))
    return FAIL_USAGE("region '%s' has %zu numbers; give x,y for three corners or more", rule->name,
                      count);
  size_t wanted = rule->kind == RULE_ONE_WAY_LINE ? 8 : 4;
  if (rule->kind != RULE_REGION && count != wanted)
    return FAIL_USAGE("line '%s' has %zu numbers; give x,y for %zu points", rule->name, count,
                      wanted / 2);
  for (size_t i = 0; rule->kind != RULE_REGION && i < count; i += 4) {
    const double *p = rule->points.items + i;
    if (p[0] == p[2] && p[1] == p[3])
      return FAIL_USAGE("line '%s' has no length; give two different points", rule->name);
  }
  if (rule->source && !rule->deepstream && rule->source_index < 0)
    return FAIL_USAGE("'%s' is for source '%s', but there is none of that name or number",
                      rule->name, address_without_secrets(rule->source));
  EACH (other, s->rules) {
    bool overlap = !other->source || !rule->source || other->source_index == rule->source_index;
    if (other < rule && overlap && same(other->name, rule->name) && !rule->deepstream)
      return FAIL_USAGE("two lines or regions are called '%s'; rename one", rule->name);
  }
  s->track |= rule->kind != RULE_REGION || !rule->deepstream;
  return DONE;
}

outcome settings_finish(video_settings *s) {
  EACH (source, s->sources) PASS(finish_source(s, source));
  EACH (stage, s->stages) PASS(finish_stage(s, stage));
  EACH (rule, s->rules) PASS(finish_rule(s, rule));
  if (s->movie_source && settings_find_source(s, s->movie_source) < 0)
    return FAIL_USAGE("the output is of source '%s', but there is none of that name or number",
                      address_without_secrets(s->movie_source));
  if (!s->canvas.width != !s->canvas.height || s->tiled_size.width < 16 ||
      s->tiled_size.height < 16)
    return FAIL_USAGE("canvas and tiled-size take both a width and a height, such as 1280x720");
  if (!s->device) s->device = "cpu";
  return DONE;
}
