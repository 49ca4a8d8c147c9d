// Statistics in a file. docs/calibration-cache.md has the formats.
#pragma once

#include "precision/statistics.h"

// Only a cache may be replaced: the path could be the model's, or a sample's.
ingot_status calibration_cache_check_target(const char *path);
ingot_status calibration_cache_write(const char *path, const statistics *s, const graph *g);
// Fills empty statistics from a file of Ingot's or of TensorRT's, told apart by content.
ingot_status calibration_cache_read(const char *path, statistics *s, arena *memory, const graph *g);

// `values` has the graph's tensors by name, and `text` is from ingot_text_decode().
bool is_tensorrt_cache(const char *text);
ingot_status tensorrt_cache_read(const char *text, statistics *s, const graph *g,
                                 const map *values);
