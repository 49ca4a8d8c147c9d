// Python drives the cluster, as a child that reads the files' names and prints their entries. The
// ledger stays here, so a cluster's run resumes a local one, and the reverse.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "batch/workers.h"
#include "python/package.h"

typedef struct {
  int engine;  // A descriptor, as are the next.
  int answers[2];
  FILE *names;
} handover;

// An engine is one file, whatever the model's weights lay in. It loses its name at once, so that a
// kill leaves nothing behind.
static outcome save_engine(const batch_model *model, handover *h) {
  const char *temporary = getenv("TMPDIR");
  char folder[PATH_MAX], path[PATH_MAX + 8];
  snprintf(folder, sizeof folder, "%s/ingot-XXXXXX", temporary && *temporary ? temporary : "/tmp");
  if (!mkdtemp(folder)) return cannot_write(folder, errno);
  snprintf(path, sizeof path, "%s/engine", folder);
  outcome result = check(ingot_engine_save(model->engine, path));
  if (result == DONE && (h->engine = open(path, O_RDONLY)) < 0) result = cannot_write(path, errno);
  unlink(path);
  rmdir(folder);
  return result;
}

static outcome list_names(const ledger *l, handover *h) {
  h->names = tmpfile();
  for (const batch_file *file = l->files; h->names && file < l->files + l->count; file++)
    if (!file->has_result) fwrite(file->name, 1, strlen(file->name) + 1, h->names);
  if (!h->names || fflush(h->names) != 0 || ferror(h->names))
    return cannot_write("a temporary file", errno);
  rewind(h->names);
  return DONE;
}

static outcome become_driver(const batch_model *model, const handover *h, pid_t parent) {
  static const package_command driver = {"batch --ray", "ingot._ray_batch", "ray"};
  // The cluster drops a job whose driver has gone.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent ||
      dup2(fileno(h->names), STDIN_FILENO) < 0 || dup2(h->answers[1], STDOUT_FILENO) < 0)
    return FAIL("cannot prepare Python's process: %s", strerror(errno));
  phrase engine = {0};
  phrase_append(&engine, "%d", h->engine);
  const char *words[] = {engine.text, model->folder, model->output_folder};
  return become_package(&driver, words, COUNT_OF(words), model->args);
}

static outcome take_answers(handover *h, ledger *l) {
  FILE *answers = fdopen(h->answers[0], "r");
  NEED_MEMORY(answers);
  h->answers[0] = -1;
  outcome result = DONE;
  char *line = NULL;
  size_t capacity = 0;
  for (ssize_t size; result == DONE && (size = getline(&line, &capacity, answers)) > 0;) {
    if (line[size - 1] != '\n') break;
    json_object *entry = json_tokener_parse(line);
    result = ledger_take(l, entry);
    json_object_put(entry);
  }
  free(line);
  fclose(answers);
  return result;
}

static outcome drive(batch_model *model, ledger *l, handover *h) {
  PASS(save_engine(model, h));
  batch_model_free(model);
  PASS(list_names(l, h));
  pid_t parent = getpid(), child = pipe2(h->answers, O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) return FAIL("cannot start Python: %s; close something", strerror(errno));
  if (!child) _exit((int)become_driver(model, h, parent));
  close(h->answers[1]);
  h->answers[1] = -1;
  outcome result = take_answers(h, l);
  if (result != DONE) kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  PASS(result);
  if (WIFSIGNALED(status)) return FAIL("Ray's driver was ended: %s", strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status) == WRONG_USAGE ? WRONG_USAGE : status ? FAILED : DONE;
}

outcome score_on_ray(batch_model *model, ledger *l) {
  handover h = {-1, {-1, -1}};
  outcome result = drive(model, l, &h);
  const int descriptors[] = {h.engine, h.answers[0], h.answers[1]};
  for (size_t i = 0; i < COUNT_OF(descriptors); i++)
    if (descriptors[i] >= 0) close(descriptors[i]);
  if (h.names) fclose(h.names);
  return result;
}
