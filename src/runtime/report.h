// What an engine's reports share.
#pragma once

#include "base/buffer.h"
#include "runtime/plan.h"

// Adds the member "nodes": the names of the model's nodes that went into `n`, which may be NULL.
void put_node_names(buffer *b, const node *n);

// A plan whose first segment is bound for the prepared shapes; NULL if they do not settle one.
ingot_status bind_prepared(const ingot_engine *e, arena *scratch, plan **bound);
