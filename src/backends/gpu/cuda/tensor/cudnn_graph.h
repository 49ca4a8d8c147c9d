// Descriptors of cuDNN's graph API, and a product as a graph of its operations.
#pragma once

#include "backends/gpu/cuda/tensor/cudnn_api.h"
#include "backends/gpu/cuda/tensor/plans.h"

extern cudnn_functions dnn;

// Descriptors that are destroyed together. After a failure, all that takes it does nothing.
typedef struct {
  buffer descriptors;
  ingot_status status;
} dnn_builder;

typedef struct {
  const char *name;
  unsigned attribute, type;
  int64_t count;  // With 0, the attribute keeps its default.
  const void *elements;
} dnn_setting;

#define SET_LIST(attribute, type, count, elements) \
  { #attribute, DNN_ATTR_##attribute, DNN_TYPE_##type, count, (const void *)(elements) }
// NOLINTNEXTLINE(bugprone-macro-parentheses): c_type is a type.
#define SET(attribute, type, c_type, x) SET_LIST(attribute, type, 1, (c_type[]){x})
#define SET_PART(attribute, x) SET(attribute, BACKEND_DESCRIPTOR, dnn_descriptor, x)
// A finalised descriptor, such as DESCRIBE(b, TENSOR, SET(...), ...).
#define DESCRIBE(b, kind, ...) \
  dnn_describe(b, DNN_BACKEND_##kind##_DESCRIPTOR, #kind, (const dnn_setting[]){__VA_ARGS__, {0}})

// With the reason that cuDNN gives.
ingot_status dnn_status(unsigned result, const char *doing, const char *what);
dnn_descriptor dnn_describe(dnn_builder *b, unsigned kind, const char *name,
                            const dnn_setting *settings);
// Gives how many elements there are.
int64_t dnn_get(dnn_builder *b, dnn_descriptor from, dnn_setting into);
// Leaves it empty, and gives its status.
ingot_status dnn_finish(dnn_builder *b);

// The operands' ids are their places among a product's pointers, plus this.
enum { FIRST_TENSOR_ID = 1, MAX_OPERATIONS = 5 };
bool dnn_has_activation(const library_product *p);
bool dnn_is_capped(const library_product *p);
// Gives their number.
int dnn_operations(dnn_builder *b, const library_product *p, dnn_descriptor *operations);

enum { MOST_ENGINES = 64 };
typedef struct {
  dnn_descriptor choice;
  int64_t number;
} dnn_engine;

// Lists those that compute as `floats` promises, the favourite first. Having none is a failure.
// `card` is an empty setting, or else names another card than the graph's handle has.
int dnn_list_engines(dnn_builder *b, dnn_descriptor operation_graph, dnn_setting card,
                     int32_t floats, dnn_engine *engines);
