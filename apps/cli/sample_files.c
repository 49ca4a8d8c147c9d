#include "sample_files.h"

#include <stdlib.h>
#include <string.h>

#include "npz.h"
#include "picture.h"

static void add_array(ingot_sample *sample, const char *name, const array *a) {
  ingot_sample_add_array(sample, name, a->dtype, a->rank, a->shape, a->data);
}

typedef struct {
  ingot_sample *sample;
  const char *path;
  size_t unnamed;
} archive_sample;

static outcome add_member(void *user, const char *name, const array *a) {
  archive_sample *s = user;
  size_t place = npz_unnamed_place(name);
  if (place != SIZE_MAX && place != s->unnamed++)
    return FAIL(
        "'%s' does not have arr_0, arr_1 and so on in that order; name its arrays after the "
        "model's inputs",
        s->path);
  add_array(s->sample, place == SIZE_MAX ? name : NULL, a);
  return DONE;
}

static outcome fill_from_picture(const char *path, ingot_sample *sample) {
  picture p = {0};
  outcome result = picture_read(path, &p);
  if (result == DONE)
    ingot_sample_set_picture(sample, p.rgb, p.width, p.height, (size_t)p.width * 3);
  free(p.rgb);
  return result;
}

static outcome fill_from_raw(const char *path, file_bytes file, ingot_sample *sample) {
  if (file.size % sizeof(float))
    return FAIL(
        "'%s' has %zu bytes, which is no whole number of float32 values; save it with "
        "x.astype('float32').tofile()",
        path, file.size);
  int64_t count = (int64_t)(file.size / sizeof(float));
  ingot_sample_add_array(sample, NULL, INGOT_FLOAT32, INGOT_VARIABLE, &count, file.data);
  return DONE;
}

static outcome fill_from_file(const char *path, ingot_sample *sample) {
  file_bytes file;
  PASS(read_file(path, PTRDIFF_MAX / 2, &file));
  if (bytes_match(file, 0, NPY_MAGIC) || has_suffix(path, ".npy")) {
    array a;
    PASS(npy_parse(path, file, &a));
    add_array(sample, NULL, &a);
    array_free(&a);
    return DONE;
  }
  outcome result = has_suffix(path, ".bin") || has_suffix(path, ".raw")
                       ? fill_from_raw(path, file, sample)
                   : bytes_match(file, 0, NPZ_MAGIC) || has_suffix(path, ".npz")
                       ? npz_parse(path, file, add_member, &(archive_sample){sample, path})
                       : fill_from_picture(path, sample);
  free(file.data);
  return result;
}

static bool fill(void *user, size_t index, ingot_sample *sample) {
  const sample_files *s = user;
  const char *path = s->files.paths[index];
  size_t hidden = s->hidden_folder ? strlen(s->hidden_folder) : 0;
  if (hidden && !strncmp(path, s->hidden_folder, hidden)) {
    phrase name = {0};
    phrase_append(&name, "%.*s", (int)strcspn(path + hidden, "."), path + hidden);
    ingot_sample_set_name(sample, name.text);
  } else {
    ingot_sample_set_name(sample, short_path(path, 255).text);
  }
  hold_complaints(true);
  outcome result = fill_from_file(path, sample);
  hold_complaints(false);
  if (result != DONE) ingot_sample_set_error(sample, last_complaint());
  return result == DONE;
}

outcome sample_files_open(sample_files *s, const char *const *paths, size_t count) {
  static const char *const suffixes[] = {PHOTO_SUFFIXES, ".npy", ".npz", ".bin", ".raw", NULL};
  *s = (sample_files){0};
  for (size_t i = 0; i < count; i++) {
    file_list before = s->files;
    PASS(file_list_add(&s->files, paths[i], suffixes));
    if (s->files.count > before.count) continue;
    size_t others = s->files.skipped - before.skipped;
    phrase state = {0};
    phrase_append(&state, others ? "has no samples, only %zu other file%s" : "is empty", others,
                  plural(others));
    return FAIL(
        "the folder '%s' %s; put JPEG or PNG photos, or .npy, .npz or raw float32 .bin files in it",
        paths[i], state.text);
  }
  return check(ingot_samples_create(s->files.count, fill, s, &s->samples));
}

void sample_files_close(sample_files *s) {
  ingot_samples_free(s->samples);
  file_list_free(&s->files);
  *s = (sample_files){0};
}
