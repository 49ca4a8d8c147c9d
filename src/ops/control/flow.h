// The operands of a Loop, which are those of its body too.
#pragma once

#include "graph/graph.h"

enum { LOOP_TRIPS, LOOP_CONDITION, LOOP_CARRIED };

static inline int loop_carried_count(const node *loop) {
  return node_first_capture(loop, 0) - LOOP_CARRIED;
}
