"""Counts a model's arithmetic from its ONNX graph, apart from any engine."""

import math
from pathlib import Path

import onnx

LARGEST_SHAPE_CONSTANT = 1024


def count_flops(path: Path) -> int:
    """Two for each multiply-add of direct convolutions and matrix products, at fixed shapes."""
    model = onnx.load(path)
    for weight in model.graph.initializer:
        if math.prod(weight.dims) > LARGEST_SHAPE_CONSTANT:
            weight.ClearField("raw_data")  # Shape inference would copy it several times.
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {weight.name: list(weight.dims) for weight in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [axis.dim_value for axis in value.type.tensor_type.shape.dim]

    def shape(name: str) -> list[int]:
        if not shapes.get(name) or 0 in shapes[name]:
            raise ValueError(f"{path}: the shape of '{name}' is not fixed")
        return shapes[name]

    total = 0
    for node in graph.node:
        if node.op_type == "Conv":
            depth = math.prod(shape(node.input[1])[1:])
        elif node.op_type == "MatMul":
            depth = shape(node.input[0])[-1]
        elif node.op_type == "Gemm":
            depth = math.prod(shape(node.input[0])) // shape(node.output[0])[0]
        else:
            continue
        total += 2 * depth * math.prod(shape(node.output[0]))
    return total
