// Finds and reads the files that a configuration names.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "repository/loading.h"

enum { MAX_LABEL_BYTES = 64 << 20, MAX_SAMPLE_BYTES = 1 << 30 };

static bool ends_with(const char *name, const char *suffix) {
  size_t length = strlen(name), tail = strlen(suffix);
  return length >= tail && !strcasecmp(name + length - tail, suffix);
}

// What a file is that only its vendor's runtime can read; NULL for any other.
static const char *foreign_kind(const char *name) {
  static const char *const kinds[][2] = {{".plan", "a TensorRT engine"},
                                         {".engine", "a TensorRT engine"},
                                         {".trt", "a TensorRT engine"},
                                         {".om", "an Ascend offline model"},
                                         {".pt", "a PyTorch model"},
                                         {".graphdef", "a TensorFlow model"},
                                         {".savedmodel", "a TensorFlow model"},
                                         {".pdmodel", "a Paddle model"},
                                         {".xml", "an OpenVINO model"},
                                         {".dali", "a DALI pipeline"}};
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
    if (ends_with(name, kinds[i][0])) return kinds[i][1];
  return NULL;
}

// Whoever runs the server may link to files anywhere, but a request may not choose such a link.
static serve_error *check_boundary(const source_loader *l, const void *message, const void *member,
                                   const char *name, const char *path) {
  const char *boundary = l->origin->boundary;
  if (!boundary || lies_in(path, boundary) || !path_exists(path)) return NULL;
  return config_invalid(l->config, message, member,
                        "'%s' leads out of the repository by a link, which a request may not "
                        "follow; name it in config.pbtxt, or copy the file in",
                        name);
}

serve_error *find_named_file(const source_loader *l, const void *message, const void *member,
                             const char *folder, const char *name, file_path *path) {
  if (l->origin->lone_file)
    return config_invalid(l->config, message, member,
                          "a model with no repository has no folder to hold '%s'", name);
  *path = path_of("%s/%s%s", l->origin->folder.text, folder, name);
  if (!path_exists(path->text))
    return config_invalid(l->config, message, member, "the model's folder has no '%s%s'; add it",
                          folder, name);
  return check_boundary(l, message, member, name, path->text);
}

static serve_error *explain_missing_model(const char *folder, const char *wanted) {
  name_list names = {0};
  serve_error *error = list_folder(folder, false, &names);
  if (!error) error = list_folder(folder, true, &names);
  name_list_sort(&names);
  for (size_t i = 0; !error && i < names.count; i++)
    if (ends_with(names.items[i], ".onnx") || ends_with(names.items[i], ".ingot"))
      error = error_invalid("%s has no %s; rename '%s', or name it in default_model_filename",
                            folder, wanted, names.items[i]);
  for (size_t i = 0; !error && i < names.count; i++)
    if (!strcmp(names.items[i], "model.py"))
      error = error_invalid("%s has no %s; to run its model.py, set backend: \"python\"", folder,
                            wanted);
  for (size_t i = 0; !error && i < names.count; i++)
    if (foreign_kind(names.items[i]))
      error = error_invalid(
          "%s/%s is %s, which only its own runtime can read; add the model in ONNX "
          "form beside it, as model.onnx",
          folder, names.items[i], foreign_kind(names.items[i]));
  name_list_free(&names);
  return error ? error
               : error_invalid("%s has no %s; add the ONNX file under that name", folder, wanted);
}

static bool try_file(source_loader *l, file_path path) {
  l->model_file = is_folder(path.text) ? path_of("%s/model.onnx", path.text) : path;
  return path_exists(l->model_file.text);
}

// An engine may have any name.
static bool holds_ingot_engine(const char *path) {
  char start[8] = "";
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return false;
  bool is_engine = pread(fd, start, sizeof start, 0) > 0 && memmem(start, sizeof start, "INGOT", 5);
  close(fd);
  return is_engine;
}

static bool try_named_model(source_loader *l, const char *folder, const char *name) {
  if (!foreign_kind(name)) return try_file(l, path_of("%s/%s", folder, name));
  int stem = (int)(strrchr(name, '.') - name);
  return (try_file(l, path_of("%s/%s", folder, name)) && holds_ingot_engine(l->model_file.text)) ||
         try_file(l, path_of("%s/%.*s.onnx", folder, stem, name));
}

static serve_error *choose_model_file(source_loader *l) {
  const model_config *config = l->config;
  if (l->origin->lone_file) {
    l->model_file = path_of("%s", l->origin->lone_file);
    return NULL;
  }
  file_path folder = path_of("%s/%" PRId64, l->origin->folder.text, l->source->version);
  const char *named = config->default_model_filename;
  if (*named && strcmp(named, "model.onnx") != 0) {
    if (try_named_model(l, folder.text, named))
      return check_boundary(l, config, (const void *)&config->default_model_filename, named,
                            l->model_file.text);
    if (!foreign_kind(named)) return explain_missing_model(folder.text, named);
  }
  bool has_onnx = path_exists(path_of("%s/model.onnx", folder.text).text);
  if ((!*named || !has_onnx) && try_file(l, path_of("%s/model.ingot", folder.text))) {
    if (has_onnx)
      config_note(config, config, NULL, "model.ingot is served, and model.onnx beside it is not");
    return NULL;
  }
  if (try_file(l, path_of("%s/model.onnx", folder.text)) ||
      try_named_model(l, folder.text, "model.plan"))
    return NULL;
  return explain_missing_model(folder.text, "model.onnx");
}

serve_error *find_model_file(source_loader *l) {
  SERVE_PASS(choose_model_file(l));
  l->is_stored_engine = holds_ingot_engine(l->model_file.text);
  return NULL;
}

static serve_error *split_lines(arena *memory, const buffer *text, config_strings *lines) {
  size_t most = 1;
  for (size_t i = 0; i < text->size; i++) most += text->data[i] == '\n';
  char *at = arena_string(memory, buffer_text(text), text->size);
  SERVE_NEED(at && (lines->items = ARENA_NEW(memory, const char *, most)));
  while (*at) {
    char *line = at + strspn(at, " \t"), *end = line + strcspn(line, "\n");
    at = end + (*end != 0);
    while (end > line && (end[-1] == ' ' || end[-1] == '\t')) end--;
    *end = 0;
    lines->items[lines->count++] = line;
  }
  return NULL;
}

// To Triton a blank line is a class without a name. It is none if the others name every class.
static void drop_spare_blanks(config_tensor *output) {
  config_strings *labels = &output->labels;
  double classes = 1;
  CONFIG_EACH (length, output->dims) classes *= *length < 0 ? 1 : (double)*length;
  size_t named = 0;
  CONFIG_EACH (label, *labels) named += **label != 0;
  if ((double)named != classes) return;
  named = 0;
  CONFIG_EACH (label, *labels)
    if (**label) labels->items[named++] = *label;
  labels->count = named;
}

static serve_error *read_labels(source_loader *l, config_tensor *output, const char *path) {
  buffer text = {0};
  serve_error *error = read_text_file(path, MAX_LABEL_BYTES, &text);
  if (!error) error = split_lines(&l->config->pool->memory, &text, &output->labels);
  if (!error) drop_spare_blanks(output);
  buffer_free(&text);
  return error;
}

static serve_error *read_sample(source_loader *l, config_sample *sample, const char *folder) {
  if (!*sample->data_file) return NULL;
  file_path path;
  SERVE_PASS(find_named_file(l, sample, (const void *)&sample->data_file, folder, sample->data_file,
                             &path));
  buffer contents = {0};
  serve_error *error = read_whole_file(path.text, MAX_SAMPLE_BYTES, &contents);
  if (!error)
    sample->data = arena_string(&l->config->pool->memory, buffer_text(&contents), contents.size);
  sample->data_size = contents.size;
  buffer_free(&contents);
  return error || sample->data ? error : error_out_of_memory();
}

serve_error *read_side_files(source_loader *l) {
  const model_config *config = l->config;
  const char *common_labels = l->origin->lone_file ? l->origin->settings->labels : NULL;
  CONFIG_EACH (output, config->output) {
    file_path path;
    if (*output->label_filename) {
      SERVE_PASS(find_named_file(l, output, (const void *)&output->label_filename, "",
                                 output->label_filename, &path));
      SERVE_PASS(read_labels(l, output, path.text));
    } else if (common_labels && !l->source->vision) {
      SERVE_PASS(read_labels(l, output, common_labels));
    }
  }
  CONFIG_EACH (warmup, config->model_warmup)
    CONFIG_EACH (input, warmup->inputs) SERVE_PASS(read_sample(l, input->value, "warmup/"));
  if (!config->sequence_batching) return NULL;
  CONFIG_EACH (state, config->sequence_batching->state)
    CONFIG_EACH (initial, state->initial_state)
      SERVE_PASS(read_sample(l, initial, "initial_state/"));
  return NULL;
}
