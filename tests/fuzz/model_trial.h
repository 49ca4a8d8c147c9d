#pragma once

#include "harness.h"

// Loads an ONNX model or an engine, describes it, and runs it if its inputs are small. The size's
// remainder by 4 picks a variant: 2 turns the rewrites off, and 3 saves it and loads it again.
void model_trial(const uint8_t *data, size_t size);
