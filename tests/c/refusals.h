// The linker sends the library's allocations through refusals.c, to be counted or refused.
#pragma once

#include <stdatomic.h>

#include "ingot.h"

// Asked for since refuse_only().
extern atomic_long allocations;

// Refuses the allocation of that number. -1 refuses none.
void refuse_only(long victim);

// In these two, `work` must fail at each refusal, and leave no memory or file open.

// Repeats `work` with each of its allocations refused in turn.
void refuse_each_allocation(ingot_status work(void));
// Does `work` once, on one thread. At an allocation, one child process goes on with it refused, and
// another with all that follow refused too. Unless `everywhere`, only where the callers are new.
void refuse_in_children(ingot_status work(void), bool everywhere);
