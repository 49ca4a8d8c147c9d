// What CUDA tells of a card, which need not be open.
#pragma once

#include "backends/gpu/driver.h"

// What the driver's allocations are aligned to.
enum { BUFFER_ALIGNMENT = 256 };

// Fills in all but `version`.
ingot_status cuda_describe_card(int id, device_facts *f);
