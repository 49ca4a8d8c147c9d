"""Small models to calibrate, their samples, and readings of the engines that result."""

import numpy as np
import onnx
from onnx import numpy_helper

from graphs import Graph


def convolutional(seed=0):
    """A residual block, a depthwise layer, a pool and a Concat, then a linear layer."""
    g = Graph(seed)
    x = g.Relu(g.conv(g.input("batch", 3, 16, 16), 3, 16))
    y = g.Relu(g.Add(g.conv(g.Relu(g.conv(x, 16, 16)), 16, 32), g.conv(x, 16, 32, (1, 1))))
    y = g.silu(g.conv(y, 32, 32, group=32))
    y = g.Concat(y, g.MaxPool(y, kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    y = g.Flatten(g.GlobalAveragePool(g.Relu(g.conv(y, 64, 32, (1, 1)))))
    return g, g.model(g.Gemm(y, g.normal(10, 32), g.normal(10), transB=1, alpha=0.5, beta=2.0))


def transformer():
    """One channel is 60 times the others, as in trained transformers."""
    g = Graph()
    tokens = g.Gather(g.normal(200, 32), g.input(1, "length", dtype=np.int64))
    gains = np.r_[60, np.ones(31)]
    x = g.LayerNormalization(tokens, gains, np.zeros(32))
    q, k, v = (g.MatMul(x, g.normal(32, 32) / gains[:, None] / 6) for _ in range(3))
    scores = g.Softmax(g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])), 0.2))
    mixed = g.Gelu(g.Add(g.dense(g.MatMul(scores, v), 32, 64), g.normal(64)))
    return g, g.model(g.dense(mixed, 64, 32))


def samples_of(g, count=16):
    if g.inputs["x0"][1] == np.int64:
        return [{"x0": g.random.integers(0, 200, (1, 5 + i))} for i in range(count)]
    return [g.feeds(batch=1) for _ in range(count)]


def relative_error(run, reference, samples):
    got, wanted = (
        np.concatenate([a.ravel() for s in samples for a in f(s).values()]).astype(float)
        for f in (run, reference)
    )
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def exported(engine, folder):
    engine.export(folder / "export.onnx")
    return onnx.load(folder / "export.onnx")


def constants(model):
    return {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}


def input_coding(engine, folder):
    """The range of the first tensor that is quantised."""
    model = exported(engine, folder)
    node = next(n for n in model.graph.node if n.op_type == "QuantizeLinear")
    scale, zero = (float(constants(model)[name]) for name in node.input[1:])
    return -zero * scale, (255 - zero) * scale


def integer_layers(engine):
    return [x["name"] for x in engine.describe()["layers"] if x["op"] in INTEGER_OPERATORS]


INTEGER_OPERATORS = ("IntegerConv", "IntegerMatMul")


def fragile():
    """Its third layer takes the small difference of two large channels."""
    g = Graph()
    x = g.Relu(g.conv(g.Relu(g.conv(g.input(1, 3, 8, 8), 3, 8)), 8, 8))
    common = g.Mul(g.ReduceMean(x, [1]), 400.0)
    x = g.Concat(g.Add(x, common), common, axis=1)
    x = g.Conv(x, np.c_[np.eye(8), -np.ones(8)][:, :, None, None])
    guilty = g.nodes[-1].name
    return g, g.model(g.conv(g.Relu(g.conv(x, 8, 8)), 8, 8)), guilty
