#include "conversation.h"

#include <errno.h>
#include <event2/event.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness.h"
#include "protocol/regions.h"
#include "test_server.h"

static service shared;
static reactor server_side;
static endpoint port;

typedef struct {
  client *client;
  int socket;
  size_t sent;
  bool is_over;
} conversation;

// The linker puts this in place of shm_open(), so that no input reaches another program's memory.
int __wrap_shm_open(const char *key, int flags, mode_t mode);
int __wrap_shm_open(const char *key, int flags, mode_t mode) {
  int memory = memfd_create("region", MFD_CLOEXEC);
  if (memory < 0 || ftruncate(memory, 256)) broken("cannot make a region");
  return memory;
}

void conversations_start(const dialect *spoken) {
  // With no control mode, a request to load is decoded and then refused, so none can bring a
  // script.
  test_server_start((const char *[]){"--model-repository=served", "--allow-client-shm=true", NULL});
  shared = (service){&settings, repo, NULL, workers_create(1), workers_create(1)};
  access_rules *rules;
  require(access_create(&settings, &rules));
  port = (endpoint){spoken, rules, .loopback = true};
  server_side.service = &shared;
  require(event_loop_open(&server_side.loop));
}

static void listen_and_speak(conversation *talk) {
  client *c = talk->client;
  char heard[4096];
  ssize_t size;
  while ((size = read(talk->socket, heard, sizeof heard)) > 0) c->hear(c, heard, (size_t)size);
  talk->is_over = size == 0 || errno != EAGAIN;
  size_t left = c->unsent.size - talk->sent;
  if (left) {
    size = send(talk->socket, c->unsent.data + talk->sent, left < c->piece ? left : c->piece,
                MSG_NOSIGNAL);
    if (size > 0) talk->sent += (size_t)size;
  }
  if (talk->is_over || (c->has_ended && talk->sent == c->unsent.size))
    shutdown(talk->socket, SHUT_WR);
}

static void take_turn(evutil_socket_t unused, short what, void *user) {
  conversation *talk = user;
  struct event_base *events = server_side.loop.events;
  if (!talk->is_over) listen_and_speak(talk);
  if (!talk->is_over) {
    bool has_more = talk->sent < talk->client->unsent.size;
    event_base_once(events, talk->socket, has_more ? EV_WRITE : EV_READ, take_turn, talk, NULL);
  } else if (port.connections || server_side.loop.calls) {
    usleep(1);
    event_base_once(events, -1, EV_TIMEOUT, take_turn, talk, &(struct timeval){.tv_usec = 1});
  } else {
    event_base_loopbreak(events);
  }
}

void converse(client *c) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) ||
      !(shared.regions = region_table_create()))
    broken("cannot start a conversation");
  require(region_register_system(shared.regions, "r", "/r", 0, 64));
  conversation talk = {c, ends[0]};
  connection_accept(&server_side, &port, ends[1]);
  take_turn(-1, 0, &talk);
  event_loop_run(&server_side.loop);
  if (shared.buffered) broken("%zu bytes are still counted as buffered", (size_t)shared.buffered);
  close(ends[0]);
  region_table_free(shared.regions);
  buffer_free(&c->unsent);
}
