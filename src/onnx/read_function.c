// A model's own functions, which are expanded where they are called.
#include "onnx/scope.h"

static ingot_status function_key(reader *r, pb_reader domain, pb_reader name, pb_reader overload,
                                 const char **key, size_t *size) {
  buffer b = {0};
  const pb_reader parts[] = {domain, name, overload};
  for (size_t i = 0; i < COUNT_OF(parts); i++) pb_put_bytes(&b, 1, parts[i].at, pb_size(parts[i]));
  *key = b.failed ? NULL : arena_copy(r->scratch, b.data, b.size);
  *size = b.size;
  buffer_free(&b);
  NEED_MEMORY(*key);
  return INGOT_OK;
}

ingot_status list_functions(reader *r, pb_reader model_message) {
  for (pb_field f; pb_find(&model_message, MODEL_FUNCTION, &f);) {
    const char *key;
    size_t size;
    PASS(function_key(r, pb_get(f.bytes, FUNCTION_DOMAIN).bytes,
                      pb_get(f.bytes, FUNCTION_NAME).bytes,
                      pb_get(f.bytes, FUNCTION_OVERLOAD).bytes, &key, &size));
    function *listed = arena_copy(r->scratch, &(function){f.bytes}, sizeof *listed);
    NEED_MEMORY(listed);
    PASS(map_put(&r->functions, key, size, listed));
  }
  return INGOT_OK;
}

ingot_status find_function(reader *r, pb_reader node_message, function **found) {
  *found = NULL;
  if (!r->functions.count) return INGOT_OK;
  const char *key;
  size_t size;
  PASS(function_key(r, pb_get(node_message, NODE_DOMAIN).bytes,
                    pb_get(node_message, NODE_OP_TYPE).bytes,
                    pb_get(node_message, NODE_OVERLOAD).bytes, &key, &size));
  *found = map_get(&r->functions, key, size);
  return INGOT_OK;
}

ingot_status read_call(scope *s, const pending_node *p) {
  pb_reader message = p->function->message, names = message;
  scope inner = scope_within(s, s->closure);
  inner.outer = NULL;
  inner.call = &(function_call){p, s};
  PASS(read_opsets(message, FUNCTION_OPSET, &inner.opsets));
  raise_opsets(&s->reader->called, inner.opsets);

  value **arguments;
  int given, taken = 0;
  PASS(read_node_inputs(s, p, &arguments, &given));
  for (pb_field name; pb_find(&names, FUNCTION_INPUT, &name); taken++)
    PASS(scope_define(&inner, name.bytes, (definition){taken < given ? arguments[taken] : NULL}));
  if (given > taken)
    return fail(INGOT_INVALID_MODEL, "it has %d inputs, but its function takes %d", given, taken);
  PASS(scope_list(&inner, message, FUNCTION_NODE));
  PASS(read_nodes(&inner));

  value **outputs = ARENA_NEW(s->reader->scratch, value *, pb_count(message, FUNCTION_OUTPUT));
  NEED_MEMORY(outputs);
  int count = 0;
  for (pb_field name; pb_find(&message, FUNCTION_OUTPUT, &name);)
    PASS(scope_resolve(&inner, name.bytes, &outputs[count++]));
  return define_node_outputs(s, p, outputs, count);
}
