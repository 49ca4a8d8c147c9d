#include "transport/server.h"

#include <errno.h>
#include <event2/event.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/affinity.h"
#include "base/monotonic.h"
#include "base/server_log.h"
#include "file_limit.h"
#include "protocol/regions.h"
#include "transport/connection.h"
#include "transport/tls.h"

enum { HTTP, GRPC, METRICS, PORT_COUNT };
enum { TICK_MS = 250, STOPPING_TICK_MS = 10, CANCELLING_MS = 1000, ACCEPTS_PER_TURN = 64 };

typedef struct {
  endpoint endpoint;
  server *server;
  int socket;
  struct event *acceptable;
} listener;

typedef struct {
  reactor reactor;
  server *server;
  pthread_t thread;
  struct event *tick;
  task stop;
  bool is_running;
} server_thread;

struct server {
  service service;
  access_rules *access;
  listener listeners[PORT_COUNT];
  server_thread *threads;  // The first is the caller's, and accepts for all.
  int thread_count, next_thread;
  struct event *signals[2];
  struct event *drained;
  _Atomic int64_t give_up_ms;  // 0 until it begins to stop.
};

static int64_t clock_ms(void) { return (int64_t)(monotonic_ns() / 1000000); }

// ---- Listening ---------------------------------------------------------------------------------

// False when there are no more to accept.
static bool accept_one(listener *l) {
  int socket = accept4(l->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (socket >= 0) {
    server *s = l->server;
    s->next_thread = (s->next_thread + 1) % s->thread_count;
    connection_accept(&s->threads[s->next_thread].reactor, &l->endpoint, socket);
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
    // The socket stays readable, so it rests until the next tick.
    serve_log(SERVE_WARNING, "cannot accept a connection: %s; raise `ulimit -n`", strerror(errno));
    event_del(l->acceptable);
  }
  return socket >= 0;
}

static void accept_some(evutil_socket_t socket, short what, void *user) {
  for (int i = 0; i < ACCEPTS_PER_TURN && accept_one(user); i++) continue;
}

static void stop_listening(listener *l) {
  if (l->acceptable) event_free(l->acceptable);
  if (l->socket >= 0) close(l->socket);
  l->acceptable = NULL;
  l->socket = -1;
}

static serve_error *bind_socket(listener *l, const char *address, int64_t port) {
  char port_text[24];
  snprintf(port_text, sizeof port_text, "%" PRId64, port);
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
  int problem = getaddrinfo(address, port_text, &hints, &found);
  if (problem || !found) return error_invalid("%s", gai_strerror(problem));
  const struct addrinfo *chosen = found;
  for (const struct addrinfo *a = found; a && chosen->ai_family != AF_INET; a = a->ai_next)
    if (a->ai_family == AF_INET) chosen = a;
  int on = 1;
  l->socket = socket(chosen->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (l->socket < 0 || setsockopt(l->socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(l->socket, chosen->ai_addr, chosen->ai_addrlen) != 0 ||
      listen(l->socket, SOMAXCONN) != 0)
    problem = errno;
  freeaddrinfo(found);
  return problem ? error_invalid("%s", strerror(problem)) : NULL;
}

static serve_error *announce(listener *l, const char *title) {
  struct sockaddr_storage address = {0};
  socklen_t size = sizeof address;
  char host[NI_MAXHOST], port[NI_MAXSERV];
  if (getsockname(l->socket, (struct sockaddr *)&address, &size) != 0 ||
      getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return error_new(SERVE_INTERNAL, "cannot tell the address of the %s port", title);
  endpoint *e = &l->endpoint;
  e->loopback = strncmp(host, "127.", 4) == 0 || strncmp(host, "::ffff:127.", 11) == 0 ||
                strcmp(host, "::1") == 0;
  bool six = address.ss_family == AF_INET6, keyed = access_needs_key(e->access);
  char reach[96] = "";
  if (e->loopback)
    snprintf(reach, sizeof reach, " (loopback only; --address 0.0.0.0 opens it)");
  else if (!keyed)
    snprintf(reach, sizeof reach, " (open to the network with no key; see --api-key-file)");
  serve_log(SERVE_INFO, "%s on %s%s%s:%s%s%s%s", title, six ? "[" : "", host, six ? "]" : "", port,
            e->tls ? ", with TLS" : "", keyed ? ", with API keys" : "", reach);
  return NULL;
}

static serve_error *choose_tls(const server_settings *s, bool grpc, SSL_CTX **tls) {
  if (grpc && (s->grpc_use_ssl || s->grpc_use_ssl_mutual)) {
    const char *authority = s->tls_client_ca;
    if (s->grpc_use_ssl_mutual && s->grpc_root_cert) authority = s->grpc_root_cert;
    if (s->grpc_use_ssl_mutual && !authority)
      return error_invalid("--grpc-use-ssl-mutual needs --grpc-root-cert");
    return tls_create(s->grpc_server_cert ? s->grpc_server_cert : s->tls_cert,
                      s->grpc_server_key ? s->grpc_server_key : s->tls_key, authority, grpc, tls);
  }
  if (s->tls_cert || s->tls_key || s->tls_client_ca)
    return tls_create(s->tls_cert, s->tls_key, s->tls_client_ca, grpc, tls);
  if (grpc && (s->grpc_server_cert || s->grpc_server_key))
    serve_log(SERVE_WARNING, "gRPC has a certificate but no TLS; add --grpc-use-ssl=true");
  return NULL;
}

static serve_error *open_port(server *s, int which) {
  static const char *const titles[] = {"HTTP", "gRPC", "Metrics"};
  static const char *const flags[] = {"http", "grpc", "metrics"};
  const server_settings *settings = s->service.settings;
  const endpoint_settings *wanted = which == HTTP   ? &settings->http
                                    : which == GRPC ? &settings->grpc
                                                    : &settings->metrics;
  if (!wanted->allow) return NULL;
  listener *l = &s->listeners[which];
  l->endpoint.dialect = which == GRPC ? &grpc_dialect : &http_dialect;
  l->endpoint.access = s->access;
  l->endpoint.only_metrics = which == METRICS;
  SERVE_PASS(choose_tls(settings, which == GRPC, &l->endpoint.tls));
  const char *address = wanted->address ? wanted->address : "127.0.0.1";
  serve_error *cause = bind_socket(l, address, wanted->port);
  if (cause) {
    serve_error *error = error_invalid(
        "cannot listen on %s:%" PRId64 ": %s; choose another --%s-port or --%s-address", address,
        wanted->port, cause->message, flags[which], flags[which]);
    error_free(cause);
    return error;
  }
  l->acceptable =
      event_new(s->threads->reactor.loop.events, l->socket, EV_READ | EV_PERSIST, accept_some, l);
  SERVE_NEED(l->acceptable && event_add(l->acceptable, NULL) == 0);
  return announce(l, titles[which]);
}

// ---- Time and stopping -------------------------------------------------------------------------

static bool set_tick(server_thread *t, int interval_ms) {
  return event_add(t->tick, &(struct timeval){.tv_usec = interval_ms * 1000L}) == 0;
}

static void tick(evutil_socket_t unused, short what, void *user) {
  server_thread *t = user;
  server *s = t->server;
  reactor *r = &t->reactor;
  r->now_ms = clock_ms();
  bool gives_up = r->stopping && r->now_ms > s->give_up_ms;
  connection *c;
  LIST_FOREACH(c, &r->connections, siblings) gives_up ? connection_close(c) : connection_tick(c);
  for (int i = 0; t == s->threads && i < PORT_COUNT; i++)
    if (s->listeners[i].acceptable) event_add(s->listeners[i].acceptable, NULL);
  if (!r->stopping) return;
  if (LIST_EMPTY(&r->connections) && !r->loop.calls) {
    event_base_loopbreak(r->loop.events);
  } else if (r->now_ms > s->give_up_ms + CANCELLING_MS) {
    serve_log(SERVE_ERROR, "stopping with requests still running; raise --exit-timeout-secs");
    _exit(1);
  }
}

static void stop_thread(task *stop) {
  server_thread *t = OWNER_OF(stop, server_thread, stop);
  t->reactor.stopping = true;
  t->reactor.now_ms = clock_ms();
  connection *c;
  LIST_FOREACH(c, &t->reactor.connections, siblings) connection_wind_down(c);
  set_tick(t, STOPPING_TICK_MS);
}

static void begin_stopping(server *s) {
  repository_wind_down(s->service.repo);
  s->give_up_ms = clock_ms() + s->service.settings->exit_timeout_secs * 1000;
  for (listener *l = s->listeners; l < s->listeners + PORT_COUNT; l++) {
    // Closing would reset the clients that the kernel has already let in.
    for (int i = 0; l->acceptable && i < SOMAXCONN && accept_one(l); i++) continue;
    stop_listening(l);
  }
  for (int i = 0; i < s->thread_count; i++)
    event_loop_post(&s->threads[i].reactor.loop, &s->threads[i].stop);
}

static void on_drained(evutil_socket_t unused, short what, void *user) {
  serve_log(SERVE_INFO, "stopping: finishing the requests that were accepted");
  begin_stopping(user);
}

// A load balancer needs time to see that the server is not ready. What it sends meanwhile would
// otherwise meet a connection that is closing.
static bool begin_draining(server *s) {
  int64_t secs = s->service.settings->drain_secs;
  if (!secs || event_add(s->drained, &(struct timeval){.tv_sec = secs}) != 0) return false;
  s->service.is_draining = true;
  serve_log(SERVE_INFO, "draining: not ready, but serving for %" PRId64 " s more", secs);
  return true;
}

static void on_signal(evutil_socket_t signal, short what, void *user) {
  server *s = user;
  if (s->give_up_ms) {
    if (signal == SIGINT && clock_ms() < s->give_up_ms) s->give_up_ms = clock_ms();
    return;
  }
  if (signal == SIGTERM && (s->service.is_draining || begin_draining(s))) return;
  event_del(s->drained);
  on_drained(-1, 0, s);
}

// ---- The server --------------------------------------------------------------------------------

static int clamp(int64_t x, int least, int most) {
  return x < least ? least : x > most ? most : (int)x;
}

static serve_error *make_threads(server *s) {
  const int cores = allowed_cores();
  const server_settings *settings = s->service.settings;
  SERVE_NEED(s->service.helpers = workers_create(clamp(cores, 2, 16)));
  SERVE_NEED(s->service.loaders = workers_create(clamp(settings->model_load_thread_count, 1, 64)));
  // One loop handles tens of thousands of requests a second; the other cores are for the models.
  int64_t asked = settings->http_thread_count;
  int count = asked ? clamp(asked, 1, 256) : clamp(cores / 4, 1, 8);
  SERVE_NEED(s->threads = calloc((size_t)count, sizeof *s->threads));
  while (s->thread_count < count) {
    server_thread *t = &s->threads[s->thread_count++];
    t->server = s;
    t->stop.run = stop_thread;
    t->reactor.service = &s->service;
    SERVE_PASS(event_loop_open(&t->reactor.loop));
    t->tick = event_new(t->reactor.loop.events, -1, EV_PERSIST, tick, t);
    SERVE_NEED(t->tick && set_tick(t, TICK_MS));
  }
  return NULL;
}

// While it is held, a load that waits for Python can see that it is pending.
static void hold_sigterm(int how) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  pthread_sigmask(how, &set, NULL);
}

serve_error *server_create(const server_settings *settings, repository *repo, server **made) {
  server *s = *made = calloc(1, sizeof *s);
  SERVE_NEED(s);
  s->service.settings = settings;
  s->service.repo = repo;
  for (int i = 0; i < PORT_COUNT; i++) s->listeners[i] = (listener){.server = s, .socket = -1};
  allow_many_open_files();
  signal(SIGPIPE, SIG_IGN);  // OpenSSL writes without MSG_NOSIGNAL.
  SERVE_NEED(s->service.regions = region_table_create());
  SERVE_PASS(access_create(settings, &s->access));
  SERVE_PASS(make_threads(s));
  for (int i = 0; i < PORT_COUNT; i++) SERVE_PASS(open_port(s, i));
  SERVE_NEED(s->drained = evtimer_new(s->threads->reactor.loop.events, on_drained, s));
  // A signal that comes while the models load is obeyed once they have.
  for (int i = 0; i < 2; i++) {
    s->signals[i] =
        evsignal_new(s->threads->reactor.loop.events, i ? SIGINT : SIGTERM, on_signal, s);
    SERVE_NEED(s->signals[i]);
  }
  SERVE_NEED(event_add(s->signals[0], NULL) == 0);
  hold_sigterm(SIG_BLOCK);
  return NULL;
}

static void *run_thread(void *user) {
  server_thread *t = user;
  t->reactor.now_ms = clock_ms();
  event_loop_run(&t->reactor.loop);
  return NULL;
}

serve_error *server_run(server *s) {
  hold_sigterm(SIG_UNBLOCK);
  // Until now, Ctrl-C has ended a slow load at once.
  int problem = event_add(s->signals[1], NULL) == 0 ? 0 : ENOMEM;
  for (int i = 1; !problem && i < s->thread_count; i++) {
    problem = pthread_create(&s->threads[i].thread, NULL, run_thread, &s->threads[i]);
    s->threads[i].is_running = !problem;
  }
  if (problem) {
    for (int i = 0; i < PORT_COUNT; i++) stop_listening(&s->listeners[i]);
    begin_stopping(s);
  }
  run_thread(s->threads);
  for (int i = 1; i < s->thread_count; i++)
    if (s->threads[i].is_running) pthread_join(s->threads[i].thread, NULL);
  return problem ? error_new(SERVE_INTERNAL, "cannot start a thread: %s", strerror(problem)) : NULL;
}

void server_free(server *s) {
  if (!s) return;
  workers_free(s->service.helpers);
  workers_free(s->service.loaders);
  for (int i = 0; i < PORT_COUNT; i++) {
    stop_listening(&s->listeners[i]);
    SSL_CTX_free(s->listeners[i].endpoint.tls);
  }
  for (int i = 0; i < 2; i++)
    if (s->signals[i]) event_free(s->signals[i]);
  if (s->drained) event_free(s->drained);
  for (int i = 0; i < s->thread_count; i++) {
    if (s->threads[i].tick) event_free(s->threads[i].tick);
    event_loop_close(&s->threads[i].reactor.loop);
  }
  free(s->threads);
  access_free(s->access);
  region_table_free(s->service.regions);
  free(s);
}
