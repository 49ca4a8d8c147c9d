// What the files behind backends/accelerator.h share.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backends/accelerator.h"
#include "base/map.h"

struct accelerator {
  const driver *driver;
  driver_device *handle;  // NULL until it is opened.
  char name[32];
  device_facts facts;
  _Atomic uint64_t held_bytes;

  pthread_mutex_t lock;  // For the two below.
  arena memory;
  map kernels;  // By source.
};

// A driver's threads and locks do not survive fork(), so a child must not call into one that its
// parent had started, even to release things.
bool drivers_are_inherited(void);
ingot_status check_drivers_usable(void);

// Fails unless `address` is one of this device's. If `bytes` is not 0, so many must lie there.
ingot_status accelerator_locate(accelerator *a, const void *address, size_t bytes,
                                driver_place *place);
