// The .ingot container, as docs/engine-format.md describes it.
#pragma once

#include "onnx/onnx.h"

bool is_engine_file(const uint8_t *bytes, size_t size);
// Checks the header and the sections, points `input` at the model, and copies the tuning records.
ingot_status engine_file_open(onnx_input *input, arena *a, const char **records);
ingot_status engine_file_write(const char *path, const model *m, const char *records);
