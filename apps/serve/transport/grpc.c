// HTTP/2 on a connection, through nghttp2.
#include "transport/grpc_stream.h"

enum {
  MOST_STREAMS = 1024,
  // HTTP/2 starts with windows of 64 KiB, which would throttle an image.
  STREAM_WINDOW = 8 << 20,
  CONNECTION_WINDOW = 256 << 20,
  LARGEST_FRAME = 1 << 20,
  BYTES_PER_WRITE = 128 << 10,
  WARNING_MS = 200,
};

static void flush(task *t) {
  grpc_connection *g = OWNER_OF(t, grpc_connection, flush);
  connection *link = &g->link;
  bool may_write = !link->closed && !link->finishing && !link->blocked;
  for (ssize_t size = 1; may_write && size > 0 && link->out.size < BYTES_PER_WRITE;) {
    const uint8_t *data;
    size = nghttp2_session_mem_send(g->session, &data);
    if (size > 0) buffer_append(&link->out, data, (size_t)size);
    if (size < 0 || link->out.failed) connection_close(link);
    may_write = !link->closed;
  }
  g->flush_posted = false;
  if (!may_write) return;
  if (!nghttp2_session_want_read(g->session) && !nghttp2_session_want_write(g->session))
    connection_finish(link);
  else if (link->out.size)
    connection_flush(link);
}

void grpc_flush_soon(grpc_connection *g) {
  if (g->flush_posted || g->link.closed) return;
  g->flush_posted = true;
  event_loop_post(&g->link.reactor->loop, &g->flush);
}

static void go_away(grpc_connection *g) {
  g->stage = GOING_AWAY;
  int32_t last = nghttp2_session_get_last_proc_stream_id(g->session);
  if (nghttp2_submit_goaway(g->session, NGHTTP2_FLAG_NONE, last, NGHTTP2_NO_ERROR, NULL, 0) != 0)
    connection_close(&g->link);
  grpc_flush_soon(g);
}

// ---- nghttp2's callbacks -----------------------------------------------------------------------

static bool is_request_head(const nghttp2_frame *frame) {
  return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  if (!is_request_head(frame)) return 0;
  grpc_stream *s = grpc_stream_create(user, frame->hd.stream_id);
  if (!s) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, s);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user) {
  grpc_stream *s = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
  bool fits = s && is_request_head(frame) &&
              grpc_stream_add_header(s, (span){(const char *)name, name_size},
                                     (span){(const char *)value, value_size});
  return fits ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *user) {
  grpc_stream *s = nghttp2_session_get_stream_user_data(session, id);
  if (s) grpc_stream_receive(s, (span){(const char *)data, size});
  // Only streams push back, so that one which waits does not hold up the others.
  return nghttp2_session_consume_connection(session, size);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  grpc_connection *g = user;
  g->has_greeted = true;
  if (frame->hd.type == NGHTTP2_PING && frame->hd.flags & NGHTTP2_FLAG_ACK && g->stage == WARNED)
    go_away(g);
  if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) return 0;
  grpc_stream *s = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
  if (s && is_request_head(frame)) grpc_stream_begin(s);
  if (s && frame->hd.flags & NGHTTP2_FLAG_END_STREAM) grpc_stream_end_input(s);
  return 0;
}

// A client that is still sending when it has its status is told to stop.
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  int32_t id = frame->hd.stream_id;
  bool is_status = frame->hd.type == NGHTTP2_HEADERS && frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
  if (!is_status || nghttp2_session_get_stream_remote_close(session, id)) return 0;
  return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *user) {
  connection *link = user;
  grpc_stream *s = nghttp2_session_get_stream_user_data(session, id);
  if (s) grpc_stream_free(s);
  if (!link->excess) link->idle_since_ms = link->reactor->now_ms;
  return 0;
}

// ---- The dialect -------------------------------------------------------------------------------

// From 1.67 on, nghttp2 counts each frame that crosses our reset of its stream as abuse, and after
// 1000 drops the connection with all its calls. One refused message can have half that many on
// their way. The symbol is weak, as the library may be newer or older than its header.
#pragma weak nghttp2_option_set_glitch_rate_limit
#if NGHTTP2_VERSION_NUM < 0x014300
void nghttp2_option_set_glitch_rate_limit(nghttp2_option *option, uint64_t burst, uint64_t rate);
#endif

static void allow_stray_frames(nghttp2_option *options) {
  enum { AT_ONCE = 1 << 20, EACH_SECOND = 1 << 17 };  // Over 10 Gbit/s of 16 KiB frames.
  if (nghttp2_option_set_glitch_rate_limit)
    nghttp2_option_set_glitch_rate_limit(options, AT_ONCE, EACH_SECOND);
}

static bool make_session(grpc_connection *g) {
  nghttp2_session_callbacks *callbacks = NULL;
  nghttp2_option *options = NULL;
  if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    allow_stray_frames(options);
    if (nghttp2_session_server_new2(&g->session, callbacks, g, options) != 0) g->session = NULL;
  }
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);
  return g->session != NULL;
}

static bool grpc_open(connection *link) {
  static const nghttp2_settings_entry settings[] = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MOST_STREAMS},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
      {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, LARGEST_FRAME}};
  grpc_connection *g = (grpc_connection *)link;
  g->flush.run = flush;
  patience_renew(link, &link->reader);
  return make_session(g) &&
         nghttp2_submit_settings(g->session, NGHTTP2_FLAG_NONE, settings, 3) == 0 &&
         nghttp2_session_set_local_window_size(g->session, NGHTTP2_FLAG_NONE, 0,
                                               CONNECTION_WINDOW) == 0;
}

static void grpc_receive(connection *link, const char *data, size_t size) {
  grpc_connection *g = (grpc_connection *)link;
  // Posted last, so that it follows the replies that these bytes bring about.
  bool was_posted = g->flush_posted;
  g->flush_posted = true;
  ssize_t result = nghttp2_session_mem_recv(g->session, (const uint8_t *)data, size);
  if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC && !link->blocked)
    connection_turn_away(link,
                         "this port speaks gRPC; HTTP has a port of its own, 8000 by default");
  else if (result < 0)
    connection_close(link);
  g->flush_posted = was_posted;
  grpc_flush_soon(g);
}

static void grpc_drained(connection *link) {
  grpc_connection *g = (grpc_connection *)link;
  if (nghttp2_session_want_write(g->session) || !nghttp2_session_want_read(g->session))
    grpc_flush_soon(g);
}

// Clients are warned first, so that the calls which they have already sent are still served.
static void grpc_wind_down(connection *link) {
  grpc_connection *g = (grpc_connection *)link;
  if (g->stage != OPEN) return;
  g->stage = WARNED;
  g->warned_ms = link->reactor->now_ms;
  if (nghttp2_submit_shutdown_notice(g->session) != 0 ||
      nghttp2_submit_ping(g->session, NGHTTP2_FLAG_NONE, NULL) != 0)
    connection_close(link);
  grpc_flush_soon(g);
}

static void grpc_tick(connection *link) {
  grpc_connection *g = (grpc_connection *)link;
  if (!g->has_greeted && patience_ended(link, link->reader))
    connection_close(link);
  else if (g->stage == WARNED && link->reactor->now_ms > g->warned_ms + WARNING_MS)
    go_away(g);
  else if (LIST_EMPTY(&g->streams) && connection_idled_out(link))
    grpc_wind_down(link);
  grpc_streams_tick(g);
}

static void grpc_release(connection *link) {
  grpc_connection *g = (grpc_connection *)link;
  nghttp2_session_del(g->session);
  while (!LIST_EMPTY(&g->streams)) grpc_stream_free(LIST_FIRST(&g->streams));
}

const dialect grpc_dialect = {sizeof(grpc_connection), grpc_open,    grpc_receive,
                              connection_close,        grpc_drained, grpc_tick,
                              grpc_wind_down,          grpc_release};
