// The flags that say how photos go into a model and what comes out.
#pragma once

#include "arguments.h"
#include "ingot_vision.h"
#include "json_text.h"

extern const flag_group photo_flags;

// The name of the first photo flag on the command line; NULL if there is none.
const char *first_photo_flag(const arguments *args);
// Free the options whatever the outcome.
outcome photo_options_read(const arguments *args, ingot_vision_options **options);
// The description and the settings in force.
json_object *photo_settings_json(const ingot_vision *vision);
// Prints the report's line on photos; nothing for a model that takes none.
void print_photo_line(ingot_engine *engine);
