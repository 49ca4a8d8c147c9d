#include "test_server.h"

#include "base/server_log.h"
#include "flags.h"
#include "harness.h"

server_settings settings;
repository *repo;

void require(serve_error *error) {
  if (error) broken("%s", error->message);
}

void test_server_start(const char *const *flags) {
  static const char *arguments[32] = {"ingot-serve", "--threads=1",
                                      "--cache-config=local,size=9999"};
  int count = 3;
  while (*flags) arguments[count++] = *flags++;
  server_task task;
  if (flags_read(count, (char **)arguments, &settings, &task)) broken("wrong flags");
  require(serve_log_to_file("/dev/null"));
  require(repository_create(&settings, &repo));
  require(repository_start(repo));
}
