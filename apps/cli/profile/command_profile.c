#include <string.h>

#include "commands.h"
#include "csv.h"
#include "files.h"
#include "ingot_profile.h"
#include "pages/page.h"
#include "profile/profile.h"

enum { TRACED_RUNS = 5, USUAL_ROWS = 20 };

static const char *const columns[] = {"kind",
                                      "name",
                                      "op",
                                      "nodes",
                                      "within",
                                      "device",
                                      "precision",
                                      "kernel",
                                      "tactic",
                                      "shape",
                                      "fallback",
                                      "fallback_reason",
                                      "calls",
                                      "ms",
                                      "least_ms",
                                      "share",
                                      "flops",
                                      "bytes",
                                      "weight_bytes",
                                      "output_bytes",
                                      "flops_per_second",
                                      "flops_share",
                                      "bytes_per_second",
                                      "bytes_share",
                                      "bound",
                                      "cache_hit_rate",
                                      NULL};

static outcome write_trace(const trial *t, const char *path) {
  PASS(check(ingot_trace_start(0)));
  outcome result = DONE;
  for (int i = 0; i < TRACED_RUNS && result == DONE; i++) result = check(model_run(t->context));
  outcome written = check_about(path, ingot_trace_stop(result == DONE ? path : NULL));
  if (result == DONE && written == DONE) note("wrote %s; open it at ui.perfetto.dev", path);
  return result == DONE ? written : result;
}

static outcome print_result(const arguments *args, json_object *profile, int64_t top) {
  if (flag_value(args, "json")) return print_json(profile);
  if (flag_value(args, "csv")) {
    csv_print_heading(columns);
    csv_print_rows(columns, field(profile, "rows"));
  } else {
    profile_print(profile, flag_value(args, "all") ? 0 : (size_t)top);
  }
  return DONE;
}

static outcome profile_model(const arguments *args, trial *t, json_object **profile) {
  timing_plan timing;
  load_plan plan = {0};
  int64_t top = USUAL_ROWS;
  const char *trace = flag_value(args, "trace");
  PASS(timing_plan_read(args, 2, &timing));
  PASS(flag_count(args, "batch", 1, &plan.batch));
  PASS(flag_count(args, "top", 1, &top));
  if (flag_value(args, "json") && flag_value(args, "csv"))
    return FAIL_USAGE("give either --json or --csv, not both");
  if (trace && flag_value(args, "html") && strcmp(trace, flag_value(args, "html")) == 0)
    return FAIL_USAGE("--trace and --html both name '%s'; give each its own path", trace);
  if (trace) PASS(check_output_path(args, trace));
  PASS(page_check_path(args));
  PASS(trial_open(args, plan, t));
  PASS(profile_measure(t, &timing, profile));
  put_text(*profile, "model", args->operands[0]);
  PASS(print_result(args, *profile, top));
  PASS(page_write(args, "profile", *profile));
  return trace ? write_trace(t, trace) : DONE;
}

static outcome profile(const arguments *args) {
  trial t = {0};
  json_object *result = NULL;
  outcome done = profile_model(args, &t, &result);
  json_object_put(result);
  trial_free(&t);
  return done;
}

static const flag_group profile_flags = {
    "Options",
    (const flag[]){
        {"top", "N", "list the N slowest rows (default: 20)"},
        {"all", NULL, "list every row, in running order"},
        {"csv", NULL, "print the rows as CSV"},
        {"trace", "FILE", "write a timeline of five runs, which Perfetto opens"},
        {"batch", "N", "the batch size (default: the model's own shape)"},
        {"duration", "SECONDS", "how long to run for (default: 2)"},
        {"runs", "N", "profile exactly this many runs instead, up to 10,000"},
        {"warmup", "N", "untimed runs first (default: for an eighth of the duration)"},
        {"input", "NAME=FILE.npy",
         "real values for an input, or FILE.npz for several; the others are made up, as by bench",
         'i'},
        {0},
    }};

const command profile_command = {
    .name = "profile",
    .summary = "Show where a run's time goes, and what would help",
    .usage = "ingot profile MODEL [OPTIONS]",
    .details =
        "Times each layer, copy and wait, and sets it against what the device can do at best.\n"
        "It ends with advice drawn from those figures.\n\n"
        "  ingot profile yolov5s.ingot\n"
        "  ingot profile bert.onnx --shape input_ids=1x128 --html profile.html --trace trace.json",
    .groups = {&profile_flags, &page_flags, &common_flags},
    .needed_operand = "MODEL",
    .run = profile,
};
