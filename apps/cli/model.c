#include "model.h"

const flag_group common_flags = {
    "Common options",
    (const flag[]){
        {"device", "DEVICE", "cpu (default), auto, cuda[:N] or opencl[:N]"},
        {"no-fallback", NULL, "fail, instead of running a node on another device"},
        {"threads", "N", "default: all the cores that this process may use"},
        {"precision", "TYPE", "fp32 (default), tf32, fp16, bf16 or int8"},
        {"shape", "NAME=1x3x640x640", "the shape to prepare an input for; once for each input"},
        {"optimize", "0|1",
         "0 turns every rewrite off and runs the reference kernels, for hunting a fault"},
        {"json", NULL, "print the result as JSON"},
        {0},
    }};

static outcome set_options(const arguments *args, load_plan plan, ingot_options *options) {
  for (size_t i = 0; i < args->flag_count; i++) {
    const given_flag *given = &args->flags[i];
    // A common flag with a value is the library's option of the same name.
    if (given->flag->value && flag_is_in(given->flag, &common_flags))
      PASS(check_usage(ingot_options_set(options, given->flag->name, given->value)));
  }
  if (flag_value(args, "no-fallback")) PASS(check(ingot_options_set(options, "fallback", "0")));
  if (plan.tune) PASS(check(ingot_options_set(options, "tune", "1")));
  if (plan.shape) PASS(check(ingot_options_set(options, "shape", plan.shape)));
  if (plan.progress) ingot_options_set_progress(options, show_progress, NULL);
  if (!plan.batch) return DONE;
  return check_usage(ingot_options_set(options, "batch", shape_phrase(1, &plan.batch).text));
}

outcome model_load(const arguments *args, load_plan plan, ingot_engine **engine) {
  ingot_options *options = NULL;
  PASS(check(ingot_options_create(&options)));
  outcome result = set_options(args, plan, options);
  if (result == DONE) result = check(ingot_engine_load(args->operands[0], options, engine));
  end_progress();
  ingot_options_free(options);
  return result;
}

outcome model_report(const ingot_engine *engine, json_object **report) {
  char *text = NULL;
  PASS(check(ingot_engine_describe(engine, &text)));
  *report = json_tokener_parse(text);
  ingot_string_free(text);
  NEED_MEMORY(*report);
  return DONE;
}
