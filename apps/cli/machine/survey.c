#include "survey.h"

#include "bus.h"
#include "isolation.h"
#include "library_facts.h"
#include "listing.h"
#include "system_facts.h"

const flag_group survey_flags = {
    "Drivers", (const flag[]){
                   {"timeout", "SECONDS", "how long a driver may take to answer (default 60)"},
                   {0},
               }};

outcome survey_timeout(const arguments *args, double *seconds) {
  *seconds = 60;
  return flag_amount(args, "timeout", "seconds", seconds);
}

static outcome list_there(const void *driver, json_object *result) {
  return list_devices(driver, list_field(result, "devices"));
}

static outcome describe_there(const void *driver, json_object *result) {
  char *text = NULL;
  PASS(check(ingot_driver_describe(driver, &text)));
  json_object *report = json_tokener_parse(text);
  ingot_string_free(text);
  share_field(result, report, "error");
  share_field(result, report, "libraries");
  json_object_put(report);
  return DONE;
}

static void take_result(json_object *facts, json_object *driver, const char *list,
                        json_object *result) {
  json_object *all = list_field(facts, list);
  EACH (item, field(result, list)) append(all, json_object_get(item));
  share_field(driver, result, "error");
  share_field(driver, result, "ending");
  json_object_put(result);
}

static void survey_driver(json_object *facts, const char *name, double timeout, bool is_described) {
  json_object *driver = object_field(facts, name),
              *listed = run_isolated(list_there, name, timeout);
  size_t count = list_length(field(listed, "devices"));
  put_integer(driver, "device_count", (int64_t)count);
  take_result(facts, driver, "devices", listed);
  if (field(driver, "error") || (count && !is_described)) return;
  take_result(facts, driver, "libraries", run_isolated(describe_there, name, timeout));
}

static void compare_cards(json_object *facts) {
  json_object *cuda = field(facts, "cuda"), *first = NULL;
  bool needs_cuda_12 = strverscmp(fact_text(field(facts, "libcuda"), "cuda"), "13") < 0;
  EACH (card, field(facts, "devices")) {
    if (!fact_is(card, "driver", "cuda")) continue;
    if (!first) first = card;
    needs_cuda_12 |= field_number(card, "compute_capability") < 7.5;
    if (fact_is(card, "name", fact_text(first, "name")) || field(cuda, "unlike_cards")) continue;
    phrase pair = {0};
    phrase_append(&pair, "%s is %s and %s is %s", fact_text(first, "device"),
                  fact_text(first, "name"), fact_text(card, "device"), fact_text(card, "name"));
    put_text(cuda, "unlike_cards", pair.text);
  }
  // What the advice tells pip to install.
  put_text(cuda, "wheels",
           needs_cuda_12
               ? "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12 'nvidia-cudnn-cu12==9.*'"
               : "'nvidia-cuda-nvrtc==13.*' 'nvidia-cublas==13.*' 'nvidia-cudnn-cu13==9.*'");
}

outcome survey_machine(double timeout, bool with_libraries, json_object **facts) {
  NEED_MEMORY(*facts = json_object_new_object());
  read_system(*facts);
  json_object *devices = list_field(*facts, "devices"), *cpu = object_field(*facts, "cpu");
  list_field(*facts, "libraries");
  hold_complaints(true);
  if (list_devices("cpu", devices) != DONE) put_text(cpu, "error", last_complaint());
  hold_complaints(false);
  EACH (device, devices) put(*facts, "cpu", json_object_get(device));
  survey_driver(*facts, "cuda", timeout, with_libraries);
  survey_driver(*facts, "opencl", timeout, false);
  compare_libraries(*facts);
  compare_cards(*facts);
  find_unusable(*facts);  // Only now, as starting CUDA makes its device nodes.
  return DONE;
}
