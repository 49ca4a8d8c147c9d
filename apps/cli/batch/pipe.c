#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "batch/workers.h"

// Its outputs would land outside --output-dir.
static bool leaves_folder(const char *name) {
  return !strncmp(name, "../", 3) || strstr(name, "/../") || *name == '/';
}

static outcome answer(batch_model *model, scorer *s, const char *name, int answers) {
  if (leaves_folder(name))
    return FAIL("'%s' is not a name within the folder; give paths from there, with no '..'", name);
  if (!is_array_name(name)) PASS(batch_model_expect_photos(model));
  json_object *entry = scorer_score(s, name);
  const char *text = entry_text(entry);
  int error = !text ? ENOMEM : dprintf(answers, "%s\n", text) < 0 ? errno : 0;
  json_object_put(entry);
  return error ? cannot_write("standard output", error) : DONE;
}

outcome score_from_pipe(batch_model *model) {
  // What a plug-in prints must not pass for an answer.
  int answers = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  if (answers < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
    return cannot_write("standard output", errno);
  outcome result = batch_model_load(model, 0, false);
  scorer s = {model};
  char *name = NULL;
  size_t capacity = 0;
  while (result == DONE && getdelim(&name, &capacity, '\0', stdin) > 0)
    result = answer(model, &s, name, answers);
  free(name);
  scorer_free(&s);
  close(answers);
  return result;
}
