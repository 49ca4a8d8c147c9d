"""What the GPU benchmark times: each is a function that queues one run on PyTorch's current stream,
on inputs that are on the card already, and one that gives its output."""

import copy
import ctypes
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from libingot import Engine, _check, _dtype_code, library


@dataclass
class Contender:
    start: Callable[[], object]
    output: Callable[[], NDArray[Any]]
    finish: Callable[[], object] = lambda: None


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def as_array(tensor: Tensor) -> NDArray[Any]:
    array: NDArray[Any] = tensor.float().cpu().numpy()
    return array


def for_inference(module: Any, device: str, dtype: Any) -> Any:
    """A copy in channels-last order, with each BatchNorm folded into the convolution before it."""
    module = copy.deepcopy(module)
    for parent in list(module.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
        if getattr(parent, "fixed_grids", None):  # The detector's are no buffers.
            parent.fixed_grids = tuple(grid.to(device, dtype) for grid in parent.fixed_grids)
    return module.to(device, dtype).to(memory_format=torch.channels_last)


def torch_inputs(inputs: dict[str, Tensor], device: str, dtype: Any) -> list[Tensor]:
    return [
        x.to(device, dtype, memory_format=torch.channels_last) if x.ndim == 4 else x.to(device)
        for x in inputs.values()
    ]


def eager(run: Callable[[], Tensor]) -> Contender:
    for _ in range(3):
        run()
    return Contender(run, lambda: as_array(run()))


def graphed(run: Callable[[], Tensor]) -> Contender:
    stream = torch.cuda.current_stream()
    eager(run)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = run()
    # `run` holds the memory that the graph reads.
    return Contender(lambda: (graph.replay(), run), lambda: as_array(result))


def compiled(module: Any, inputs: list[Tensor]) -> Callable[[], Tensor]:
    optimized = torch.compile(module, dynamic=False)

    def run() -> Tensor:
        with importlib.import_module("torch._inductor.config").patch(freezing=True):
            return optimized(*inputs)

    run()
    return run


def keep_on_device(
    engine: Engine, context: Any, arrays: dict[str, NDArray[Any]], outputs: dict[str, NDArray[Any]]
) -> Callable[[], NDArray[Any]]:
    """Gives the context buffers for these inputs and for such an output, which the result reads."""
    lib, [(output_name, output)] = library(), outputs.items()

    def buffer_like(array: NDArray[Any]) -> ctypes.c_void_p:
        made = ctypes.c_void_p()
        _check(lib.ingot_buffer_create(engine._engine, array.nbytes, ctypes.byref(made)))
        return made

    for name, array in arrays.items():
        buffer, shape = buffer_like(array), (ctypes.c_int64 * array.ndim)(*array.shape)
        _check(
            lib.ingot_buffer_write(buffer, np.ascontiguousarray(array).ctypes.data, array.nbytes)
        )
        described = _dtype_code(array.dtype), array.ndim, shape
        _check(lib.ingot_context_set_input_buffer(context, name.encode(), *described, buffer))
    result = buffer_like(output)
    _check(lib.ingot_context_set_output_buffer(context, output_name.encode(), result))

    def read() -> NDArray[Any]:
        output.fill(np.nan)
        _check(lib.ingot_buffer_read(result, output.ctypes.data, output.nbytes))
        return output

    return read


def ingot(engine: Engine, inputs: dict[str, Tensor], device: str) -> Contender:
    """`device` is PyTorch's."""
    lib, context = library(), engine._context
    arrays = {name: x.numpy() for name, x in inputs.items()}
    read = keep_on_device(engine, context, arrays, engine.run(arrays))

    def start() -> None:
        if device == "cpu":
            _check(lib.ingot_context_start(context))
        else:
            stream = torch.cuda.current_stream().cuda_stream
            _check(lib.ingot_context_start_on_stream(context, stream))

    start()
    _check(lib.ingot_context_wait(context))
    _check(lib.ingot_context_warm_up(context))
    return Contender(start, read, lambda: _check(lib.ingot_context_wait(engine._context)))


def tensorrt(model: Path, inputs: dict[str, Tensor], like: Tensor) -> Contender:
    trt = importlib.import_module("tensorrt")
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network, config = builder.create_network(0), builder.create_builder_config()
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(model)):
        raise RuntimeError(str(parser.get_error(0)))
    config.set_flag(trt.BuilderFlag.FP16)
    runtime = trt.Runtime(logger)
    engine = runtime.deserialize_cuda_engine(builder.build_serialized_network(network, config))
    context = engine.create_execution_context()
    tensors = {name: x.to(like.device).contiguous() for name, x in inputs.items()}
    result = tensors[network.get_output(0).name] = torch.empty_like(like)
    kept = runtime, engine, tensors

    def run() -> Tensor:
        for name, tensor in kept[-1].items():
            context.set_tensor_address(name, tensor.data_ptr())
        context.execute_async_v3(torch.cuda.current_stream().cuda_stream)
        return result

    return graphed(run)


def has_onnxruntime_cuda() -> bool:
    ort = importlib.import_module("onnxruntime") if is_installed("onnxruntime") else None
    return ort is not None and "CUDAExecutionProvider" in ort.get_available_providers()


def onnxruntime_cuda(model: Path, inputs: dict[str, Tensor], like: Tensor) -> Contender:
    ort, onnx = importlib.import_module("onnxruntime"), importlib.import_module("onnx")
    float16 = importlib.import_module("onnxruntime.transformers.float16")
    halves = float16.convert_float_to_float16(onnx.load(model), keep_io_types=True)
    settings = {
        "device_id": str(like.device.index),
        "user_compute_stream": str(torch.cuda.current_stream().cuda_stream),
        "enable_cuda_graph": "1",
        "prefer_nhwc": "1",
    }
    session = ort.InferenceSession(
        halves.SerializeToString(), providers=[("CUDAExecutionProvider", settings)]
    )
    binding = session.io_binding()
    for name, x in inputs.items():
        given = ort.OrtValue.ortvalue_from_numpy(x.numpy(), "cuda", like.device.index)
        binding.bind_ortvalue_input(name, given)
    result = ort.OrtValue.ortvalue_from_numpy(as_array(like) * 0, "cuda", like.device.index)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, result)
    options = ort.RunOptions()
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    return Contender(lambda: session.run_with_iobinding(binding, options), result.numpy)
