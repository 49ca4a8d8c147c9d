// Takes a file of PAGE_FOLDER into the program, as the bytes from NAME to NAME_end.
#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a name to declare.
#define EMBED(name, file)                                                              \
  __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" PAGE_FOLDER file "\"\n" #name \
          "_end:\n"                                                                    \
          ".popsection");                                                              \
  extern const char name[] __attribute__((visibility("hidden"))),                      \
      name##_end[] __attribute__((visibility("hidden")))
// NOLINTEND(bugprone-macro-parentheses)
