#include "sources/certificates.h"

#include <libavutil/opt.h>

#define OR_TURN_OFF ", or turn the check off with --no-tls-verify"

// FFmpeg's callbacks do not say which source they are about, but each has a thread of its own.
static _Thread_local struct {
  const source_settings *source;
  int (*open)(AVFormatContext *, AVIOContext **, const char *, int, AVDictionary **);
  bool awaits_connection;  // It is one that options do not reach.
  const char *failure;
} attempt;

static void add_options(AVDictionary **options) {
  av_dict_set_int(options, "tls_verify", attempt.source->tls_verify, 0);
  if (attempt.source->tls_ca) av_dict_set(options, "ca_file", attempt.source->tls_ca, 0);
}

// HLS passes no TLS options on to its playlists, keys and segments.
static int open_part(AVFormatContext *format, AVIOContext **part, const char *url, int flags,
                     AVDictionary **options) {
  AVDictionary *own = NULL;
  if (!options) options = &own;
  add_options(options);
  int error = attempt.open(format, part, url, flags, options);
  av_dict_free(&own);
  return error;
}

static bool rtsp_takes_options(void) {
  const AVInputFormat *rtsp = av_find_input_format("rtsp");
  return rtsp &&
         av_opt_find((void *)&rtsp->priv_class, "tls_verify", NULL, 0, AV_OPT_SEARCH_FAKE_OBJ);
}

void certificates_begin(const source_settings *source, AVFormatContext *format,
                        AVDictionary **options) {
  attempt.source = source;
  attempt.open = format->io_open;
  attempt.awaits_connection =
      source->tls_verify && starts_with(source->address, "rtsps:") && !rtsp_takes_options();
  attempt.failure = NULL;
  format->io_open = open_part;
  add_options(options);
}

// In an older FFmpeg, RTSP opens its connection with no options. But the connection writes a debug
// message just before it connects, and so can be given them here.
static void give_options(void *connection) {
  if (!av_opt_find(connection, "tls_verify", NULL, 0, AV_OPT_SEARCH_CHILDREN)) return;
  AVDictionary *options = NULL;
  add_options(&options);
  if (av_opt_set_dict2(connection, &options, AV_OPT_SEARCH_CHILDREN) >= 0)
    attempt.awaits_connection = false;
  av_dict_free(&options);
}

// The error code is EIO whatever went wrong. OpenSSL has one message for a name and for an issuer.
static void notice_refusal(const char *format, va_list args) {
  char text[256];
  vsnprintf(text, sizeof text, format, args);
  if (strstr(text, "does not match hostname"))
    attempt.failure =
        "its TLS certificate is for another host; use the name that is in the "
        "certificate" OR_TURN_OFF;
  else if (strstr(text, "certificate") && strstr(text, "verif"))
    attempt.failure =
        "its TLS certificate is not trusted, has expired or is for another host; give it, or its "
        "authority's, with --tls-ca FILE" OR_TURN_OFF;
}

void certificates_hear(void *about, int level, const char *format, va_list args) {
  const AVClass *kind = *(const AVClass **)about;  // Some decoders' contexts have none.
  if (!attempt.source || !kind || !same(kind->class_name, "URLContext")) return;
  if (level == AV_LOG_DEBUG) give_options(about);
  if (level <= AV_LOG_ERROR) notice_refusal(format, args);
}

bool certificates_would_be_skipped(void) {
  if (attempt.awaits_connection)
    attempt.failure =
        "this FFmpeg cannot check an RTSP server's TLS certificate; install FFmpeg 9 or "
        "later" OR_TURN_OFF;
  return attempt.awaits_connection;
}

const char *certificates_failure(void) { return attempt.failure; }
