#include "help/catalogue.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "usage/spelling.h"

static const catalogue_entry entries[] = {
    {.own = &build_command},
    {.own = &run_command},
    {.own = &batch_command},
    {.own = &bench_command},
    {.own = &inspect_command},
    {.own = &profile_command},
    {.own = &tune_command},
    {.own = &compare_command},
    {.own = &eval_command},
    {.own = &export_command},
    {.own = &convert_command},
    // These are apart, so that this program starts without their libraries.
    {"serve", "Serve models over HTTP and gRPC, as Triton does",
     .libraries = "libevent, nghttp2, OpenSSL and zlib"},
    {"video", "Detect, track, classify and count in many video streams",
     .libraries = "FFmpeg's libraries, libevent and libmosquitto"},
    {.own = &devices_command},
    {.own = &doctor_command},
    {.own = &trtexec_command},
    {.own = &atc_command},
    {.own = &msame_command},
    {.own = &completion_command},
    {.own = &manual_command}};

const char overview_usage[] = "ingot COMMAND MODEL [OPTIONS]";
const char overview_details[] =
    "Ingot casts an ONNX model into an engine tuned for this machine, and runs it.\n"
    "MODEL is an ONNX file or an .ingot engine.";

catalogue_entry catalogue_at(size_t index) {
  if (index >= COUNT_OF(entries)) return (catalogue_entry){0};
  const command *own = entries[index].own;
  return own ? (catalogue_entry){own->name, own->summary, own} : entries[index];
}

outcome catalogue_find(const char *name, catalogue_entry *entry) {
  guess meant = {name};
  for (size_t i = 0; (*entry = catalogue_at(i)).name; i++) {
    if (strcmp(entry->name, name) == 0) return DONE;
    guess_consider(&meant, entry->name);
  }
  guess_consider(&meant, "--help");
  guess_consider(&meant, "--version");
  return FAIL_USAGE("there is no command '%s'; %s'ingot --help' lists them", printable(name).text,
                    guess_phrase(&meant, "").text);
}

char *program_path(const char *name) {
  static char path[PATH_MAX + 16];
  char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
  snprintf(slash ? slash + 1 : path, 16, "ingot-%s", name);
  return path;
}

outcome become_program(const catalogue_entry *entry, char **argv) {
  const char *path = argv[0] = program_path(entry->name);
  execvp(path, argv);
  return FAIL(
      "cannot start %s: %s. It is built where %s are installed; run `make deps`, then build again",
      path, strerror(errno), entry->libraries);
}

void print_overview(FILE *out) {
  const char *bold = style_code(out, BOLD), *plain = style_code(out, PLAIN);
  fprintf(out, "%sUsage:%s %s\n\n%s\n\n%sCommands:%s\n", bold, plain, overview_usage,
          overview_details, bold, plain);
  catalogue_entry entry;
  for (size_t i = 0; (entry = catalogue_at(i)).name; i++)
    fprintf(out, "  %-12s%s\n", entry.name, entry.summary);
  fputs(
      "\n'ingot COMMAND --help' lists a command's options; 'ingot --version' names the release.\n",
      out);
}
