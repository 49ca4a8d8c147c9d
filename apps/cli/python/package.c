#include "python/package.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "interpreter.h"

// The working directory is kept off the path, as a downloaded model's folder may hold anything.
static const char bootstrap[] =
    "import os, sys\n"
    "sys.path[:] = filter(None, sys.path)\n"
    "folder, name, module, install, *words = sys.argv[1:]\n"
    "built = os.path.join(folder, 'python')\n"
    "if os.path.isdir(os.path.join(built, 'ingot')):\n"
    "    sys.path.insert(0, built)\n"
    "try:\n"
    "    main = __import__(module, fromlist=['main']).main\n"
    "except ImportError as error:\n"
    "    sys.exit('ingot: %s needs the Python package, which %s cannot import (%s); '\n"
    "             '%s, or name another Python in INGOT_PYTHON'\n"
    "             % (name, sys.executable, error, install))\n"
    "sys.exit(main(words))\n";

outcome become_package(const package_command *half, const char *const *words, size_t word_count,
                       const arguments *args) {
  python_path python = python_interpreter(NULL), folder = program_folder();
  phrase install = {0};
  phrase_append(&install,
                "run `pip install 'PATH[%s]'` with the path of Ingot's wheel or source folder",
                half->extra);
  const char *start[] = {python.text, "-c",         bootstrap,   folder.text,
                         half->name,  half->module, install.text};
  const char **argv = calloc(COUNT_OF(start) + word_count + 2 * args->flag_count + 1, sizeof *argv);
  NEED_MEMORY(argv);
  memcpy(argv, start, sizeof start);
  const char **next = argv + COUNT_OF(start);
  for (size_t i = 0; i < word_count; i++) *next++ = words[i];
  for (size_t i = 0; i < args->flag_count; i++) {
    *next++ = args->flags[i].flag->name;
    *next++ = args->flags[i].value;
  }
  execvp(python.text, (char **)argv);
  outcome result = FAIL(
      "%s needs Python, and cannot start '%s': %s; install Python 3.10 or later and %s, or "
      "name a Python in INGOT_PYTHON",
      half->name, python.text, strerror(errno), install.text);
  free(argv);
  return result;
}
