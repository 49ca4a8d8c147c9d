// What picture.c and the formats' files share.
#pragma once

#include "files.h"
#include "picture.h"

// These give the pixels as stored, and the EXIF orientation if there is one.
outcome read_jpeg(const char *path, file_bytes file, picture *p, int *orientation);
outcome read_png(const char *path, file_bytes file, picture *p, int *orientation);
// These are file_writers of a picture.
bool write_jpeg(FILE *file, const void *content);
bool write_png(FILE *file, const void *content);

// Refuses sizes beyond any camera's.
outcome picture_check_size(const char *path, size_t width, size_t height);
// The same, and makes room for `channels` bytes a pixel.
outcome picture_allocate(const char *path, picture *p, size_t width, size_t height,
                         size_t channels);

// From 1 (upright) to 8. Damaged or missing data gives 1.
int exif_orientation(const uint8_t *exif, size_t size);
// Turns and mirrors the picture as the orientation asks.
outcome exif_make_upright(picture *p, int orientation);
