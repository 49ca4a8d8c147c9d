#define DEFINES_STATUS
#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ingot_error {
  ingot_code code;
  const char *message;
};

static struct ingot_error out_of_memory = {
    INGOT_OUT_OF_MEMORY, "out of memory; use a smaller batch or model, or free some memory"};

ingot_status fail_out_of_memory(void) { return &out_of_memory; }

// The message is the formatted text, then ": CAUSE" if there is one. NULL without memory.
static ingot_status compose(ingot_code code, const char *cause, const char *format, va_list args) {
  va_list measuring;
  va_copy(measuring, args);
  int length = vsnprintf(NULL, 0, format, measuring);
  va_end(measuring);
  if (length < 0) return NULL;
  size_t size = (size_t)length + (cause ? strlen(cause) + 2 : 0) + 1;
  ingot_status status = malloc(sizeof *status + size);
  if (!status) return NULL;
  char *message = (char *)(status + 1);
  vsnprintf(message, size, format, args);
  if (cause) snprintf(message + length, size - (size_t)length, ": %s", cause);
  *status = (struct ingot_error){code, message};
  return status;
}

ingot_status fail(ingot_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  ingot_status status = compose(code, NULL, format, args);
  va_end(args);
  return status ? status : &out_of_memory;
}

ingot_status status_wrap(ingot_status status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  ingot_status wrapped = compose(status->code, status->message, format, args);
  va_end(args);
  if (!wrapped) return status;
  ingot_status_free(status);
  return wrapped;
}

ingot_status status_recode(ingot_status status, ingot_code code) {
  if (status->code != INGOT_OUT_OF_MEMORY) status->code = code;
  return status;
}

ingot_code ingot_status_code(ingot_status status) { return status ? status->code : INGOT_SUCCESS; }

const char *ingot_status_message(ingot_status status) { return status ? status->message : "ok"; }

void ingot_status_free(ingot_status status) {
  if (status != &out_of_memory) free(status);
}
