// Matrix products and pointwise convolutions by cuBLASLt. It counts down columns, so it is given
// the transposed product: D[filters x rows] = A'[filters x channels] * B[channels x rows] + C.
#include <float.h>
#include <pthread.h>
#include <stdlib.h>

#include "backends/gpu/cuda/libraries.h"
#include "backends/gpu/cuda/tensor/cublaslt_api.h"
#include "backends/gpu/cuda/tensor/spare_handles.h"

static cublaslt_functions lt;
static const char *loaded_version;

typedef struct {
  lt_product product;
  lt_layout a, b, c, d;
  lt_choice choice;
  bool has_bias, has_residual;
} lt_plan;

static void load_library(void) {
#define LOCATE(name, ...) {"cublasLt" #name, offsetof(cublaslt_functions, name)},
  static const library_function functions[] = {CUBLASLT_FUNCTIONS(LOCATE)};
  loaded_version =
      load_or_warn(NVIDIA_CUBLASLT, functions, COUNT_OF(functions), &lt, "matrix products");
}

static const char *lt_version(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_library);
  return loaded_version;
}

static ingot_status lt_status(unsigned result, const char *function) {
  if (!result) return INGOT_OK;
  return fail(result == LT_STATUS_ALLOC_FAILED ? INGOT_OUT_OF_MEMORY : INGOT_UNSUPPORTED,
              "cublasLt%s %s gave '%s'; CUBLASLT_LOG_LEVEL=1 says more", function, loaded_version,
              lt.GetStatusString(result));
}
#define LT(function, ...) lt_status(lt.function(__VA_ARGS__), #function)

// Its bit of the epilogue; negative for an activation that it lacks.
static int epilogue_of(const library_product *p) {
  switch (p->activation) {
    case ACTIVATION_NONE: return 0;
    case ACTIVATION_CLAMP: return p->alpha == 0 && p->beta >= FLT_MAX ? LT_EPILOGUE_RELU : -1;
    case ACTIVATION_GELU_TANH: return LT_EPILOGUE_GELU;
    // It has only the tanh form, which is within 5e-4: half a step of a float16 from 1 on.
    case ACTIVATION_GELU: return p->y_dtype != INGOT_FLOAT32 ? LT_EPILOGUE_GELU : -1;
    default: return -1;
  }
}

static bool lt_takes(const library_product *p) {
  bool takes_residual = p->residual_dtype == p->y_dtype && (p->residual_first || !p->activation);
  return p->is_pointwise && p->groups == 1 && epilogue_of(p) >= 0 &&
         (p->x_dtype == p->y_dtype || p->y_dtype == INGOT_FLOAT32) &&
         (!p->residual_dtype || takes_residual);
}

static ingot_status create_handle(accelerator *a, device_queue *q, void **state) {
  lt_handle handle = spare_handle_take(a, &cublaslt_library);
  if (!handle) PASS(LT(Create, &handle));
  *state = handle;
  return INGOT_OK;
}

static void retire_handle(accelerator *a, void *state) {
  spare_handle_keep(a, &cublaslt_library, state);
}

static void lt_free_plan(void *made) {
  lt_plan *plan = made;
  const lt_layout layouts[] = {plan->a, plan->b, plan->c, plan->d};
  for (size_t i = 0; i < COUNT_OF(layouts); i++)
    if (layouts[i]) lt.MatrixLayoutDestroy(layouts[i]);
  if (plan->product) lt.MatmulDescDestroy(plan->product);
  free(plan);
}

static unsigned type_of(int32_t dtype) {
  return dtype == INGOT_FLOAT32 ? LT_R_32F : dtype == INGOT_FLOAT16 ? LT_R_16F : LT_R_16BF;
}

static ingot_status set_bias(lt_plan *plan, const void *bias) {
  if (!plan->has_bias) return INGOT_OK;
  return LT(MatmulDescSetAttribute, plan->product, LT_MATMUL_DESC_BIAS_POINTER, (const void *)&bias,
            sizeof bias);
}

static ingot_status describe(const library_product *p, lt_plan *plan) {
  const uint64_t rows = (uint64_t)(p->batch * p->output[0] * p->output[1] * p->output[2]);
  const uint64_t channels = (uint64_t)p->channels, filters = (uint64_t)p->filters;
  const uint32_t parts = (uint32_t)epilogue_of(p) | (p->has_bias ? LT_EPILOGUE_BIAS : 0);
  const uint32_t epilogue = parts ? parts : LT_EPILOGUE_DEFAULT;
  const int32_t transposed = LT_OP_T;
  plan->has_bias = p->has_bias;
  plan->has_residual = p->residual_dtype;
  PASS(LT(MatmulDescCreate, &plan->product,
          p->floats == FLOATS_TF32 ? LT_COMPUTE_32F_FAST_TF32 : LT_COMPUTE_32F, LT_R_32F));
  PASS(LT(MatmulDescSetAttribute, plan->product, LT_MATMUL_DESC_TRANSA, &transposed,
          sizeof transposed));
  PASS(LT(MatmulDescSetAttribute, plan->product, LT_MATMUL_DESC_EPILOGUE, &epilogue,
          sizeof epilogue));
  // The heuristics read only its alignment.
  PASS(set_bias(plan, (const void *)LIBRARY_ALIGNMENT));  // NOLINT(performance-no-int-to-ptr)
  PASS(LT(MatrixLayoutCreate, &plan->a, type_of(p->x_dtype), channels, filters, p->channels));
  PASS(LT(MatrixLayoutCreate, &plan->b, type_of(p->x_dtype), channels, rows, p->x_pitch));
  PASS(LT(MatrixLayoutCreate, &plan->c, type_of(p->y_dtype), filters, rows,
          plan->has_residual ? p->residual_pitch : p->y_pitch));
  return LT(MatrixLayoutCreate, &plan->d, type_of(p->y_dtype), filters, rows, p->y_pitch);
}

static ingot_status choose(lt_handle handle, lt_preference wishes, int candidate, lt_plan *plan) {
  const uint64_t workspace = MAX_WORKSPACE_BYTES;
  // Other schemes would add up the parts of a split sum in 16 bits.
  const uint32_t alignment = LIBRARY_ALIGNMENT, schemes = LT_REDUCTION_SCHEME_COMPUTE_TYPE;
  PASS(LT(MatmulPreferenceSetAttribute, wishes, LT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace,
          sizeof workspace));
  PASS(LT(MatmulPreferenceSetAttribute, wishes, LT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes,
          sizeof schemes));
  for (unsigned i = LT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES; i <= LT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES;
       i++)
    PASS(LT(MatmulPreferenceSetAttribute, wishes, i, &alignment, sizeof alignment));
  lt_choice choices[MAX_TACTICS] = {0};
  int count = 0;
  PASS(LT(MatmulAlgoGetHeuristic, handle, plan->product, plan->a, plan->b, plan->c, plan->d, wishes,
          MAX_TACTICS, choices, &count));
  // With fewer algorithms than tactics, the first ones serve again.
  for (int i = 0; i < count; i++) {
    plan->choice = choices[(candidate + i) % count];
    if (!plan->choice.state) return INGOT_OK;
  }
  return fail(INGOT_UNSUPPORTED, "cuBLASLt %s has no algorithm for it", loaded_version);
}

static ingot_status lt_make_plan(accelerator *a, void *handle, const library_product *p,
                                 void **made, size_t *workspace_bytes) {
  lt_plan *plan = calloc(1, sizeof *plan);
  NEED_MEMORY(plan);
  lt_preference wishes = NULL;
  ingot_status status = describe(p, plan);
  if (!status) status = LT(MatmulPreferenceCreate, &wishes);
  if (!status) status = choose(handle, wishes, p->candidate, plan);
  if (wishes) lt.MatmulPreferenceDestroy(wishes);
  if (status) {
    lt_free_plan(plan);
    return status;
  }
  *made = plan;
  *workspace_bytes = plan->choice.workspaceSize;
  return INGOT_OK;
}

static ingot_status lt_run(void *handle, void *made, void *const *pointers, void *stream) {
  lt_plan *plan = made;
  const float alpha = 1, beta = plan->has_residual;
  PASS(set_bias(plan, pointers[PRODUCT_BIAS]));
  return LT(Matmul, handle, plan->product, &alpha, pointers[PRODUCT_WEIGHTS], plan->a,
            pointers[PRODUCT_X], plan->b, &beta,
            pointers[plan->has_residual ? PRODUCT_RESIDUAL : PRODUCT_Y], plan->c,
            pointers[PRODUCT_Y], plan->d, &plan->choice.algo, pointers[PRODUCT_WORKSPACE],
            plan->choice.workspaceSize, stream);
}

const product_library cublaslt_library = {
    "cublaslt",   "cuBLASLt",   lt_version, lt_takes, {create_handle, retire_handle},
    lt_make_plan, lt_free_plan, lt_run};
