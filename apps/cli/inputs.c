#include "inputs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files.h"
#include "npz.h"

bool operand_is_array(const char *operand) {
  return file_starts_with(operand, NPY_MAGIC) || has_suffix(operand, ".npy") ||
         has_suffix(operand, ".npz");
}

const char *input_name(const input_set *inputs, size_t index) {
  return ingot_tensor_name(ingot_engine_input(inputs->engine, index));
}

phrase input_names(const input_set *inputs) {
  phrase names = {0};
  for (size_t i = 0; i < inputs->count; i++)
    phrase_append(&names, "%s'%s'", i ? ", " : "", input_name(inputs, i));
  return printable(inputs->count ? names.text : "none");
}

static outcome claim_input(input_set *inputs, size_t index, const char *path) {
  if (inputs->paths[index])
    return FAIL_USAGE("input '%s' is given twice; give one file for each input",
                      input_name(inputs, index));
  inputs->paths[index] = path;
  return DONE;
}

typedef struct {
  input_set *inputs;
  const char *path;
} archive_reader;

static outcome place_member(void *reader, const char *name, const array *a) {
  const archive_reader *r = reader;
  input_set *inputs = r->inputs;
  size_t index = 0;
  while (index < inputs->count && strcmp(name, input_name(inputs, index)) != 0) index++;
  if (index == inputs->count) index = npz_unnamed_place(name);
  if (index >= inputs->count)
    return FAIL("'%s' has an array '%s' that is for no input; the model's inputs are %s", r->path,
                printable(name).text, input_names(inputs).text);
  if (inputs->paths[index] == r->path)
    return FAIL(
        "'%s' has two arrays for input '%s', by its name and by its place; name every array, "
        "as in numpy.savez(FILE, NAME=x)",
        r->path, input_name(inputs, index));
  PASS(claim_input(inputs, index, r->path));
  return array_copy(a, &inputs->arrays[index]);
}

static outcome read_archive(input_set *inputs, const char *path) {
  file_bytes file;
  PASS(read_file(path, PTRDIFF_MAX / 2, &file));
  outcome result = npz_parse(path, file, place_member, &(archive_reader){inputs, path});
  free(file.data);
  return result;
}

// Both names and paths may hold '=', so the model's names decide where `word` is split.
static outcome read_input(input_set *inputs, const char *word) {
  const char *path = NULL;
  size_t index = 0;
  for (size_t i = 0; i < inputs->count; i++) {
    size_t length = strlen(input_name(inputs, i));
    if (strncmp(word, input_name(inputs, i), length) != 0 || word[length] != '=') continue;
    if (path && path > word + length) continue;
    path = word + length + 1;
    index = i;
  }
  if (!path && strchr(word, '=') && access(word, F_OK) != 0)
    return FAIL("the model has no input '%.*s'; its inputs are %s", (int)strcspn(word, "="), word,
                input_names(inputs).text);
  if (!path && has_suffix(word, ".npz")) return read_archive(inputs, word);
  if (path && has_suffix(path, ".npz"))
    return FAIL_USAGE("the arrays of '%s' have names of their own, so give it without '%s='", path,
                      input_name(inputs, index));
  if (!path && inputs->count != 1)
    return FAIL("say which input '%s' is, as --input NAME=FILE.npy; the model's inputs are %s",
                word, input_names(inputs).text);
  PASS(claim_input(inputs, index, path ? path : word));
  return npy_read(inputs->paths[index], &inputs->arrays[index]);
}

outcome inputs_create(const ingot_engine *engine, input_set *inputs) {
  size_t count = ingot_engine_input_count(engine);
  *inputs =
      (input_set){engine, calloc(count + 1, sizeof(array)), calloc(count + 1, sizeof(char *))};
  NEED_MEMORY(inputs->arrays && inputs->paths);
  inputs->count = count;
  return DONE;
}

outcome inputs_read(const arguments *args, const ingot_engine *engine, input_set *inputs) {
  PASS(inputs_create(engine, inputs));
  for (size_t i = 0; i < args->flag_count; i++)
    if (strcmp(args->flags[i].flag->name, "input") == 0)
      PASS(read_input(inputs, args->flags[i].value));
  for (size_t i = 1; i < args->operand_count; i++) PASS(read_input(inputs, args->operands[i]));
  return DONE;
}

outcome inputs_bind(const input_set *inputs, ingot_context *context) {
  for (size_t i = 0; i < inputs->count; i++) {
    const array *a = &inputs->arrays[i];
    const ingot_tensor *wanted = ingot_engine_input(inputs->engine, i);
    const char *name = input_name(inputs, i), *dtype = ingot_dtype_name(ingot_tensor_dtype(wanted));
    if (!a->data && ingot_tensor_is_optional(wanted)) continue;
    if (ingot_tensor_is_sequence(wanted))
      return FAIL(
          "input '%s' is a sequence, which no .npy file holds; run the model from Python or C",
          name);
    if (!a->data)
      return FAIL("input '%s' (%s, %s) is missing; add --input %s=FILE.npy", name, dtype,
                  shape_phrase(ingot_tensor_rank(wanted), ingot_tensor_shape(wanted)).text, name);
    ingot_dtype type = ingot_tensor_dtype(wanted);
    if (a->untyped ? !is_tiny(type) : a->dtype != type)
      return FAIL("'%s' holds %s, but input '%s' is %s; save it as x.astype('%s')%s",
                  inputs->paths[i], a->untyped ? "raw bytes" : ingot_dtype_name(a->dtype), name,
                  dtype, type == INGOT_STRING ? "str" : dtype,
                  is_tiny(type) ? ", with ml_dtypes imported" : "");
    PASS(check_about(inputs->paths[i],
                     ingot_context_set_input(context, name, type, a->rank, a->shape, a->data)));
  }
  return DONE;
}

void inputs_free(input_set *inputs) {
  for (size_t i = 0; i < inputs->count; i++) array_free(&inputs->arrays[i]);
  free(inputs->arrays);
  free(inputs->paths);
}
