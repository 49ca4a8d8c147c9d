#pragma once

#include "onnx/onnx.h"
#include "runtime/records.h"
#include "runtime/tensor_info.h"

struct ingot_engine {
  atomic_int references;
  arena memory;
  source *sources;
  model model;  // Simplified, and still standard ONNX: this is what is saved.
  bool from_engine_file, optimized;
  const char *precision;
  rule_tally *rewrites;
  program_family family;
  program program;
  const char *records;
  tuning_state tuning;
  ingot_tensor *inputs, *outputs, *prepared_inputs;
  tensor_index input_index, output_index;
};

// An engine that rewrites and runs the model's own graph, which must outlive it.
ingot_status engine_from_model(const model *m, const ingot_options *options, ingot_engine **engine);
// An engine that owns a copy of the model, as if that had been saved and loaded.
ingot_status engine_from_copy(const model *m, const ingot_options *options, ingot_engine **engine);
// Makes the program for e->model, on `a`, or on the CPU if that is NULL.
ingot_status engine_build(ingot_engine *e, const ingot_options *options, accelerator *a);
// Compiles e->model, which is simplified, for the device of `base`, and tunes nothing.
ingot_status engine_compile_beside(ingot_engine *e, const ingot_engine *base, bool in_float32);

// Settles the prepared inputs from the options and the model's metadata, freeing the batch if they
// need that, and tells each symbol what length to expect.
ingot_status engine_declare_shapes(ingot_engine *e, const ingot_options *options);
// For an input that has been replaced by one whose axes are fixed, apart from the same batch.
ingot_status engine_prepare_input_again(ingot_engine *e, int index);
// Checks a shape against an input's type.
ingot_status check_input_shape(const value *input, const tensor *shape);
// Checks that axes with one name have one length. Inputs of rank 0 are passed over.
ingot_status check_named_axes(const graph *g, const tensor *inputs);
// The prepared inputs in `memory`; NULL if one of them has a variable axis.
ingot_status engine_prepared_shapes(const ingot_engine *e, arena *memory, const tensor **shapes);
