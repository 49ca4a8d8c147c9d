// A classifier's labels: a CSV of files and classes, or a folder for each class.
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "dataset.h"
#include "text_file.h"

// -1 unless all of it is a whole number, such as 7 or 7.0.
static int class_number(const char *text) {
  double x = 0;
  const char *end = *text >= '0' && *text <= '9' ? scan_real(text, &x) : NULL;
  return end && !*end && x < INT_MAX && x == (int)x ? (int)x : -1;
}

// ---- CSV

// Cuts off the next field, without its quotes and the spaces around it.
static char *next_field(char **at, char separator) {
  char *from = *at + strspn(*at, " "), *start = from, *to = from;
  for (bool quoted = false; *from && (quoted || *from != separator); from++) {
    bool is_quote = *from == '"' && (quoted || from == start);
    if (is_quote && !(quoted && from[1] == '"'))
      quoted = !quoted;
    else
      *to++ = *(from += is_quote);
  }
  *at = from + (*from != 0);
  while (to > start && (to[-1] == ' ' || to[-1] == '\t')) to--;
  *to = 0;
  return start;
}

static char separator_of(const char *line) {
  bool quoted = false;
  for (; *line; line++) {
    quoted ^= *line == '"';
    if (!quoted && strchr(",;\t", *line)) return *line;
  }
  return ' ';
}

static bool names_photo(const char *name) {
  static const char *const suffixes[] = {PHOTO_SUFFIXES};
  for (size_t i = 0; i < COUNT_OF(suffixes); i++)
    if (strcasestr(name, suffixes[i])) return true;
  return false;
}

enum { MOST_COLUMNS = 256 };

typedef struct {
  char *fields[MOST_COLUMNS];  // Those beyond the line's end are empty.
  int photo;                   // The first that names one, or -1.
  bool has_more;
} csv_row;

static csv_row split_row(char *line, char separator) {
  csv_row row = {.photo = -1};
  for (int i = 0; i < MOST_COLUMNS; i++) {
    row.fields[i] = next_field(&line, separator);
    if (row.photo < 0 && names_photo(row.fields[i])) row.photo = i;
  }
  row.has_more = line[strspn(line, " \t,;")];
  return row;
}

static bool heads_classes(const char *heading) {
  static const char *const starts[] = {"class", "label", "target", "category"};
  for (size_t i = 0; heading && i < COUNT_OF(starts); i++)
    if (!strncasecmp(heading, starts[i], strlen(starts[i]))) return true;
  return false;
}

static int class_in(const dataset *set, const char *text) {
  return class_number(text) >= 0 ? class_number(text) : dataset_class_named(set, text);
}

// -1 if the photo has columns on both sides, or several before it: a row's number, which pandas
// writes first, would pass for a class.
static int class_column(const dataset *set, const csv_row *heading, const csv_row *row, int photo) {
  int headed = -1, others = 0, other = !photo;
  for (int i = MOST_COLUMNS; i--;) {
    if (i == photo) continue;
    if (heads_classes(heading->fields[i]) && (headed < 0 || class_in(set, row->fields[i]) >= 0))
      headed = i;
    if (*row->fields[i]) other = i;
    others += *row->fields[i] != 0;
  }
  return headed >= 0 ? headed : !photo ? 1 : others <= 1 ? other : -1;
}

static outcome read_rows(dataset *set, const char *path, const char *images, char *text) {
  char separator = 0;
  size_t number = 0;
  csv_row heading = {0};
  for (char *line; (line = next_line(&text));) {
    number++;
    if (!line[strspn(line, " \t,;")] || *line == '#' || !strncmp(line, "sep=", 4)) continue;
    bool is_first = !set->photo_count;
    if (is_first) separator = separator_of(line);
    csv_row row = split_row(line, separator);
    if (row.has_more)
      return FAIL("'%s', line %zu is over the limit of %d columns; write only FILE,CLASS", path,
                  number, MOST_COLUMNS);
    int photo = row.photo < 0 ? 0 : row.photo, column = class_column(set, &heading, &row, photo);
    if (column < 0)
      return FAIL(
          "'%s', line %zu has several columns that could be the class; head the right one "
          "'class', or write only FILE,CLASS",
          path, number);
    int class_id = class_in(set, row.fields[column]);
    if (is_first && class_id < 0 && row.photo < 0) {
      heading = row;  // Or a title.
      continue;
    }
    if (class_id < 0 || class_id >= dataset_class_count(set))
      return FAIL(
          "'%s', line %zu: '%s' is not one of the model's classes; write FILE,CLASS with a number "
          "from 0, or with a name that --labels has once",
          path, number, printable(row.fields[column]).text);
    for (char *slash = row.fields[photo]; (slash = strchr(slash, '\\'));) *slash = '/';
    PASS(dataset_add_listed(set, path, images, row.fields[photo], class_id));
  }
  return DONE;
}

static outcome read_csv(dataset *set, const char *path, const char *images) {
  if (has_suffix(path, ".json"))
    return FAIL(
        "'%s' is JSON, but the model is a classifier; give a CSV, or a folder for each class",
        path);
  char *text = NULL;
  PASS(read_text(path, &text));
  outcome result = read_rows(set, path, images, text);
  free(text);
  phrase_append(&set->description, "a list of classes");
  return result;
}

// ---- Folders

typedef struct {
  char name[NAME_MAX + 1];
  int class_id;
} class_folder;

static int by_name(const void *left, const void *right) {
  return strcmp(((const class_folder *)left)->name, ((const class_folder *)right)->name);
}

// Its name is empty for a photo that lies in the root itself.
static class_folder folder_of(const char *root, const char *photo) {
  class_folder folder = {0};
  const char *name = photo + strlen(root) + !has_suffix(root, "/"), *slash = strchr(name, '/');
  if (slash) snprintf(folder.name, sizeof folder.name, "%.*s", (int)(slash - name), name);
  return folder;
}

static outcome number_folders(dataset *set, const char *root, class_folder *folders, size_t count) {
  const char *unnamed = NULL;
  bool all_numbers = true;
  for (size_t i = 0; i < count; i++) {
    int number = class_number(folders[i].name);
    if (dataset_class_named(set, folders[i].name) < 0) unnamed = folders[i].name;
    all_numbers &= number >= 0 && number < dataset_class_count(set);
  }
  if (unnamed && !all_numbers && count != (size_t)dataset_class_count(set))
    return FAIL(
        "'%s' has photos in %zu folder%s, the model has %d classes, and '%s' is none of its "
        "labels; name each folder by its class's number or its line in --labels, or give a CSV",
        root, count, plural(count), dataset_class_count(set), printable(unnamed).text);
  for (size_t i = 0; i < count; i++)
    folders[i].class_id = !unnamed      ? dataset_class_named(set, folders[i].name)
                          : all_numbers ? class_number(folders[i].name)
                                        : (int)i;
  phrase_append(&set->description, "a folder for each class, %s",
                !unnamed      ? "by name"
                : all_numbers ? "by number"
                              : "in sorted order");
  return DONE;
}

static outcome label_by_folder(dataset *set, const char *root, const file_list *photos,
                               class_folder *folders) {
  size_t count = 0;
  for (size_t i = 0; i < photos->count; i++) {
    folders[count] = folder_of(root, photos->paths[i]);
    if (!*folders[count].name)
      return FAIL(
          "'%s' has no class; put the photos in a folder for each class, or give a CSV of "
          "FILE,CLASS",
          photos->paths[i]);
    count += !count || by_name(&folders[count], &folders[count - 1]) != 0;
  }
  qsort(folders, count, sizeof *folders, by_name);  // As torchvision numbers them.
  PASS(number_folders(set, root, folders, count));
  for (size_t i = 0; i < photos->count; i++) {
    class_folder own = folder_of(root, photos->paths[i]);
    const class_folder *found = bsearch(&own, folders, count, sizeof own, by_name);
    PASS(dataset_add_photo(set, photos->paths[i], found->class_id));
  }
  return DONE;
}

outcome dataset_read_classes(dataset *set, const char *path, const char *images) {
  if (!is_folder(path)) return read_csv(set, path, images);
  char csv[PATH_MAX];
  snprintf(csv, sizeof csv, "%s/labels.csv", path);
  if (access(csv, F_OK) == 0) return read_csv(set, csv, images);
  file_list photos = {0};
  outcome result = dataset_list_photos(set, path, &photos);
  class_folder *folders = calloc(photos.count + 1, sizeof *folders);
  if (result == DONE)
    result = folders ? label_by_folder(set, path, &photos, folders)
                     : FAIL("out of memory; free some and retry");
  free(folders);
  file_list_free(&photos);
  return result;
}
