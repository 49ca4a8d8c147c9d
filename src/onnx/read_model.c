#include "onnx/read_graph.h"
#include "onnx/scope.h"

static ingot_status read_description(reader *r, pb_reader message, model *m) {
  arena *a = r->arena;
  pb_reader name = pb_get(message, MODEL_PRODUCER).bytes;
  pb_reader version = pb_get(message, MODEL_PRODUCER_VERSION).bytes;
  m->producer =
      arena_printf(a, "%.*s%s%.*s", PB_TEXT(name), pb_size(version) ? " " : "", PB_TEXT(version));
  NEED_MEMORY(m->producer);
  m->metadata = (metadata){.texts = {a}};
  for (pb_field entry; pb_find(&message, MODEL_METADATA, &entry);) {
    const char *key = read_string(r->scratch, pb_get(entry.bytes, ENTRY_KEY).bytes);
    const char *text = read_string(r->scratch, pb_get(entry.bytes, ENTRY_VALUE).bytes);
    NEED_MEMORY(key && text);
    if (!metadata_get(&m->metadata, key)) PASS(metadata_set(&m->metadata, key, text));
  }
  return INGOT_OK;
}

static ingot_status read_model(reader *r, pb_reader message, model *m) {
  pb_field graph_field = pb_get(message, MODEL_GRAPH);
  pb_field ir_version = pb_get(message, MODEL_IR_VERSION);
  if (!ir_version.number || ir_version.wire != PB_VARINT || ir_version.integer > 127) {
    *message.damage = PB_SOUND;
    return fail(INGOT_INVALID_MODEL,
                "this is neither an ONNX model nor an Ingot engine; check the path, or export the "
                "model to ONNX");
  }
  if (*message.damage == PB_MALFORMED) return INGOT_OK;
  if (*message.damage || !graph_field.number || !pb_count(message, MODEL_OPSET)) {
    *message.damage = PB_SOUND;
    return fail(INGOT_INVALID_MODEL,
                "the file is cut short at %zu bytes; copy or download it again", pb_size(message));
  }
  r->ir_version = (int)ir_version.integer;
  PASS(read_opsets(message, MODEL_OPSET, &m->opsets));
  PASS(list_functions(r, message));
  PASS(read_description(r, message, m));
  PASS(read_graph(r, graph_field.bytes, m));
  // The functions' nodes are now the model's own, and are written as such.
  raise_opsets(&m->opsets, r->called);
  return INGOT_OK;
}

ingot_status onnx_read(const onnx_input *input, arena *a, model *m) {
  arena scratch = {0};
  reader r = {input, a, &scratch, {&scratch}, {&scratch}};
  NEED_MEMORY(r.allowance = ARENA_NEW(a, allowance, 1));
  *r.allowance = (allowance){(double)input->file->size, input->memory_limit};
  pb_damage damage = PB_SOUND;
  const uint8_t *start = input->file_bytes + input->offset;
  ingot_status status = read_model(&r, (pb_reader){start, start + input->size, &damage}, m);
  arena_free(&scratch);
  if (!damage) return status;
  // Whatever else was found wrong follows from the damage.
  ingot_status_free(status);
  return fail(INGOT_INVALID_MODEL,
              "the file is damaged; copy or download it again, in binary mode, or export it again");
}
