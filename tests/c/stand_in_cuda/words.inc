// CUDA C++'s built-in words, for g++. The stand-in for NVRTC puts this before each kernel.
#include "machine.h"

static machine *the_machine;
#define threadIdx (the_machine->thread)
#define blockIdx (the_machine->group)
#define blockDim (the_machine->group_size)
#define gridDim (the_machine->grid_size)

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__ static  // But for a cluster, which has no such arrays, one group runs at a time.
#define __align__(bytes) __attribute__((aligned(bytes)))

#define VECTORS(name, type)                                                      \
  struct __align__(2 * sizeof(type)) name##2 { type x, y; };                     \
  struct __align__(4 * sizeof(type)) name##4 { type x, y, z, w; };               \
  static inline name##2 make_##name##2(type x, type y) { return {x, y}; }        \
  static inline name##4 make_##name##4(type x, type y, type z, type w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(int, int) VECTORS(uint, unsigned) VECTORS(ushort, unsigned short)

// Not at file scope, where g++ would hold them against the C library's.
namespace cuda_math {
#define UNARY(name)                                                  \
  static inline float name(float x) { return __builtin_##name##f(x); } \
  static inline float name##f(float x) { return __builtin_##name##f(x); }
#define BINARY(name)                                                               \
  static inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  static inline float name##f(float x, float y) { return __builtin_##name##f(x, y); }
UNARY(fabs) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(sqrt)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh)
UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(erf) UNARY(erfc) UNARY(floor) UNARY(ceil)
UNARY(trunc) UNARY(rint) UNARY(round)
BINARY(pow) BINARY(fmod) BINARY(copysign) BINARY(fmin) BINARY(fmax) BINARY(atan2)
static inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
static inline float rsqrt(float x) { return 1 / sqrt(x); }
static inline float __fmul_rn(float x, float y) {
  volatile float product = x * y;
  return product;
}
static inline bool isnan(float x) { return __builtin_isnan(x); }
static inline bool isinf(float x) { return __builtin_isinf(x); }
static inline bool isfinite(float x) { return __builtin_isfinite(x); }
template <class T> T abs(T x) { return x < 0 ? -x : x; }
template <class A, class B> auto min(A a, B b) -> decltype(a + b) { return a < b || b != b ? a : b; }
template <class A, class B> auto max(A a, B b) -> decltype(a + b) { return a > b || b != b ? a : b; }
}
using namespace cuda_math;

static inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  unsigned picked = 0;
  for (int i = 0; i < 4; i++)
    picked |= (((unsigned long)high << 32 | low) >> 8 * (choices >> 4 * i & 7) & 255) << 8 * i;
  return picked;
}

static inline long clock64() {
  static long now;
  return now += 100000;
}

template <class T> T atomicCAS(T *p, T expected, T x) {
  T old = *p;
  if (old == expected) *p = x;
  return old;
}

static inline void __syncthreads() { the_machine->meet(0); }
static inline void __syncwarp(unsigned mask = ~0u) { the_machine->meet(mask); }
template <class T> T __shfl_sync(unsigned mask, T x, int lane, int width = 32) {
  static T offered[1024];
  offered[threadIdx.x] = x;
  __syncwarp(mask);
  T taken = offered[threadIdx.x / width * width + lane % width];
  __syncwarp(mask);
  return taken;
}
template <class T> T __shfl_xor_sync(unsigned mask, T x, int bits, int width = 32) {
  return __shfl_sync(mask, x, threadIdx.x % 32 ^ bits, width);
}

static inline bool __all_sync(unsigned mask, bool x) {
  for (int gap = 16; gap; gap /= 2) x &= __shfl_xor_sync(mask, x, gap);
  return x;
}

static inline unsigned long __cvta_generic_to_shared(const void *p) {
  return the_machine->shared_address(p);
}

// compiler.c makes a call of this from each `asm` statement.
#define asm INLINE_ASSEMBLY
template <class... Operand> void execute_ptx(const char *text, const Operand &...operands) {
  const void *const addresses[] = {&operands..., nullptr};
  the_machine->execute(text, addresses);
}

template <int... index> struct indices {};
template <class... Parameter, int... index>
void call_with(void (*run)(Parameter...), void **parameters, indices<index...>) {
  run(*(Parameter *)parameters[index]...);
}
template <auto run, class... Parameter> host_kernel describe_kernel(void (*)(Parameter...)) {
  auto call = [](void **parameters) {
    call_with(run, parameters, indices<__integer_pack(sizeof...(Parameter))...>());
  };
  return {&the_machine, call, sizeof...(Parameter), {sizeof(Parameter)...}};
}
#define EXPORT_KERNEL host_kernel stand_in_kernel = describe_kernel<run>(run);
