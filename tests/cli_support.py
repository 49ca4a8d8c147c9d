"""Small models and helpers that the tests of the ingot program share."""

import json
import resource

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image


def value(name, shape, dtype=np.float32):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)


def save_model(path, nodes, inputs, outputs, weights=None, metadata=None):
    tensors = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def echo_model(folder, shape, dtype=np.float32, metadata=None):
    """Gives its input `x` back as `y`."""
    node = helper.make_node("Identity", ["x"], ["y"])
    inputs, outputs = [value("x", shape, dtype)], [value("y", shape, dtype)]
    return save_model(folder / "echo.onnx", [node], inputs, outputs, metadata=metadata)


def planted_model(folder, outputs, shape=(1, 3, 64, 96), metadata=None):
    """Gives the same outputs (an array, a list or a dictionary) for any picture."""
    if isinstance(outputs, np.ndarray):
        outputs = [outputs]
    if isinstance(outputs, list):
        outputs = {f"output{i}": array for i, array in enumerate(outputs)}
    nodes = [helper.make_node("Identity", [f"{name}_planted"], [name]) for name in outputs]
    weights = {f"{name}_planted": array for name, array in outputs.items()}
    declared = [value(name, array.shape, array.dtype) for name, array in outputs.items()]
    path = folder / "planted.onnx"
    return save_model(path, nodes, [value("images", shape)], declared, weights, metadata)


def classifier_model(folder, shape=(1, 3, 32, 32), classes=6):
    """Two convolutions, pooling and a linear layer, with seeded weights."""
    random = np.random.default_rng(1)
    weights = {
        "filters": random.normal(0, 0.3, (16, 3, 3, 3)).astype(np.float32),
        "mixing": random.normal(0, 0.1, (16, 16, 3, 3)).astype(np.float32),
        "linear": random.normal(0, 0.5, (16, classes)).astype(np.float32),
    }
    nodes = [
        helper.make_node("Conv", ["images", "filters"], ["conv"], "conv", pads=[1] * 4),
        helper.make_node("Relu", ["conv"], ["relu"], "relu"),
        helper.make_node("Conv", ["relu", "mixing"], ["mix"], "mix", pads=[1] * 4),
        helper.make_node("GlobalAveragePool", ["mix"], ["pool"], "pool"),
        helper.make_node("Flatten", ["pool"], ["flat"], "flat"),
        helper.make_node("MatMul", ["flat", "linear"], ["logits"], "linear"),
    ]
    inputs, outputs = [value("images", shape)], [value("logits", [shape[0], classes])]
    return save_model(folder / "classifier.onnx", nodes, inputs, outputs, weights)


def noise(width, height, channels=3):
    return np.random.default_rng(width).integers(0, 256, (height, width, channels), np.uint8)


def noise_photo(folder, width=96, height=64, name="photo.png"):
    Image.fromarray(noise(width, height)).save(folder / name)
    return folder / name


def as_json(done):
    return json.loads(done.stdout)


def file_size_limit(size):
    """A preexec_fn under which writes fail as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
