#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static ingot_log_fn *log_handler;
static void *log_user;
static ingot_log_level handler_level = INGOT_LOG_OFF;
static int environment_level = -1;

static void read_environment(void) {
  static const char *const names[] = {"debug", "info", "warning", "off"};
  const char *wanted = getenv("INGOT_LOG");
  for (int level = 0; wanted && level <= INGOT_LOG_OFF; level++)
    if (!strcasecmp(wanted, names[level])) environment_level = level;
}

void ingot_set_log_handler(ingot_log_fn *handler, void *user, ingot_log_level level) {
  log_handler = handler;
  log_user = user;
  handler_level = handler ? level : INGOT_LOG_OFF;
}

bool log_enabled(ingot_log_level level) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_environment);
  return (int)level >= (environment_level >= 0 ? environment_level : (int)handler_level);
}

void log_message(ingot_log_level level, const char *format, ...) {
  if (!log_enabled(level)) return;
  char message[1024];
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof message, format, args);
  va_end(args);
  if (log_handler)
    log_handler(log_user, level, message);
  else
    fprintf(stderr, "ingot: %s\n", message);
}
