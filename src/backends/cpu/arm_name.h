// An Arm processor has no brand string: its cores give the numbers of their maker and their design.
#pragma once

#include <stdio.h>

// Adds a core to `name`, unless it is there: "Cortex-A55 + Cortex-A76".
void arm_name_add_core(char *name, size_t size, unsigned implementer, unsigned part);
// Adds every core that this text of /proc/cpuinfo lists.
void arm_name_add_listed(char *name, size_t size, FILE *cpuinfo);
