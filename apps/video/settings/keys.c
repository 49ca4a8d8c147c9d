// The keys of Ingot's own INI files, which are the flags too.
#include "base/address.h"
#include "ingot_tracker.h"
#include "ingot_vision.h"
#include "settings/authorities.h"
#include "settings/values.h"

#define VIDEO(field) offsetof(video_settings, field)
static const key_spec video_keys[] = {
    {"track", AS_SWITCH, VIDEO(track)},
    {"device", AS_TEXT, VIDEO(device)},
    {"threads", AS_WHOLE, VIDEO(threads), 0, 1024},
    {"workers", AS_WHOLE, VIDEO(workers), 0, 1024},
    {"queue", AS_WHOLE, VIDEO(queue), 1, 1000},
    {"batch-wait", AS_REAL, VIDEO(batch_wait_ms), 0, 1e9},
    {"duration", AS_REAL, VIDEO(duration_seconds), 0, 1e9},
    {"status-every", AS_REAL, VIDEO(status_seconds), 0, 1e9},
    {"canvas", AS_SIZE, VIDEO(canvas)},
    {"pad-canvas", AS_SWITCH, VIDEO(pad_canvas)},
    {"jsonl", AS_PATH, VIDEO(jsonl)},
    {"mot", AS_PATH, VIDEO(mot)},
    {"pixels", AS_PATH, VIDEO(pixels)},
    {"kitti", AS_PATH, VIDEO(kitti)},
    {"mqtt", AS_TEXT, VIDEO(mqtt)},
    {"page", AS_TEXT, VIDEO(page)},
    {"output", AS_PATH, VIDEO(movie)},
    {"output-source", AS_TEXT, VIDEO(movie_source)},
    {"tiled", AS_PATH, VIDEO(tiled)},
    {"tiled-size", AS_SIZE, VIDEO(tiled_size)},
    {"tiled-columns", AS_WHOLE, VIDEO(tile_columns), 0, 64},
    {"tiled-rows", AS_WHOLE, VIDEO(tile_rows), 0, 64},
    {"codec", AS_CHOICE, VIDEO(codec), .choices = "h264, hevc, mpeg4"},
    {"container", AS_CHOICE, VIDEO(container), .choices = "mp4, mkv"},
    {"bitrate", AS_WHOLE, VIDEO(bitrate), 0, 1e9},
    {"draw", AS_SWITCH, VIDEO(draw)},
    {0}};

#define SOURCE(field) offsetof(source_settings, field)
static const key_spec source_keys[] = {
    {"live", AS_SWITCH, SOURCE(live)},
    {"pace", AS_SWITCH, SOURCE(pace)},
    {"loop", AS_SWITCH, SOURCE(loop)},
    {"key-frames", AS_SWITCH, SOURCE(key_frames)},
    {"interval", AS_WHOLE, SOURCE(interval), 0, 1e9},
    {"every", AS_WHOLE, SOURCE(every), 1, 1e9},
    {"fps", AS_REAL, SOURCE(fps), 0.001, 1000},
    {"timeout", AS_REAL, SOURCE(timeout_seconds), 0.1, 1e6},
    {"attempts", AS_WHOLE, SOURCE(attempts), -1, 1e9},
    {"transport", AS_CHOICE, SOURCE(transport), .choices = "auto, tcp, udp"},
    {"jitter", AS_REAL, SOURCE(jitter_ms), 0, 60000},
    {"camera-size", AS_SIZE, SOURCE(camera_size)},
    {"tls-verify", AS_SWITCH, SOURCE(tls_verify)},
    {"tls-ca", AS_PATH, SOURCE(tls_ca)},
    {0}};

#define STAGE(field) offsetof(stage_settings, field)
static const key_spec stage_keys[] = {
    {"model", AS_PATH, STAGE(model)},
    {"kind", AS_CHOICE, STAGE(kind), .choices = "auto, detector, classifier, features"},
    {"on", AS_TEXT, STAGE(on)},
    {"classes", AS_WORDS, STAGE(classes)},
    {"min-size", AS_SIZE, STAGE(min_size)},
    {"max-size", AS_SIZE, STAGE(max_size)},
    {"batch", AS_WHOLE, STAGE(batch), 1, 1024},
    {"refresh", AS_WHOLE, STAGE(refresh), 0, 2147483647},
    {0}};

#define RULE(field) offsetof(rule_settings, field)
static const key_spec rule_keys[] = {
    {"points", AS_NUMBERS, RULE(points)},     {"source", AS_TEXT, RULE(source)},
    {"classes", AS_WORDS, RULE(classes)},     {"drawn-at", AS_SIZE, RULE(drawn_at)},
    {"crowd", AS_WHOLE, RULE(crowd), 1, 1e9}, {"hold", AS_REAL, RULE(hold_seconds), 0, 1e9},
    {"outside", AS_SWITCH, RULE(outside)},    {0}};

const char *option_value(const option_list *options, const char *key) {
  EACH (given, *options)
    if (same(given->key, key)) return given->value;
  return NULL;
}

void option_put(option_list *options, const char *key, const char *value) {
  EACH (given, *options) {
    if (!same(given->key, key)) continue;
    given->value = value;
    return;
  }
  *APPEND(*options) = (option){key, value};
}

static outcome unknown_key(const char *key, const char *owner, const key_spec *table) {
  return FAIL_USAGE("%s has no key '%s'; it has %s%s", owner, address_without_secrets(key),
                    key_names(table),
                    table == stage_keys ? ", precision and the photo options" : "");
}

static outcome put_source_option(option_list *options, const char *key, const char *value,
                                 const char *beside) {
  if (same(key, "realtime")) {
    PASS(put_source_option(options, "pace", value, NULL));
    key = "live";
  }
  const key_spec *spec = find_key(source_keys, key);
  if (!spec) return unknown_key(key, "a source", source_keys);
  source_settings read = {0};
  PASS(read_value(spec, value, beside, &read));
  if (read.tls_ca) PASS(check_authorities(read.tls_ca));
  option_put(options, key, read.tls_ca ? read.tls_ca : value);
  return DONE;
}

outcome set_source_key(source_settings *s, const char *key, const char *value, const char *beside) {
  if (!same(key, "uri")) return put_source_option(&s->given, key, value, beside);
  s->address = address_resolve(value, beside);
  return DONE;
}

void source_apply_options(source_settings *source, const option_list *for_all) {
  EACH (shared, *for_all) {
    if (!option_value(&source->given, shared->key)) *APPEND(source->given) = *shared;
  }
  EACH (given, source->given)
    (void)read_value(find_key(source_keys, given->key), given->value, NULL, source);
}

static bool is_photo_key(const char *key) {
  for (size_t i = 0; ingot_vision_key(i); i++)
    if (same(key, ingot_vision_key(i))) return true;
  return false;
}

static bool is_engine_key(const char *key) {
  return same(key, "precision") || same(key, "fallback") || same(key, "memory-limit");
}

// Lets the library judge the value now, while its line is known.
static outcome try_library_option(const char *key, const char *value) {
  ingot_options *engine = NULL;
  ingot_vision_options *photo = NULL;
  outcome result = check(ingot_options_create(&engine));
  if (result == DONE) result = check(ingot_vision_options_create(&photo));
  if (result == DONE)
    result = check_usage(is_engine_key(key) ? ingot_options_set(engine, key, value)
                                            : ingot_vision_options_set(photo, key, value));
  ingot_vision_options_free(photo);
  ingot_options_free(engine);
  return result;
}

outcome set_stage_key(stage_settings *s, const char *key, const char *value, const char *beside) {
  const key_spec *spec = find_key(stage_keys, key);
  if (spec) return read_value(spec, value, beside, s);
  if (!is_photo_key(key) && !is_engine_key(key)) return unknown_key(key, "a stage", stage_keys);
  if (same(key, "labels"))
    value = address_resolve(value, beside);
  else
    PASS(try_library_option(key, value));
  option_put(is_engine_key(key) ? &s->engine_options : &s->photo_options, key, value);
  return DONE;
}

outcome set_rule_key(rule_settings *r, const char *key, const char *value) {
  const key_spec *spec = find_key(rule_keys, key);
  return spec ? read_value(spec, value, NULL, r) : unknown_key(key, "a line or region", rule_keys);
}

outcome set_tracker_key(video_settings *s, const char *key, const char *value) {
  ingot_tracker *tracker = NULL;
  PASS(check(ingot_tracker_create(&tracker)));
  outcome result = check_usage(ingot_tracker_set(tracker, key, value));
  ingot_tracker_free(tracker);
  if (result == DONE) option_put(&s->tracker_options, key, value);
  return result;
}

outcome set_video_key(video_settings *s, const char *key, const char *value, const char *beside) {
  const key_spec *spec = find_key(video_keys, key);
  if (spec) return read_value(spec, value, beside, s);
  if (find_key(source_keys, key) || same(key, "realtime"))
    return put_source_option(&s->for_all_sources, key, value, beside);
  if (find_key(stage_keys, key) || is_photo_key(key) || is_engine_key(key))
    return set_stage_key(&s->stages.items[0], key, value, beside);
  return FAIL_USAGE("there is no setting '%s'; 'ingot video --help' lists them",
                    address_without_secrets(key));
}
