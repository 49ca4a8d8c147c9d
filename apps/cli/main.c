#include <string.h>

#include "file_limit.h"
#include "help/catalogue.h"
#include "help/command_completion.h"
#include "picture.h"
#include "usage/queries.h"

static outcome run_command_line(const command *cmd, int argc, char **argv) {
  arguments args;
  outcome result = arguments_parse(cmd, argc, argv, &args);
  if (result == DONE && args.wants_help)
    print_command_help(cmd);
  else if (result == DONE)
    result = cmd->run(&args);
  arguments_free(&args);
  return result;
}

static outcome dispatch(int argc, char **argv) {
  if (argc < 2) {
    print_overview(stderr);
    return WRONG_USAGE;
  }
  if (strcmp(argv[1], "--version") == 0) {
    printf("ingot %s\n", ingot_version());
    print_missing_picture_formats();
    return DONE;
  }
  if (argc > 2 && strcmp(argv[1], COMPLETION_QUERY) == 0) return complete_command_line(argc, argv);
  bool help =
      strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0;
  if (help && argc == 2) {
    print_overview(stdout);
    return DONE;
  }
  catalogue_entry entry;
  PASS(catalogue_find(argv[help ? 2 : 1], &entry));
  if (!entry.own) return become_program(&entry, help ? (char *[]){"", "--help", NULL} : argv + 1);
  if (!help) return run_command_line(entry.own, argc - 2, argv + 2);
  print_command_help(entry.own);
  return DONE;
}

int main(int argc, char **argv) {
  console_start();
  allow_many_open_files();  // A model may keep each of its weights in a file of its own.
  outcome result = dispatch(argc, argv), written = console_finish();
  return (int)(result != DONE ? result : written);
}
