"""Models of any size, each of which grows in one direction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

WIDTH = 16
Weights = dict[str, Any]


def floats(name: str, shape: Sequence[int | str] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def assemble(
    nodes: list[onnx.NodeProto],
    outputs: Sequence[str],
    weights: Weights | None = None,
    inputs: Sequence[str] = ("v0",),
    shape: Sequence[int | str] = ("n", WIDTH),
) -> onnx.ModelProto:
    tensors = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    ends = [floats(name, shape) for name in inputs], [floats(name) for name in outputs]
    graph = helper.make_graph(nodes, "scaling", *ends, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def noise(*shape: int, scale: float = 0.1) -> Any:
    return (np.random.default_rng(0).random(shape, np.float32) - np.float32(0.5)) * scale


def chain(count: int) -> onnx.ModelProto:
    kinds = ("Tanh", "Neg", "Sigmoid", "Relu")
    nodes = [make_node(kinds[i % 4], [f"v{i}"], [f"v{i + 1}"]) for i in range(count)]
    return assemble(nodes, [f"v{count}"])


def layers(count: int, width: int = WIDTH) -> onnx.ModelProto:
    """Residual blocks of four nodes and two initialisers."""
    nodes: list[onnx.NodeProto] = []
    weights: Weights = {}
    matrix, bias = noise(width, width), noise(width)
    for i in range(count // 4):
        weights |= {f"w{i}": matrix, f"b{i}": bias}
        nodes += [
            make_node("MatMul", [f"v{i}", f"w{i}"], [f"p{i}"]),
            make_node("Add", [f"p{i}", f"b{i}"], [f"q{i}"]),
            make_node("Add", [f"q{i}", f"v{i}"], [f"r{i}"]),
            make_node("Tanh", [f"r{i}"], [f"v{i + 1}"]),
        ]
    return assemble(nodes, [f"v{count // 4}"], weights, shape=("n", width))


def weighty(megabytes: int) -> onnx.ModelProto:
    return layers(megabytes, width=1024)


def convolutions(count: int, side: int = 8) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    weights: Weights = {}
    filters, ones = noise(3, 3, 3, 3), np.ones(3, np.float32)
    for i in range(count // 3):
        weights |= {f"w{i}": filters, f"s{i}": ones}
        nodes += [
            make_node("Conv", [f"v{i}", f"w{i}"], [f"c{i}"], pads=[1] * 4),
            make_node("BatchNormalization", [f"c{i}", *[f"s{i}"] * 4], [f"n{i}"]),
            make_node("Relu", [f"n{i}"], [f"v{i + 1}"]),
        ]
    return assemble(nodes, [f"v{count // 3}"], weights, shape=("n", 3, side, side))


def branches(count: int) -> list[onnx.NodeProto]:
    return [make_node("Softmax", ["v0"], [f"b{i}"]) for i in range(count)]


def joined(count: int) -> onnx.ModelProto:
    join = make_node("Concat", [f"b{i}" for i in range(count)], ["y"], axis=1)
    return assemble([*branches(count), join], ["y"])


def alive(count: int) -> onnx.ModelProto:
    """Every branch is computed before the first is used."""
    nodes = branches(count // 2)
    nodes += [make_node("Add", [f"v{i}", f"b{i}"], [f"v{i + 1}"]) for i in range(count // 2)]
    return assemble(nodes, [f"v{count // 2}"])


def ends(count: int) -> onnx.ModelProto:
    """Each input has a variable axis of its own, and gives one output."""
    nodes = [make_node("Softmax", [f"x{i}"], [f"y{i}"]) for i in range(count)]
    model = assemble(nodes, [f"y{i}" for i in range(count)], inputs=[])
    model.graph.input.extend(floats(f"x{i}", [f"n{i}", WIDTH]) for i in range(count))
    return model


def segments(count: int) -> onnx.ModelProto:
    """The data settles the shape after each node, whose result is also an output."""
    nodes = [make_node("Unique", [f"v{i}"], [f"v{i + 1}"]) for i in range(count)]
    return assemble(nodes, [f"v{i + 1}" for i in range(count)])


def conditions(count: int) -> onnx.ModelProto:
    def body(kind: str, i: int) -> onnx.GraphProto:
        node = make_node(kind, [f"v{i}"], [f"{kind}{i}"])
        return helper.make_graph([node], kind, [], [floats(f"{kind}{i}")])

    nodes = [
        make_node("ReduceMax", ["v0"], ["top"], keepdims=0),
        make_node("Cast", ["top"], ["holds"], to=TensorProto.BOOL),
    ]
    for i in range(count):
        bodies = {"then_branch": body("Neg", i), "else_branch": body("Abs", i)}
        nodes.append(make_node("If", ["holds"], [f"v{i + 1}"], **bodies))
    return assemble(nodes, [f"v{count}"])


def detector() -> onnx.ModelProto:
    """Finds the same box in every frame."""
    weights = {"box": np.array([[[8, 8, 24, 24, 0.9, 0]]], np.float32), "zero": np.float32(0)}
    nodes = [
        make_node("ReduceMean", ["v0"], ["mean"], axes=[2, 3], keepdims=0),
        make_node("ReduceMean", ["mean"], ["level"], axes=[1]),
        make_node("Mul", ["level", "zero"], ["zeros"]),
        make_node("Unsqueeze", ["zeros", "last"], ["column"]),
        make_node("Add", ["column", "box"], ["boxes"]),
    ]
    return assemble(nodes, ["boxes"], weights | {"last": np.array([2])}, shape=("n", 3, 64, 64))
