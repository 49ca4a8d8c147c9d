#include "backends/cpu/processor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>

// The builtin also checks that the system saves these registers.
static bool has_avx2(void) {
  unsigned a, b, c, d;
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
}

static bool has_avx512(void) {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
}

static bool has_avxvnni(void) {
  unsigned a, b, c, d;
  return has_avx2() && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & bit_AVXVNNI;
}

static bool has_avx512vnni(void) { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }
static bool has_avx512bf16(void) {
  return has_avx512vnni() && __builtin_cpu_supports("avx512bf16");
}

static void read_name(char *name, size_t size) {
  unsigned words[13] = {0};
  for (unsigned *w = words, leaf = 0x80000002; leaf <= 0x80000004; leaf++, w += 4)
    __get_cpuid(leaf, &w[0], &w[1], &w[2], &w[3]);
  const char *text = (const char *)words + strspn((const char *)words, " ");
  int length = (int)strcspn(text, "\t\n");
  while (length && text[length - 1] == ' ') length--;
  snprintf(name, size, "%.*s", length, text);
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

#include "backends/cpu/arm_name.h"

extern const microkernels microkernels_neondot, microkernels_neon;
extern const pixel_kernels pixel_kernels_neon;

static bool has_neon(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMD; }

// Its kernels are compiled for Armv8.2, which every core with dot products has.
static bool has_neondot(void) { return has_neon() && getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }

// The register tells only of the core that this thread is on, so the list of all comes first.
static void read_name(char *name, size_t size) {
  *name = '\0';
  FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
  if (cpuinfo) {
    arm_name_add_listed(name, size, cpuinfo);
    fclose(cpuinfo);
  }
  if (!*name && getauxval(AT_HWCAP) & HWCAP_CPUID) {
    uint64_t midr;
    __asm__ volatile("mrs %0, midr_el1" : "=r"(midr));
    arm_name_add_core(name, size, midr >> 24 & 0xff, midr >> 4 & 0xfff);
  }
  if (!*name) snprintf(name, size, "Arm64");
}
#else
static void read_name(char *name, size_t size) { snprintf(name, size, "generic"); }
#endif

static bool always(void) { return true; }

const instruction_set instruction_sets[] = {
#ifdef __x86_64__
    {&microkernels_avx512bf16, has_avx512bf16, &pixel_kernels_avx512, "fp32 bf16 int8", 64},
    {&microkernels_avx512vnni, has_avx512vnni, &pixel_kernels_avx512, "fp32 int8", 64},
    {&microkernels_avx512, has_avx512, &pixel_kernels_avx512, "fp32", 64},
    {&microkernels_avxvnni, has_avxvnni, &pixel_kernels_avx2, "fp32 int8", 32},
    {&microkernels_avx2, has_avx2, &pixel_kernels_avx2, "fp32", 32},
#elif defined(__aarch64__)
    {&microkernels_neondot, has_neondot, &pixel_kernels_neon, "fp32 int8", 16},
    {&microkernels_neon, has_neon, &pixel_kernels_neon, "fp32", 16},
#endif
    {&microkernels_portable, always, &pixel_kernels_portable, "fp32", 16},
    {0},
};

static ingot_status choose_set(const instruction_set **chosen) {
  const instruction_set *set = instruction_sets;
  const char *cap = getenv("INGOT_CPU_ISA");
  while (cap && *cap && set->kernels && strcasecmp(set->kernels->name, cap) != 0) set++;
  if (!set->kernels) {
    char names[128] = "";
    for (set = instruction_sets; set->kernels; set++)
      snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", *names ? ", " : "",
               set->kernels->name);
    return fail(INGOT_INVALID_ARGUMENT, "INGOT_CPU_ISA is '%s'; unset it, or choose from %s", cap,
                names);
  }
  while (!set->is_supported()) set++;
  *chosen = set;
  return INGOT_OK;
}

ingot_status processor_pixel_kernels(const pixel_kernels **kernels) {
  const instruction_set *set = instruction_sets;
  PASS(choose_set(&set));
  *kernels = set->pixels;
  return INGOT_OK;
}

static int64_t l2_cache_bytes(void) {
  char line[32] = "";
  FILE *file = fopen("/sys/devices/system/cpu/cpu0/cache/index2/size", "re");
  if (file && !fgets(line, sizeof line, file)) line[0] = '\0';
  if (file) fclose(file);
  int64_t bytes = strtoll(line, NULL, 10) * 1024;
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (bytes <= 0) bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
  // Emulators report made-up sizes, and a very large cache is shared between cores.
  return bytes > 0 ? clamp_i64(bytes, 256 << 10, 2 << 20) : 512 << 10;
}

ingot_status processor_detect(processor *p) {
  read_name(p->name, sizeof p->name);
  p->l2_bytes = l2_cache_bytes();
  const instruction_set *set = instruction_sets;
  PASS(choose_set(&set));
  p->kernels = set->kernels;
#ifdef __x86_64__
  p->has_separate_adders = __builtin_cpu_is("amd");
#endif
  return INGOT_OK;
}
