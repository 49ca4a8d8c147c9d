// Tuning records: lines of "DEVICE<tab>LAYER<tab>TACTIC". They are only hints, and one that names
// no tactic of this release is ignored.
#pragma once

#include "base/buffer.h"
#include "runtime/program.h"

typedef enum { TUNING_NONE, TUNING_TUNED, TUNING_STALE } tuning_state;

// Gives each layer the tactic that is recorded for it on the program's device.
ingot_status records_apply(const char *records, program *p, tuning_state *state);
// Records of the program's tactics, followed by the old ones that they do not replace.
ingot_status records_merge(const char *records, const program *p, buffer *merged);
