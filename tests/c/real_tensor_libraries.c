// Gives NVIDIA's own cuDNN, which needs no card for this, the operations of a product of each form,
// and asks which engines an H100 would have. It prints how many it accepted, or else the refusal.
#include <math.h>
#include <stdio.h>

#include "backends/gpu/cuda/tensor/cudnn_graph.h"

enum {
  DNN_BACKEND_DEVICEPROP_DESCRIPTOR = 38,
  DNN_ATTR_DEVICEPROP_JSON = 2702,
  DNN_ATTR_ENGINEHEUR_DEVICEPROP = 204
};

static const char h100[] =
    "{\"deviceVer\":900,\"multiProcessorCount\":132,\"warpSize\":32,\"maxSharedMemoryPerBlock\":"
    "49152,"
    "\"maxSharedMemoryPerBlockOptin\":232448,\"reservedSharedMemoryPerBlock\":1024,"
    "\"maxRegistersPerSM\":65536,"
    "\"maxCtasPerSM\":32,\"maxThreadsPerBlock\":1024,\"maxBlockSize\":[1024,1024,64],"
    "\"maxThreadsPerSM\":2048,"
    "\"regsPerBlock\":65536,\"totalGlobalMem\":85029158912,\"smClockRateKHz\":1980000,"
    "\"l2CacheSize\":52428800,"
    "\"maxGridSize\":[2147483647,65535,65535],\"memClockRateKHz\":2619000,\"pciDeviceId\":0,"
    "\"isTccDriver\":0,"
    "\"smCountOrigin\":0,\"oversizedSharedMemoryPerBlock\":0,\"memoryBusWidth\":5120,"
    "\"supportCoopLaunch\":1,\"cudaDeviceId\":0,\"driverVer\":13000,\"deviceName\":\"NVIDIA "
    "H100\"}";

static ingot_status describe(const library_product *p) {
  dnn_builder b = {0};
  dnn_descriptor operations[MAX_OPERATIONS];
  const int count = dnn_operations(&b, p, operations);
  dnn_descriptor whole = DESCRIBE(
      &b, OPERATIONGRAPH, SET_LIST(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, count, operations));
  dnn_descriptor card =
      DESCRIBE(&b, DEVICEPROP, SET_LIST(DEVICEPROP_JSON, CHAR, sizeof h100, h100));
  dnn_engine engines[MOST_ENGINES];
  dnn_list_engines(&b, whole, (dnn_setting)SET_PART(ENGINEHEUR_DEVICEPROP, card), p->floats,
                   engines);
  return dnn_finish(&b);
}

// With an argument, the result's height is wrong.
int main(int argc, char **argv) {
  if (!cudnn_library.version()) return 2;
  int accepted = 0;
  for (int form = 0; form < 4 * 2 * 2 * 3 * (ACTIVATION_KINDS + 1); form++) {
    const int floats = form % 4, is_deep = form / 4 % 2, residual = form / 16 % 3;
    const int dtype = (int[]){INGOT_FLOAT32, INGOT_FLOAT32, INGOT_FLOAT16, INGOT_BFLOAT16}[floats];
    const bool is_capped = form / 48 == ACTIVATION_KINDS;
    const int kind = is_capped ? ACTIVATION_CLAMP : form / 48;
    const library_product p = {.floats = floats,
                               dtype,
                               dtype,
                               residual ? dtype : 0,
                               form / 8 % 2,
                               residual == 1,
                               kind,
                               .alpha = kind == ACTIVATION_LEAKY ? 0.1F : 0,
                               is_capped ? 6 : INFINITY,
                               2 + is_deep,
                               2,
                               1 + form % 3 / 2,
                               32,
                               48,
                               {1 + 4 * is_deep, 15, 20},
                               {1 + 2 * is_deep, 7 + argc, 20},
                               {1 + 2 * is_deep, 3, 2},
                               {1, 2, 1},
                               {1, 1, 2},
                               {0, 1, 1},
                               {0, 1, 1},
                               64,
                               96,
                               residual == 1 || floats == FLOATS_FP32 ? 96 : 56};
    if (!cudnn_library.takes(&p)) continue;
    ingot_status refusal = describe(&p);
    if (refusal) {
      printf("form %d: %s\n", form, ingot_status_message(refusal));
      ingot_status_free(refusal);
      return 1;
    }
    accepted++;
  }
  printf("%d accepted\n", accepted);
}
