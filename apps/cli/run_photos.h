#pragma once

#include "arguments.h"

// `ingot run MODEL PHOTO...`
outcome run_photos(const arguments *args);
