// A tensor's type and contents as the protocol writes them.
#pragma once

#include "protocol/json_reader.h"
#include "scheduling/request.h"

// Such as "FP32"; "INVALID" for a type that the protocol lacks.
const char *datatype_name(ingot_dtype dtype);
serve_error *datatype_from_name(span name, ingot_dtype *dtype);
serve_error *tensor_add_axis(serve_tensor *t, int64_t length);
// SIZE_MAX if it overflows.
size_t tensor_count_elements(const serve_tensor *t);

// Reads a flat or nested array of exactly `count` elements. For BYTES, `to` must have room for the
// array's text and 4 bytes for each. Gives the bytes written.
size_t tensor_read_json(json_reader *r, ingot_dtype dtype, size_t count, void *to);
serve_error *tensor_write_json(const serve_tensor *t, buffer *out);
// A quoted JSON string. False if some bytes were not UTF-8, and became U+FFFD.
bool write_json_string(buffer *out, span text);
