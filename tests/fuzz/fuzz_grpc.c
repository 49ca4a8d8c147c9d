// gRPC calls. An input has a line with the method's path, lines of "header: value", an empty line,
// and the stream's bytes; nghttp2 puts that into frames. One that starts as an HTTP/2 connection
// does is sent as it is.
#include <arpa/inet.h>
#include <nghttp2/nghttp2.h>

#include "conversation.h"
#include "harness.h"
#include "mutators.h"

enum { MOST_HEADERS = 16, PREFIX_BYTES = 5 };

typedef struct {
  client client;
  nghttp2_session *session;
  span body;
} caller;

void harness_start(void) { conversations_start(&grpc_dialect); }

// False if there is no empty line.
static bool split(const uint8_t *data, size_t size, span *head, span *body) {
  const char *text = (const char *)data, *gap = memmem(text, size, "\n\n", 2);
  if (!gap || (size >= 4 && !memcmp(text, "PRI ", 4))) return false;
  *head = (span){text, (size_t)(gap - text)};
  *body = (span){gap + 2, size - head->size - 2};
  return true;
}

static ssize_t give_body(nghttp2_session *session, int32_t id, uint8_t *to, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *user) {
  caller *c = user;
  size_t size = c->body.size < room ? c->body.size : room;
  memcpy(to, c->body.data, size);
  c->body = (span){c->body.data + size, c->body.size - size};
  if (!c->body.size) *flags |= NGHTTP2_DATA_FLAG_EOF;
  return (ssize_t)size;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user) {
  tell("%s: %s", name, value);
  return 0;
}

static void speak(caller *c) {
  const uint8_t *data;
  for (ssize_t size; (size = nghttp2_session_mem_send(c->session, &data)) > 0;)
    buffer_append(&c->client.unsent, data, (size_t)size);
  c->client.has_ended |= nghttp2_session_get_stream_remote_close(c->session, 1) != 0;
}

static void hear(client *self, const char *data, size_t size) {
  caller *c = (caller *)self;
  if (!c->session) return;
  self->has_ended |= nghttp2_session_mem_recv(c->session, (const uint8_t *)data, size) < 0;
  speak(c);
}

static nghttp2_nv header(span name, span value) {
  return (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.size, value.size};
}

static void start_call(caller *c, span head) {
  nghttp2_session_callbacks *callbacks;
  if (nghttp2_session_callbacks_new(&callbacks)) broken("out of memory");
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  if (nghttp2_session_client_new(&c->session, callbacks, c)) broken("out of memory");
  nghttp2_session_callbacks_del(callbacks);
  span line = span_of(""), name;
  span_split(&head, '\n', &line);
  nghttp2_nv headers[MOST_HEADERS] = {
      header(span_of(":method"), span_of("POST")), header(span_of(":scheme"), span_of("http")),
      header(span_of(":authority"), span_of("localhost")), header(span_of(":path"), line)};
  size_t count = 4;
  while (count < MOST_HEADERS && span_split(&head, '\n', &line) && span_split(&line, ':', &name)) {
    span value = span_of("");
    span_split(&line, '\n', &value);
    headers[count++] = header(name, value);
  }
  nghttp2_submit_settings(c->session, NGHTTP2_FLAG_NONE, NULL, 0);
  nghttp2_submit_request(c->session, NULL, headers, count,
                         &(nghttp2_data_provider){.read_callback = give_body}, NULL);
  speak(c);
}

void harness_try(const uint8_t *data, size_t size) {
  caller c = {{.piece = piece_for(size), .hear = hear}};
  span head;
  if (split(data, size, &head, &c.body)) {
    start_call(&c, head);
  } else {
    buffer_append(&c.client.unsent, data, size);
    c.client.has_ended = true;
  }
  converse(&c.client);
  nghttp2_session_del(c.session);
}

// With its prefix; empty if there is no whole one.
static span first_message(span stream) {
  uint32_t length = 0;
  if (stream.size < PREFIX_BYTES) return (span){stream.data, 0};
  memcpy(&length, stream.data + 1, sizeof length);
  size_t size = PREFIX_BYTES + (size_t)ntohl(length);
  return (span){stream.data, size <= stream.size ? size : 0};
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed) {
  uint64_t random = seed;
  buffer made = {0};
  span head, stream, old = {0}, donor = {0};
  if (second_size && split(second, second_size, &head, &stream)) donor = first_message(stream);
  bool is_call = split(first, first_size, &head, &stream) && random_below(&random, 5);
  for (span next; is_call && (next = first_message(stream)).size;) {
    if (old.size && random_below(&random, 2)) break;
    old = next;
    stream = (span){stream.data + old.size, stream.size - old.size};
  }
  if (old.size) {
    size_t start = (size_t)(old.data - (const char *)first) + PREFIX_BYTES;
    buffer_append(&made, first, start);
    protobuf_mutate(first + start, old.size - PREFIX_BYTES,
                    donor.size ? (const uint8_t *)donor.data + PREFIX_BYTES : NULL,
                    donor.size ? donor.size - PREFIX_BYTES : 0, &random, &made);
    uint32_t length = htonl((uint32_t)(made.size - start));
    if (!made.failed) memcpy(made.data + start - sizeof length, &length, sizeof length);
    buffer_append(&made, stream.data, stream.size);
  } else {
    bytes_mutate(first, first_size, &made);
  }
  return mutation_deliver(&made, out, capacity);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  return LLVMFuzzerCustomCrossOver(data, size, NULL, 0, data, capacity, seed);
}
