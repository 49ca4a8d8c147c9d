// One request and its reply, as a transport and the protocol share them. The transport makes a call
// on its event loop, fills in the request and starts it; the call comes back to that loop, once.
#pragma once

#include "base/bytes.h"
#include "base/event_loop.h"
#include "base/workers.h"
#include "protocol/compression.h"
#include "repository/repository.h"

// What all calls share.
typedef struct {
  const server_settings *settings;
  repository *repo;
  struct region_table *regions;
  workers *helpers;         // Decode large bodies, and answer calls that might touch the disk.
  workers *loaders;         // Load and unload models, which takes long.
  atomic_size_t buffered;   // Bytes of requests and replies held, against --max-buffered-bytes.
  atomic_bool is_draining;  // It still serves, but tells load balancers to look elsewhere.
} service;

// Counts bytes as held, unless that would pass the limit.
serve_error *service_hold(service *s, size_t bytes);
// The same test, without counting them.
serve_error *service_check_room(service *s, size_t bytes);

typedef struct call {
  task step;
  service *service;
  event_loop *loop;
  size_t held;  // Its part of service->buffered.

  // The request.
  const struct route *route;
  bool grpc;
  bool streamed;        // It is one message of a gRPC stream.
  const char *name;     // From an HTTP path: the model or region, or NULL.
  const char *path;     // As it was sent.
  span version, query;  // From an HTTP target.
  int64_t json_size;    // Inference-Header-Content-Length, or -1.
  buffer target, body;  // `target` holds the path and its parts, or a streamed request's ID.
  coding body_coding, reply_coding;
  int lane;  // The helper that it must use, to stay in order; afterwards, the one that it used.

  // The reply. An HTTP error has no body yet, and `reply_coding` says what was applied.
  serve_error *error;
  buffer reply;
  const char *content_type;
  const char *headers;     // Whole lines for HTTP, or NULL.
  size_t reply_json_size;  // Not 0 when binary tensors follow the JSON.
  bool says_no;            // A health check failed: HTTP 400 with no body.

  // The transport's. `owner` is NULL once it has abandoned the call.
  void (*returned)(struct call *self);
  void *owner;
  struct call *next;
  bool finished;

  atomic_bool abandoned;

  // The protocol's. Both are called on the loop, the second when the call is back there.
  void (*cancel)(struct call *self);
  void (*clean_up)(struct call *self);
  void *work;
} call;

// These four are for the loop's thread. The first gives NULL without memory.
call *call_create(service *s, event_loop *loop);
void call_free(call *c);
void call_start(call *c);
// For a call that was started: nobody wants its reply. It is freed, now or when it comes back.
void call_abandon(call *c);

// Counts more bytes as held until the call is freed, or refuses them.
serve_error *call_hold(call *c, size_t bytes);
// Adds to the body, within the limit on all that is held.
serve_error *call_receive(call *c, const void *data, size_t size);
// The most that a body may be, also once it is decompressed, and the error for a larger one.
size_t call_body_limit(const call *c);
serve_error *call_too_large(const call *c);

// Sends the call back to its loop, from any thread. It takes the error over.
void call_finish(call *c, serve_error *error);
