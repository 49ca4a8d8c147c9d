#include "transport/grpc_stream.h"

#include <event2/event.h>
#include <stdlib.h>

#include "base/monotonic.h"
#include "base/server_log.h"
#include "protocol/inference.h"

enum {
  PREFIX_SIZE = 5,  // A compression flag and a big-endian length.
  LONGEST_HEADERS = 32 << 10,
  LONGEST_STATUS_MESSAGE = 4 << 10,  // Clients refuse trailers of over 8 KB.
  MOST_PENDING = 1024,               // Past these, the stream's window closes.
  BOOKKEEPING_BYTES = 1 << 10,       // Counted as held for each stream and each message.
};

struct grpc_stream {
  grpc_connection *link;
  LIST_ENTRY(grpc_stream) siblings;
  int32_t id;
  size_t held, header_bytes;

  const route *route;
  credentials shown;
  coding coding;
  int64_t timeout_us, due_us;
  struct event *deadline;
  bool is_post, is_grpc, ends_on_error;

  unsigned char prefix[PREFIX_SIZE];
  size_t prefix_size, awaited;
  call *incoming;
  buffer backlog;  // Input that waits, from `backlog_used` on, for fewer calls to be pending.
  size_t backlog_used;
  int lane;
  bool input_ended;

  call *first, *last;  // Started, and not yet sent in full.
  size_t pending, sent;
  patience sender, reader;
  serve_error *error;  // For the trailers.
  bool is_replying, is_ending, is_over;
};

static service *service_of(const grpc_stream *s) { return s->link->link.reactor->service; }

static void set_error(grpc_stream *s, serve_error *error) {
  if (s->error)
    error_free(error);
  else
    s->error = error;
}

// ---- Replies -----------------------------------------------------------------------------------

#define HEADER(name, value, size)                                                \
  ((nghttp2_nv){(uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, (size), \
                NGHTTP2_NV_FLAG_NO_COPY_NAME})
#define FIXED_HEADER(name, value) HEADER(name, value, sizeof(value) - 1)

static size_t percent_encode(const char *message, char *to) {
  buffer text = {0};
  buffer_put_utf8(&text, message);
  size_t size = 0;
  for (const unsigned char *at = (const unsigned char *)buffer_text(&text); *at; at++) {
    bool starts_character = (*at & 0xc0) != 0x80;
    if (starts_character && size > LONGEST_STATUS_MESSAGE - 12) break;
    if (*at >= ' ' && *at <= '~' && *at != '%' && (*at != ' ' || (size && at[1]))) {
      to[size++] = (char)*at;
    } else {
      to[size++] = '%';
      to[size++] = "0123456789ABCDEF"[*at >> 4];
      to[size++] = "0123456789ABCDEF"[*at & 15];
    }
  }
  buffer_free(&text);
  return size;
}

static void check(grpc_stream *s, int result) {
  if (nghttp2_is_fatal(result)) connection_close(&s->link->link);
  grpc_flush_soon(s->link);
}

// As trailers or, if nothing has been sent, as the whole response.
static void send_status(grpc_stream *s) {
  char code[24], message[LONGEST_STATUS_MESSAGE];
  size_t code_size = (size_t)(write_unsigned(code, s->error ? s->error->code : 0) - code);
  size_t message_size = s->error ? percent_encode(s->error->message, message) : 0;
  if (s->error) serve_log(SERVE_VERBOSE, "gRPC: %s", s->error->message);
  nghttp2_nv headers[] = {
      FIXED_HEADER(":status", "200"), FIXED_HEADER("content-type", "application/grpc"),
      HEADER("grpc-status", code, code_size), HEADER("grpc-message", message, message_size)};
  size_t count = s->error ? 4 : 3;
  s->is_over = true;
  patience_renew(&s->link->link, &s->reader);
  nghttp2_session *session = s->link->session;
  check(s, s->is_replying ? nghttp2_submit_trailer(session, s->id, headers + 2, count - 2)
                          : nghttp2_submit_response(session, s->id, headers, count, NULL));
}

static void abandon_calls(grpc_stream *s) {
  for (call *c; (c = s->first);) {
    s->first = c->next;
    call_abandon(c);
  }
  s->pending = s->sent = 0;
  call_free(s->incoming);
  s->incoming = NULL;
}

static void reset(grpc_stream *s) {
  abandon_calls(s);
  s->is_ending = s->is_over = true;
  patience_renew(&s->link->link, &s->reader);
  check(s, nghttp2_submit_rst_stream(s->link->session, NGHTTP2_FLAG_NONE, s->id, NGHTTP2_CANCEL));
}

static void resume(grpc_stream *s) {
  check(s, nghttp2_session_resume_data(s->link->session, s->id));
}

// Ends the RPC now, with this status.
static void fail_stream(grpc_stream *s, serve_error *error) {
  set_error(s, error);
  if (s->is_ending) return;
  s->is_ending = true;
  if (s->sent) {
    reset(s);  // Trailers cannot follow half a message.
    return;
  }
  abandon_calls(s);
  patience_renew(&s->link->link, &s->reader);
  s->is_replying ? resume(s) : send_status(s);
}

static size_t copy_reply(grpc_stream *s, uint8_t *to, size_t room) {
  const buffer *reply = &s->first->reply;
  size_t size = 0;
  for (; s->sent < PREFIX_SIZE && size < room; s->sent++)
    to[size++] = s->sent ? (uint8_t)(reply->size >> 8 * (4 - s->sent)) : 0;
  if (s->sent < PREFIX_SIZE) return size;
  size_t done = s->sent - PREFIX_SIZE, part = reply->size - done;
  if (part > room - size) part = room - size;
  memcpy(to + size, buffer_text(reply) + done, part);
  s->sent += part;
  return size + part;
}

static void take_backlog(grpc_stream *s);

// Whether no more messages will be taken, and all have been answered.
static bool is_answered(grpc_stream *s) {
  if (s->is_ending) return true;
  if (s->first || s->backlog.size) return false;
  if (s->input_ended && s->prefix_size)
    set_error(s, error_invalid("the stream ends in the middle of a message"));
  if (s->input_ended) return true;
  if (s->prefix_size || s->link->stage != GOING_AWAY) return false;
  set_error(s, error_new(SERVE_UNAVAILABLE, "the server is shutting down"));
  return true;
}

static ssize_t provide_data(nghttp2_session *session, int32_t id, uint8_t *to, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *user) {
  grpc_stream *s = source->ptr;
  size_t size = 0;
  for (call *c; (c = s->first) && c->finished && size < room;) {
    if (c->error) {
      fail_stream(s, error_copy(c->error));
      break;
    }
    size += copy_reply(s, to + size, room - size);
    if (s->sent < PREFIX_SIZE + c->reply.size) break;
    s->first = c->next;
    s->pending--;
    s->sent = 0;
    call_free(c);
  }
  patience_earn(&s->link->link, &s->reader, size);
  take_backlog(s);
  if (s->is_over || !is_answered(s)) return size ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
  *flags = NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
  s->is_ending = true;
  send_status(s);
  return (ssize_t)size;
}

static void start_replying(grpc_stream *s) {
  nghttp2_nv headers[] = {FIXED_HEADER(":status", "200"),
                          FIXED_HEADER("content-type", "application/grpc"),
                          FIXED_HEADER("grpc-accept-encoding", "gzip,deflate")};
  nghttp2_data_provider data = {.source.ptr = s, .read_callback = provide_data};
  s->is_replying = true;
  check(s, nghttp2_submit_response(s->link->session, s->id, headers, 3, &data));
}

static void on_reply(call *c) {
  grpc_stream *s = c->owner;
  if (!c->error && c->reply.size > INT32_MAX)
    c->error = error_invalid("the response is over gRPC's limit of 2 GiB; use shared memory");
  if (c->error && c->streamed && !s->ends_on_error) inference_report_in_stream(c);
  if (c != s->first) return;
  patience_renew(&s->link->link, &s->reader);
  if (s->is_replying)
    resume(s);
  else if (c->error)
    fail_stream(s, error_copy(c->error));
  else
    start_replying(s);
}

// ---- Messages ----------------------------------------------------------------------------------

static void dispatch(grpc_stream *s) {
  call *c = s->incoming;
  s->incoming = NULL;
  s->prefix_size = 0;
  *(s->first ? &s->last->next : &s->first) = c;
  s->last = c;
  s->pending++;
  if (c->error) {
    call_finish(c, c->error);
    return;
  }
  // Once a message has gone to a helper, those after it follow, so that none overtakes it.
  c->lane = s->lane;
  call_start(c);
  s->lane = c->lane;
}

static serve_error *admit_message(grpc_stream *s, call *c) {
  if (s->prefix[0] > 1 || (s->prefix[0] && !s->coding))
    return error_invalid("a message is marked as compressed, but grpc-encoding names no method");
  if (c->streamed && s->link->stage == GOING_AWAY)
    return error_new(SERVE_UNAVAILABLE, "the server is shutting down");
  if (s->prefix[0]) c->body_coding = s->coding;
  if (s->awaited > call_body_limit(c)) return call_too_large(c);
  if (c->streamed) SERVE_PASS(call_hold(c, BOOKKEEPING_BYTES));
  SERVE_PASS(service_check_room(c->service, s->awaited));
  SERVE_NEED(buffer_reserve(&c->body, s->awaited));
  return NULL;
}

static void begin_message(grpc_stream *s) {
  call *c = s->incoming = call_create(service_of(s), &s->link->link.reactor->loop);
  if (!c) {
    fail_stream(s, error_out_of_memory());
    return;
  }
  c->route = s->route;
  c->grpc = true;
  c->streamed = s->route->streams;
  c->owner = s;
  c->returned = on_reply;
  for (int i = 1; i < PREFIX_SIZE; i++) s->awaited = s->awaited << 8 | s->prefix[i];
  c->error = admit_message(s, c);
}

// Gives the number of bytes used. The rest of a refused message on a stream is skipped.
static size_t take(grpc_stream *s, span data) {
  size_t used = 0;
  while (used < data.size && !s->is_ending && s->pending < MOST_PENDING) {
    if (s->prefix_size < PREFIX_SIZE) {
      if (!s->prefix_size) patience_renew(&s->link->link, &s->sender);
      s->prefix[s->prefix_size++] = (unsigned char)data.data[used++];
      if (s->prefix_size == PREFIX_SIZE) begin_message(s);
    } else if (!s->incoming || !s->awaited) {
      fail_stream(s, error_invalid("this method takes one message"));
    } else {
      size_t size = data.size - used < s->awaited ? data.size - used : s->awaited;
      call *c = s->incoming;
      if (!c->error) c->error = call_receive(c, data.data + used, size);
      patience_earn(&s->link->link, &s->sender, size);
      used += size;
      s->awaited -= size;
    }
    if (s->incoming && s->incoming->error && !s->route->streams)
      fail_stream(s, error_copy(s->incoming->error));
    else if (s->incoming && !s->awaited && s->route->streams)
      dispatch(s);
  }
  if (used) check(s, nghttp2_session_consume_stream(s->link->session, s->id, used));
  return used;
}

static void take_backlog(grpc_stream *s) {
  buffer *backlog = &s->backlog;
  if (!backlog->size) return;
  s->backlog_used +=
      take(s, (span){backlog->data + s->backlog_used, backlog->size - s->backlog_used});
  size_t used = s->backlog_used;
  if (used < backlog->size / 2) return;
  service_of(s)->buffered -= used;
  s->held -= used;
  s->backlog_used = 0;
  backlog->size -= used;
  memmove(backlog->data, backlog->data + used, backlog->size);
  if (!backlog->size) buffer_free(backlog);
}

void grpc_stream_receive(grpc_stream *s, span data) {
  size_t used = s->backlog.size ? 0 : take(s, data), rest = data.size - used;
  if (!rest || s->is_ending) return;
  serve_error *error = service_hold(service_of(s), rest);
  if (!error) {
    s->held += rest;
    buffer_append(&s->backlog, data.data + used, rest);
  }
  if (error || s->backlog.failed) fail_stream(s, error ? error : error_out_of_memory());
}

void grpc_stream_end_input(grpc_stream *s) {
  s->input_ended = true;
  if (s->is_ending) return;
  if (s->route->streams)
    resume(s);
  else if (s->incoming && !s->awaited)
    dispatch(s);
  else
    fail_stream(s, error_invalid("the call ends without a whole message"));
}

// ---- Headers -----------------------------------------------------------------------------------

static serve_error *parse_timeout(span text, int64_t *microseconds) {
  static const char units[] = "HMSmun";
  static const int64_t scales[] = {3600000000, 60000000, 1000000, 1000, 1};
  const char *unit = text.size ? memchr(units, text.data[text.size - 1], sizeof units - 1) : NULL;
  int64_t count;
  if (!unit || text.size > 9 || !span_to_count((span){text.data, text.size - 1}, &count))
    return error_invalid("grpc-timeout must be up to 8 digits and a unit, such as 100m");
  *microseconds = *unit == 'n' ? count / 1000 : count * scales[unit - units];
  return NULL;
}

bool grpc_stream_add_header(grpc_stream *s, span name, span value) {
  static const char grpc_type[] = "application/grpc";
  serve_error *error = NULL;
  if (span_is(name, ":path"))
    error = route_grpc(value, &s->route);
  else if (span_is(name, ":method"))
    s->is_post = span_is(value, "POST");
  else if (span_is(name, "content-type"))
    s->is_grpc = strncmp(value.data, grpc_type, sizeof grpc_type - 1) == 0;
  else if (span_is(name, "grpc-encoding"))
    error = coding_from_name(value, &s->coding);
  else if (span_is(name, "grpc-timeout"))
    error = parse_timeout(value, &s->timeout_us);
  else if (span_is(name, "triton_grpc_error"))
    s->ends_on_error = span_is_ignoring_case(value, "true");
  access_note_header(s->link->link.endpoint->access, true, name, value, &s->shown);
  set_error(s, error);
  s->header_bytes += name.size + value.size + 32;  // As HTTP/2 counts them.
  return s->header_bytes <= LONGEST_HEADERS;
}

static int64_t clock_us(void) { return (int64_t)(monotonic_ns() / 1000); }

static bool wake_after(grpc_stream *s, int64_t us) {
  const struct timeval delay = {us / 1000000, us % 1000000};
  return evtimer_add(s->deadline, &delay) == 0;
}

// libevent goes by a coarse clock, so its timers may come some milliseconds early.
static void on_deadline(evutil_socket_t unused, short what, void *user) {
  grpc_stream *s = user;
  int64_t left_us = s->due_us - clock_us();
  if (left_us < 0 || !wake_after(s, left_us + 1))
    fail_stream(s, error_new(SERVE_DEADLINE_EXCEEDED, "Deadline Exceeded"));
}

static serve_error *admit_stream(grpc_stream *s) {
  connection *link = &s->link->link;
  if (link->excess) return error_too_many_connections(link);
  if (s->error) return error_copy(s->error);
  // A page of another origin cannot send this type unless the server agrees first.
  if (!s->is_post || !s->is_grpc || !s->route)
    return error_invalid("this port takes only gRPC: POST, with Content-Type application/grpc");
  SERVE_PASS(access_check(link->endpoint->access, true, s->route, s->shown));
  bool is_probe = s->route->group == API_HEALTH && !LIST_NEXT(s, siblings);
  if (!is_probe) {
    SERVE_PASS(service_hold(service_of(s), BOOKKEEPING_BYTES));
    s->held += BOOKKEEPING_BYTES;
  }
  if (s->timeout_us < 0) return NULL;
  s->due_us = clock_us() + s->timeout_us;
  s->deadline = evtimer_new(link->reactor->loop.events, on_deadline, s);
  SERVE_NEED(s->deadline && wake_after(s, s->timeout_us));
  return NULL;
}

void grpc_stream_begin(grpc_stream *s) {
  serve_error *error = admit_stream(s);
  if (error)
    fail_stream(s, error);
  else if (s->route->streams)
    start_replying(s);
}

// ---- Life cycle --------------------------------------------------------------------------------

grpc_stream *grpc_stream_create(grpc_connection *g, int32_t id) {
  grpc_stream *s = malloc(sizeof *s);
  if (!s) return NULL;
  *s = (grpc_stream){.link = g, .id = id, .timeout_us = -1, .lane = ANY_LANE};
  patience_renew(&g->link, &s->sender);
  LIST_INSERT_HEAD(&g->streams, s, siblings);
  return s;
}

void grpc_stream_free(grpc_stream *s) {
  abandon_calls(s);
  LIST_REMOVE(s, siblings);
  service_of(s)->buffered -= s->held;
  if (s->deadline) event_free(s->deadline);
  buffer_free(&s->backlog);
  error_free(s->error);
  free(s);
}

static void tick(grpc_stream *s) {
  connection *link = &s->link->link;
  bool owes_input = !s->input_ended && !s->backlog.size && (!s->is_replying || s->prefix_size);
  bool owes_reading = s->is_ending || (s->first && s->first->finished);
  // Streams take turns on a connection, so one that is merely waiting for its turn is not slow.
  if (link->blocked) patience_renew(link, &s->reader);
  if (owes_reading && patience_ended(link, s->reader))
    s->is_over ? connection_close(link) : reset(s);
  else if (owes_input && !s->is_ending && patience_ended(link, s->sender))
    fail_stream(s, error_too_slow(link));
  else if (s->link->stage == GOING_AWAY && s->is_replying && !s->is_ending && !s->first)
    resume(s);
}

void grpc_streams_tick(grpc_connection *g) {
  grpc_stream *s;
  LIST_FOREACH(s, &g->streams, siblings) tick(s);
}
