// The user's folder of compiled kernels, which docs/drivers.md describes. It only saves time, so
// nothing here fails: what goes wrong is logged.
#pragma once

#include "base/buffer.h"

// Appends what was stored under `key` to `binary`, if a sound entry is there.
bool kernel_cache_find(const buffer *key, buffer *binary);
void kernel_cache_store(const buffer *key, const buffer *binary);
