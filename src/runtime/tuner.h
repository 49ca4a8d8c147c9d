#pragma once

#include "runtime/program.h"

// Gives each layer of an unpacked program its fastest tactic for inputs of these shapes. *tuned is
// false if the model would not run on made-up inputs, and then no tactic has changed.
ingot_status tune(program *p, const tensor *inputs, const progress *report, bool *tuned);
