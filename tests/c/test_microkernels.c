// Runs every check for every instruction set. One that this processor lacks is reported as skipped.
//   test_microkernels [CASES [ONLY [EXCEPT]]]      such as: test_microkernels 200 '*avx512'
#include <stdio.h>
#include <stdlib.h>

#include "backends/cpu/processor.h"
#include "checker.h"

extern const microkernels microkernels_portable_wide;

static const struct {
  const char *name;
  void (*run)(const microkernels *mk);
} checks[] = {
    {"gemm", check_gemm},
    {"winograd", check_winograd},
    {"depthwise", check_depthwise},
    {"pool", check_pool},
    {"map", check_map},
    {"activations", check_activation_range},
    {"blend", check_blend},
    {"sum", check_sum},
    {"softmax", check_softmax},
    {"layer_norm", check_layer_norm},
    {"halves", check_halves},
    {"transpose", check_transpose},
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

int main(int argc, char **argv) {
  enum { MAX_SETS = 8 };
  static pairing pairings[MAX_SETS * COUNT_OF(checks)];
  static struct CMUnitTest tests[COUNT_OF(pairings)];
  if (argc > 1) case_count = strtoull(argv[1], NULL, 10);
  if (argc > 2) cmocka_set_test_filter(argv[2]);
  if (argc > 3) cmocka_set_skip_filter(argv[3]);
  size_t count = 0;
  for (const instruction_set *set = instruction_sets;; set++) {
    for (size_t i = 0; i < COUNT_OF(checks); i++, count++) {
      pairing *p = &pairings[count];
      p->set = set->kernels ? *set : (instruction_set){&microkernels_portable_wide};
      p->run = checks[i].run;
      snprintf(p->name, sizeof p->name, "%s_%s", checks[i].name, p->set.kernels->name);
      tests[count] = (struct CMUnitTest){p->name, run_pairing, .initial_state = p};
    }
    if (!set->kernels) break;
  }
  return _cmocka_run_group_tests("microkernels", tests, count, NULL, NULL);
}
