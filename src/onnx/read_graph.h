#pragma once

#include "onnx/reader.h"

// Fills m->graph and m->node_count from a GraphProto; m->opsets are set.
ingot_status read_graph(reader *r, pb_reader message, model *m);
