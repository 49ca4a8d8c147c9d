// config.pbtxt, or the JSON of a request to load, through to a model that is ready to serve.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "config/read.h"
#include "config/write.h"
#include "harness.h"
#include "scheduling/model.h"
#include "test_server.h"

// The linker puts this in place of nanosleep(). The server waits 10 ms for a new file to settle.
int __real_nanosleep(const struct timespec *wanted, struct timespec *left);
int __wrap_nanosleep(const struct timespec *wanted, struct timespec *left);
int __wrap_nanosleep(const struct timespec *wanted, struct timespec *left) {
  return wanted->tv_sec || wanted->tv_nsec > 10000000 ? __real_nanosleep(wanted, left) : 0;
}

void harness_start(void) {
  test_server_start((const char *[]){"--model-repository=configured", "--model-repository=served",
                                     "--model-control-mode=explicit", "--load-model=adder",
                                     "--load-model=text", NULL});
}

static void write_and_read_back(const model_config *config) {
  buffer json = {0}, wire = {0};
  config_write_json(config, &json);
  config_write_protobuf(config, &wire);
  model_config *again = NULL;
  if (!json.failed) require(config_read_json("the served config", buffer_text(&json), &again));
  config_free(again);
  buffer_free(&json);
  buffer_free(&wire);
}

void harness_try(const uint8_t *data, size_t size) {
  char *json = size && *data == '{' ? strndup((const char *)data, size) : NULL;
  if (!json) write_whole_file("configured/fuzzed/config.pbtxt", data, size);
  served_model *model = NULL;
  serve_error *error = repository_load(repo, &(load_request){"fuzzed", json});
  if (!error) error = repository_acquire(repo, "fuzzed", LATEST_VERSION, &model);
  tell("%s", error ? error->message : "ready");
  if (!error) {
    write_and_read_back(served_model_config(model));
    served_model_release(model);
  }
  error_free(error);
  error_free(repository_unload(repo, "fuzzed", false));
  free(json);
}
