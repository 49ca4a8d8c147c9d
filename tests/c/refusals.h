// The linker sends the library's allocations through refusals.c, to be counted or refused.
#pragma once

#include <stdatomic.h>

#include "ingot.h"

// Asked for since refuse_from(), and not yet freed.
extern atomic_long allocations, live_allocations;

// Refuses the allocation of that number, and if `persists` all that follow. -1 refuses none.
void refuse_from(long victim, bool persists);

// Repeats `work` with each allocation refused in turn, once or from there on. It must fail each
// time, and leave no memory or file open. With more than `most_tries`, it takes an even spread.
void refuse_each_allocation(ingot_status work(void), bool persists, long most_tries);
