// Prints "ISA GFLOP/s" for each instruction set that this CPU has, widest first: the best FP32
// multiply-add rate over some short bursts, with one thread on each CPU of the affinity mask.
//
//   fma_peak BURSTS [ISA]
#define _GNU_SOURCE  // NOLINT: the C library's own switch, for CPU affinity.
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// Enough independent sums to hide the latency, and few enough to stay in registers.
#if defined(__x86_64__)
enum { SUMS = 12 };
#else
enum { SUMS = 24 };
#endif
enum { STEPS = 10000 };
static const double burst_seconds = 0.01;

// Volatile, so that the compiler can neither fold the arithmetic nor drop it.
static volatile float operand = 0.5F;
static _Thread_local volatile float sink;

#if defined(__aarch64__)
// Arm's multiply-add overwrites its addend, so any other form would need a copy beside each.
#include <arm_neon.h>
#define MULTIPLY_ADD(sum, scale, shift) vfmaq_f32(sum, scale, shift)
#else
#define MULTIPLY_ADD(sum, scale, shift) ((sum) * (scale) + (shift))
#endif

// Defines a function that does STEPS rounds of multiply-adds and returns its operation count.
#define DEFINE_KERNEL(name, lanes)                                                      \
  static double name(void) {                                                            \
    typedef float vector __attribute__((vector_size((lanes) * sizeof(float))));         \
    vector scale = (vector){0} + operand, shift = scale + operand, sums[SUMS];          \
    _Pragma("GCC unroll 32") for (int i = 0; i < SUMS; i++) sums[i] = scale + (float)i; \
    for (int step = 0; step < STEPS; step++) {                                          \
      _Pragma("GCC unroll 32") for (int i = 0; i < SUMS; i++) {                         \
        sums[i] = MULTIPLY_ADD(sums[i], scale, shift);                                  \
      }                                                                                 \
    }                                                                                   \
    _Pragma("GCC unroll 32") for (int i = 0; i < SUMS; i++) shift += sums[i];           \
    for (int lane = 0; lane < (lanes); lane++) sink = shift[lane];                      \
    return 2.0 * (lanes)*SUMS * STEPS;                                                  \
  }

#if defined(__x86_64__)
__attribute__((target("avx512f"))) DEFINE_KERNEL(kernel_avx512, 16);
__attribute__((target("avx2,fma"))) DEFINE_KERNEL(kernel_avx2, 8);
#endif
DEFINE_KERNEL(kernel_four_lanes, 4);

typedef double kernel_fn(void);

typedef struct {
  pthread_t thread;
  kernel_fn *kernel;
  pthread_barrier_t *ready;
  double start, end, operations;
} job;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void *run_job(void *argument) {
  job *j = argument;
  pthread_barrier_wait(j->ready);
  double start = now(), operations = 0;
  while (now() < start + burst_seconds) operations += j->kernel();
  j->start = start;
  j->end = now();
  j->operations = operations;
  return NULL;
}

static void start_job(job *j, int cpu) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) ||
      pthread_attr_setaffinity_np(&attributes, sizeof only, &only) ||
      pthread_create(&j->thread, &attributes, run_job, j)) {
    fprintf(stderr, "fma_peak: cannot start a thread on CPU %d\n", cpu);
    exit(1);
  }
  pthread_attr_destroy(&attributes);
}

static double burst_gflops(kernel_fn *kernel, const cpu_set_t *cpus) {
  static job jobs[CPU_SETSIZE];
  int count = 0;
  pthread_barrier_t ready;
  pthread_barrier_init(&ready, NULL, (unsigned)CPU_COUNT(cpus));
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, cpus)) continue;
    jobs[count] = (job){.kernel = kernel, .ready = &ready};
    start_job(&jobs[count++], cpu);
  }
  double start = INFINITY, end = 0, operations = 0;
  for (int i = 0; i < count; i++) {
    pthread_join(jobs[i].thread, NULL);
    if (jobs[i].start < start) start = jobs[i].start;
    if (jobs[i].end > end) end = jobs[i].end;
    operations += jobs[i].operations;
  }
  pthread_barrier_destroy(&ready);
  return operations / (end - start) * 1e-9;
}

int main(int argc, char **argv) {
  const struct {
    const char *name;
    bool available;
    kernel_fn *kernel;
  } isas[] = {
#if defined(__x86_64__)
    {"avx512", __builtin_cpu_supports("avx512f"), kernel_avx512},
    {"avx2", __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"), kernel_avx2},
#elif defined(__aarch64__)
    {"neon", true, kernel_four_lanes},
#endif
    {"portable", true, kernel_four_lanes},
  };
  long bursts = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
  if (bursts < 1) {
    fputs("usage: fma_peak BURSTS [ISA]\n", stderr);
    return 2;
  }
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus)) {
    perror("fma_peak: sched_getaffinity");
    return 1;
  }
  for (size_t i = 0; i < sizeof isas / sizeof *isas; i++) {
    if (!isas[i].available || (argc > 2 && strcmp(argv[2], isas[i].name) != 0)) continue;
    double best = 0;
    for (long burst = 0; burst < bursts; burst++) {
      double rate = burst_gflops(isas[i].kernel, &cpus);
      if (rate > best) best = rate;
    }
    printf("%s %.3f\n", isas[i].name, best);
  }
  return 0;
}
