#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "pages/page.h"
#include "report.h"
#include "trial.h"

enum { MAX_BATCHES = 64 };
// A batch size is enough once it reaches this share of the best throughput.
static const double enough = 0.9;

typedef struct {
  int64_t batches[MAX_BATCHES];  // A lone 0 is the model's own shape.
  size_t batch_count;
  timing_plan timing;
} bench_plan;

static outcome read_plan(const arguments *args, bench_plan *plan) {
  *plan = (bench_plan){0};
  PASS(timing_plan_read(args, 2, &plan->timing));
  const char *list = flag_value(args, "batch");
  if (!list) plan->batch_count = 1;
  for (const char *at = list; at; at = *at ? at + 1 : NULL) {
    at = plan->batch_count < MAX_BATCHES
             ? scan_count(at + strspn(at, " "), 1, &plan->batches[plan->batch_count++])
             : NULL;
    if (!at || (*at && *at != ','))
      return FAIL_USAGE("--batch takes up to %d sizes, such as 1,2,4,8, not '%s'", MAX_BATCHES,
                        list);
  }
  return DONE;
}

// Not getrusage(), whose figure starts from that of the process which started this one.
static json_object *peak_resident_json(void) {
  FILE *status = fopen("/proc/self/status", "re");
  json_object *bytes = NULL;
  char line[256];
  while (status && !bytes && fgets(line, sizeof line, status))
    if (strncmp(line, "VmHWM:", 6) == 0)
      bytes = json_object_new_int64(strtoll(line + 6, NULL, 10) * 1024);
  if (status) fclose(status);
  return bytes;
}

static json_object *result_json(const trial *t, int64_t batch) {
  const array *first = &t->inputs.arrays[0];
  if (!batch) batch = first->rank > 1 ? first->shape[0] : 1;
  double total_ms = 0;
  for (size_t i = 0; i < t->runs; i++) total_ms += t->times[i];
  json_object *result = json_object_new_object(), *shapes = json_object_new_object();
  put_integer(result, "batch", batch);
  put_number(result, "median_ms", trial_percentile(t, 50));
  if (t->device_ms > 0) put_number(result, "device_ms", t->device_ms);
  put_number(result, "mean_ms", total_ms / (double)t->runs);
  put_number(result, "min_ms", trial_percentile(t, 0));
  put_number(result, "p90_ms", trial_percentile(t, 90));
  put_number(result, "p95_ms", trial_percentile(t, 95));
  put_number(result, "p99_ms", trial_percentile(t, 99));
  put_number(result, "max_ms", trial_percentile(t, 100));
  put_number(result, "items_per_second", (double)batch * 1e3 / trial_percentile(t, 50));
  put_integer(result, "runs", (int64_t)t->runs);
  put_number(result, "load_ms", t->load_ms);
  put_number(result, "first_run_ms", t->first_run_ms);
  put(result, "tuning", json_object_get(field(t->report, "tuning")));
  put(result, "weight_bytes", json_object_get(field(t->report, "weight_bytes")));
  put_integer(result, "context_bytes", (int64_t)ingot_context_memory(t->context));
  put(result, "peak_resident_bytes", peak_resident_json());
  for (size_t i = 0; i < t->inputs.count; i++)
    put(shapes, ingot_tensor_name(ingot_engine_input(t->engine, i)),
        shape_json(t->inputs.arrays[i].rank, t->inputs.arrays[i].shape));
  put(result, "shapes", shapes);
  return result;
}

static void print_row(json_object *result) {
  printf("%5.0f %10.1f", field_number(result, "batch"), field_number(result, "items_per_second"));
  static const char *const times[] = {"median_ms", "p90_ms", "p99_ms", "min_ms"};
  static const char *const sizes[] = {"weight_bytes", "context_bytes", "peak_resident_bytes"};
  for (size_t i = 0; i < COUNT_OF(times); i++) printf(" %9.3f", field_number(result, times[i]));
  printf(" %6.0f", field_number(result, "runs"));
  for (size_t i = 0; i < COUNT_OF(sizes); i++)
    printf(" %10s", bytes_phrase(field_number(result, sizes[i])).text);
  if (field(result, "device_ms"))
    printf("  (%.3f ms without copies)", field_number(result, "device_ms"));
  putchar('\n');
  fflush(stdout);
}

static outcome bench_batch(const arguments *args, const bench_plan *plan, int64_t batch,
                           json_object *summary) {
  trial t = {0};
  outcome measured = trial_open(args, (load_plan){.batch = batch}, &t);
  if (measured == DONE) measured = trial_time(&plan->timing, &t);
  if (measured == DONE) {
    json_object *results = field(summary, "results"), *result = result_json(&t, batch);
    bool as_text = !flag_value(args, "json");
    if (as_text && !list_length(results))
      printf("%s on %s\n%5s %10s %9s %9s %9s %9s %6s %10s %10s %10s\n", args->operands[0],
             device_phrase(t.report).text, "batch", "items/s", "median ms", "p90 ms", "p99 ms",
             "min ms", "runs", "weights", "context", "peak RSS");
    if (as_text) print_row(result);
    json_object_array_add(results, result);
    put(summary, "device", json_object_get(field(t.report, "device")));
    put(summary, "precision", json_object_get(field(t.report, "precision")));
  }
  trial_free(&t);
  return measured;
}

static void recommend_batch(json_object *summary, bool as_text) {
  json_object *results = field(summary, "results");
  double best = 0, largest = 0, chosen = INFINITY, reached = 0;
  for (size_t i = 0; i < list_length(results); i++) {
    json_object *result = json_object_array_get_idx(results, i);
    best = fmax(best, field_number(result, "items_per_second"));
    largest = fmax(largest, field_number(result, "batch"));
  }
  for (size_t i = 0; i < list_length(results); i++) {
    json_object *result = json_object_array_get_idx(results, i);
    double rate = field_number(result, "items_per_second"), batch = field_number(result, "batch");
    if (rate < enough * best || batch >= chosen) continue;
    chosen = batch;
    reached = rate;
  }
  put_integer(summary, "recommended_batch", (int64_t)chosen);
  if (as_text && chosen == largest)
    printf("Throughput is still rising at batch %.0f; try larger ones.\n", chosen);
  else if (as_text)
    printf("Little is gained past batch %.0f, which reaches %.0f%% of the best throughput.\n",
           chosen, 100 * reached / best);
}

static outcome bench(const arguments *args) {
  bench_plan plan;
  PASS(read_plan(args, &plan));
  PASS(page_check_path(args));
  json_object *summary = json_object_new_object();
  put_text(summary, "model", args->operands[0]);
  put(summary, "results", json_object_new_array());
  json_object *results = field(summary, "results");
  outcome result = results ? DONE : FAIL("out of memory; free some and retry");
  for (size_t i = 0; result == DONE && i < plan.batch_count; i++) {
    if (plan.batch_count > 1 && flag_value(args, "json"))
      note("timing batch %" PRId64, plan.batches[i]);
    result = bench_batch(args, &plan, plan.batches[i], summary);
  }
  if (list_length(results) > 1) recommend_batch(summary, !flag_value(args, "json"));
  // What was measured before a failure is still worth having.
  if (result != DONE) put_text(summary, "error", last_complaint());
  if (list_length(results) && flag_value(args, "json") && print_json(summary) != DONE)
    result = FAILED;
  if (list_length(results) && page_write(args, "bench", summary) != DONE) result = FAILED;
  json_object_put(summary);
  return result;
}

static const flag_group bench_flags = {
    "Options",
    (const flag[]){
        {"batch", "1,2,4,8", "the batch sizes to time (default: the model's own shape)"},
        {"duration", "SECONDS", "how long to time each batch size (default: 2)"},
        {"runs", "N", "time exactly this many runs instead"},
        {"warmup", "N", "untimed runs after the first (default: for an eighth of the duration)"},
        {"input", "NAME=FILE.npy",
         "real values for an input, or FILE.npz for several; the others get seeded random floats, "
         "or ones if they are integers",
         'i'},
        {0},
    }};

const command bench_command = {
    .name = "bench",
    .summary = "Measure throughput, latency and memory",
    .usage = "ingot bench MODEL [--batch 1,2,4,8] [OPTIONS]",
    .details =
        "Warms the model up, then prints its throughput, latency percentiles and memory. Given "
        "several\n"
        "batch sizes, it names the one past which little is gained.\n\n"
        "  ingot bench resnet50.ingot --batch 1,2,4,8\n"
        "  ingot bench bert.onnx --shape input_ids=1x128 --shape attention_mask=1x128 --json",
    .groups = {&bench_flags, &page_flags, &common_flags},
    .needed_operand = "MODEL",
    .run = bench,
};
