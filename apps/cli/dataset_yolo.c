// YOLO's labels: a text file for each photo, with "CLASS CX CY WIDTH HEIGHT" as shares of its size.
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dataset.h"
#include "text_file.h"

// Labelling tools let a box hang a little over the edge.
static const double largest_share = 1.5;

// A line may also be an outline, "CLASS X Y X Y ...", whose bounds are the box.
static outcome read_box(dataset *set, const char *where, const char *line) {
  double first[5] = {0}, low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY}, x = 0;
  size_t count = 0;
  for (; line && line[strspn(line, " \t")]; count++) {
    line = scan_real(line, &x);
    if (count < COUNT_OF(first)) first[count] = x;
    if (!count) continue;
    low[(count - 1) % 2] = fmin(low[(count - 1) % 2], x);
    high[(count - 1) % 2] = fmax(high[(count - 1) % 2], x);
  }
  if (line && !count) return DONE;
  if (!line || count < 5 || count % 2 == 0 || (count == 5 && (first[3] < 0 || first[4] < 0)))
    return FAIL("%s is not a box; write CLASS CX CY WIDTH HEIGHT, with decimal points", where);
  if (first[0] < 0 || first[0] >= dataset_class_count(set) || first[0] != floor(first[0]))
    return FAIL("%s has class %g, which the model lacks; classes count from 0", where, first[0]);
  if (fmax(high[0], high[1]) > largest_share)
    return FAIL("%s seems to be in pixels; divide by the photo's width and height", where);
  true_box box = {set->photo_count - 1, (int)first[0],   false, low[0], low[1],
                  high[0] - low[0],     high[1] - low[1]};
  if (count == 5)
    box =
        (true_box){box.photo, box.class_id, false, first[1] - first[3] / 2, first[2] - first[4] / 2,
                   first[3],  first[4]};
  return dataset_add_box(set, box);
}

// Under "labels" in place of the last "images" in its path, or else beside it.
static bool find_labels(const char *photo, char path[PATH_MAX]) {
  const char *suffix = strrchr(photo, '.'), *folder = NULL, *rest = NULL;
  for (const char *at = photo; (at = strstr(at, "images/")); at++)
    if (at == photo || at[-1] == '/') folder = at;
  if (folder) {
    rest = folder + strlen("images");
    snprintf(path, PATH_MAX, "%.*slabels%.*s.txt", (int)(folder - photo), photo,
             (int)(suffix - rest), rest);
    if (access(path, F_OK) == 0) return true;
  }
  snprintf(path, PATH_MAX, "%.*s.txt", (int)(suffix - photo), photo);
  return access(path, F_OK) == 0;
}

static outcome read_photo(dataset *set, const char *photo, size_t *unlabelled) {
  char path[PATH_MAX], *text = NULL;
  PASS(dataset_add_photo(set, photo, -1));
  if (!find_labels(photo, path)) {
    ++*unlabelled;
    return DONE;
  }
  if (set->skipped && !strncmp(path, photo, strlen(path) - strlen("txt")))
    set->skipped--;  // No stray.
  PASS(read_text(path, &text));
  outcome result = DONE;
  size_t number = 0;
  for (char *at = text, *line; result == DONE && (line = next_line(&at));) {
    phrase where = {0};
    phrase_append(&where, "'%s', line %zu", short_path(path, 200).text, ++number);
    result = read_box(set, where.text, line);
  }
  free(text);
  return result;
}

outcome dataset_read_yolo(dataset *set, const char *path) {
  char inner[PATH_MAX];
  snprintf(inner, sizeof inner, "%s%simages", path, has_suffix(path, "/") ? "" : "/");
  file_list photos = {0};
  size_t unlabelled = 0;
  outcome result = dataset_list_photos(set, is_folder(inner) ? inner : path, &photos);
  for (size_t i = 0; result == DONE && i < photos.count; i++)
    result = read_photo(set, photos.paths[i], &unlabelled);
  file_list_free(&photos);
  set->in_fractions = true;
  phrase_append(&set->description, "YOLO labels");
  if (unlabelled)
    phrase_append(&set->description, "; %zu without a file of them, taken as background",
                  unlabelled);
  return result;
}
