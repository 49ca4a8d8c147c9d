// The stand-in's NVRTC. Its machine code is a header, and a shared library from g++.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stand_in.h"

typedef struct {
  char *data;
  size_t size;
} text;

struct _nvrtcProgram {  // NOLINT: the tag is NVIDIA's.
  char *source;
  text log, code;
  bool is_machine_code;
};

static const int architectures[] = {70, 75, 80, 86, 89, 90, 100, 120};

// CUDA 13 dropped the first.
static int oldest(void) { return setting("STAND_IN_NVRTC", 13000) >= 13000; }

unsigned nvrtcVersion(int *major, int *minor) {
  *major = setting("STAND_IN_NVRTC", 13000) / 1000;
  *minor = setting("STAND_IN_NVRTC", 13000) % 1000 / 10;
  return 0;
}

unsigned nvrtcGetNumSupportedArchs(int *count) {
  *count = (int)(sizeof architectures / sizeof(int)) - oldest();
  return 0;
}

unsigned nvrtcGetSupportedArchs(int *numbers) {
  memcpy(numbers, architectures + oldest(), sizeof architectures - (size_t)oldest() * sizeof(int));
  return 0;
}

unsigned nvrtcCreateProgram(nvrtc_program *made, const char *source, const char *name, int count,
                            const char *const *headers, const char *const *names) {
  *made = calloc(1, sizeof **made);
  return !*made || !((*made)->source = strdup(source));
}

static void read_all(FILE *from, text *to, const char *before) {
  FILE *copy = open_memstream(&to->data, &to->size);
  if (!from || !copy) misuse("g++ left no file");
  char piece[4096];
  if (before) fwrite(before, 1, sizeof(code_header), copy);
  while (!feof(from) && !ferror(from)) fwrite(piece, 1, fread(piece, 1, sizeof piece, from), copy);
  fclose(copy);
}

// Makes a pointer of an array of dynamic shared memory.
#define PREPROCESS                                                          \
  "sed -E 's/extern (__shared__|SHARED) (.*) (\\w+)\\[\\]/\\2 *\\3 = (\\2 " \
  "*)the_machine->shared/' "                                                \
  "%s | g++ -x c++ -std=c++17 -E -w -D__CUDA_ARCH__=%d0 -include '" WORDS_PATH "' - 2>&1"
#define COMPILE                                                                    \
  "g++ -x c++ -std=c++17 -O1 -ffp-contract=fast -w -fPIC -shared -fno-gnu-unique " \
  "-fno-strict-aliasing -fwrapv -fsanitize=alignment -fsanitize-undefined-trap-on-error "

// From `("text" : "=r"(a) : "r"(b) : "memory")`, writes `("text", (a), (b))`. Gives what follows.
static const char *write_statement(FILE *to, const char *at) {
  bool has_colon = false;
  for (int depth = 0;; at++) {
    if (*at == '"') {
      const char *end = strchr(at + 1, '"');
      if (!has_colon) fwrite(at, 1, (size_t)(end + 1 - at), to);
      at = end;
      continue;
    }
    has_colon |= depth == 1 && *at == ':';
    if (*at == '(' && depth++ == 1) fputc(',', to);
    if (depth > 1 || *at == '(' || *at == ')') fputc(*at, to);
    if (*at == ')' && !--depth) return at + 1;
  }
}

static void write_source(const char *path, const char *code, const char *ending) {
  FILE *to = fopen(path, "we");
  if (!to) misuse("there is no folder for g++");
  for (const char *at; (at = strstr(code, "INLINE_ASSEMBLY")); code = write_statement(to, at))
    fprintf(to, "%.*sexecute_ptx", (int)(at - code), code);
  fprintf(to, "%s\n%s\n", code, ending);
  fclose(to);
}

static bool succeeds(const char *command, text *output) {
  free(output->data);
  FILE *pipe = popen(command, "re");  // NOLINT: the command is our own.
  read_all(pipe, output, NULL);
  return pclose(pipe) == 0;
}

// As NVRTC does, g++ then fuses a product with a sum, even one in another statement.
static const char *fusing_options(void) {
#ifdef __x86_64__
  return __builtin_cpu_supports("fma") ? "-fexpensive-optimizations -mfma" : "";
#else
  return "-fexpensive-optimizations";
#endif
}

unsigned nvrtcCompileProgram(nvrtc_program p, int count, const char *const *options) {
  char folder[] = "/tmp/stand-in-XXXXXX", source[64], library[64], command[1024];
  if (!mkdtemp(folder)) misuse("there is no folder for g++");
  snprintf(source, sizeof source, "%s/kernel.cu", folder);
  snprintf(library, sizeof library, "%s/kernel.so", folder);
  const char *target = strchr(options[0], '=') + 1;
  code_header header = {"standin", (int)strtol(strchr(target, '_') + 1, NULL, 10)};
  write_source(source, p->source, "EXPORT_KERNEL");
  snprintf(command, sizeof command, "unset LD_PRELOAD; " PREPROCESS, source, header.architecture);
  bool failed = !succeeds(command, &p->log);
  if (!failed) write_source(source, p->log.data, "");
  snprintf(command, sizeof command, "unset LD_PRELOAD; " COMPILE "%s %s -o %s 2>&1",
           fusing_options(), source, library);
  failed = failed || !succeeds(command, &p->log);
  if (!failed) {
    header.is_machine_code = p->is_machine_code = *target == 's';
    FILE *file = fopen(library, "re");
    read_all(file, &p->code, (const char *)&header);
    fclose(file);
    ((code_header *)p->code.data)->bytes = p->code.size - sizeof header;
  }
  unlink(source);
  unlink(library);
  rmdir(folder);
  return failed ? 6 : 0;
}

static unsigned measure(const text *t, size_t *size) {
  *size = t->size;
  return 0;
}

static unsigned fetch(const text *t, char *to) {
  if (t->size) memcpy(to, t->data, t->size);
  return 0;
}

static const text *cubin(nvrtc_program p) {
  static const text none;
  return p->is_machine_code ? &p->code : &none;
}

unsigned nvrtcGetProgramLogSize(nvrtc_program p, size_t *size) { return measure(&p->log, size); }
unsigned nvrtcGetProgramLog(nvrtc_program p, char *to) { return fetch(&p->log, to); }
unsigned nvrtcGetCUBINSize(nvrtc_program p, size_t *size) { return measure(cubin(p), size); }
unsigned nvrtcGetCUBIN(nvrtc_program p, char *to) { return fetch(cubin(p), to); }
unsigned nvrtcGetPTXSize(nvrtc_program p, size_t *size) { return measure(&p->code, size); }
unsigned nvrtcGetPTX(nvrtc_program p, char *to) { return fetch(&p->code, to); }

unsigned nvrtcDestroyProgram(nvrtc_program *p) {
  free((*p)->source);
  free((*p)->log.data);
  free((*p)->code.data);
  free(*p);
  return 0;
}
