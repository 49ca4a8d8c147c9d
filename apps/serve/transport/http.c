// HTTP/1.1 on a connection: one request at a time, in the order that they came.
#include "base/server_log.h"
#include "transport/connection.h"
#include "transport/http_head.h"

enum {
  LONGEST_HEAD = 32 << 10,
  LONGEST_CHUNK_LINE = 1 << 10,
  MOST_READ_AHEAD = 32 << 10,
  LARGEST_COPIED_BODY = 8 << 10,
};

typedef enum { HEAD, BODY, CHUNK_SIZE, CHUNK_END, TRAILER, WORKING, REPLYING } phase;

typedef struct {
  connection link;
  phase phase;
  call *call;
  buffer unread;    // An unfinished head or line, or requests that were sent ahead.
  size_t searched;  // How much of it is known to hold no whole head.
  size_t awaited;   // Bytes of the body or chunk.
  patience sender;
  bool has_begun;  // The client owes us a request, or the rest of one.
  bool chunked, keep_alive, is_old, omits_body;
  bool is_skipping;  // The call is refused, and its small body is read only to keep the connection.
  int status;        // In place of the one that the error's code gives.
  const char *allowed_methods, *shared_with;
} http_connection;

// ---- Replies -----------------------------------------------------------------------------------

static const char *status_text(int status) {
  switch (status) {
    case 200: return "200 OK";
    case 401: return "401 Unauthorized\r\nWWW-Authenticate: Bearer";
    case 403: return "403 Forbidden";
    case 404: return "404 Not Found";
    case 405: return "405 Method Not Allowed";
    case 408: return "408 Request Timeout";
    case 431: return "431 Request Header Fields Too Large";
    case 500: return "500 Internal Server Error";
    case 501: return "501 Not Implemented";
    case 503: return "503 Service Unavailable";
    default: return "400 Bad Request";
  }
}

static void put_header(buffer *out, const char *start, const char *value) {
  if (!value) return;
  buffer_put(out, start);
  buffer_put(out, value);
}

static void describe_error(call *c) {
  serve_log(SERVE_VERBOSE, "HTTP %s: %s", c->path ? c->path : "request", c->error->message);
  buffer_free(&c->reply);
  buffer_put(&c->reply, "{\"error\":");
  buffer_json_string(&c->reply, c->error->message);
  buffer_put(&c->reply, "}");
  c->content_type = "application/json";
  c->reply_coding = CODING_IDENTITY;
  c->reply_json_size = 0;
}

static void send_reply(call *c) {
  http_connection *h = c->owner;
  buffer *out = &h->link.out;
  int status = h->status ? h->status : c->error ? error_http_status(c->error->code) : 200;
  if (c->error) describe_error(c);
  if (h->link.reactor->stopping || c->service->is_draining) h->keep_alive = false;
  put_header(out, "HTTP/1.1 ", status_text(c->says_no ? 400 : status));
  buffer_put(out, "\r\nContent-Length: ");
  buffer_put_integer(out, (int64_t)c->reply.size);
  put_header(out, "\r\nContent-Type: ", c->content_type);
  if (c->reply_json_size) {
    buffer_put(out, "\r\nInference-Header-Content-Length: ");
    buffer_put_integer(out, (int64_t)c->reply_json_size);
  }
  if (c->reply_coding) put_header(out, "\r\nContent-Encoding: ", coding_name(c->reply_coding));
  put_header(out, "\r\nConnection: ", !h->keep_alive ? "close" : h->is_old ? "keep-alive" : NULL);
  put_header(out, "\r\nAllow: ", h->allowed_methods);
  put_header(out,
             "\r\nVary: Origin\r\nAccess-Control-Expose-Headers: *"
             "\r\nAccess-Control-Allow-Origin: ",
             h->shared_with);
  put_header(out, "\r\n", c->headers);
  buffer_put(out, "\r\n\r\n");
  span body = {c->reply.data, h->omits_body ? 0 : c->reply.size};
  if (body.size <= LARGEST_COPIED_BODY)
    buffer_append(out, body.data, body.size);
  else
    h->link.out_tail = body;
  h->phase = REPLYING;
  h->keep_alive ? connection_flush(&h->link) : connection_finish(&h->link);
}

static bool make_call(http_connection *h) {
  if (!h->call) h->call = call_create(h->link.reactor->service, &h->link.reactor->loop);
  if (!h->call) {
    connection_close(&h->link);
    return false;
  }
  h->call->owner = h;
  h->call->returned = send_reply;
  return true;
}

// Answers a request that has not been read to its end, so nothing can follow it.
static void refuse(http_connection *h, int status, serve_error *error) {
  h->keep_alive = false;
  if (status) h->status = status;
  if (!make_call(h)) {
    error_free(error);
    return;
  }
  error_free(h->call->error);
  h->phase = WORKING;
  call_finish(h->call, error);
}

// ---- Requests ----------------------------------------------------------------------------------

static void dispatch(http_connection *h) {
  h->phase = WORKING;
  h->is_skipping ? call_finish(h->call, h->call->error) : call_start(h->call);
}

static serve_error *admit(http_connection *h, const http_head *head) {
  call *c = h->call;
  const endpoint *e = h->link.endpoint;
  SERVE_PASS(
      access_check_browser(e->access, e->loopback, head->host, head->origin, &h->shared_with));
  if (h->shared_with && span_is(head->method, "OPTIONS")) {
    c->headers = "Access-Control-Allow-Headers: Authorization, *";
    h->is_skipping = true;
    return NULL;
  }
  span method = h->omits_body ? span_of("GET") : head->method;
  serve_error *error = route_http(c, method, head->target, e->only_metrics, &h->allowed_methods);
  if (h->allowed_methods) h->status = 405;
  SERVE_PASS(error);
  SERVE_PASS(access_check(e->access, false, c->route, head->shown));
  SERVE_PASS(coding_from_name(head->content_encoding, &c->body_coding));
  c->reply_coding = coding_preferred(head->accept_encoding);
  if (head->json_size.data && !span_to_count(head->json_size, &c->json_size))
    return error_invalid("Inference-Header-Content-Length must be a count of bytes, not '%.*s'",
                         SPAN_ARGS(head->json_size));
  if (h->awaited > call_body_limit(c)) return call_too_large(c);
  SERVE_PASS(service_check_room(c->service, h->awaited));
  // Its pages cost nothing until the bytes come, and are counted then.
  if (h->awaited) SERVE_NEED(buffer_reserve(&c->body, h->awaited));
  return NULL;
}

static void begin_request(http_connection *h, span text) {
  enum { LARGEST_SKIPPED_BODY = 1 << 20 };
  http_head head;
  serve_error *error = http_head_parse(text, h->link.endpoint->access, &head);
  if (!error && h->link.excess) error = error_too_many_connections(&h->link);
  if (error) {
    refuse(h, 0, error);
    return;
  }
  if (!make_call(h)) return;
  h->chunked = head.chunked;
  h->keep_alive = head.keep_alive;
  h->is_old = head.is_old;
  h->omits_body = span_is(head.method, "HEAD");
  h->awaited = head.content_length > 0 ? (size_t)head.content_length : 0;
  h->phase = h->chunked ? CHUNK_SIZE : BODY;
  error = admit(h, &head);
  if (error && (h->chunked || head.expects_continue || h->awaited > LARGEST_SKIPPED_BODY ||
                h->awaited > call_body_limit(h->call))) {
    refuse(h, 0, error);
    return;
  }
  h->call->error = error;
  h->is_skipping |= error != NULL;
  if (!h->chunked && !h->awaited) {
    dispatch(h);
  } else if (head.expects_continue && !head.is_old) {
    buffer_put(&h->link.out, "HTTP/1.1 100 Continue\r\n\r\n");
    connection_flush(&h->link);
  }
}

// These three give the number of bytes that they used, which is 0 when they need more.

static size_t read_head(http_connection *h, span text) {
  enum { TLS_HANDSHAKE = 0x16 };
  if (!h->has_begun) patience_renew(&h->link, &h->sender);
  h->has_begun = true;
  if (text.data[0] == '\r' || text.data[0] == '\n') return 1;
  if (text.size > LONGEST_HEAD) text.size = LONGEST_HEAD;
  size_t size = http_head_size(text, h->searched);
  h->searched = size ? 0 : text.size;
  if (text.data[0] == TLS_HANDSHAKE)
    refuse(h, 0, error_invalid("this port has no TLS; use http://, or give the server --tls-cert"));
  else if (size)
    begin_request(h, (span){text.data, size});
  else if (text.size == LONGEST_HEAD)
    refuse(h, 431, error_invalid("the request line and headers exceed %d bytes", LONGEST_HEAD));
  return size;
}

static size_t read_body(http_connection *h, span text) {
  size_t size = text.size < h->awaited ? text.size : h->awaited;
  serve_error *error = h->is_skipping ? NULL : call_receive(h->call, text.data, size);
  patience_earn(&h->link, &h->sender, size);
  h->awaited -= size;
  if (error)
    refuse(h, 0, error);
  else if (!h->awaited && h->chunked)
    h->phase = CHUNK_END;
  else if (!h->awaited)
    dispatch(h);
  return size;
}

static bool parse_chunk_size(span line, size_t *size) {
  span digits;
  *size = 0;
  if (!span_split(&line, ';', &digits) || !digits.size || digits.size > 15) return false;
  for (size_t i = 0; i < digits.size; i++) {
    if (hex_digit(digits.data[i]) < 0) return false;
    *size = *size * 16 + (size_t)hex_digit(digits.data[i]);
  }
  return true;
}

static size_t read_chunk_line(http_connection *h, span text) {
  if (text.size > LONGEST_CHUNK_LINE) text.size = LONGEST_CHUNK_LINE;
  const char *end = memchr(text.data, '\n', text.size);
  if (!end && text.size < LONGEST_CHUNK_LINE) return 0;
  bool sound = end && memchr(text.data, '\r', text.size) == end - 1;
  span line = {text.data, sound ? (size_t)(end - 1 - text.data) : 0};
  if (sound && h->phase == CHUNK_SIZE) sound = parse_chunk_size(line, &h->awaited);
  if (!sound || (h->phase == CHUNK_END && line.size))
    refuse(h, 0, error_invalid("the body's chunked encoding is malformed"));
  else if (h->phase == CHUNK_SIZE && h->awaited > call_body_limit(h->call))
    refuse(h, 0, call_too_large(h->call));
  else if (h->phase == CHUNK_SIZE)
    h->phase = h->awaited ? BODY : TRAILER;
  else if (h->phase == CHUNK_END)
    h->phase = CHUNK_SIZE;
  else if (!line.size)
    dispatch(h);
  return sound ? line.size + 2 : 0;
}

// Gives what is left.
static span consume(http_connection *h, span text) {
  while (text.size && h->phase < WORKING && !h->link.closed) {
    size_t used = h->phase == HEAD   ? read_head(h, text)
                  : h->phase == BODY ? read_body(h, text)
                                     : read_chunk_line(h, text);
    if (!used) break;
    text = (span){text.data + used, text.size - used};
  }
  return text;
}

static void consume_unread(http_connection *h) {
  span rest = consume(h, (span){h->unread.data, h->unread.size});
  if (rest.size) memmove(h->unread.data, rest.data, rest.size);
  h->unread.size = rest.size;
  if (!rest.size) buffer_free(&h->unread);
}

static void settle(http_connection *h) {
  h->link.read_size = MOST_READ_AHEAD + (h->phase == BODY ? h->awaited : 0);
  if (h->unread.failed || (h->link.input_ended && h->phase < WORKING)) connection_close(&h->link);
  connection_pause_input(&h->link, h->phase >= WORKING && h->unread.size >= MOST_READ_AHEAD);
}

// ---- The dialect -------------------------------------------------------------------------------

static bool http_open(connection *link) {
  http_connection *h = (http_connection *)link;
  link->read_size = MOST_READ_AHEAD;
  h->has_begun = true;
  patience_renew(link, &h->sender);
  return true;
}

static void http_receive(connection *link, const char *data, size_t size) {
  http_connection *h = (http_connection *)link;
  if (h->unread.size) {
    buffer_append(&h->unread, data, size);
    if (!h->unread.failed) consume_unread(h);
  } else {
    span rest = consume(h, (span){data, size});
    if (rest.size) buffer_append(&h->unread, rest.data, rest.size);
  }
  settle(h);
}

// A client may shut its own side and still wait for the reply, so this cancels nothing.
static void http_input_ended(connection *link) { settle((http_connection *)link); }

static void http_drained(connection *link) {
  http_connection *h = (http_connection *)link;
  if (h->phase != REPLYING) return;
  call_free(h->call);
  *h = (http_connection){.link = *link, .unread = h->unread};
  link->idle_since_ms = link->reactor->now_ms;
  if (h->unread.size) consume_unread(h);
  settle(h);
}

static void http_tick(connection *link) {
  http_connection *h = (http_connection *)link;
  if (h->phase >= WORKING) return;
  bool is_silent = h->phase == HEAD && !h->unread.size;
  bool has_expired = h->has_begun ? patience_ended(link, h->sender) : connection_idled_out(link);
  // A client that has only just connected gets a moment to send its request.
  bool is_unwanted = link->reactor->stopping && link->reactor->now_ms > link->idle_since_ms + 200;
  if (is_silent && (has_expired || is_unwanted))
    connection_close(link);
  else if (has_expired)
    refuse(h, 408, error_too_slow(link));
}

// Replies now say "Connection: close", and the tick closes connections that are idle.
static void http_wind_down(connection *link) { http_tick(link); }

static void http_release(connection *link) {
  http_connection *h = (http_connection *)link;
  h->phase == WORKING ? call_abandon(h->call) : call_free(h->call);
  buffer_free(&h->unread);
}

const dialect http_dialect = {sizeof(http_connection), http_open,    http_receive,
                              http_input_ended,        http_drained, http_tick,
                              http_wind_down,          http_release};
