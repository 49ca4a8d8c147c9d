#include "photo_run.h"

#include <string.h>

outcome photo_run_file(photo_run *run, const char *path, picture *photo, json_object *entry) {
  PASS(picture_read(path, photo));
  // A model with a fixed batch gets the photo as its first item, and zeros for the rest.
  PASS(check_about(path,
                   ingot_vision_set_input(run->vision, run->context, 0, photo->rgb, photo->width,
                                          photo->height, (size_t)photo->width * 3)));
  PASS(check_about(path, ingot_context_prepare(run->context)));
  double begun = now_ms();
  PASS(check_about(path, run->run(run->context)));
  run->inference_ms = now_ms() - begun;
  PASS(check_about(path, ingot_vision_decode(run->vision, run->context, 0, photo->width,
                                             photo->height, run->results)));
  put_integer(entry, "width", photo->width);
  put_integer(entry, "height", photo->height);
  return DONE;
}

json_object *photo_results_json(photo_run *run) {
  json_object *list = json_object_new_array();
  for (size_t i = 0; list && i < ingot_vision_results_count(run->results); i++) {
    const ingot_vision_result *r = ingot_vision_results_get(run->results, i);
    const char *label = ingot_vision_label(run->vision, r->class_id);
    run->lacks_labels |= !label;
    json_object *entry = json_object_new_object();
    json_object_array_add(list, entry);
    put_integer(entry, "class_id", r->class_id);
    put_text(entry, "label", label);
    put_number(entry, "score", r->score);
    if (!ingot_vision_detects(run->vision)) continue;
    const float edges[] = {r->left, r->top, r->right, r->bottom};
    json_object *box = json_object_new_array();
    for (size_t e = 0; box && e < COUNT_OF(edges); e++)
      json_object_array_add(box, number_json(edges[e]));
    put(entry, "box", box);
  }
  return list;
}

bool gives_raw_outputs(const ingot_vision *vision) {
  return strcmp(ingot_vision_setting(vision, "head"), "none") == 0;
}
