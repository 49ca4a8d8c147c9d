// Runs every check for every instruction set. One that this processor lacks is reported as skipped.
//   test_microkernels [CASES [ONLY [EXCEPT]]]      such as: test_microkernels 200 '*avx512'
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cpu/processor.h"
#include "checker.h"

extern const microkernels microkernels_portable_wide, microkernels_avxvnni_evex;

static const struct {
  const char *name;
  void (*run)(const microkernels *mk);
  bool has_dot_products;  // Only these differ in an extension of an instruction set.
} checks[] = {
    {"gemm", check_gemm},
    {"paired_gemm", check_paired_gemm},
    {"winograd", check_winograd},
    {"depthwise", check_depthwise},
    {"pool", check_pool},
    {"map", check_map},
    {"activations", check_activation_range},
    {"formula", check_formula},
    {"formula_functions", check_formula_functions},
    {"blend", check_blend},
    {"sum", check_sum},
    {"softmax", check_softmax},
    {"layer_norm", check_layer_norm},
    {"halves", check_halves},
    {"transpose", check_transpose},
    {"code_gemm", check_code_gemm, true},
    {"bfloat_gemm", check_bfloat_gemm, true},
    {"code_depthwise", check_code_depthwise, true},
    {"recode", check_recode},
    {"code_pool", check_code_pool},
    {"row_codes", check_row_codes},
    {"from_yuv", check_from_yuv},
    {"pixel_filters", check_pixel_filters},
    {"byte_transpose", check_byte_transpose},
    {"normalise", check_normalise},
};

typedef struct {
  char name[48];
  instruction_set set;
  void (*run)(const microkernels *mk);
} pairing;

static uint64_t case_count = 1500;

static void run_pairing(void **state) {
  const pairing *p = *state;
  if (p->set.is_supported && !p->set.is_supported()) skip();
  for (uint64_t seed = 1; seed <= case_count; seed++) {
    case_begin(seed);
    p->run(p->set.kernels);
  }
}

enum { MAX_SETS = 10 };
static pairing pairings[MAX_SETS * COUNT_OF(checks)];
static struct CMUnitTest tests[COUNT_OF(pairings)];
static size_t test_count;

static void add_tests(instruction_set set) {
  for (size_t i = 0; i < COUNT_OF(checks); i++) {
    bool is_extension = strstr(set.kernels->name, "vnni") || strstr(set.kernels->name, "dot") ||
                        set.kernels->bfloat_gemm;
    if (is_extension && !checks[i].has_dot_products) continue;
    if (checks[i].run == check_bfloat_gemm && !set.kernels->bfloat_gemm) continue;
    if (checks[i].run == check_paired_gemm && !set.kernels->paired) continue;
    if (checks[i].run == check_normalise && strstr(set.kernels->name, "portable")) continue;
    pairing *p = &pairings[test_count];
    *p = (pairing){.set = set, .run = checks[i].run};
    snprintf(p->name, sizeof p->name, "%s_%s", checks[i].name, set.kernels->name);
    tests[test_count++] = (struct CMUnitTest){p->name, run_pairing, .initial_state = p};
  }
}

int main(int argc, char **argv) {
  if (argc > 1) case_count = strtoull(argv[1], NULL, 10);
  if (argc > 2) cmocka_set_test_filter(argv[2]);
  if (argc > 3) cmocka_set_skip_filter(argv[3]);
  for (const instruction_set *set = instruction_sets; set->kernels; set++) {
    add_tests(*set);
#ifdef __x86_64__
    if (set->kernels == &microkernels_avx512vnni)
      add_tests((instruction_set){&microkernels_avxvnni_evex, set->is_supported});
#endif
  }
#ifndef WITHOUT_PORTABLE_WIDE
  add_tests((instruction_set){&microkernels_portable_wide});
#endif
  return _cmocka_run_group_tests("microkernels", tests, test_count, NULL, NULL);
}
