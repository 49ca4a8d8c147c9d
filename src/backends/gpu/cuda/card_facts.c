#include "backends/gpu/cuda/card_facts.h"

#include <stdio.h>
#include <string.h>

#include "backends/gpu/cuda/api.h"
#include "base/numbers.h"

enum { NVIDIA_PCI_VENDOR = 0x10de };

// Zero if the device does not say.
static int attribute(int id, unsigned what) {
  int number = 0;
  return cu.DeviceGetAttribute(&number, what, id) ? 0 : number;
}

// As nvidia-smi writes it.
static void write_uuid(int id, char *text) {
  cu_uuid uuid;
  if (cu.DeviceGetUuid(&uuid, id)) return;
  text += snprintf(text, 5, "GPU-");
  for (int i = 0; i < 16; i++)
    text += snprintf(text, 4, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
                     (unsigned char)uuid.bytes[i]);
}

static void write_precisions(device_facts *f) {
  // The last row that a card reaches counts. 6.1 has FP16 only at a sixty-fourth of FP32's rate.
  static const struct {
    int capability;
    const char *all, *tensor_cores;
  } generations[] = {{0, "fp32", ""},
                     {53, "fp32 fp16", ""},
                     {61, "fp32 int8", ""},
                     {62, "fp32 fp16", ""},
                     {70, "fp32 fp16 int8", "fp16"},
                     {72, "fp32 fp16 int8", "fp16 int8"},
                     {80, "fp32 tf32 fp16 bf16 int8", "tf32 fp16 bf16 int8"}};
  size_t row = COUNT_OF(generations) - 1;
  while (generations[row].capability > f->compute_capability) row--;
  snprintf(f->precisions, sizeof f->precisions, "%s", generations[row].all);
  if (strstr(f->name, "GTX 16")) return;  // Turing without tensor cores.
  snprintf(f->tensor_core_precisions, sizeof f->tensor_core_precisions, "%s",
           generations[row].tensor_cores);
}

ingot_status cuda_describe_card(int id, device_facts *f) {
  size_t memory = 0;
  PASS(cuda_status(cu.DeviceTotalMem(&memory, id), "describing a card"));
  *f = (device_facts){
      .is_accelerator = true,
      .shares_host_memory = attribute(id, CUDA_DEVICE_ATTRIBUTE_INTEGRATED) != 0,
      .memory_bytes = memory,
      .largest_buffer_bytes = memory,
      .compute_units = attribute(id, CUDA_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .largest_group = attribute(id, CUDA_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      .compute_capability = 10 * attribute(id, CUDA_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                            attribute(id, CUDA_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .records_branches = cu.StreamGetCaptureInfo && cu.StreamUpdateCaptureDependencies,
      .warp_size = attribute(id, CUDA_DEVICE_ATTRIBUTE_WARP_SIZE),
      .alignment_bytes = BUFFER_ALIGNMENT,
      .pci_vendor = NVIDIA_PCI_VENDOR,
      .largest_shared_bytes =
          (size_t)attribute(id, CUDA_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  PASS(cuda_status(cu.DeviceGetName(f->name, sizeof f->name - 1, id), "describing a card"));
  write_uuid(id, f->uuid);
  write_precisions(f);
  snprintf(f->pci_address, sizeof f->pci_address, "%04x:%02x:%02x.0",
           (uint16_t)attribute(id, CUDA_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID),
           (uint8_t)attribute(id, CUDA_DEVICE_ATTRIBUTE_PCI_BUS_ID),
           (uint8_t)attribute(id, CUDA_DEVICE_ATTRIBUTE_PCI_DEVICE_ID));
  return INGOT_OK;
}
