// Runs a grid: a cluster of groups at a time, with a fibre for each thread.
#include "threads.h"

#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 128 << 10, GUARD_BYTES = 64 << 10 };

machine the_machine;

typedef struct {
  void *resume[5];
  bool is_made, is_running;
} fibre;

typedef struct {
  unsigned arrived, round;
} meeting;

typedef struct {
  unsigned running;
  meeting whole, warps[MAX_THREADS / WARP];
  char *end_of_shared;  // A guard follows it.
} group;

static fibre fibres[MAX_CLUSTER * MAX_THREADS], scheduler;
static struct {
  const grid_launch *launch;
  void **parameters;
  unsigned running, current, first_group;
  long events;  // Grows unless the threads are stuck.
  meeting whole;
  group groups[MAX_CLUSTER];
  const char *static_window;
} cluster;

unsigned own_number(void) { return cluster.current; }
unsigned own_rank(void) { return cluster.current / cluster.launch->threads; }

// ---- Shared memory ------------------------------------------------------------------------------

char *shared_array_of(unsigned rank) {
  if (rank >= cluster.launch->cluster) misuse("a kernel names a group outside its cluster");
  char **end = &cluster.groups[rank].end_of_shared;
  if (!*end) {
    char *room = mmap(NULL, MAX_SHARED_BYTES + GUARD_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(*end = room + MAX_SHARED_BYTES, GUARD_BYTES, PROT_NONE);
  }
  return *end - (cluster.launch->shared_bytes + 15UL) / 16 * 16;
}

// Instructions reach either a kernel's dynamic array or its static ones, which lie close together.
static const char *window(void) {
  return cluster.launch->shared_bytes ? cluster.groups[own_rank()].end_of_shared - MAX_SHARED_BYTES
                                      : cluster.static_window;
}

static unsigned shared_address(const void *pointer) {
  if (!window())
    cluster.static_window = (const char *)(((uintptr_t)pointer - MAX_SHARED_BYTES / 2) & ~1023UL);
  return (unsigned)((const char *)pointer - window());
}

char *shared_pointer(unsigned address, size_t bytes) {
  char *pointer = (char *)window() + address;
  if (address + bytes > MAX_SHARED_BYTES ||
      (cluster.launch->shared_bytes && pointer < the_machine.shared))
    misuse("an instruction reaches outside shared memory");
  return pointer;
}

static void spoil_shared(unsigned rank) {
  memset(shared_array_of(rank), 0xff, cluster.launch->shared_bytes);
}

// ---- Fibres -------------------------------------------------------------------------------------

// swapcontext() would make a system call each time.
static void jump(fibre *f) { __builtin_longjmp(f->resume, 1); }
// Through a pointer, or the compiler would see that the call changes none of the state above.
static void (*const volatile jump_to)(fibre *f) = jump;

__attribute__((noinline)) void idle(void) {
  if (!__builtin_setjmp(fibres[cluster.current].resume)) jump_to(&scheduler);
}

static void attend(meeting *m, const unsigned *expected) {
  unsigned round = m->round;
  cluster.events++;
  for (m->arrived++; m->round == round; idle())
    if (m->arrived == *expected) {
      *m = (meeting){0, round + 1};
      cluster.events++;
      return;
    }
}

static void meet(unsigned mask) {
  group *g = &cluster.groups[own_rank()];
  const unsigned lanes = (unsigned)__builtin_popcount(mask);
  attend(mask ? &g->warps[the_machine.thread.x / WARP] : &g->whole, mask ? &lanes : &g->running);
}

void meet_cluster(void) { attend(&cluster.whole, &cluster.running); }

static void live(void) {
  for (;; idle()) {
    cluster.launch->code->call(cluster.parameters);
    end_warp_thread(cluster.launch->starts_early);
    end_hopper_thread();
    fibres[cluster.current].is_running = false;
    cluster.running--;
    cluster.events++;
    if (--cluster.groups[own_rank()].running) continue;
    end_hopper_group();
    spoil_shared(own_rank());
  }
}

static void start(fibre *f) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_size = STACK_BYTES;
  context.uc_stack.ss_sp =
      mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  makecontext(&context, live, 0);
  f->is_made = true;
  setcontext(&context);
}

static __attribute__((noinline)) void resume(unsigned number) {
  cluster.current = number;
  the_machine.thread.x = number % cluster.launch->threads;
  the_machine.group.x = cluster.first_group + own_rank();
  the_machine.shared = shared_array_of(own_rank());
  if (__builtin_setjmp(scheduler.resume)) return;
  if (!fibres[number].is_made) start(&fibres[number]);
  jump_to(&fibres[number]);
}

// Each warp goes as far as it can before the next moves, so a missing barrier shows.
static void run_cluster(const grid_launch *l) {
  const unsigned count = cluster.running = l->threads * l->cluster;
  for (unsigned rank = 0; rank < l->cluster; rank++) {
    cluster.groups[rank].running = l->threads;
    spoil_shared(rank);
  }
  for (unsigned t = 0; t < count; t++) fibres[t].is_running = true;
  while (cluster.running) {
    const long before_all = cluster.events;
    for (unsigned first = 0; first < count; first += WARP)
      for (long before = -1; before != cluster.events;) {
        before = cluster.events;
        for (unsigned t = first; t < first + WARP && t < count; t++)
          if (fibres[t].is_running) resume(t);
      }
    if (cluster.events == before_all) misuse("a kernel's threads wait for each other for ever");
  }
}

void run_grid(const grid_launch *l, void **parameters) {
  cluster.launch = l;
  cluster.parameters = parameters;
  cluster.static_window = NULL;
  the_machine = (machine){.group_size = {l->threads, 1, 1}, l->grid, meet, execute, shared_address};
  extent *g = &the_machine.group;
  for (g->z = 0; g->z < l->grid.z; g->z++)
    for (g->y = 0; g->y < l->grid.y; g->y++)
      for (cluster.first_group = 0; cluster.first_group < l->grid.x;
           cluster.first_group += l->cluster)
        run_cluster(l);
}
