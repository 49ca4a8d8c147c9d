#include "outputs/movie.h"

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswscale/swscale.h>
#include <math.h>

#include "files.h"
#include "outputs/log_file.h"

enum { TICKS_PER_SECOND = 60000, IO_BYTES = 1 << 16 };

struct movie {
  const video_settings *settings;
  log_file file;
  const AVCodec *codec;
  AVFormatContext *format;
  AVCodecContext *encoder;
  struct SwsContext *scaler;
  AVFrame *yuv;
  FILE *pending;  // What the muxer has given since the last write.
  char *pending_bytes;
  size_t pending_size;
  int64_t last_tick;
  bool failed;
};

static const AVCodec *find_encoder(const char *wanted) {
  static const option encoders[] = {
      {"h264", "libx264"}, {"h264", "libopenh264"}, {"hevc", "libx265"}, {"mpeg4", "mpeg4"}};
  for (size_t i = 0; i < COUNT_OF(encoders); i++) {
    const AVCodec *codec = avcodec_find_encoder_by_name(encoders[i].value);
    if (codec && (wanted ? same(wanted, encoders[i].key) : !same(encoders[i].key, "hevc")))
      return codec;
  }
  return NULL;
}

outcome movie_open(const video_settings *settings, const char *path, movie **made) {
  movie *m = *made = NEW(movie, 1);
  *m = (movie){settings, .codec = find_encoder(settings->codec), .last_tick = -1};
  if (!m->codec) return FAIL("this FFmpeg has no encoder for '%s'; give another --codec", path);
  return log_file_open(&m->file, path);
}

#if LIBAVFORMAT_VERSION_MAJOR >= 61
static int collect(void *opaque, const uint8_t *bytes, int size) {
#else
static int collect(void *opaque, uint8_t *bytes, int size) {
#endif
  return fwrite(bytes, 1, (size_t)size, ((movie *)opaque)->pending) ? size : AVERROR(ENOMEM);
}

static int write_pending(movie *m) {
  avio_flush(m->format->pb);
  if (fflush(m->pending) != 0) return AVERROR(ENOMEM);
  int error = log_file_append(&m->file, m->pending_bytes, m->pending_size);
  rewind(m->pending);
  return AVERROR(error);
}

static int start_encoder(movie *m, const picture *p, double rate) {
  AVCodecContext *e = m->encoder = need(avcodec_alloc_context3(m->codec));
  e->width = (p->width + 1) & ~1;
  e->height = (p->height + 1) & ~1;
  e->pix_fmt = AV_PIX_FMT_YUV420P;
  e->colorspace = AVCOL_SPC_SMPTE170M;
  e->color_range = AVCOL_RANGE_MPEG;
  e->time_base = (AVRational){1, TICKS_PER_SECOND};
  e->framerate = av_d2q(rate, TICKS_PER_SECOND);
  e->gop_size = (int)ceil(rate);
  e->max_b_frames = 0;
  e->thread_count = m->settings->sources.count > 1 && m->file.path != m->settings->tiled;
  e->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  bool has_even_quality = starts_with(m->codec->name, "libx26");
  e->bit_rate = m->settings->bitrate || has_even_quality
                    ? m->settings->bitrate
                    : (int64_t)(0.15 * e->width * e->height * rate);
  AVDictionary *options = NULL;
  av_dict_set(&options, "preset", "superfast", 0);
  av_dict_set(&options, "tune", "zerolatency", 0);
  av_dict_set(&options, "x265-params", "log-level=none", 0);
  int error = avcodec_open2(e, m->codec, &options);
  av_dict_free(&options);
  m->yuv = need(av_frame_alloc());
  m->yuv->format = e->pix_fmt;
  m->yuv->width = e->width;
  m->yuv->height = e->height;
  return error < 0 ? error : av_frame_get_buffer(m->yuv, 0);
}

static int start_muxer(movie *m) {
  const char *container = m->settings->container;
  bool matroska = has_suffix(m->file.path, ".mkv") ||
                  (container && same(container, "mkv") && !has_suffix(m->file.path, ".mp4"));
  int error = avformat_alloc_output_context2(&m->format, NULL, matroska ? "matroska" : "mp4", NULL);
  if (error < 0) return error;
  m->pending = need(open_memstream(&m->pending_bytes, &m->pending_size));
  m->format->pb =
      need(avio_alloc_context(need(av_malloc(IO_BYTES)), IO_BYTES, 1, m, NULL, collect, NULL));
  AVStream *video = need(avformat_new_stream(m->format, NULL));
  video->time_base = m->encoder->time_base;
  video->avg_frame_rate = m->encoder->framerate;
  AVDictionary *options = NULL;
  av_dict_set(&options, "movflags", "frag_keyframe+empty_moov+default_base_moof", 0);
  av_dict_set(&options, "cluster_time_limit", "1000", 0);
  error = avcodec_parameters_from_context(video->codecpar, m->encoder);
  if (error >= 0) error = avformat_write_header(m->format, &options);
  av_dict_free(&options);
  return error < 0 ? error : write_pending(m);
}

// NULL drains the encoder.
static int encode(movie *m, const AVFrame *yuv) {
  AVPacket *packet = need(av_packet_alloc());
  int error = avcodec_send_frame(m->encoder, yuv);
  while (error >= 0 && (error = avcodec_receive_packet(m->encoder, packet)) >= 0) {
    packet->duration = av_rescale_q(1, av_inv_q(m->encoder->framerate), m->encoder->time_base);
    av_packet_rescale_ts(packet, m->encoder->time_base, m->format->streams[0]->time_base);
    error = av_write_frame(m->format, packet);
    av_packet_unref(packet);
  }
  av_packet_free(&packet);
  return error == AVERROR(EAGAIN) || error == AVERROR_EOF ? write_pending(m) : error;
}

static int add_picture(movie *m, const picture *p, double seconds) {
  AVFrame *yuv = m->yuv;
  m->scaler = sws_getCachedContext(m->scaler, p->width, p->height, AV_PIX_FMT_RGB24, yuv->width,
                                   yuv->height, yuv->format, SWS_BILINEAR, NULL, NULL, NULL);
  if (!m->scaler || av_frame_make_writable(yuv) < 0) return AVERROR(ENOMEM);
  sws_scale(m->scaler, (const uint8_t *[4]){p->rgb}, (int[4]){p->width * 3}, 0, p->height,
            yuv->data, yuv->linesize);
  yuv->pts = m->last_tick = llround(fmax(seconds * TICKS_PER_SECOND, (double)m->last_tick + 1));
  return encode(m, yuv);
}

static phrase judge(movie *m, int error) {
  phrase message = {0};
  m->failed |= error < 0;
  if (error < 0 && m->file.failed) return write_failure(m->file.path, AVUNERROR(error));
  if (error < 0)
    phrase_append(&message, "cannot encode '%s': %s; give another --codec",
                  short_path(m->file.path, 140).text, av_err2str(error));
  return message;
}

phrase movie_add(movie *m, const picture *p, double seconds, double rate) {
  if (m->failed) return (phrase){0};
  int error = m->encoder ? 0 : start_encoder(m, p, rate);
  if (error >= 0 && !m->format) error = start_muxer(m);
  return judge(m, error < 0 ? error : add_picture(m, p, seconds));
}

phrase movie_close(movie *m) {
  if (!m) return (phrase){0};
  int error = 0;
  if (m->format && !m->failed && (error = encode(m, NULL)) >= 0 &&
      (error = av_write_trailer(m->format)) >= 0)
    error = write_pending(m);
  phrase message = judge(m, error);
  if (m->format) {
    av_freep((void *)&m->format->pb->buffer);
    avio_context_free(&m->format->pb);
    avformat_free_context(m->format);
    fclose(m->pending);
  }
  free(m->pending_bytes);
  avcodec_free_context(&m->encoder);
  sws_freeContext(m->scaler);
  av_frame_free(&m->yuv);
  log_file_close(&m->file);
  free(m);
  return message;
}
