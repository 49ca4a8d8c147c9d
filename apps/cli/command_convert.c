// Converting needs PyTorch, so the command line is checked here and then handed to Python.
#include "commands.h"
#include "python/package.h"

static outcome convert(const arguments *args) {
  static const package_command half = {"convert", "ingot._convert_command", "torch"};
  return become_package(&half, args->operands, 1, args);
}

static const flag_group convert_flags = {
    "Options",
    (const flag[]){
        {"output", "PATH",
         "the engine to write, or standard ONNX if the name ends in .onnx (default: FILE's name "
         "with .ingot, in the working directory)",
         'o'},
        {"input-shapes", "NAME:[1,3,640,640]",
         "each input in order, with commas between. A word in place of a length makes that axis "
         "variable, and :int64 after the shape sets the type (default: float32). A torch.export "
         "file knows its own"},
        {"trust-pickle", NULL, "open a pickled checkpoint, which can run any code"},
        {"tolerance", "E",
         "how far a result may be from PyTorch's, as a share of the largest (default: 0.001)"},
        {"json", NULL, "print the result as JSON"},
        {0},
    }};

const command convert_command = {
    .name = "convert",
    .summary = "Make an engine of a PyTorch file",
    .usage = "ingot convert FILE [--input-shapes NAME:[1,3,640,640]] [-o ENGINE.ingot] [OPTIONS]",
    .details =
        "Converts a TorchScript file, a torch.export file or a pickled module, and checks the "
        "result\n"
        "against PyTorch's. For a TensorFlow, Keras or Paddle file, it names the command to run.\n"
        "It needs the Python package, with its extra 'torch'.\n\n"
        "  ingot convert yolov5s.torchscript --input-shapes images:[1,3,640,640]\n"
        "  ingot convert bert.pt --input-shapes ids:[batch,length=128]:int64 -o bert.onnx",
    .groups = {&convert_flags},
    .needed_operand = "FILE",
    .run = convert,
};
