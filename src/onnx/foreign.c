#include <string.h>

#include "onnx/onnx.h"

#define SIGNATURE(offset, text) offset, text, sizeof(text) - 1

static const struct {
  size_t offset;
  const char *signature;
  size_t length;
  const char *what, *fix;
} kinds[] = {
    {SIGNATURE(0, "version https://git-lfs"), "a Git LFS pointer",
     "run `git lfs pull` to fetch the model itself"},
    {SIGNATURE(0, "PK\3\4"), "a zip archive, such as a PyTorch or Keras checkpoint",
     "export it with torch.onnx.export or tf2onnx, or unpack the ONNX file in it"},
    {SIGNATURE(0, "\x80\x02"), "a Python pickle", "export the model with torch.onnx.export"},
    {SIGNATURE(0, "\x80\x03"), "a Python pickle", "export the model with torch.onnx.export"},
    {SIGNATURE(0, "\x80\x04"), "a Python pickle", "export the model with torch.onnx.export"},
    {SIGNATURE(0, "\x80\x05"), "a Python pickle", "export the model with torch.onnx.export"},
    {SIGNATURE(0, "\x89HDF"), "a Keras HDF5 file", "convert it with tf2onnx"},
    {SIGNATURE(4, "TFL3"), "a TensorFlow Lite file", "convert it with tf2onnx --tflite"},
    {SIGNATURE(4, "ORTM"), "in ONNX Runtime's own .ort format", "use the ONNX file it came from"},
    {SIGNATURE(0, "ptrt"), "a TensorRT engine", "use the ONNX file it was built from"},
    {SIGNATURE(0, "ftrt"), "a TensorRT engine", "use the ONNX file it was built from"},
    {SIGNATURE(0, "IMOD"), "an Ascend .om file", "use the ONNX file it was built from"},
    {SIGNATURE(0, "GGUF"), "a GGUF file", "use an ONNX export of the model"},
    {SIGNATURE(5, "\0\0\0{\""), "a safetensors file, which has weights but no graph",
     "export the model to ONNX"},
    {SIGNATURE(0, "\x1f\x8b"), "compressed with gzip", "unpack it first"},
    {SIGNATURE(0, "<"), "a web page or XML",
     "if it was downloaded, fetch the raw file instead of the page that shows it"},
    {SIGNATURE(0, "\xff\xd8\xff"), "a JPEG picture", "give the model first, then the pictures"},
    {SIGNATURE(0, "\x89PNG"), "a PNG picture", "give the model first, then the pictures"},
    {SIGNATURE(0, "\x93NUMPY"), "a NumPy array", "give the model first, then its inputs"},
};

ingot_status onnx_refuse_foreign(const uint8_t *bytes, size_t size) {
  if (!size) return fail(INGOT_INVALID_MODEL, "the file is empty; copy or download it again");
  for (size_t i = 0; i < COUNT_OF(kinds); i++)
    if (size >= kinds[i].offset + kinds[i].length &&
        !memcmp(bytes + kinds[i].offset, kinds[i].signature, kinds[i].length))
      return fail(INGOT_INVALID_MODEL, "this is %s, not an ONNX model; %s", kinds[i].what,
                  kinds[i].fix);
  return INGOT_OK;
}
