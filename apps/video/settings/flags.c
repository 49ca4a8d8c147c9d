// The command line. Most flags are the keys of the same name.
#include <unistd.h>

#include "base/address.h"
#include "files.h"
#include "photo_options.h"
#include "plugins.h"
#include "settings/settings.h"
#include "trace_flags.h"

static const flag_group analysis_flags = {
    "Analysis",
    (const flag[]){
        {"track", NULL, "follow objects from frame to frame, and number them"},
        {"classes", "LIST", "keep only these, by number or label: 0,2 or person,car"},
        {"min-size", "WxH", "drop smaller boxes"},
        {"max-size", "WxH", "drop larger boxes"},
        {"stage", "[NAME=]MODEL", "run a classifier, or another detector, on each object's crop"},
        {"features", "[NAME=]MODEL", "the same, and give its raw output"},
        {"line", "[NAME=]X,Y,X,Y", "count the objects that cross it, by direction and class"},
        {"region", "[NAME=]X,Y,X,Y,...", "count the objects in a polygon, and how long they stay"},
        {"set", "NAME.KEY=VALUE",
         "a setting of a stage, line, region, source or the tracker: door.crowd=5"},
        {0}}};

static const flag_group source_flags = {
    "Sources",
    (const flag[]){
        {"interval", "N", "skip the detector on N frames after each one that it sees"},
        {"key-frames", NULL, "decode key frames only"},
        {"every", "N", "keep one frame in N"},
        {"realtime", NULL, "treat files as cameras: pace them, and drop frames when behind"},
        {"loop", NULL, "start files again at their end"},
        {"fps", "RATE", "of a folder of pictures (default 25), or to ask of a V4L2 camera"},
        {"timeout", "SECONDS", "reconnect after this long without data (default 10)"},
        {"transport", "KIND", "of RTSP: auto (TCP first), tcp or udp"},
        {"tls-ca", "FILE", "trust these certificates, in PEM form, in place of the system's"},
        {"no-tls-verify", NULL, "take any certificate from an https, rtsps or rtmps source"},
        {"canvas", "WxH", "scale every frame to this size, which coordinates are then in"},
        {"duration", "SECONDS", "stop after this long"},
        {0}}};

static const flag_group output_flags = {
    "Outputs (with several streams, OUT.txt and OUT.mp4 become OUT_0, OUT_1 and so on)",
    (const flag[]){
        {"jsonl", "FILE", "a line of JSON for each frame; - is standard output"},
        {"mot", "OUT.txt", "tracks in MOTChallenge's text format"},
        {"output", "OUT.mp4", "annotated video, for each stream", 'o'},
        {"tiled", "FILE.mp4", "annotated video, with all streams side by side"},
        {"tiled-size", "WxH", "default 1280x720"},
        {"codec", "NAME", "h264 (default), hevc or mpeg4"},
        {"bitrate", "BITS", "a second; the default keeps the quality even"},
        {"pixels", "FILE", "each frame's RGB bytes, in the order of --jsonl"},
        {"mqtt", "URL", "publish events: mqtt://[USER:PASSWORD@]HOST[:PORT][/TOPIC]"},
        {"page", "[HOST:]PORT", "serve the live page and /metrics; HOST is 127.0.0.1 by default"},
        {"status-every", "SECONDS", "show each stream's rate, latency and drops; 0 never does"},
        {"json", NULL, "print the closing summary as JSON"},
        {0}}};

static const flag_group running_flags = {
    "Running",
    (const flag[]){
        {"config", "FILE", "Ingot's INI file, or one of DeepStream's; flags win over files", 'c'},
        {"check", NULL, "print the settings as JSON, and run nothing"},
        {"device", "DEVICES",
         "cpu (default), auto, opencl[:N], cuda[:N], cuda:0,cuda:1 or cuda:all"},
        {"no-fallback", NULL, "fail, instead of running a node on another device"},
        {"memory-limit", "SIZE", "the most of a device's memory for each model, such as 1.5G"},
        {"precision", "TYPE", "fp32 (default), tf32, fp16 or bf16; an engine keeps its own"},
        PLUGIN_FLAG,
        {"threads", "N", "default: all the cores that this process may use"},
        {"workers", "N", "batches in progress on each device; 1 gives the least latency on a CPU"},
        {"batch", "N", "the most frames in a run of the detector"},
        {"batch-wait", "MS", "how long a frame waits for others to join it (default 10)"},
        {"queue", "N", "frames of a live source that may wait (default 4)"},
        {0}}};

const command video_command = {
    .name = "video",
    .usage =
        "ingot video MODEL [NAME=]SOURCE ... [OPTIONS]\n       ingot video CONFIG.ini [OPTIONS]",
    .details =
        "Detects, tracks, classifies and counts objects in many streams at once. A SOURCE is a "
        "video\n"
        "file, a folder of pictures, an rtsp:// or http:// URL, or a camera such as /dev/video0.",
    .groups = {&analysis_flags, &source_flags, &output_flags, &running_flags, &trace_flags,
               &photo_flags},
    .more_operands = true};

// Splits NAME=VALUE. The name is NULL if there is none.
static option split_name(const char *text) {
  const char *equals = strchr(text, '=');
  const char *name = equals ? lasting("%.*s", (int)(equals - text), text) : "";
  if (!equals || !is_plain_name(name) || access(text, F_OK) == 0)
    return (option){NULL, lasting("%s", text)};
  return (option){name, lasting("%s", equals + 1)};
}

static bool looks_like_model(const char *path) {
  return has_suffix(path, ".onnx") || has_suffix(path, ".ingot") || has_suffix(path, ".engine");
}

static outcome read_operands(video_settings *s, const arguments *args, size_t first) {
  stage_settings *detector = &s->stages.items[0];
  bool has_model = detector->model || detector->nvinfer.engine_file;
  if (first < args->operand_count && (!has_model || looks_like_model(args->operands[first]))) {
    detector->model = lasting("%s", args->operands[first++]);
    detector->nvinfer.engine_file = NULL;
    bool has_secret = !same(address_without_secrets(detector->model), detector->model);
    if (is_url(detector->model) || (has_secret && access(detector->model, F_OK) != 0))
      return FAIL_USAGE("the model comes before the sources\nUsage: %s", video_command.usage);
  }
  if (first < args->operand_count) {
    EACH (source, s->sources) free(source->given.items);
    s->sources.count = 0;
  }
  for (; first < args->operand_count; first++) {
    option named = split_name(args->operands[first]);
    *APPEND(s->sources) = (source_settings){named.key, address_resolve(named.value, NULL)};
  }
  return DONE;
}

static outcome set_named_key(video_settings *s, const char *text) {
  option given = split_name(text);
  char *dot = given.key ? strrchr(given.key, '.') : NULL;
  if (given.key && !dot) return set_video_key(s, given.key, given.value, NULL);
  if (!dot)
    return FAIL_USAGE("--set takes NAME.KEY=VALUE, not '%s'", address_without_secrets(text));
  const char *name = lasting("%.*s", (int)(dot - given.key), given.key), *key = dot + 1;
  int stage = settings_find_stage(s, name), source = settings_find_source(s, name);
  if (same(name, "tracker")) return set_tracker_key(s, key, given.value);
  if (stage >= 0) return set_stage_key(&s->stages.items[stage], key, given.value, NULL);
  EACH (rule, s->rules)
    if (same(rule->name, name)) return set_rule_key(rule, key, given.value);
  if (source >= 0) return set_source_key(&s->sources.items[source], key, given.value, NULL);
  return FAIL_USAGE("--set: nothing is called '%s'; name it first, as in --stage %s=MODEL", name,
                    name);
}

static outcome read_flag(video_settings *s, const char *name, const char *value) {
  option named = split_name(value);
  if (same(name, "stage") || same(name, "features")) {
    stage_settings *stage =
        settings_add_stage(s, named.key ? named.key : address_name(named.value));
    stage->model = named.value;
    if (same(name, "features")) stage->kind = "features";
    return DONE;
  }
  if (same(name, "line") || same(name, "region")) {
    rule_kind kind = same(name, "line") ? RULE_LINE : RULE_REGION;
    int number = 1;
    EACH (rule, s->rules) number += rule->kind == kind;
    if (!named.key) named.key = lasting("%s%d", name, number);
    return set_rule_key(settings_add_rule(s, kind, named.key), "points", named.value);
  }
  if (same(name, "no-fallback")) return set_video_key(s, "fallback", "0", NULL);
  if (same(name, "no-tls-verify")) return set_video_key(s, "tls-verify", "0", NULL);
  if (same(name, "config") || same(name, "check") || same(name, "json") || same(name, "set") ||
      same(name, "plugin"))
    return DONE;
  return set_video_key(s, name, *value ? lasting("%s", value) : "1", NULL);
}

// A flag whose value was forgotten takes the source after it, and the message would show its
// password.
static outcome refuse_stray_url(const given_flag *f) {
  const char *name = f->flag->name;
  if (!is_url(f->value) || starts_with(f->value, "file://") || same(name, "mqtt") ||
      same(name, "set"))
    return DONE;
  return FAIL_USAGE("--%s takes %s, not the address '%s'", name, f->flag->value,
                    address_without_secrets(f->value));
}

outcome settings_from_arguments(video_settings *s, const arguments *args) {
  settings_start(s);
  const char *first = args->operand_count ? args->operands[0] : "";
  bool opens_with_file = has_suffix(first, ".ini") || has_suffix(first, ".txt");
  if (opens_with_file) PASS(settings_read_file(s, lasting("%s", first)));
  const given_flag *end = args->flags + args->flag_count;
  for (const given_flag *f = args->flags; f < end; f++) PASS(refuse_stray_url(f));
  for (const given_flag *f = args->flags; f < end; f++)
    if (same(f->flag->name, "config")) PASS(settings_read_file(s, lasting("%s", f->value)));
  PASS(read_operands(s, args, opens_with_file));
  if (flag_value(args, "output")) s->movie_source = NULL;
  for (const given_flag *f = args->flags; f < end; f++)
    if (!flag_is_in(f->flag, &trace_flags)) PASS(read_flag(s, f->flag->name, f->value));
  for (const given_flag *f = args->flags; f < end; f++)
    if (same(f->flag->name, "set")) PASS(set_named_key(s, f->value));
  return settings_finish(s);
}
