// A cuBLASLt that checks the documented rules and computes from its descriptors.
#include "backends/gpu/cuda/tensor/cublaslt_api.h"
#include "stand_in_libraries.h"

#define DECLARE(name, result, ...) result cublasLt##name(__VA_ARGS__);
CUBLASLT_FUNCTIONS(DECLARE)
size_t cublasLtGetVersion(void);
size_t cublasLtGetCudartVersion(void);

enum { INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15, WORKSPACE_BYTES = 1 << 20 };

atomic_int stand_in_runs, stand_in_handles;  // For the tests to read.

struct lt_opaque {
  int32_t transposes_a;
  uint32_t epilogue, alignments[4];
  const void *bias;
  uint64_t workspace;
  number_kind kind;
  int64_t rows, columns, pitch;  // Down columns.
};

size_t cublasLtGetVersion(void) { return 120800; }
size_t cublasLtGetCudartVersion(void) { return version_from("STAND_IN_CUBLASLT_CUDA", 12000); }
const char *cublasLtGetStatusString(unsigned status) {
  return status == NOT_SUPPORTED ? "the requested functionality is not supported" : "an error";
}

static unsigned create(struct lt_opaque **made, struct lt_opaque contents) {
  if (!(*made = malloc(sizeof contents))) return LT_STATUS_ALLOC_FAILED;
  **made = contents;
  return 0;
}

static unsigned destroy(void *made) {
  free(made);
  return made ? 0 : INVALID_VALUE;
}

unsigned cublasLtCreate(lt_handle *handle) {
  stand_in_handles++;
  return (*handle = malloc(1)) ? 0 : LT_STATUS_ALLOC_FAILED;
}
unsigned cublasLtMatmulDescDestroy(lt_product made) { return destroy(made); }
unsigned cublasLtMatrixLayoutDestroy(lt_layout made) { return destroy(made); }
unsigned cublasLtMatmulPreferenceDestroy(lt_preference made) { return destroy(made); }

unsigned cublasLtMatmulDescCreate(lt_product *made, unsigned compute, unsigned scale) {
  if ((compute != LT_COMPUTE_32F && compute != LT_COMPUTE_32F_FAST_TF32) || scale != LT_R_32F)
    return INVALID_VALUE;
  return create(made, (struct lt_opaque){.epilogue = LT_EPILOGUE_DEFAULT});
}

unsigned cublasLtMatrixLayoutCreate(lt_layout *made, unsigned type, uint64_t rows, uint64_t columns,
                                    int64_t pitch) {
  if (pitch < (int64_t)rows) return INVALID_VALUE;
  return create(made, (struct lt_opaque){.kind = type == LT_R_32F   ? SINGLE
                                                 : type == LT_R_16F ? HALF
                                                                    : BFLOAT,
                                         (int64_t)rows,
                                         (int64_t)columns,
                                         pitch});
}

unsigned cublasLtMatmulPreferenceCreate(lt_preference *made) {
  return create(made, (struct lt_opaque){.alignments = {256, 256, 256, 256}});
}

static unsigned set(void *field, size_t size, const void *from, size_t given) {
  if (size != given) return INVALID_VALUE;
  memcpy(field, from, size);
  return 0;
}

unsigned cublasLtMatmulDescSetAttribute(lt_product p, unsigned name, const void *from,
                                        size_t size) {
  if (name == LT_MATMUL_DESC_TRANSA) return set(&p->transposes_a, 4, from, size);
  if (name == LT_MATMUL_DESC_EPILOGUE) return set(&p->epilogue, 4, from, size);
  return name == LT_MATMUL_DESC_BIAS_POINTER ? set((void *)&p->bias, 8, from, size) : INVALID_VALUE;
}

unsigned cublasLtMatmulPreferenceSetAttribute(lt_preference p, unsigned name, const void *from,
                                              size_t size) {
  if (name == LT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return set(&p->workspace, 8, from, size);
  if (name == LT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return set(&(uint32_t){0}, 4, from, size);
  const unsigned which = name - LT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  return which < 4 ? set(&p->alignments[which], 4, from, size) : INVALID_VALUE;
}

static unsigned check(lt_product p, lt_layout a, lt_layout b, lt_layout c, lt_layout d) {
  const uint32_t function = p->epilogue & ~(uint32_t)LT_EPILOGUE_BIAS;
  if (p->epilogue != LT_EPILOGUE_DEFAULT && p->epilogue != LT_EPILOGUE_BIAS &&
      function != LT_EPILOGUE_RELU && function != LT_EPILOGUE_GELU)
    return INVALID_VALUE;
  if ((p->transposes_a ? a->columns : a->rows) != d->rows ||
      (p->transposes_a ? a->rows : a->columns) != b->rows || b->columns != d->columns ||
      c->rows != d->rows || c->columns != d->columns ||
      (p->epilogue & LT_EPILOGUE_BIAS && !p->bias))
    return INVALID_VALUE;
  return a->kind == b->kind && c->kind == d->kind && (d->kind == a->kind || d->kind == SINGLE)
             ? 0
             : NOT_SUPPORTED;
}

// Two algorithms, of which the second needs a workspace. Each remembers the promised alignments.
unsigned cublasLtMatmulAlgoGetHeuristic(lt_handle handle, lt_product p, lt_layout a, lt_layout b,
                                        lt_layout c, lt_layout d, lt_preference wishes, int wanted,
                                        lt_choice *choices, int *count) {
  if (is_refused("cublaslt-plan")) return NOT_SUPPORTED;
  for (*count = 0; *count < wanted && *count < 1 + (wishes->workspace >= WORKSPACE_BYTES);
       ++*count) {
    const uint32_t *promised = wishes->alignments;
    const size_t bytes = (size_t)*count * WORKSPACE_BYTES;
    choices[*count] =
        (lt_choice){{{promised[0], promised[1], promised[2], promised[3], bytes}}, bytes};
  }
  return handle ? check(p, a, b, c, d) : INVALID_VALUE;
}

typedef struct {
  struct lt_opaque product, layouts[4];
  const void *data[4];
  float alpha, beta;
  void *workspace;
  size_t workspace_bytes;
} job;

static double element(const job *j, int matrix, int64_t row, int64_t column) {
  return read_number(j->data[matrix], j->layouts[matrix].kind,
                     row + column * j->layouts[matrix].pitch);
}

static void compute(void *copy) {
  const job *j = copy;
  const struct lt_opaque *p = &j->product, *d = &j->layouts[3];
  if (j->workspace_bytes) memset(j->workspace, 0xff, j->workspace_bytes);
  for (int64_t column = 0; column < d->columns; column++) {
    for (int64_t row = 0; row < d->rows; row++) {
      double x = 0;
      for (int64_t k = 0; k < j->layouts[1].rows; k++)
        x += (p->transposes_a ? element(j, 0, k, row) : element(j, 0, row, k)) *
             element(j, 1, k, column);
      x = j->alpha * x + (j->beta ? j->beta * element(j, 2, row, column) : 0);
      if (p->epilogue & LT_EPILOGUE_BIAS) x += read_number(p->bias, d->kind, row);
      if (p->epilogue & LT_EPILOGUE_RELU) x = fmax(x, 0);
      if (p->epilogue & LT_EPILOGUE_GELU) x = gelu_by_tanh(x);
      write_number((void *)j->data[3], d->kind, row + column * d->pitch, x);
    }
  }
  stand_in_runs++;
}

unsigned cublasLtMatmul(lt_handle handle, lt_product p, const void *alpha, const void *a_data,
                        lt_layout a, const void *b_data, lt_layout b, const void *beta,
                        const void *c_data, lt_layout c, void *d_data, lt_layout d,
                        const lt_algorithm *algorithm, void *workspace, size_t workspace_bytes,
                        struct CUstream_st *stream) {
  const job j = {*p,
                 {*a, *b, *c, *d},
                 {a_data, b_data, c_data, d_data},
                 *(const float *)alpha,
                 *(const float *)beta,
                 workspace,
                 algorithm->data[4]};
  const unsigned refusal = check(p, a, b, c, d);
  if (refusal) return refusal;
  for (int i = 0; i < 4; i++)
    if (((uintptr_t)j.data[i] | (size_t)j.layouts[i].pitch * number_size(j.layouts[i].kind)) %
        algorithm->data[i])
      return NOT_SUPPORTED;
  if (!handle || workspace_bytes < j.workspace_bytes || (workspace_bytes && !workspace) ||
      (uintptr_t)workspace % 256)
    return INVALID_VALUE;
  return !is_refused("cublaslt-run") && enqueue(stream, compute, &j, sizeof j) ? 0
                                                                               : EXECUTION_FAILED;
}
