// Files, network streams and cameras, through FFmpeg.
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/avstring.h>
#include <libavutil/display.h>
#include <libavutil/hwcontext.h>
#include <libavutil/time.h>
#include <math.h>
#ifdef INGOT_HAVE_AVDEVICE
#include <libavdevice/avdevice.h>
#endif

#include "base/address.h"
#include "ingot_profile.h"
#include "outputs/status.h"
#include "sources/certificates.h"
#include "sources/file_end.h"
#include "sources/lag.h"

// Smaller frames decode in a few milliseconds, which threads would only delay.
enum { PIXELS_WORTH_THREADS = 1920 * 1080, MOST_DECODING_THREADS = 8 };
enum { MOST_ERRORS_IN_ONE_GO = 64 };  // A decoder that has lost its card may never stop failing.

typedef struct {
  reader *reader;
  AVFormatContext *format;
  AVStream *video;
  AVCodecContext *decoder;
  int rotation;
  bool told_of_host_decoding, saw_key_frame;
  double furthest;  // The end of the latest packet, in seconds.
  int64_t last_dts;
  lag lag;
} input;

// FFmpeg's messages may quote a URL with its password, so none is printed. Its errors still tell of
// damage that it has concealed.
static void notice_errors(void *about, int level, const char *format, va_list args) {
  if (!about) return;
  certificates_hear(about, level, format, args);
  if (level > AV_LOG_ERROR) return;
  const AVClass *kind = *(const AVClass **)about;
  reader *r = kind == avcodec_get_class()    ? ((AVCodecContext *)about)->opaque
              : kind == avformat_get_class() ? ((AVFormatContext *)about)->opaque
                                             : NULL;
  if (r) r->saw_damage = true;
}

void readers_set_up(void) {
  av_log_set_callback(notice_errors);
  avformat_network_init();
#ifdef INGOT_HAVE_AVDEVICE
  avdevice_register_all();
#endif
}

AVBufferRef *open_decoder_device(const char *device) {
  AVBufferRef *opened = NULL;
  AVDictionary *options = NULL;
  av_log_set_callback(notice_errors);
  av_dict_set(&options, "primary_ctx", "1", 0);
  int error =
      av_hwdevice_ctx_create(&opened, AV_HWDEVICE_TYPE_CUDA,
                             strchr(device, ':') ? strchr(device, ':') + 1 : "0", options, 0);
  av_dict_free(&options);
  if (error < 0)
    note(
        "warning: FFmpeg cannot use NVDEC on %s (%s), so the CPU decodes; it needs an FFmpeg "
        "with CUDA, and the driver's libnvcuvid",
        device, av_err2str(error));
  return opened;
}

static int should_give_up(void *argument) {
  const reader *r = argument;
  return r->stream->pipeline->stopping || (r->deadline_ms > 0 && now_ms() > r->deadline_ms) ||
         certificates_would_be_skipped();
}

static void renew_deadline(reader *r) {
  const source_settings *source = r->stream->source;
  if (r->is_camera || is_url(source->address))
    r->deadline_ms = now_ms() + source->timeout_seconds * 1000;
}

static void fail_with(reader *r, int error) {
  const char *fix = "check the address";
  if (error == AVERROR_HTTP_UNAUTHORIZED || error == AVERROR_HTTP_FORBIDDEN)
    fix = "check the user and the password, with characters such as @ and # written as %40 and %23";
  if (error == AVERROR_INVALIDDATA || error == AVERROR_EOF)
    fix = "it is not a video, or was cut short before its index was written";
  if (error == AVERROR_EXIT || should_give_up(r))
    reader_fail(r, "no data for %g s", r->stream->source->timeout_seconds);
  else
    reader_fail(r, "%s; %s", av_err2str(error), fix);
}

static AVDictionary *opening_options(const reader *r, bool is_device) {
  const source_settings *source = r->stream->source;
  AVDictionary *options = NULL;
  phrase text = {0};
  if (starts_with(source->address, "rtsp")) {
    bool automatic = same(source->transport, "auto");
    av_dict_set(&options, automatic ? "rtsp_flags" : "rtsp_transport",
                automatic ? "prefer_tcp" : source->transport, 0);
    av_dict_set(&options, "allowed_media_types", "video", 0);
    av_dict_set_int(&options, "max_delay", (int64_t)(source->jitter_ms * 1000), 0);
    av_dict_set_int(&options, "buffer_size", 4 << 20, 0);
  }
  if (r->is_camera) av_dict_set_int(&options, "analyzeduration", AV_TIME_BASE / 2, 0);
  if (is_device && source->camera_size.width)
    av_dict_set(
        &options, "video_size",
        shape_phrase(2, (int64_t[]){source->camera_size.width, source->camera_size.height}).text,
        0);
  phrase_append(&text, "%g", source->fps);
  if (source->fps > 0) av_dict_set(&options, "framerate", text.text, 0);
  return options;
}

static int open_format(input *in) {
  reader *r = in->reader;
  const char *address = r->stream->source->address;
  bool is_device = r->is_camera && !is_url(address);
  in->format = need(avformat_alloc_context());
  in->format->opaque = r;
  // V4L2 does not ask whether to give up, so a camera that hangs would hold the thread for good.
  if (is_device) in->format->flags |= AVFMT_FLAG_NONBLOCK;
  in->format->interrupt_callback = (AVIOInterruptCB){should_give_up, r};
  // Without "file:", a name such as 12:30.mp4 would be taken for a protocol.
  char *url = need(av_asprintf("%s%s", is_url(address) || is_device ? "" : "file:", address));
  AVDictionary *options = opening_options(r, is_device);
  certificates_begin(r->stream->source, in->format, &options);
  renew_deadline(r);
  int error = avformat_open_input(&in->format, url, is_device ? av_find_input_format("v4l2") : NULL,
                                  &options);
  av_dict_free(&options);
  av_free(url);
  renew_deadline(r);
  return error < 0 ? error : avformat_find_stream_info(in->format, NULL);
}

static int rotation_of(const void *matrix, int otherwise) {
  double degrees = matrix ? -av_display_rotation_get(matrix) : NAN;
  return isfinite(degrees) ? (int)(lround(degrees / 90) + 4) % 4 * 90 : otherwise;
}

static const void *display_matrix(const AVStream *video) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
  const AVPacketSideData *data =
      av_packet_side_data_get(video->codecpar->coded_side_data, video->codecpar->nb_coded_side_data,
                              AV_PKT_DATA_DISPLAYMATRIX);
  return data ? data->data : NULL;
#else
  return av_stream_get_side_data(video, AV_PKT_DATA_DISPLAYMATRIX, NULL);
#endif
}

static int open_decoder(input *in, const AVCodec *codec) {
  const stream *s = in->reader->stream;
  AVCodecContext *decoder = in->decoder = need(avcodec_alloc_context3(codec));
  int error = avcodec_parameters_to_context(decoder, in->video->codecpar);
  decoder->opaque = in->reader;
  decoder->pkt_timebase = in->video->time_base;
  int share = s->pipeline->cores / (int)s->pipeline->streams.count;
  bool large = (int64_t)decoder->width * decoder->height >= PIXELS_WORTH_THREADS;
  decoder->thread_count =
      large && !s->lane->decoder_device ? av_clip(share, 1, MOST_DECODING_THREADS) : 1;
  if (s->source->key_frames) decoder->skip_frame = AVDISCARD_NONKEY;
  if (s->lane->decoder_device) {
    decoder->hw_device_ctx = need(av_buffer_ref(s->lane->decoder_device));
    // The queue's frames, the one being queued, the latest, and those that an output and the page
    // draw.
    decoder->extra_hw_frames = (int)s->capacity + 4;
  }
  return error < 0 ? error : avcodec_open2(decoder, codec, NULL);
}

// Such as MJPEG and bare H.264. FFmpeg makes times up for them, from a guess at the rate.
static bool lacks_timestamps(const input *in) {
  const AVInputFormat *kind = in->format->iformat;
  return kind->flags & AVFMT_NOTIMESTAMPS || av_match_name(kind->name, "h264,hevc,mjpeg,jpeg_pipe");
}

static void notice_end_of_http_file(input *in) {
  reader *r = in->reader;
  stream *s = r->stream;
  // A JPEG's address may be a camera's snapshot, which is worth asking for again.
  bool is_bare_video = lacks_timestamps(in) && in->video->codecpar->codec_id != AV_CODEC_ID_MJPEG;
  if (!starts_with(s->source->address, "http") || (in->format->duration <= 0 && !is_bare_video) ||
      r->number || !in->format->pb || avio_size(in->format->pb) <= 0 || s->source->live)
    return;
  r->is_camera = false;
  STREAM_UPDATE(s, s->live = false);
}

static bool open_input(input *in) {
  reader *r = in->reader;
  int error = open_format(in);
  if (error < 0) {
    fail_with(r, error);
    return false;
  }
  int index = av_find_best_stream(in->format, AVMEDIA_TYPE_VIDEO, -1, -1, NULL, 0);
  if (index < 0) {
    reader_fail(r, "it has no video; check that it is the right one");
    return false;
  }
  in->video = in->format->streams[index];
  notice_end_of_http_file(in);
  bool video_will_do = r->is_camera || header_has_video_length(in->format);
  for (unsigned i = 0; video_will_do && i < in->format->nb_streams; i++)
    if ((int)i != index) in->format->streams[i]->discard = AVDISCARD_ALL;
  const AVCodec *codec = avcodec_find_decoder(in->video->codecpar->codec_id);
  if (!codec || open_decoder(in, codec) < 0) {
    reader_fail(r, "this FFmpeg cannot decode its %s; convert it to H.264",
                avcodec_get_name(in->video->codecpar->codec_id));
    return false;
  }
  double rate = av_q2d(av_guess_frame_rate(in->format, in->video, NULL));
  r->period = rate > 0 && rate <= 1000 ? 1 / rate : 0.04;
  r->saw_damage = false;
  in->rotation = rotation_of(display_matrix(in->video), 0);
  r->goes_by_arrival = r->is_camera && lacks_timestamps(in);
  return true;
}

static void deliver(input *in, AVFrame *pixels) {
  reader *r = in->reader;
  if (r->stream->lane->decoder_device && !pixels->hw_frames_ctx && !in->told_of_host_decoding) {
    stream_report(r->stream, "NVDEC does not take this %s, so the CPU decodes it",
                  avcodec_get_name(in->decoder->codec_id));
    in->told_of_host_decoding = true;
  }
  const AVFrameSideData *turn = av_frame_get_side_data(pixels, AV_FRAME_DATA_DISPLAYMATRIX);
  int64_t stamp = pixels->best_effort_timestamp;
  reader_deliver(r, pixels, rotation_of(turn ? turn->data : NULL, in->rotation),
                 stamp == AV_NOPTS_VALUE ? NAN : (double)stamp * av_q2d(in->video->time_base));
}

// A NULL packet drains the decoder.
static void decode(input *in, const AVPacket *packet) {
  reader *r = in->reader;
  uint64_t start_ns = ingot_trace_now();
  bool damaged = avcodec_send_packet(in->decoder, packet) < 0 ||
                 (packet && packet->flags & AV_PKT_FLAG_CORRUPT);
  for (int errors = 0; errors < MOST_ERRORS_IN_ONE_GO && !r->stream->pipeline->stopping;) {
    AVFrame *pixels = need(av_frame_alloc());
    int error = avcodec_receive_frame(in->decoder, pixels);
    ingot_trace_work("video", "decode", start_ns);
    if (error < 0) {
      av_frame_free(&pixels);
      if (error == AVERROR(EAGAIN) || error == AVERROR_EOF) break;
      // The error is one frame's. Good ones may wait behind it, as threads hold several back.
      damaged = true;
      errors++;
      continue;
    }
    damaged |= pixels->decode_error_flags || pixels->flags & AV_FRAME_FLAG_CORRUPT;
    deliver(in, pixels);
    start_ns = ingot_trace_now();
  }
  damaged |= atomic_exchange(&r->saw_damage, false);
  // Joining a camera between key frames is no damage.
  if (damaged && (r->delivered || !r->is_camera))
    reader_warn(r, TROUBLE_DAMAGE, "damaged data near frame %" PRId64 "; carrying on", r->number);
}

// Brings out the frames that the decoder holds back, and lets it start anew at any key frame.
static void empty_decoder(input *in) {
  in->reader->before_gap = true;
  decode(in, NULL);
  in->reader->before_gap = false;
  avcodec_flush_buffers(in->decoder);
}

static bool drops_packet(input *in, bool is_key) {
  stream *s = in->reader->stream;
  bool was_skipping = in->lag.skipping;
  if (!s->live || !lag_skips(&in->lag, is_key)) return false;
  if (!was_skipping) {
    empty_decoder(in);
    reader_warn(in->reader, TROUBLE_LAG,
                "decoding cannot keep up, so frames are dropped up to a key frame; use "
                "--key-frames, a smaller stream, or fewer streams");
  }
  STREAM_UPDATE(s, s->statistics.dropped++);
  return true;
}

static void take_packet(input *in, const AVPacket *packet) {
  reader *r = in->reader;
  bool is_key = packet->flags & AV_PKT_FLAG_KEY, keys_only = r->stream->source->key_frames;
  if (!packet->size) return;  // A decoder takes it for an error, or for the end.
  in->saw_key_frame |= is_key;
  if (keys_only && !is_key) {
    r->undecoded += in->saw_key_frame && !(packet->flags & AV_PKT_FLAG_DISCARD);
  } else if (drops_packet(in, is_key)) {
    r->undecoded++;
  } else {
    decode(in, packet);
    // Without the frames between, the decoder would sort key frames wrongly, and lose some.
    if (keys_only) empty_decoder(in);
  }
}

static double packet_lasts_ms(input *in, const AVPacket *packet, double waited_ms) {
  // With no times, only having had to wait shows that nothing has piled up.
  if (in->reader->goes_by_arrival) return waited_ms > 1 ? INFINITY : 0;
  bool known = packet->dts != AV_NOPTS_VALUE && in->last_dts != AV_NOPTS_VALUE;
  double ticks = known ? (double)packet->dts - (double)in->last_dts : 0;
  in->last_dts = packet->dts;
  return 1000 * (ticks > 0 ? ticks * av_q2d(in->video->time_base) : in->reader->period);
}

static void read_packets(input *in) {
  reader *r = in->reader;
  AVPacket *packet = need(av_packet_alloc());
  int error = 0;
  for (double idle_since_ms = now_ms(); error >= 0 && !r->stream->pipeline->stopping;) {
    error = av_read_frame(in->format, packet);
    if (error == AVERROR(EAGAIN) && !should_give_up(r)) {
      av_usleep(2000);
      error = 0;
      continue;
    }
    if (error >= 0) in->furthest = fmax(in->furthest, packet_end(in->format, packet));
    if (error >= 0 && packet->stream_index == in->video->index) {
      double read_ms = now_ms(), waited_ms = read_ms - idle_since_ms;
      r->paced_ms = 0;
      take_packet(in, packet);
      lag_add_packet(&in->lag, packet_lasts_ms(in, packet, waited_ms), waited_ms,
                     now_ms() - read_ms - r->paced_ms);
      idle_since_ms = now_ms();
      renew_deadline(r);
    }
    av_packet_unref(packet);
  }
  av_packet_free(&packet);
  if (error < 0 && (error != AVERROR_EOF || should_give_up(r))) fail_with(r, error);
  decode(in, NULL);
  if (!r->is_camera) check_file_end(r, in->format, in->video, in->furthest);
}

void read_video(reader *r) {
  input in = {r, .last_dts = AV_NOPTS_VALUE};
  if (open_input(&in)) read_packets(&in);
  if (certificates_failure()) reader_fail(r, "%s", certificates_failure());
  avcodec_free_context(&in.decoder);
  // Saying goodbye to a server that is gone must not take long.
  r->deadline_ms = now_ms() + 500;
  avformat_close_input(&in.format);
  r->deadline_ms = 0;
}
