"""Quantised graphs on the integer kernels. Scales are powers of two, so that ONNX Runtime's floats
are exact and every code must be equal."""

import numpy as np
import pytest
from onnx import TensorProto
from onnxruntime import quantization

from graphs import Graph, check_every_way, instruction_sets, kernels, load, oracle
from quantized_graphs import QuantizedGraph, Samples


def check(g, *outputs, steps=0, feeds=None):
    """Every instruction set and thread count gives the same bits, which are within `steps` codes
    of ONNX Runtime's in a few places at most. Gives the kernels."""
    model, feeds = g.model(*outputs), feeds or g.feeds()
    wanted, first = oracle(model)(feeds), None
    for index, isa in enumerate(instruction_sets(extensions=True)):
        engine = load(model, isa, threads=1 + index % 3)
        engine.run({name: x[::-1].copy() for name, x in feeds.items()})
        got = engine.run(feeds)
        first = first or got
        for name, y in got.items():
            np.testing.assert_array_equal(y, first[name], err_msg=isa, strict=True)
    for name, y in wanted.items():
        assert len(np.unique(y)) > min(y.size, 40) // 4, "the case is saturated"
        assert (first[name].dtype, first[name].shape) == (y.dtype, y.shape)
        distance = np.abs(first[name].astype(float) - y)
        assert distance.max() <= steps and (distance > 0).mean() <= 0.01
    return kernels(engine.describe())


CONVOLUTIONS = {
    "pointwise": ((2, 64, 9, 7), 80, (1, 1), {}),
    "odd-depth": ((1, 37, 8, 9), 19, (3, 3), {}),
    "shallow": ((1, 3, 8, 9), 5, (1, 1), {}),
    "strided": ((2, 16, 13, 12), 70, (3, 3), {"strides": [2, 2]}),
    "dilated": ((1, 8, 9, 9), 8, (3, 3), {"dilations": [7, 2], "pads": [7, 2, 7, 2]}),
    "stem": ((2, 3, 33, 30), 32, (7, 7), {"strides": [2, 2]}),
    "grey-stem": ((1, 1, 12, 12), 6, (3, 3), {}),
    "grouped": ((1, 18, 7, 7), 51, (3, 3), {"group": 3}),
    "depthwise": ((2, 83, 9, 8), 83, (3, 3), {"group": 83}),
    "depthwise-5": ((1, 16, 11, 11), 16, (5, 5), {"group": 16, "strides": [2, 2]}),
    "depthwise-1": ((1, 20, 5, 5), 20, (1, 1), {"group": 20}),
    "multiplier": ((1, 6, 7, 7), 12, (3, 3), {"group": 6}),
    "1-d": ((2, 10, 50), 12, (5,), {}),
    "3-d": ((1, 6, 5, 6, 7), 9, (3, 3, 3), {"strides": [1, 2, 1]}),
    "large-weights": ((1, 256, 5, 5), 300, (3, 3), {}),
}


@pytest.mark.parametrize("weights", ["symmetric", "unsigned"])
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(case, weights):
    shape, filters, kernel, attributes = CONVOLUTIONS[case]
    g = QuantizedGraph(weights=weights)
    y = g.coded_conv(g.pair(g.input(*shape)), shape[1], filters, kernel, **attributes)
    assert set(check(g, g.quantize(y))) <= {"recode", "integer-conv"}


@pytest.mark.parametrize("weights", ["symmetric", "unsigned"])
@pytest.mark.parametrize("shape", [(1, 64, 1000), (7, 30, 17), (2, 25, 257, 130), (130, 900, 700)])
def test_matrix_product(shape, weights):
    *rows, depth, columns = shape
    g = QuantizedGraph(weights=weights)
    y = g.Add(g.coded_dense(g.pair(g.input(*rows, depth)), depth, columns), g.bias(columns))
    assert check(g, g.quantize(y)) == ["recode", "integer-matmul"]


def test_the_largest_products_do_not_saturate():
    g = QuantizedGraph()
    x = g.DequantizeLinear(g.input(7, 512, dtype=np.uint8), np.float32(1))
    signs = np.where(np.arange(48) % 2, 127, -128).astype(np.int8)
    y = g.MatMul(x, g.DequantizeLinear(np.tile(signs, (512, 1)), np.float32(1)))
    for isa in instruction_sets(extensions=True):
        engine = load(g.model(y), isa)
        got = engine.run({"x0": np.full((7, 512), 255, np.uint8)})[y]
        assert kernels(engine.describe()) == ["integer-matmul"]
        assert (got == signs.astype(int) * 255 * 512).all()


ACTIVATIONS = {
    "relu": (lambda g, x: g.Relu(x), 0),
    "relu6": (lambda g, x: g.Clip(x, 0.0, 1.5), 0),
    "leaky": (lambda g, x: g.LeakyRelu(x, alpha=0.125), 0),
    "silu": (lambda g, x: g.Mul(x, g.Sigmoid(x)), 1),
    "gelu": (lambda g, x: g.Gelu(x), 1),
    "hard-swish": (lambda g, x: g.HardSwish(x), 1),
}


@pytest.mark.parametrize("residual", ["none", "first", "last", "floats"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_endings_are_fused(name, residual):
    activate, steps = ACTIVATIONS[name]
    g = QuantizedGraph()
    real = g.Mul(g.Round(g.Mul(g.input(1, 40, 7, 9), 8.0)), 0.125)
    x = g.pair(real)
    y = g.coded_conv(x, 40, 40)
    y = activate(g, g.Add(y, x) if residual == "first" else y)
    if residual in ("last", "floats"):
        y = g.Add(x if residual == "last" else real, y)
    assert check(g, g.quantize(y), steps=steps)[1:] == ["recode", "integer-conv"]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_tensors_stay_codes_from_layer_to_layer(dtype):
    g = QuantizedGraph(codes=dtype)
    x = g.pair(g.Relu(g.coded_conv(g.pair(g.input(1, 3, 24, 24)), 3, 16)))
    small = g.pair(g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
    left, right = g.Split(small, np.array([8, 8]), axis=1, outputs=2)
    both = g.pair(g.Concat(g.coded_conv(left, 8, 20), right, axis=1))
    large = g.pair(g.Resize(both, "", np.float32([1, 1, 2, 2])))
    mean = g.pair(g.AveragePool(large, kernel_shape=[4, 4], strides=[4, 4]), 2**-6, 100)
    again = g.pair(g.coded_conv(mean, 28, 28), 2**-4, 90)
    total = g.pair(g.Relu(g.Add(mean, again)))
    y = g.quantize(g.coded_dense(g.pair(g.Flatten(total)), 28 * 36, 50))
    working = [kernel for kernel in check(g, y) if kernel not in ("view", "concat")]
    assert working == [
        *("recode", "integer-conv", "integer-pool", "integer-conv", "resize", "integer-pool"),
        *("integer-conv", "recode", "integer-matmul"),
        *["lookup"] * (dtype == np.int8),
    ]


@pytest.mark.parametrize("sign", [1, -1])
def test_positive_factors_for_each_channel_are_fused(sign):
    g = QuantizedGraph()
    y = g.Relu(g.coded_conv(g.pair(g.input(1, 12, 6, 6)), 12, 40, group=2))
    y = g.Mul(y, sign * 2.0 ** g.random.integers(-2, 2, (40, 1, 1)))
    unfused = ["elementwise", "recode"] * (sign < 0)
    assert check(g, g.quantize(y)) == ["recode", "integer-conv", *unfused]


def test_global_mean():
    g = QuantizedGraph()
    y = g.GlobalAveragePool(g.pair(g.input(2, 45, 32, 32)))
    assert check(g, y) == ["recode", "integer-global-pool"]


def test_codes_are_never_nan():
    g = QuantizedGraph()
    x = g.pair(g.input(3, 50))
    assert check(g, g.Where(g.IsNaN(x), 0.0, x)) == ["recode", "recode"]


def test_a_function_of_codes_is_one_table():
    g = QuantizedGraph()
    x = g.pair(g.input(3, 500))
    y = g.quantize(g.Mul(x, g.pair(g.Sigmoid(x), 2**-8, 0)))
    assert check(g, y) == ["recode", "lookup"]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
@pytest.mark.parametrize("shape", [(5, 1, 300), (4, 7, 1), (30, 20, 50)])
def test_recoding_takes_any_strides(shape, order):
    g = QuantizedGraph()
    x = g.Slice(g.input(*shape[:2], 2 * shape[2]), [-1], [-1000], [2], [-2])
    a, b = (g.Transpose(v, perm=order) for v in (x, g.input(*shape)))
    assert "recode" in check(g, g.quantize(g.Add(g.pair(a), g.pair(b, 2**-4, 99))))


def test_batch_norm_and_gemm_of_a_trained_file():
    g = QuantizedGraph()
    y = g.coded_conv(g.pair(g.input(2, 8, 4, 4)), 8, 12)
    signs = np.float32([1, -2, 0.5] * 4)
    y = g.BatchNormalization(y, signs, g.bias(12), g.bias(12), np.full(12, 4.0), epsilon=0.0)
    weights = g.pair(g.constant(g.normal(30, 192) / 16), 2**-9, 128)
    y = g.Gemm(g.pair(g.Flatten(g.Relu(y))), weights, g.bias(30), transB=1)
    assert check(g, g.quantize(y)) == ["recode", "integer-conv", "view", "integer-matmul"]


@pytest.mark.parametrize(("axis", "dtype"), [(0, np.int8), (1, np.uint8), (None, np.uint8)])
def test_embedding_tables_stay_codes(axis, dtype, tmp_path):
    g = QuantizedGraph()
    codes = g.random.integers(0, 128, (3000, 64)).astype(dtype)
    shape = () if axis is None else codes.shape[axis]
    scale, zero = np.float32(g.random.random(shape)), g.random.integers(0, 9, shape).astype(dtype)
    table = g.DequantizeLinear(codes, scale, zero, axis=axis or 0)
    y = g.Gather(table, g.input(2, "n", dtype=np.int64))
    report = check_every_way(g.model(y), [{"x0": g.random.integers(-3000, 3000, (2, 9))}], tmp_path)
    assert report["weight_bytes"] < 1.2 * codes.size
    assert (tmp_path / "model.ingot").stat().st_size < 1.2 * codes.size


def test_each_token_gets_its_own_scale():
    g = QuantizedGraph()
    x = g.pair_by_rows(g.Mul(g.input(2, "tokens", 100), g.normal(100)), 100)
    outputs = [g.coded_dense(x, 100, columns) for columns in (70, 33)]
    feeds = {"x0": g.feeds(tokens=9)["x0"] * np.float32(10) ** np.arange(-4, 5, dtype="f")[:, None]}
    feeds["x0"][0, 0], feeds["x0"][1, 3, 5] = 0, np.nan
    wanted = oracle(g.model(*outputs))(feeds)
    for isa in instruction_sets(extensions=True):
        engine = load(g.model(*outputs), isa)
        assert kernels(engine.describe()) == ["quantize-rows", "integer-matmul", "integer-matmul"]
        for name, y in engine.run(feeds).items():
            assert np.isnan(y[1, 3]).all()
            y[1, 3] = wanted[name][1, 3] = 0
            assert (abs(y - wanted[name]) <= 1e-4 * abs(y).max(-1, keepdims=True)).all()


def quantize_with_onnx_runtime(g, form, dtype, source, target):
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, per_channel=True, weight_type=dtype)
        return
    types = {"activation_type": dtype, "weight_type": dtype, "per_channel": True}
    quantization.quantize_static(
        source,
        target,
        Samples(g.feeds() for _ in range(4)),
        quantization.QuantFormat[form],
        **types,
    )


@pytest.mark.parametrize("dtype", [quantization.QuantType.QInt8, quantization.QuantType.QUInt8])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_files_that_onnx_runtime_quantised(form, dtype, tmp_path):
    g = Graph()
    x = g.MaxPool(g.Relu(g.conv(g.input(2, 3, 16, 16), 3, 24)), kernel_shape=[2, 2], strides=[2, 2])
    y = g.conv(g.conv(x, 24, 24, group=24), 24, 24, (1, 1))
    y = g.Add(x, g.Mul(y, g.Sigmoid(y)))
    y = g.Add(g.dense(g.Reshape(y, [2, 24, 64]), 64, 40), g.normal(40))
    proto = g.proto(y)
    proto.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    (tmp_path / "floats.onnx").write_bytes(proto.SerializeToString())
    quantize_with_onnx_runtime(g, form, dtype, tmp_path / "floats.onnx", tmp_path / "codes.onnx")
    engine, feeds = load(tmp_path / "codes.onnx"), g.feeds()
    used = kernels(engine.describe())
    assert (used.count("integer-conv"), used.count("integer-matmul")) == (3, 1)
    assert "reference" not in used
    wanted, exact = (
        oracle(str(tmp_path / f"{name}.onnx"))(feeds)[y] for name in ("codes", "floats")
    )
    assert np.linalg.norm(engine.run(feeds)[y] - wanted) < 0.3 * np.linalg.norm(wanted - exact)


@pytest.mark.parametrize("case", ["pointwise", "odd-depth", "strided", "large-weights"])
def test_bfloat16_layers_round_only_their_factors(case):
    if "avx512bf16" not in instruction_sets(extensions=True):
        pytest.skip("this processor lacks AVX-512 BF16")
    shape, filters, kernel, attributes = CONVOLUTIONS[case]
    g = QuantizedGraph()
    x = g.Mul(g.Round(g.Mul(g.input(*shape), 8.0)), 0.125)  # Exact in 8 bits, as the weights are.
    weights = g.random.integers(-8, 9, (filters, shape[1], *kernel)) / 64
    y = g.Relu(g.Conv(x, weights, g.bias(filters), **attributes))
    z = g.dense(g.Gelu(g.dense(g.input(9, 33), 33, 70)), 70, 21)
    engine, feeds = load(g.model(y, z), precision="bf16"), g.feeds()
    got, wanted = engine.run(feeds), oracle(g.model(y, z))(feeds)
    assert kernels(engine.describe())[1:] == [
        *("bfloat-cast", "bfloat-conv", "bfloat-cast", "bfloat-matmul", "bfloat-matmul")
    ]
    np.testing.assert_array_equal(got[y], wanted[y])
    assert 1e-4 < np.abs(got[z] - wanted[z]).max() < 2e-2


@pytest.mark.parametrize("codes", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("group", "filters", "spread", "is_integer"),
    [(20, 20, 0, True), (20, 20, 9, False), (20, 40, 0, False), (1, 20, 0, False)],
)
def test_a_scale_for_each_channel_of_the_input(codes, group, filters, spread, is_integer):
    """As NNCF writes before depthwise layers. `spread` makes the zero points differ."""
    g = QuantizedGraph(codes)
    scales = np.float32(2.0 ** -g.random.integers(3, 7, 20))
    zeros = (g.random.integers(120, 121 + spread, 20) + np.iinfo(codes).min).astype(codes)
    x = g.Relu(g.coded_conv(g.pair(g.input(2, 8, 9, 7)), 8, 20))
    x = g.DequantizeLinear(g.QuantizeLinear(x, scales, zeros), scales, zeros)
    kernel = (3, 3) if group > 1 else (1, 1)  # Winograd's floats are not exact.
    y = g.quantize(g.coded_conv(x, 20, filters, kernel, group))
    check(g, y)
    check(g, y, g.quantize(x))
    layers = [layer["op"] for layer in load(g.model(y)).describe()["layers"]]
    assert layers.count("IntegerConv") == 1 + is_integer
