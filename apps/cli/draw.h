// Paints results on a photo.
#pragma once

#include "ingot_vision.h"
#include "picture.h"

// The label, or "class 7" if there is none.
phrase class_name(const ingot_vision *vision, int class_id);
// Labelled boxes, or a classifier's list in the top left corner.
void draw_results(const picture *p, const ingot_vision *vision,
                  const ingot_vision_results *results);
