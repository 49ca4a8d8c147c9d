#include "backends/cpu/arm_name.h"

#include <stdlib.h>
#include <string.h>

enum { ARM = 0x41, FUJITSU = 0x46, HISILICON = 0x48, NVIDIA = 0x4e, AMPERE = 0xc0 };

static const struct design {
  unsigned implementer, part;
  const char *name;
} designs[] = {
    {ARM, 0xd03, "Cortex-A53"},   {ARM, 0xd05, "Cortex-A55"},
    {ARM, 0xd07, "Cortex-A57"},   {ARM, 0xd08, "Cortex-A72"},
    {ARM, 0xd09, "Cortex-A73"},   {ARM, 0xd0b, "Cortex-A76"},
    {ARM, 0xd41, "Cortex-A78"},   {ARM, 0xd42, "Cortex-A78AE"},
    {ARM, 0xd0c, "Neoverse-N1"},  {ARM, 0xd49, "Neoverse-N2"},
    {ARM, 0xd40, "Neoverse-V1"},  {ARM, 0xd4f, "Neoverse-V2"},
    {ARM, 0xd84, "Neoverse-V3"},  {ARM, 0xd83, "Neoverse-V3AE"},
    {FUJITSU, 0x001, "A64FX"},    {HISILICON, 0xd01, "TaiShan-v110"},
    {NVIDIA, 0x003, "Denver 2"},  {NVIDIA, 0x004, "Carmel"},
    {AMPERE, 0xac3, "AmpereOne"}, {0},
};

void arm_name_add_core(char *name, size_t size, unsigned implementer, unsigned part) {
  const struct design *d = designs;
  while (d->name && (d->implementer != implementer || d->part != part)) d++;
  char numbers[32];
  snprintf(numbers, sizeof numbers, "Arm64 0x%02x:0x%03x", implementer, part);
  const char *core = d->name ? d->name : numbers;
  const size_t length = strlen(core), used = strlen(name);
  for (const char *at = name; (at = strstr(at, core)); at += length)
    if (!at[length] || at[length] == ' ') return;
  snprintf(name + used, size - used, "%s%s", used ? " + " : "", core);
}

void arm_name_add_listed(char *name, size_t size, FILE *cpuinfo) {
  unsigned implementer = 0;
  for (char line[256]; fgets(line, sizeof line, cpuinfo);) {
    const char *colon = strchr(line, ':');
    if (!colon) continue;
    const unsigned number = (unsigned)strtoul(colon + 1, NULL, 16);
    if (strstr(line, "CPU implementer") == line) implementer = number;
    if (strstr(line, "CPU part") == line) arm_name_add_core(name, size, implementer, number);
  }
}
