// Reading the graphs inside If, Loop, Scan and SequenceMap.
#pragma once

#include "onnx/scope.h"

typedef struct {
  pb_reader message;
  scope *scope;  // Whose names it sees.
  int input_count, output_count;
} body_source;

ingot_status find_body(scope *s, const pending_node *p, const char *attribute_name,
                       body_source *body);
// The ValueInfoProto of input or output `index`.
pb_reader body_info(const body_source *body, uint32_t number, int index);
// Adds the body's nodes to `target`, with these values for its inputs.
ingot_status read_body(const body_source *body, closure *target, value *const *inputs,
                       value **outputs);
// An empty graph within the scope's.
ingot_status begin_closure(scope *s, closure *outer, int output_count, closure *made);
// Adds an inferred If or Loop to `outer`. `outputs` has `output_count` entries.
ingot_status add_control_node(closure *outer, const op *o, const char *name, value_list inputs,
                              const closure *bodies, int body_count, value **outputs,
                              int output_count);

// What one iteration does. `in` has the iteration, the condition and the carried values; `out`
// takes the condition, the carried values and the scanned ones.
typedef ingot_status iteration_builder(void *user, closure *inner, value **in, value **out);

typedef struct {
  const char *name;
  value *trips, *condition;  // NULL for no limit.
  value_list carried;
  int scanned_count;
  iteration_builder *build;
  void *user;
} loop_recipe;

// `outputs` takes the carried values, then the scanned ones.
ingot_status add_loop(scope *s, closure *outer, const loop_recipe *recipe, value **outputs);
ingot_status read_scan(scope *s, const pending_node *p, const node *attributes);
ingot_status read_sequence_map(scope *s, const pending_node *p);

static inline value **new_values(const scope *s, int64_t count) {
  return ARENA_NEW(s->reader->scratch, value *, count);
}
