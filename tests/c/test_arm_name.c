#include <string.h>

#include "backends/cpu/arm_name.h"
#include "testing.h"

#define CORE(implementer, part)                                            \
  "processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: " #implementer \
  "\nCPU architecture: 8\nCPU variant\t: 0x1\nCPU part\t: " #part "\nCPU revision\t: 1\n\n"

static void expect(const char *cpuinfo, size_t size, const char *wanted) {
  char name[64] = "";
  FILE *file = fmemopen((void *)cpuinfo, strlen(cpuinfo), "r");
  assert_non_null(file);
  arm_name_add_listed(name, size, file);
  fclose(file);
  assert_string_equal(name, wanted);
}

static void each_design_is_named_once(void **state) {
  expect(CORE(0x41, 0xd07) CORE(0x41, 0xd07), 64, "Cortex-A57");
  expect(CORE(0x41, 0xd07) CORE(0x4e, 0x003) CORE(0x41, 0xd07), 64, "Cortex-A57 + Denver 2");
  expect(CORE(0x41, 0xd42) CORE(0x41, 0xd41), 64, "Cortex-A78AE + Cortex-A78");
}

static void an_unknown_design_keeps_its_numbers(void **state) {
  expect(CORE(0x61, 0xd07), 64, "Arm64 0x61:0xd07");
}

static void other_text_gives_no_name(void **state) { expect("model name\t: x\n\n", 64, ""); }

static void a_long_name_is_cut(void **state) {
  expect(CORE(0x41, 0xd05) CORE(0x41, 0xd0b) CORE(0x41, 0xd0b), 16, "Cortex-A55 + Co");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_design_is_named_once),
                                     cmocka_unit_test(an_unknown_design_keeps_its_numbers),
                                     cmocka_unit_test(other_text_gives_no_name),
                                     cmocka_unit_test(a_long_name_is_cut)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
