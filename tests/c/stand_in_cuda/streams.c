// The stand-in's streams, events and graphs.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "stand_in.h"

enum { GLOBAL_MODE = 0, MAX_DEPENDENCIES = 256 };

typedef struct CUgraphNode_st {
  struct CUgraphNode_st *next;
  void (*work)(void *);
  size_t bytes;
  size_t dependency_count;  // In a capture. They follow the data.
  bool is_ordered;
  max_align_t data[];
} command;

typedef struct CUgraph_st {
  card *owner;
  command *first, **last;
} command_list;

// Streams are never freed, as events may name them.
struct CUstream_st {
  command_list pending;
  command_list *capture;
  cu_graph_node dependencies[MAX_DEPENDENCIES];  // Of the next command that is captured.
  size_t dependency_count;
  long queued, done;
  unsigned capture_mode;
  bool is_spoilt, is_destroyed;
  cu_stream next;
};

// It happens when its stream has done so many commands.
struct CUevent_st {
  card *owner;
  cu_stream stream;
  long position;
  bool is_timed;
  double seconds;
};

static cu_stream streams;
static _Thread_local unsigned thread_mode;

static void *zeroed(size_t bytes) {
  void *memory = calloc(1, bytes);
  if (!memory) misuse("the host has no memory");
  return memory;
}

static cu_graph_node *dependencies_of(const command *c) {
  return (cu_graph_node *)(c->data + c->bytes / sizeof(max_align_t) + 1);
}

static command *append(command_list *list, void (*work)(void *), const void *data, size_t bytes,
                       size_t dependency_count) {
  command *c =
      zeroed(sizeof *c + bytes + sizeof(max_align_t) + dependency_count * sizeof(cu_graph_node));
  c->dependency_count = dependency_count;
  c->work = work;
  c->bytes = bytes;
  memcpy(c->data, data, bytes);
  *(list->first ? list->last : &list->first) = c;
  list->last = &c->next;
  return c;
}

static void run_until(cu_stream s, long position) {
  while (s->done < position) {
    command *c = s->pending.first;
    s->pending.first = c->next;
    s->done++;
    c->work(c->data);
    free(c);
  }
}

unsigned cuStreamCreate(cu_stream *made, unsigned flags) {
  ENTER(true);
  if (flags != CUDA_STREAM_NON_BLOCKING) misuse("a stream waits for the default stream");
  cu_stream s = *made = zeroed(sizeof *s);
  s->pending.owner = current_card();
  s->next = streams;
  streams = s;
  return 0;
}

// NULL if it is another card's.
static cu_stream resolve(cu_stream s) {
  card *c = current_card();
  if ((uintptr_t)s <= 2 && !c->default_stream)
    cuStreamCreate(&c->default_stream, CUDA_STREAM_NON_BLOCKING);
  if ((uintptr_t)s <= 2) return c->default_stream;
  if (s->is_destroyed) misuse("a stream is used after it was destroyed");
  return s->pending.owner == c ? s : NULL;
}

#define ENTER_STREAM(s) \
  ENTER(true);          \
  (s) = resolve(s);     \
  if (!(s)) return INVALID_HANDLE

static unsigned enqueue(cu_stream s, void (*work)(void *), const void *data, size_t bytes) {
  if (s->is_spoilt) return CAPTURE_INVALIDATED;
  if (!s->capture) {
    append(&s->pending, work, data, bytes, 0);
    s->queued++;
    return 0;
  }
  command *c = append(s->capture, work, data, bytes, s->dependency_count);
  for (size_t i = 0; i < s->dependency_count; i++) dependencies_of(c)[i] = s->dependencies[i];
  s->dependencies[0] = c;
  s->dependency_count = 1;
  return 0;
}

static unsigned submit(cu_stream s, void (*work)(void *), const void *data, size_t bytes) {
  ENTER_STREAM(s);
  return enqueue(s, work, data, bytes);
}

int stand_in_enqueue(cu_stream s, void (*work)(void *), const void *data, size_t bytes) {
  return (int)submit(s, work, data, bytes);
}

static unsigned spoil(cu_stream s) {
  s->is_spoilt = true;
  return CAPTURE_UNSUPPORTED;
}

unsigned check_unsafe_call(void) {
  for (cu_stream s = streams; s && thread_mode == GLOBAL_MODE; s = s->next)
    if (s->capture && s->capture_mode == GLOBAL_MODE) return spoil(s);
  return 0;
}

unsigned cuThreadExchangeStreamCaptureMode(unsigned *mode) {
  unsigned old = thread_mode;
  thread_mode = *mode;
  *mode = old;
  return 0;
}

unsigned cuStreamSynchronize(cu_stream s) {
  ENTER_STREAM(s);
  if (s->capture) return spoil(s);
  if (check_unsafe_call()) return CAPTURE_UNSUPPORTED;
  run_until(s, s->queued);
  return 0;
}

unsigned cuStreamDestroy_v2(cu_stream s) {
  ENTER_STREAM(s);
  if (s->capture) misuse("a stream is destroyed in mid-capture");
  run_until(s, s->queued);
  s->is_destroyed = true;
  return 0;
}

// ---- Copies -------------------------------------------------------------------------------------

typedef struct {
  void *to;
  const void *from;  // NULL if the bytes follow.
  size_t bytes;
} copy;

static void do_copy(void *data) {
  const copy *c = data;
  memcpy(c->to, c->from ? c->from : c + 1, c->bytes);
}

// Pinned memory is read when the copy is done, and other memory at once.
unsigned cuMemcpyHtoDAsync_v2(cu_pointer to, const void *from, size_t bytes, cu_stream s) {
  ENTER_STREAM(s);
  if (!is_allocated(current_card(), to, bytes)) return INVALID_VALUE;
  size_t kept = is_allocated(NULL, (uintptr_t)from, bytes) ? 0 : bytes;
  if (kept && s->capture) misuse("a copy from pageable memory is captured");
  copy *c = zeroed(sizeof *c + kept);
  *c = (copy){(void *)(uintptr_t)to, kept ? NULL : from, bytes};
  memcpy(c + 1, from, kept);
  unsigned error = enqueue(s, do_copy, c, sizeof *c + kept);
  free(c);
  return error;
}

unsigned cuMemcpyDtoHAsync_v2(void *to, cu_pointer from, size_t bytes, cu_stream s) {
  ENTER_STREAM(s);
  if (!is_allocated(current_card(), from, bytes)) return INVALID_VALUE;
  return enqueue(s, do_copy, &(copy){to, (void *)(uintptr_t)from, bytes}, sizeof(copy));
}

// ---- Events -------------------------------------------------------------------------------------

unsigned cuEventCreate(cu_event *made, unsigned flags) {
  ENTER(true);
  *made = zeroed(sizeof **made);
  **made = (struct CUevent_st){current_card(), .is_timed = !(flags & CUDA_EVENT_DISABLE_TIMING)};
  return 0;
}

static void reach(void *data) {
  const struct CUevent_st *e = data;
  if (e->stream) run_until(e->stream, e->position);
}

unsigned cuEventDestroy_v2(cu_event e) {
  ENTER(true);
  if (e->is_timed) reach(e);
  free(e);
  return 0;
}

static void stamp(void *data) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  cu_event e = *(cu_event *)data;
  e->seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

unsigned cuEventRecord(cu_event e, cu_stream s) {
  ENTER_STREAM(s);
  if (e->owner != current_card()) return INVALID_HANDLE;
  if (s->capture) misuse("an event is captured");
  if (e->is_timed) enqueue(s, stamp, (const void *)&e, sizeof(cu_event));
  e->stream = s;
  e->position = s->queued;
  return 0;
}

unsigned cuStreamWaitEvent(cu_stream s, cu_event e, unsigned flags) {
  ENTER_STREAM(s);
  return s->capture ? spoil(s) : enqueue(s, reach, e, sizeof *e);
}

unsigned cuEventElapsedTime(float *milliseconds, cu_event start, cu_event end) {
  ENTER(true);
  if (!start->is_timed || !end->is_timed || !start->stream || !end->stream) return INVALID_HANDLE;
  if (start->stream->done < start->position || end->stream->done < end->position) return NOT_READY;
  *milliseconds = (float)(1e3 * (end->seconds - start->seconds));
  return 0;
}

// ---- Graphs -------------------------------------------------------------------------------------

unsigned cuStreamIsCapturing(cu_stream s, unsigned *status) {
  ENTER_STREAM(s);
  *status = s->is_spoilt ? 2 : s->capture != NULL;
  return 0;
}

unsigned cuStreamBeginCapture_v2(cu_stream s, unsigned mode) {
  ENTER_STREAM(s);
  if (s->capture) return ILLEGAL_STATE;
  s->capture = zeroed(sizeof *s->capture);
  s->capture->owner = current_card();
  s->capture_mode = mode;
  s->dependency_count = 0;
  return 0;
}

unsigned cuStreamGetCaptureInfo_v3(cu_stream s, unsigned *status, uint64_t *id, cu_graph *graph,
                                   const cu_graph_node **nodes, const cu_edge_data **edges,
                                   size_t *count) {
  ENTER_STREAM(s);
  *status = s->is_spoilt ? 2 : s->capture != NULL;
  if (*status != 1) return 0;
  *nodes = s->dependencies;
  *count = s->dependency_count;
  return 0;
}

unsigned cuStreamUpdateCaptureDependencies_v2(cu_stream s, cu_graph_node *nodes,
                                              const cu_edge_data *edges, size_t count,
                                              unsigned flags) {
  ENTER_STREAM(s);
  if (!s->capture) return ILLEGAL_STATE;
  if (flags != CUDA_STREAM_SET_CAPTURE_DEPENDENCIES || count > MAX_DEPENDENCIES)
    return INVALID_VALUE;
  for (size_t i = 0; i < count; i++) {
    for (size_t j = 0; j < i; j++)
      if (nodes[j] == nodes[i]) return INVALID_VALUE;
    s->dependencies[i] = nodes[i];
  }
  s->dependency_count = count;
  return 0;
}

static void free_list(command_list *list) {
  for (command *c; (c = list->first); free(c)) list->first = c->next;
  free(list);
}

unsigned cuStreamEndCapture(cu_stream s, cu_graph *graph) {
  ENTER_STREAM(s);
  if (!s->capture) return ILLEGAL_STATE;
  *graph = s->is_spoilt ? NULL : s->capture;
  if (s->is_spoilt) free_list(s->capture);
  s->capture = NULL;
  s->is_spoilt = false;
  return *graph ? 0 : CAPTURE_INVALIDATED;
}

static command *last_ready(const command_list *graph) {
  command *found = NULL;
  for (command *c = graph->first; c; c = c->next) {
    bool is_ready = !c->is_ordered;
    for (size_t i = 0; is_ready && i < c->dependency_count; i++)
      is_ready = dependencies_of(c)[i]->is_ordered;
    if (is_ready) found = c;
  }
  return found;
}

unsigned cuGraphInstantiateWithFlags(cu_graph_exec *made, cu_graph graph,
                                     unsigned long long flags) {
  ENTER(true);
  command_list *list = zeroed(sizeof *list);
  list->owner = graph->owner;
  for (command *c; (c = last_ready(graph)); c->is_ordered = true)
    append(list, c->work, c->data, c->bytes, 0);
  *made = (cu_graph_exec)list;
  return 0;
}

unsigned cuGraphLaunch(cu_graph_exec graph, cu_stream s) {
  ENTER_STREAM(s);
  const command_list *list = (command_list *)graph;
  if (s->capture) return spoil(s);
  if (list->owner != current_card()) return INVALID_VALUE;
  for (const command *c = list->first; c; c = c->next) enqueue(s, c->work, c->data, c->bytes);
  return 0;
}

unsigned cuGraphExecDestroy(cu_graph_exec graph) {
  ENTER(true);
  free_list((command_list *)graph);
  return 0;
}

unsigned cuGraphDestroy(cu_graph graph) {
  ENTER(true);
  free_list(graph);
  return 0;
}
