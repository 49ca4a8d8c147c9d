#pragma once

#include "base/status.h"

bool log_enabled(ingot_log_level level);
// Long messages are cut. It allocates nothing.
PRINTF_LIKE(2) void log_message(ingot_log_level level, const char *format, ...);
