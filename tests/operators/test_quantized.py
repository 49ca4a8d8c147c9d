"""The quantised operators against ONNX Runtime, alone and in the files that its quantiser makes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization import matmul_nbits_quantizer

from graphs import Graph, assert_close, load, oracle
from libingot import IngotError
from quantized_graphs import Samples

MS = {"domain": "com.microsoft"}
BYTES = [np.uint8, np.int8]


def codes(g, dtype, *shape):
    info = ml_dtypes.iinfo(dtype)
    return g.random.integers(info.min, info.max + 1, shape).astype(dtype)


def scales(g, *shape):
    return g.random.uniform(0.01, 0.03, shape)


def model_of(g, *outputs):
    model = g.proto(*outputs)
    if not any(entry.domain == MS["domain"] for entry in model.opset_import):
        model.opset_import.append(helper.make_opsetid(MS["domain"], 1))
    return model.SerializeToString()


def agree(model, feeds, steps=0, tolerance=1e-5):
    """Integers may be `steps` apart."""
    wanted = oracle(model)(feeds)
    for optimize in (0, 1):
        for name, got in load(model, optimize=optimize).run(feeds).items():
            assert (got.dtype, got.shape) == (wanted[name].dtype, wanted[name].shape)
            if got.dtype.kind == "f":
                assert_close({name: got}, {name: wanted[name]}, tolerance)
            else:
                assert np.abs(got.astype(np.int64) - wanted[name]).max(initial=0) <= steps


def agree_on_codes(g, y, steps=0):
    feeds = {name: codes(g, dtype, *shape) for name, (shape, dtype) in g.inputs.items()}
    agree(model_of(g, y), feeds, steps)


@pytest.mark.parametrize("dtype", [*BYTES, np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((1,), {}),
        ((5,), {}),
        ((37,), {"axis": -1}),
        ((3, 5, 3), {"axis": 2, "block_size": 16}),
        ((3, 3, 37), {"axis": 1, "block_size": 2}),
    ],
)
def test_round_trip(dtype, shape, attributes):
    g = Graph(opset=21)
    scale, zero = g.constant(scales(g, *shape)), g.constant(codes(g, dtype, *shape))
    q = g.QuantizeLinear(g.input(3, 5, 37), scale, zero, **attributes)
    agree(g.model(g.DequantizeLinear(q, scale, zero, **attributes)), g.feeds(), tolerance=0)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("scale", [0.5, 0.1, 1 / 3])
def test_ties_and_extremes(dtype, scale):
    ties = np.float32(np.arange(-300, 300) + 0.5) * np.float32(scale)
    ends = np.float32([np.inf, -np.inf, 1e30, -1e30, -2e7 * scale, -0.0])
    x = np.concatenate([ends, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), ends])
    g = Graph(opset=13)
    agree(g.model(g.QuantizeLinear(g.input(len(x)), scale, dtype(3))), {"x0": x})


def test_half_precision_divides_in_half_precision():
    g = Graph(opset=21, dtype=np.float16)
    model = g.proto(g.QuantizeLinear(g.input(4000), 0.0007, np.int16(0)))
    feeds = g.feeds()
    (got,) = load(model.SerializeToString()).run(feeds).values()
    np.testing.assert_array_equal(got, ReferenceEvaluator(model).run(None, feeds)[0])


@pytest.mark.parametrize("shift", [0, 9, -9, None])
@pytest.mark.parametrize("count", [1, 16, 1003])
def test_dynamic_quantize(shift, count):
    g = Graph()
    x = np.zeros(count) if shift is None else g.normal(count) + shift
    outputs = g.DynamicQuantizeLinear(g.input("n"), outputs=3)
    agree(g.model(*outputs), {"x0": np.float32(x)}, tolerance=0)


@pytest.mark.parametrize("types", [(a, b) for a in BYTES for b in BYTES])
@pytest.mark.parametrize(
    ("left", "right", "a_zero", "b_zero"),
    [
        ((5, 67), (67, 35), (), (35,)),
        ((2, 1, 3, 9), (4, 9, 5), (2, 1, 3, 1), (4, 1, 5)),
        ((3, 9), (9, 2), (3,), (1,)),
        ((9,), (2, 9, 5), (1,), ()),
        ((2, 3, 9), (9,), (), ()),
        ((3, 0), (0, 2), (), ()),
        ((1, 40001), (40001, 2), (), ()),
    ],
)
def test_matmul_integer(types, left, right, a_zero, b_zero):
    """Against NumPy: ONNX Runtime lacks zero points for rows, and saturates on some processors."""
    g = Graph()
    a, b, za, zb = (codes(g, types[i % 2], *s) for i, s in enumerate([left, right, a_zero, b_zero]))
    y = g.MatMulInteger(g.input(*left, dtype=types[0]), b, za, zb)
    rows = za[:, None] if za.ndim == 1 and za.size > 1 else za
    wanted = (a.astype(np.int64) - rows) @ (b.astype(np.int64) - zb)
    np.testing.assert_array_equal(load(g.model(y)).run({"x0": a})[y], wanted)


WINDOWS = [
    ((2, 4, 9, 11), (6, 2, 3, 2), {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}),
    ((1, 5, 40), (5, 1, 3), {"group": 5, "dilations": [2]}),
    ((1, 3, 4, 5, 6), (2, 3, 2, 3, 3), {"auto_pad": "SAME_LOWER"}),
]


@pytest.mark.parametrize(("shape", "filters", "attributes"), WINDOWS)
def test_conv_integer(shape, filters, attributes):
    g = Graph()
    x, w = g.input(*shape, dtype=np.uint8), codes(g, np.uint8, *filters)
    agree_on_codes(g, g.ConvInteger(x, w, np.uint8(99), np.uint8(7), **attributes))


@pytest.mark.parametrize(("shape", "filters", "attributes"), WINDOWS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_qlinear_conv(shape, filters, attributes, channels_last):
    g = Graph()
    if channels_last:
        shape, attributes = (shape[0], *shape[2:], shape[1]), attributes | MS | {"channels_last": 1}
    x = g.input(*shape, dtype=np.uint8), 0.02, np.uint8(120)
    w = codes(g, np.uint8, *filters), scales(g, filters[0]), np.uint8(130)
    bias = codes(g, np.int16, filters[0]).astype(np.int32)
    agree_on_codes(g, g.QLinearConv(*x, *w, 0.2, np.uint8(101), bias, **attributes))


def test_the_peer_runs_an_exported_qlinear_conv_with_a_zero_for_each_filter(tmp_path):
    g = Graph()
    x = g.input(1, 3, 6, 6, dtype=np.uint8), 0.02, np.uint8(120)
    w = codes(g, np.uint8, 4, 3, 3, 3), scales(g, 4), np.full(4, 128, np.uint8)
    model = model_of(g, y := g.QLinearConv(*x, *w, 0.2, np.uint8(101)))
    load(model).export(tmp_path / "export.onnx")
    feeds = {"x0": codes(g, np.uint8, 1, 3, 6, 6)}
    got = oracle(str(tmp_path / "export.onnx"))(feeds)[y]
    np.testing.assert_array_equal(got, oracle(model)(feeds)[y])


@pytest.mark.parametrize("result", [(), (0.3, np.uint8(127))])
def test_qgemm(result):
    g = Graph()
    a = g.input(33, 4, dtype=np.uint8), 0.02, np.uint8(120)
    b = codes(g, np.uint8, 7, 33), scales(g, 7), codes(g, np.uint8, 7)
    c = codes(g, np.int16, 7).astype(np.int32)
    agree_on_codes(g, g.QGemm(*a, *b, c, *result, transA=1, transB=1, alpha=0.7, **MS))


def test_products_with_real_results():
    g = Graph()
    x, w = g.input(2, 3, 20), codes(g, np.uint8, 20, 6)
    scale, zero, bias = scales(g, 6), codes(g, np.uint8, 6), g.normal(6)
    q, q_scale, q_zero = g.DynamicQuantizeLinear(x, outputs=3)
    fused = g.DynamicQuantizeMatMul(x, w, scale, zero, bias, **MS)
    apart = g.MatMulIntegerToFloat(q, w, q_scale, scale, q_zero, zero, bias, **MS)
    agree(model_of(g, fused, apart), g.feeds())


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("op", "scale", "attributes"),
    [
        ("Sigmoid", 1 / 256, {}),
        ("LeakyRelu", 0.02, {"alpha": 0.2}),
        ("Softmax", 1 / 256, {"axis": 1, "opset": 13}),
        ("Softmax", 1 / 256, {"axis": 2, "opset": 11}),
        ("GlobalAveragePool", 0.01, {"channels_last": 1}),
        ("AveragePool", 0.02, {"kernel_shape": [3, 3], "pads": [1] * 4}),
        ("AveragePool", 0.02, {"kernel_shape": [2, 2], "channels_last": 1}),
    ],
)
def test_unary_family(dtype, op, scale, attributes):
    g = Graph()
    x = g.input(2, 3, 4, 5, dtype=dtype), 0.03, dtype(60)
    agree_on_codes(g, g.node(f"QLinear{op}", *x, scale, dtype(5), **attributes, **MS), 1)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("op", ["Add", "Mul", "Concat", "Where"])
def test_binary_family(dtype, op):
    g = Graph()
    a, b = ((g.input(3, 40, dtype=dtype), scale, dtype(70)) for scale in (0.03, 0.02))
    y, attributes = (0.05, dtype(90)), {"axis": -1} if op == "Concat" else {}
    operands = {"Concat": (*y, *a, *b), "Where": (g.normal(3, 40) > 0, *a, *b, *y)}
    agree_on_codes(g, g.node(f"QLinear{op}", *operands.get(op, a + b + y), **attributes, **MS), 1)


@pytest.mark.parametrize("depth", [64, 75])
@pytest.mark.parametrize(
    ("bits", "extra"),
    [(bits, extra) for bits in (2, 4, 8) for extra in ("", "zero")] + [(4, "real")],
)
def test_matmul_nbits(depth, bits, extra):
    g, blocks = Graph(), -(-depth // 16)
    b = codes(g, np.uint8, 6, blocks, 2 * bits)
    zero = codes(g, np.uint8, 6, -(-blocks * bits // 8)) if extra else ""
    if extra == "real":
        zero = g.normal(6, blocks) + 8
    sizes = {"K": depth, "N": 6, "bits": bits, "block_size": 16}
    operands = g.input(2, "n", depth), b, scales(g, 6, blocks), zero, "", g.normal(6)
    model = model_of(g, g.MatMulNBits(*operands, **sizes, **MS))
    agree(model, g.feeds(n=3))
    assert [layer["kernel"] for layer in load(model).describe()["layers"]] == ["matmul"]


@pytest.mark.parametrize("has_zero", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "axis"),
    [(np.uint8, 4, 0), (np.uint8, 8, 0), (ml_dtypes.uint4, 4, 0), (ml_dtypes.int4, 4, 1)],
)
def test_gather_block_quantized(dtype, bits, axis, has_zero):
    g = Graph(opset=21)
    packing = 8 // bits if dtype == np.uint8 else 1
    zero = [codes(g, dtype, 9, -(-3 // packing))] if has_zero else []
    operands = codes(g, dtype, 9, 48 // packing), g.input(2, "n", dtype=np.int64), scales(g, 9, 3)
    y = g.GatherBlockQuantized(*operands, *zero, bits=bits, block_size=16, gather_axis=axis, **MS)
    agree(model_of(g, y), {"x0": np.int64([[0, 8, -1], [3, 3, 5]])})


@pytest.mark.parametrize("kind", ["QDQ", "QOperator", "dynamic", "4-bit"])
def test_files_from_the_quantiser(kind, tmp_path):
    g = Graph(opset=21)
    a = g.LeakyRelu(g.conv(g.input("n", 3, 12, 12), 3, 16))
    a = g.Concat(g.Add(a, g.conv(a, 16, 16)), g.Mul(a, g.Sigmoid(a)), axis=1)
    a = g.Flatten(g.GlobalAveragePool(g.AveragePool(a, kernel_shape=[2, 2])))
    y = g.Gemm(g.dense(a, 32, 64), g.normal(10, 64), g.normal(10), transB=1)
    model, feeds, path = g.proto(y), g.feeds(n=4), tmp_path / "quantised.onnx"
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, 1, ["n", 10]))
    # Weights of 7 bits, as ONNX Runtime saturates with 8 on some processors.
    options = {"per_channel": True, "reduce_range": True}
    if kind == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)
    elif kind == "4-bit":
        quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(model, block_size=16)
        quantizer.process()
        onnx.save(quantizer.model.model, path)
    else:
        options["activation_type"] = quantization.QuantType.QUInt8
        form = quantization.QuantFormat[kind]
        quantization.quantize_static(model, path, Samples([feeds]), form, **options)
    agree(path.read_bytes(), feeds, tolerance=1e-5 if kind == "4-bit" else 0.01)
    load(path).export(tmp_path / "again.onnx")
    onnx.checker.check_model(tmp_path / "again.onnx", full_check=True)


U8 = np.zeros((4, 4), np.uint8)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("DequantizeLinear", (U8, np.ones(3)), {}, "does not fit axis 1"),
        ("DequantizeLinear", (U8, np.ones(4), U8[0, :2]), {}, "but the zero point"),
        ("DequantizeLinear", (U8, np.ones((4, 1))), {"block_size": 2}, "blocks of 2"),
        ("DequantizeLinear", (U8, np.ones(4)), {"axis": 2}, "axis 2"),
        ("QuantizeLinear", (np.ones(4), 1.0), {"output_dtype": 8}, "cannot be string"),
        ("QuantizeLinear", (np.ones(4), 1.0, U8[0, 0]), {"output_dtype": 3}, "zero point is uint8"),
        ("MatMulInteger", (U8, U8, U8[0, :3]), {}, "zero_point"),
        ("MatMulInteger", (U8, U8, U8), {}, "zero_point"),
        ("MatMulInteger", (U8, np.ones((4, 4))), {}, "cannot be float32"),
        ("ConvInteger", (U8[None], U8[..., None], "", U8[0, :3]), {}, "w_zero_point"),
        ("QLinearAdd", (U8, 1.0, "", U8, 1.0), MS, "input 6 is missing"),
        ("QLinearSigmoid", (U8, np.ones(4), "", 1.0), MS, "must be a scalar"),
        ("MatMulNBits", (np.ones(16), U8, 1.0), MS | {"K": 16, "N": 2}, "block_size"),
        ("MatMulNBits", (np.ones(16), U8, 1.0), MS | {"bits": 3}, "2, 4 or 8"),
        ("Unpack", (U8, 9), {"bits": 4}, "the 9 codes"),
        ("Unpack", (U8[:, :0], -1), {"bits": 4}, "negative"),
        ("Pack", (U8,), {"radix": 3, "group_size": 2**40}, "63 bits"),
        ("Pack", (U8 + 4,), {"bits": 2}, "not below 4"),
    ],
)
def test_bad_nodes(op, operands, attributes, message):
    g = Graph(opset=29)
    with pytest.raises(IngotError, match=message):
        load(model_of(g, g.node(op, *operands, **attributes))).run({})
