#include "base/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cores.h"
#include "base/numbers.h"

// A worker spins this long before it sleeps: between the steps of a run, and after a run.
static const double busy_spin_seconds = 2e-3, idle_spin_seconds = 3e-4;

// The leader moves a worker to POSTED, and back to IDLE if the work ran out before it came; so a
// run never waits for a worker that is asleep or has no core.
enum { IDLE, POSTED, RUNNING, ASLEEP };

// Its owner takes tasks from the front, so it can prefetch for the next; the others from the back.
typedef struct {
  _Alignas(CACHE_LINE) _Atomic int64_t left;
  _Atomic int64_t end;
  int64_t first;
} share;

typedef struct {
  task_fn *task;
  void *job;
  int members;
  share *shares[MAX_THREADS];
} assignment;

typedef struct worker {
  _Alignas(CACHE_LINE) atomic_int state;
  int member;
  const assignment *work;
  share own;
  _Alignas(CACHE_LINE) atomic_bool borrowed;
} worker;

static struct {
  pthread_mutex_t lock;
  int demand;
  atomic_int wanted, started, cores, teams;
  worker workers[MAX_THREADS - 1];
} pool = {PTHREAD_MUTEX_INITIALIZER};

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static bool claim_task(share *s) {
  return atomic_load_explicit(&s->left, memory_order_relaxed) > 0 &&
         atomic_fetch_sub_explicit(&s->left, 1, memory_order_relaxed) > 0;
}

static void take_part(const assignment *work, int member) {
  // Looking at a share costs a cache miss, so only the leader looks at all of them.
  enum { NEIGHBOURS = 8 };
  share *own = work->shares[member];
  for (int64_t task = own->first; claim_task(own); task++) work->task(work->job, task, member);
  for (int i = 1; i < work->members && (i < NEIGHBOURS || member == 0); i++) {
    share *s = work->shares[(member + i) % work->members];
    while (claim_task(s))
      work->task(work->job, atomic_fetch_sub_explicit(&s->end, 1, memory_order_relaxed) - 1,
                 member);
  }
}

static bool change_state(worker *w, int from, int to) {
  return atomic_compare_exchange_strong(&w->state, &from, to);
}

static void await_work(worker *w) {
  double since = 0;
  for (unsigned spins = 1; atomic_load(&w->state) != POSTED || !change_state(w, POSTED, RUNNING);
       spins++) {
    relax();
    if (spins % 256) continue;
    double now = monotonic_seconds();
    if (since == 0) since = now;
    if (now - since < (atomic_load(&w->borrowed) ? busy_spin_seconds : idle_spin_seconds)) {
      sched_yield();  // In case the leader is waiting for this core.
    } else if (change_state(w, IDLE, ASLEEP)) {
      while (atomic_load(&w->state) == ASLEEP)
        syscall(SYS_futex, &w->state, FUTEX_WAIT_PRIVATE, ASLEEP, NULL, NULL, 0);
      since = 0;
    }
  }
}

static void *worker_main(void *self) {
  worker *w = self;
  for (;;) {
    await_work(w);
    take_part(w->work, w->member);
    atomic_store_explicit(&w->state, IDLE, memory_order_release);
  }
  return NULL;
}

static void lock_pool(void) { pthread_mutex_lock(&pool.lock); }
static void unlock_pool(void) { pthread_mutex_unlock(&pool.lock); }

// A child of fork() has no workers; its first run starts them again.
static void forget_workers(void) {
  atomic_store(&pool.started, 0);
  atomic_store(&pool.teams, 0);
  unlock_pool();
}

static void watch_forks(void) { pthread_atfork(lock_pool, unlock_pool, forget_workers); }

static void start_workers(void) {
  sigset_t all, previous;  // Signals are for the program's own threads.
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  lock_pool();
  while (pool.started < pool.wanted) {
    worker *w = &pool.workers[pool.started];
    atomic_store(&w->state, IDLE);
    atomic_store(&w->borrowed, false);
    pthread_t thread;
    if (pthread_create(&thread, NULL, worker_main, w)) {
      pool.wanted = pool.started;  // Runs go on with the workers there are.
      break;
    }
    pthread_setname_np(thread, "ingot-worker");
    pthread_detach(thread);
    pool.started++;
  }
  unlock_pool();
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void pool_join(int threads) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (threads == 1) return;
  pthread_once(&once, watch_forks);
  pool.cores = available_cores();
  int64_t limit = min_i64(max_i64(pool.cores, threads), MAX_THREADS) - 1;
  lock_pool();
  pool.demand += threads - 1;
  pool.wanted = (int)max_i64(pool.wanted, min_i64(pool.demand, limit));
  unlock_pool();
  start_workers();
}

void pool_leave(int threads) {
  if (threads == 1) return;
  lock_pool();
  pool.demand -= threads - 1;
  unlock_pool();
}

static void shrink_team(team *t, int size) {
  for (; t->size > size; t->size--) atomic_store(&t->helpers[t->size - 2]->borrowed, false);
}

// Leaders need cores too. With more threads than cores, each step would wait for one that has none.
static void take_share(team *t) {
  int count = pool.started;
  t->rivals = (int)max_i64(pool.teams, 1);
  t->share = (int)clamp_i64(max_i64(pool.cores, count + 1) / t->rivals, 1, t->most);
  shrink_team(t, t->share);
  for (int i = 0; i < count && t->size < t->share; i++) {
    worker *w = &pool.workers[i];
    if (!atomic_load_explicit(&w->borrowed, memory_order_relaxed) &&
        !atomic_exchange(&w->borrowed, true))
      t->helpers[t->size++ - 1] = w;
  }
}

void team_gather(team *t, int threads) {
  t->size = 1;
  t->most = threads;
  if (threads == 1) return;
  if (pool.started < pool.wanted) start_workers();
  pool.teams++;
  take_share(t);
}

void team_release(team *t) {
  shrink_team(t, 1);
  if (t->most > 1) pool.teams--;
  t->most = 1;
}

static void follow_rivals(team *t) {
  if (t->most > 1 &&
      (t->size < t->share || atomic_load_explicit(&pool.teams, memory_order_relaxed) != t->rivals))
    take_share(t);
}

static void run_members(team *t, task_fn *task, void *job, int64_t count) {
  int members = (int)min_i64(t->size, count);
  if (members <= 1) {
    for (int64_t i = 0; i < count; i++) task(job, i, 0);
    return;
  }
  share own;
  assignment work;  // Not cleared: most of it is never used.
  work.task = task;
  work.job = job;
  work.members = members;
  for (int m = 0; m < members; m++) {
    share *s = work.shares[m] = m ? &t->helpers[m - 1]->own : &own;
    const int64_t end = share_start(count, members, m + 1);
    s->first = share_start(count, members, m);
    atomic_store_explicit(&s->end, end, memory_order_relaxed);
    atomic_store_explicit(&s->left, end - s->first, memory_order_relaxed);
  }
  for (int m = 1; m < members; m++) {
    worker *w = t->helpers[m - 1];
    w->member = m;
    w->work = &work;
    if (atomic_exchange(&w->state, POSTED) == ASLEEP)
      syscall(SYS_futex, &w->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
  }
  take_part(&work, 0);
  for (int m = 1; m < members; m++) {
    worker *w = t->helpers[m - 1];
    if (change_state(w, POSTED, IDLE)) continue;
    for (unsigned spins = 1; atomic_load(&w->state) == RUNNING; spins++)
      if (spins % 1024)
        relax();
      else
        sched_yield();
  }
}

void team_run(team *t, task_fn *task, void *job, int64_t count) {
  run_members(t, task, job, count);
  follow_rivals(t);
}
