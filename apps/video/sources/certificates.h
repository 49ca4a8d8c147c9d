// Has FFmpeg check the certificates of the servers that the calling thread connects to.
#pragma once

#include <libavformat/avformat.h>

#include "settings/settings.h"

// Call it before the source is opened with `format` and `options`.
void certificates_begin(const source_settings *source, AVFormatContext *format,
                        AVDictionary **options);
// Takes every message of FFmpeg's log.
void certificates_hear(void *about, int level, const char *format, va_list args);
// Whether the connection that is being made would go unchecked, and so must be given up.
bool certificates_would_be_skipped(void);
// Why a server was refused since certificates_begin(), with the fix; or NULL.
const char *certificates_failure(void);
