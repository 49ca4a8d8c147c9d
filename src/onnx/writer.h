// What the parts of the ONNX writer share.
#pragma once

#include "base/protobuf.h"
#include "onnx/fields.h"
#include "onnx/onnx.h"

typedef struct {
  const weight_store *store;
  block spare;
} tensor_writer;

void put_entry(buffer *b, uint32_t number, const char *key, const char *text);
ingot_status put_tensor(tensor_writer *w, buffer *b, uint32_t number, const char *name,
                        const constant *c);
ingot_status put_attribute(tensor_writer *w, buffer *b, const attribute *a);
// A ValueInfoProto.
void put_info(buffer *b, uint32_t number, const char *name, const tensor_type *type);
