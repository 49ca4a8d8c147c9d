// The child's life.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "child_state.h"
#include "embed.h"

EMBED(python_bootstrap, "bootstrap.py");
EMBED(python_channel, "ingot_channel.py");

// The child finds these from descriptor 3 on. bootstrap.py has the same numbers.
enum { SOCKET, LIFELINE, SOURCES, PASSED_COUNT, FIRST_PASSED = 3 };
enum { EXIT_NO_NUMPY = 97, EXIT_TOO_OLD = 98 };

bool child_fail(python_child *child, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(child->problem, sizeof child->problem, format, args);
  va_end(args);
  return false;
}

static bool write_part(int fd, const char *text, const char *end) {
  return dprintf(fd, "%.*s%c", (int)(end - text), text, 0) > 0;
}

static bool write_module(int fd, const python_module *module) {
  return write_part(fd, module->name, strchr(module->name, 0)) &&
         write_part(fd, module->text, module->end);
}

static bool write_sources(int fd, const python_launch *launch) {
  bool is_written =
      write_part(fd, python_bootstrap, python_bootstrap_end) &&
      write_module(fd, &(python_module){"ingot_channel", python_channel, python_channel_end});
  for (size_t i = 0; is_written && i < launch->module_count; i++)
    is_written = write_module(fd, &launch->modules[i]);
  return is_written && lseek(fd, 0, SEEK_SET) == 0;
}

// Moves a descriptor above those that the child will have, so that passing one closes no other.
static bool lift(int *fd) {
  int low = *fd;
  *fd = fcntl(low, F_DUPFD_CLOEXEC, FIRST_PASSED + PASSED_COUNT);
  close(low);
  return *fd >= 0;
}

static bool open_descriptors(python_child *child, const python_launch *launch, int *passed) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return false;
  child->socket = ends[0];
  passed[SOCKET] = ends[1];
  if (pipe2(ends, O_CLOEXEC)) return false;
  passed[LIFELINE] = ends[0];
  child->lifeline = ends[1];
  passed[SOURCES] = memfd_create("ingot-python-source", MFD_CLOEXEC);
  return passed[SOURCES] >= 0 && write_sources(passed[SOURCES], launch) && lift(&passed[SOCKET]) &&
         lift(&passed[LIFELINE]) && lift(&passed[SOURCES]);
}

// In a process group of its own, Ctrl-C does not end it before this program has finished with it.
static int spawn(python_child *child, const char *title, const int *passed) {
  posix_spawn_file_actions_t files;
  posix_spawnattr_t attributes;
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawn_file_actions_init(&files);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  int failure = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // What Python prints must not mix with this program's results.
  if (!failure) failure = posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  for (int i = 0; !failure && i < PASSED_COUNT; i++)
    failure = posix_spawn_file_actions_adddup2(&files, passed[i], FIRST_PASSED + i);
  const char *argv[] = {child->interpreter.text, "-Buc",
                        "parts = open(5, 'rb').read().decode().split(chr(0)); exec(parts[0])",
                        title, NULL};
  if (!failure)
    failure = posix_spawnp(&child->pid, argv[0], &files, &attributes, (char **)argv, environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  return failure;
}

// The kernel kills the group when the pipe's other end closes, even if Python hangs. The usual
// PR_SET_PDEATHSIG would do so when the thread that started it ends, and spare its children.
static void tie_lifeline(int fd, pid_t group) {
  if (!fcntl(fd, F_SETOWN, -group) && !fcntl(fd, F_SETSIG, SIGKILL)) fcntl(fd, F_SETFL, O_ASYNC);
}

python_child *python_child_start(const python_launch *launch) {
  python_child *child = malloc(sizeof *child);
  if (!child) return NULL;
  *child = (python_child){python_interpreter(launch->interpreter), .socket = -1, .lifeline = -1};
  int passed[PASSED_COUNT] = {-1, -1, -1};
  int failure =
      open_descriptors(child, launch, passed) ? spawn(child, launch->title, passed) : errno;
  if (!failure) tie_lifeline(passed[LIFELINE], child->pid);
  for (int i = 0; i < PASSED_COUNT; i++)
    if (passed[i] >= 0) close(passed[i]);
  child->has_ended = failure != 0;
  if (failure)
    child_fail(child,
               "cannot start '%.500s': %s; install Python 3.10 or later with NumPy, or name a "
               "Python in INGOT_PYTHON",
               child->interpreter.text, strerror(failure));
  return child;
}

// It is not reaped yet, so its number cannot go to another process.
bool child_has_exited(const python_child *child) {
  siginfo_t info = {0};
  return waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

void child_end(python_child *child, int grace_ms) {
  if (child->has_ended) return;
  child->has_ended = true;
  shutdown(child->socket, SHUT_RDWR);
  for (int ms = 0; ms < grace_ms && !child_has_exited(child); ms++)
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  kill(-child->pid, SIGKILL);
  kill(child->pid, SIGKILL);  // It may have left its group.
  int status = 0;
  while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR) continue;
  int code = WEXITSTATUS(status);
  if (WIFSIGNALED(status))
    child_fail(child, "the Python process was ended by signal %d (%s)", WTERMSIG(status),
               strsignal(WTERMSIG(status)));
  else if (code == EXIT_NO_NUMPY || code == EXIT_TOO_OLD)
    child_fail(child, "'%.500s' %s, or name another Python in INGOT_PYTHON",
               child->interpreter.text,
               code == EXIT_TOO_OLD ? "is older than Python 3.10; upgrade it"
                                    : "cannot import NumPy; run `pip install numpy`");
  else
    child_fail(child, "the Python process exited with status %d", code);
}

void python_child_free(python_child *child, int grace_ms) {
  if (!child) return;
  child_end(child, grace_ms);
  if (child->socket >= 0) close(child->socket);
  if (child->lifeline >= 0) close(child->lifeline);
  channel_free(child);
  free(child);
}

int python_child_pid(const python_child *child) { return child->pid; }
const char *python_problem(const python_child *child) { return child->problem; }
bool python_has_ended(const python_child *child) { return child->has_ended; }
bool python_missed_message(const python_child *child) { return child->missed_message; }
