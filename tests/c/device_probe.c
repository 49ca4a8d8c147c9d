// Drives backends/accelerator.h for the tests under tests/device, which need a fresh process for
// each setting. The arguments are pairs of a verb and its object, and each pair prints a line.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/accelerator.h"
#include "base/numbers.h"

enum { THREADS = 64 };

static accelerator *device;

static ingot_status open_device(const char *name) {
  if (!strcmp(name, "auto"))
    device = accelerator_open_best();
  else
    PASS(accelerator_open(name, &device));
  puts(device ? accelerator_name(device) : "none");
  return INGOT_OK;
}

// One group runs on the numbers from 0 up. Prints where the kernel came from, and their new sum.
static ingot_status run_kernel(const char *code) {
  driver_kernel *loaded = NULL;
  bool was_compiled = false;
  PASS(accelerator_kernel(device, code, &loaded, &was_compiled));
  int numbers[THREADS], sum = 0;
  for (int i = 0; i < THREADS; i++) numbers[i] = i;
  void *address = NULL;
  device_queue *q = NULL;
  ingot_status status = accelerator_allocate(device, sizeof numbers, &address);
  if (!status) status = queue_create(device, &q);
  if (!status) status = queue_upload(q, address, numbers, sizeof numbers);
  if (!status) status = queue_launch(q, loaded, &(launch){{1, 1, 1}, THREADS, 1, {address}});
  if (!status) status = queue_download(q, numbers, address, sizeof numbers);
  if (!status) status = queue_wait(q);
  queue_free(q);
  accelerator_release(device, address);
  PASS(status);
  for (int i = 0; i < THREADS; i++) sum += numbers[i];
  printf("%s %d\n", was_compiled ? "compiled" : "reused", sum);
  return INGOT_OK;
}

// Prints how much is then free.
static ingot_status allocate(const char *bytes) {
  void *address = NULL;
  PASS(accelerator_allocate(device, strtoull(bytes, NULL, 10), &address));
  printf("%" PRIu64 "\n", accelerator_free_bytes(device));
  return INGOT_OK;
}

int main(int count, char **arguments) {
  static const struct {
    const char *verb;
    ingot_status (*act)(const char *object);
  } actions[] = {{"open", open_device}, {"run", run_kernel}, {"allocate", allocate}};
  for (int i = 1; i + 1 < count; i += 2) {
    size_t a = 0;
    while (a < COUNT_OF(actions) && strcmp(actions[a].verb, arguments[i]) != 0) a++;
    if (a == COUNT_OF(actions) || (a > 0 && !device)) return EXIT_FAILURE;
    ingot_status status = actions[a].act(arguments[i + 1]);
    if (!status) continue;
    printf("error %d: ", (int)ingot_status_code(status));
    for (const char *c = ingot_status_message(status); *c; c++) putchar(*c == '\n' ? ' ' : *c);
    putchar('\n');
    ingot_status_free(status);
  }
  return EXIT_SUCCESS;
}
