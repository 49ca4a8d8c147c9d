#include "console.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char warning_label[] = "warning: ";
static _Thread_local char complaint[1024];
static _Thread_local bool complaints_held;
static atomic_bool progress_line_open;  // Any thread may log.

void end_progress(void) {
  if (atomic_exchange(&progress_line_open, false)) fputs("\r\033[K", stderr);
}

// Only the opening words take the style.
static void print_message(text_style style, const char *format, va_list args) {
  end_progress();
  bool is_warning = strncmp(format, warning_label, strlen(warning_label)) == 0;
  if (is_warning) {
    style = YELLOW;
    format += strlen(warning_label);
  }
  flockfile(stderr);
  fprintf(stderr, "%singot:%s%s ", style == PLAIN ? "" : style_code(stderr, style),
          is_warning ? " warning:" : "", style == PLAIN ? "" : style_code(stderr, PLAIN));
  vfprintf(stderr, format, args);
  fputc('\n', stderr);
  funlockfile(stderr);
}

void note(const char *format, ...) {
  va_list args;
  va_start(args, format);
  print_message(PLAIN, format, args);
  va_end(args);
}

void complain(const char *format, ...) {
  fflush(stdout);  // Keeps the order when both streams go to one file.
  va_list args;
  va_start(args, format);
  vsnprintf(complaint, sizeof complaint, format, args);
  va_end(args);
  if (complaints_held) return;
  va_start(args, format);
  print_message(RED, format, args);
  va_end(args);
}

const char *last_complaint(void) { return complaint; }

void hold_complaints(bool held) { complaints_held = held; }

outcome check_about(const char *subject, ingot_status status) {
  if (!status) return DONE;
  if (subject)
    complain("'%s': %s", subject, ingot_status_message(status));
  else
    complain("%s", ingot_status_message(status));
  ingot_status_free(status);
  return FAILED;
}

outcome check(ingot_status status) { return check_about(NULL, status); }

outcome check_usage(ingot_status status) {
  bool users_fault = ingot_status_code(status) == INGOT_INVALID_ARGUMENT;
  outcome result = check(status);
  return users_fault ? WRONG_USAGE : result;
}

static void log_to_stderr(void *user, ingot_log_level level, const char *message) {
  note(level == INGOT_LOG_WARNING ? "warning: %s" : "%s", message);
}

void console_start(void) {
  signal(SIGXFSZ, SIG_IGN);
  ingot_set_log_handler(log_to_stderr, NULL, INGOT_LOG_INFO);
}

outcome console_finish(void) {
  errno = 0;
  if (fflush(stdout) == 0 && !ferror(stdout)) return DONE;
  return FAIL(
      "cannot write the results to standard output: %s; free some space, or send them elsewhere",
      errno ? strerror(errno) : "a write failed");
}

bool show_progress(void *user, const char *stage, size_t done, size_t total) {
  static char last_stage[32];
  if (isatty(STDERR_FILENO)) {
    fprintf(stderr, "\r\033[Kingot: %s %zu of %zu", stage, done, total);
    progress_line_open = true;
  } else if (strncmp(stage, last_stage, sizeof last_stage - 1) != 0) {
    snprintf(last_stage, sizeof last_stage, "%s", stage);
    note("%s (%zu step%s)", stage, total, plural(total));
  }
  return true;
}

const char *style_code(FILE *stream, text_style style) {
  static const char *const codes[] = {"\033[0m", "\033[1m", "\033[32m", "\033[33m", "\033[31m"};
  const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
  bool is_unwanted = (refusal && *refusal) || (terminal && strcmp(terminal, "dumb") == 0);
  return is_unwanted || !isatty(fileno(stream)) ? "" : codes[style];
}

void phrase_append(phrase *p, const char *format, ...) {
  size_t used = strlen(p->text);
  va_list args;
  va_start(args, format);
  int length = vsnprintf(p->text + used, sizeof p->text - used, format, args);
  va_end(args);
  if (used + (size_t)length < sizeof p->text) return;
  // It was cut, perhaps inside a character.
  char *last = p->text + strlen(p->text);
  while (last > p->text && (last[-1] & 0xc0) == 0x80) last--;
  if (last > p->text && (last[-1] & 0x80)) last[-1] = 0;
}

phrase bytes_phrase(double bytes) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++) bytes /= 1024;
  phrase p = {0};
  phrase_append(&p, "%.*f %s", unit > 0, bytes, units[unit]);
  return p;
}

phrase shape_phrase(int rank, const int64_t *shape) {
  phrase p = {0};
  if (rank <= 0) phrase_append(&p, rank == 0 ? "scalar" : "any shape");
  for (int axis = 0; axis < rank; axis++) {
    if (axis) phrase_append(&p, "x");
    if (shape[axis] == INGOT_VARIABLE)
      phrase_append(&p, "?");
    else
      phrase_append(&p, "%" PRId64, shape[axis]);
  }
  return p;
}

phrase printable(const char *text) {
  phrase p = {0};
  phrase_append(&p, "%s", text);
  for (char *c = p.text; *c; c++)
    if ((unsigned char)*c < ' ' || *c == 0x7f) *c = ' ';
  return p;
}

const char *plural(size_t count) { return count == 1 ? "" : "s"; }

double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}
