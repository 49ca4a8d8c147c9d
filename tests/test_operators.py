"""Operators beside ONNX Runtime: old opsets, variable shapes, edge cases and malformed nodes."""

import contextlib
import itertools
import random
import struct

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from libingot import Engine, IngotError

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def reals(*shape, dtype=np.float32):
    return np.asarray(np.random.default_rng(shape).standard_normal(shape), dtype)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def places(length, *shape):
    """Indices into an axis of that length, negative ones too."""
    return np.random.default_rng(shape).integers(-length, length, shape)


class Graph:
    """Builds a model: g.Add(a, b) adds a node, in which an array is a constant."""

    def __init__(self, opset=21):
        self.opset, self.nodes, self.inputs, self.constants = opset, [], [], []

    def input(self, shape, dtype=np.float32):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", code, shape))
        return self.inputs[-1].name

    def name_of(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def node(self, op, operands, outputs=1, **attributes):
        names = [f"y{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, map(self.name_of, operands), names, **attributes))
        return names

    def __getattr__(self, op):
        return lambda *operands, **attributes: self.node(op, operands, **attributes)[0]

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def single_node(op, operands, fed, variable=False, opset=21, **attributes):
    """A model of one node and its inputs: the first `fed` operands. The rest are constants."""
    g, inputs, names = Graph(opset), {}, list(operands)
    for i, array in enumerate(operands[:fed]):
        if array is not None:
            shape = [f"n{i}_{axis}" for axis in range(array.ndim)] if variable else array.shape
            names[i] = g.input(shape, array.dtype)
            inputs[names[i]] = np.asarray(array)
    return g.model(*g.node(op, names, **attributes)), inputs


def peer(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def assert_same(outputs, expected, context):
    for got, want in zip(outputs.values(), expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), context
        if want.dtype.kind == "f":
            tolerance = 2e-3 if want.dtype == np.float16 else 2e-5
            np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=context)
        else:
            np.testing.assert_array_equal(got, want, err_msg=context)


def check(op, *operands, want=None, **options):
    """Runs a node with constant, fixed and variable operands, against `want` or ONNX Runtime."""
    expected = peer(*single_node(op, operands, 1, **options)) if want is None else [want]
    forms = [(0, False), (1, False), (1, True), (len(operands), True)]
    for (fed, variable), optimize in itertools.product(forms, (0, 1)):
        model, inputs = single_node(op, operands, fed, variable, **options)
        shapes = [np.shape(x) for x in operands]
        context = f"{op} {shapes} {options}, {fed=} {variable=} {optimize=}"
        assert_same(Engine(model, optimize=optimize).run(inputs), expected, context)


def case(op, *operands, **options):
    return pytest.param(op, operands, options, id=f"{op}-{options.get('opset', 21)}")


X, IMAGE = reals(2, 3, 4), reals(1, 2, 5, 6)
STATISTICS = [reals(2), reals(2) + 1, reals(2) - 1, np.abs(reals(2))]

OLD_FORMS = [
    case("Clip", X, opset=7, min=-0.5, max=0.25),
    case("Clip", X, opset=10, max=0.25),
    case("Clip", X, None, np.float32(0.25), opset=11),
    case("Slice", X, opset=9, starts=[1, -3], ends=[INT64_MAX, -1], axes=[0, 2]),
    case("Slice", X, opset=7, starts=[0, 1], ends=[1, 1000]),
    case("Pad", X, opset=10, pads=[0, 1, 2, 1, 0, 1], value=2.5),
    case("Pad", X, opset=7, pads=[0, 1, 2, 0, 0, 1], mode="reflect"),
    case("Squeeze", reals(1, 3, 1), opset=11, axes=[-1]),
    case("Squeeze", reals(1, 3, 1), opset=7),
    case("Unsqueeze", X, opset=11, axes=[-1, 0]),
    case("Split", X, opset=11, outputs=2, axis=-1, split=[1, 3]),
    case("Split", X, opset=7, outputs=3, axis=1),
    case("Split", X, opset=13, outputs=2, axis=2),
    case("ReduceSum", X, opset=11, axes=[0, -1], keepdims=0),
    case("ReduceMean", X, opset=17, axes=[1]),
    case("ReduceMax", X, opset=7),
    case("ReduceMin", X, opset=13, axes=[2], keepdims=0),
    case("ReduceL2", X, opset=13, axes=[0, 1]),
    case("ReduceProd", X, opset=11, axes=[1]),
    case("Softmax", X, opset=7),
    case("Softmax", X, opset=11, axis=0),
    case("Softmax", X, opset=12, axis=2),
    case("Softmax", reals(2, 5, 1, 1), opset=9),
    case("Softmax", reals(2, 0, 3), opset=11, axis=-2),
    case("LogSoftmax", X, opset=11),
    case("Hardmax", X, opset=11),
    case("ReduceL1", X, opset=11, axes=[1], keepdims=0),
    case("ReduceSumSquare", X, opset=13),
    case("ReduceLogSum", np.abs(X), opset=7, axes=[0, 2]),
    case("ReduceLogSumExp", X * 100, opset=17, axes=[-1]),
    case("TopK", X, opset=7, k=2, axis=1, outputs=2),
    case("TopK", X, ints(3), opset=10, outputs=2),
    case("Scatter", X, ints(2, -3).reshape(1, 1, 2), reals(1, 1, 2), opset=9, axis=1),
    case("DepthToSpace", reals(2, 8, 3, 1), opset=7, blocksize=2),
    case("Mean", X, -2 * X, X, opset=7),
    case("DFT", reals(2, 4, 3, 1), opset=17),
    case("DFT", reals(2, 4, 3, 2), np.int64(5), opset=19, axis=2, inverse=1),
    case("HammingWindow", np.int32(7), opset=17, periodic=0),
    case("Dropout", X, opset=7, ratio=0.3),
    case("Dropout", X, opset=12, outputs=2),
    case("BatchNormalization", IMAGE, *STATISTICS, opset=7, spatial=1, momentum=0.9),
    case("Gemm", reals(3, 4), reals(5, 4), reals(5), opset=7, transB=1, alpha=0.5),
    case("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 3.0]),
    case("Upsample", IMAGE, floats(1, 1, 1.5, 2), opset=9, mode="linear"),
    case("Resize", IMAGE, floats(1, 1, 2.5, 2), opset=10),
    case("Resize", IMAGE, floats(1, 1, 0.7, 2), opset=10, mode="linear"),
    case("Resize", IMAGE, floats(), floats(), ints(1, 2, 7, 4), opset=11),
    case("Resize", IMAGE, floats(), floats(1, 1, 2, 0.5), opset=11, mode="cubic"),
    case(
        "Resize",
        IMAGE,
        floats(),
        floats(),
        ints(1, 2, 8, 4),
        opset=11,
        nearest_mode="floor",
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    ),
]


def saved_graph(path):
    """The ONNX model inside an engine file."""
    contents = path.read_bytes()
    offset, size = struct.unpack_from("<QQ", contents, contents.index(b"MODEL") + 8)
    return contents[offset : offset + size]


@pytest.mark.parametrize(("op", "operands", "options"), OLD_FORMS)
def test_old_opsets(op, operands, options, tmp_path):
    check(op, *operands, **options)
    model, inputs = single_node(op, operands, 1, variable=True, **options)
    Engine(model, optimize=0).save(tmp_path / "old.ingot")
    reloaded = Engine(tmp_path / "old.ingot").run(inputs)
    assert_same(reloaded, peer(model, inputs), "reloaded")
    assert_same(reloaded, peer(saved_graph(tmp_path / "old.ingot"), inputs), "in its newest form")


def test_resize_10_rounds_up_when_it_shrinks():
    model, inputs = single_node("Resize", [IMAGE, floats(1, 1, 0.6, 0.6)], 1, opset=10)
    assert_same(Engine(model).run(inputs), peer(model, inputs), "")


EDGES = [
    # Scalars, vectors and broadcasting.
    case("Add", reals(), reals()),
    case("Sub", reals(1, 1), reals()),
    case("Mul", reals(9, 70, 3, 3), reals(9, 1, 1, 1)),
    case("Div", reals(700, 1), reals(3)),
    case("Sum", reals(3, 1), reals(4), reals(), reals(2, 1, 1), reals(3, 4)),
    case("Max", floats(np.nan, 1, 2), floats(0, np.nan, 3)),
    case("Where", reals(3, 1) > 0, reals(), reals(2, 1, 4)),
    case("PRelu", IMAGE, reals(2, 1, 1)),
    case("Pow", ints(2, -3, 7), ints(10, 3, 0)),
    case("Gather", X, np.int64(-1), axis=1),
    case("Gather", X, np.array([[-4, 3]], np.int32), axis=-1),
    case("GatherElements", X, ints(2, -3, 0, 1).reshape(1, 2, 2), axis=1),
    case("GatherND", X, ints(-1, 0, 2, 1).reshape(2, 2, 1), batch_dims=1),
    case("MatMul", reals(4), reals(4)),
    case("MatMul", reals(4), reals(2, 4, 3)),
    case("MatMul", X, reals(4)),
    case("MatMul", reals(2, 1, 19, 5), reals(3, 5, 70)),
    case("MatMul", ints(2**40, 3).reshape(1, 2), ints(2**20 + 1, 5).reshape(2, 1)),
    case("Gemm", reals(5, 18), reals(67, 5), reals(18, 1), transA=1, transB=1, beta=2.0),
    case("Transpose", reals()),
    case("Reshape", reals(1, 1), ints()),
    case("Reshape", X, ints(0, -1)),
    case("Reshape", X, ints(-1, 2), allowzero=1),
    case("Flatten", X, axis=3),
    case("Expand", reals(3, 1), ints(2, 1, 1)),
    case("Tile", X, ints(2, 1, 3)),
    case("Shape", reals()),
    case("Shape", X, start=-100, end=-1),
    case("Trilu", X, np.int64(-1), upper=0),
    case("CumSum", X, np.int32(-2), reverse=1, exclusive=1),
    case("Range", np.int64(10), np.int64(-3), np.int64(-4)),
    case("Range", np.float32(0), np.float32(1), np.float32(0.3)),
    case("ArgMax", floats(1, 3, 3), keepdims=0, select_last_index=1),
    case("ReduceSum", X, ints(), noop_with_empty_axes=1),
    case("LayerNormalization", reals(2, 3, 300), reals(3, 300), axis=1, outputs=3),
    case("LayerNormalization", reals(2, 8, dtype="f2") * 300, reals(8, dtype="f2")),
    case("MaxPool", reals(2, 2, 4, 5, 3), kernel_shape=[2, 2, 2], outputs=2, storage_order=1),
    case("Resize", reals(1, 1, 10, 10), None, floats(1, 1, 0.7, 0.3)),
    case("TopK", np.round(reals(2, 1500) * 9), ints(700), outputs=2),
    case(
        "TopK", np.round(reals(1030, 3) * 9).astype("i4"), ints(1030), axis=0, largest=0, outputs=2
    ),
    case("TopK", ints(2**62, 2**62 + 1, INT64_MIN, INT64_MAX), ints(3), outputs=2),
    case("TopK", floats(-0.0, 0, -np.inf, -0.0, np.inf), ints(4), outputs=2),
    case("NonZero", reals(3, 1, 40, 7) > 0.5),
    case("NonZero", floats(0, np.nan, -0.0, 2, 0)),
    case("NonZero", ints(0, 2**40, 0, 1).reshape(4, 1)),
    case("Compress", X, reals(2) < 9, axis=-2),
    case("Compress", X, reals(20) > 0),
    case("Gather", reals(2, 5, 1), places(5, 1100), axis=1),
    case("GatherElements", reals(9, 12, 11), places(12, 8, 20, 7), axis=1),
    case("GatherND", reals(3, 5, 5, 2), places(5, 3, 400, 2), batch_dims=1),
    case("ScatterElements", reals(9, 12, 11), places(12, 8, 20, 7), reals(8, 20, 7), axis=1),
    case("ScatterElements", reals(2, 3) > 0, places(3, 2, 1), reals(2, 1) > 0, axis=-1),
    *[
        case(
            "ScatterElements", data, places(3, 2, 5), np.resize(data, (2, 5)), axis=1, reduction=how
        )
        for how in ("add", "mul", "max", "min")
        for data in (reals(2, 3), places(9, 2, 3), places(9, 2, 3).astype("i4"))
    ],
    case("ScatterND", reals(5, 5, 2), places(5, 600, 2), reals(600, 2), reduction="max"),
    case("ScatterND", places(9, 2, 3), ints(-1), ints(7, 8, 9)),
    case(
        "ScatterND",
        reals(3, 2, dtype="f8"),
        places(3, 5, 1),
        reals(5, 2, dtype="f8"),
        reduction="add",
    ),
    case("DepthToSpace", reals(2, 18, 2, 3), blocksize=3, mode="CRD"),
    case("SpaceToDepth", reals(2, 2, 6, 3), blocksize=3),
    case("Unique", np.round(reals(40, 30) * 3), outputs=4, sorted=0),
    case("Unique", places(1, 2, 30, 2), outputs=4, axis=1),
    case("OneHot", places(5, 2, 3), np.int64(4), floats(-1, 2), axis=1),
    case("EyeLike", reals(3, 5), k=-2, dtype=TensorProto.INT64),
    case("ReverseSequence", X, ints(3, 2), time_axis=1, batch_axis=0),
    case("CenterCropPad", X, ints(7, 2), axes=[-1, 1]),
    case("Det", reals(3, 6, 6)),
    case("Det", floats(0, 1, 0, 2).reshape(2, 2)),
    case("BitShift", np.array([1, 200], "u1"), np.array([[7], [1]], "u1"), direction="LEFT"),
    case("BitwiseXor", ints(-1, 5), ints(INT64_MIN)),
    case("Shrink", ints(-9, 1, 4), lambd=1.5, bias=2.0),
    case("Celu", X * 30, alpha=0.5),
    case("Mish", X * 100),
    case("STFT", reals(2, 50, 1), np.int64(7), reals(12), np.int64(12)),
    case("MelWeightMatrix", *ints(20, 400, 16000), *floats(30, 7600)),
    case("NegativeLogLikelihoodLoss", X, places(3, 2, 4) % 3, reals(3) + 4, ignore_index=1),
    case("SoftmaxCrossEntropyLoss", X, places(3, 2, 4) % 3, reduction="none", outputs=2),
    # Empty tensors.
    case("TopK", X, ints(0), outputs=2),
    case("TopK", reals(0, 4), ints(2), outputs=2),
    case("NonZero", reals(2, 0)),
    case("NonZero", X > 9),
    case("ScatterND", X, np.zeros((0, 2), np.int64), reals(0, 4)),
    case("ScatterElements", X, np.zeros((0, 3, 4), np.int64), reals(0, 3, 4)),
    case("Compress", X, reals(3) > 9, axis=1),
    case("DepthToSpace", reals(0, 4, 2, 2), blocksize=2),
    case("Einsum", reals(2, 0, 3), reals(0, 3, 4), equation="ijk,jkl"),
    case("Add", reals(0, 3), reals(3)),
    case("Concat", reals(2, 0), reals(2, 3), reals(2, 0), axis=1),
    case("Split", X, ints(0, 4, 0), axis=2, outputs=3),
    case("Gather", X, ints(), axis=1),
    case("Reshape", reals(0, 4), ints(2, 0, 7), allowzero=1),
    case("Reshape", reals(0, 4), ints(-1, 2)),
    case("Expand", reals(1, 3), ints(0, 1)),
    case("Tile", X, ints(1, 0, 2)),
    case("Pad", reals(0, 2), ints(1, 0, 1, 1), np.float32(7)),
    case("MatMul", reals(2, 0), reals(0, 3)),
    case("Conv", reals(0, 2, 5, 5), reals(3, 2, 3, 3)),
    case("Softmax", reals(0, 3)),
    case("Range", np.int64(3), np.int64(3), np.int64(1)),
    case("ConstantOfShape", ints(2, 0)),
]


@pytest.mark.parametrize(("op", "operands", "options"), EDGES)
def test_edges(op, operands, options):
    check(op, *operands, **options)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "uint64"])
def test_reducing_nothing_gives_the_identity(dtype):
    low, high = (
        (-np.inf, np.inf) if dtype == "float32" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    for op, identity in [("Sum", 0), ("L2", 0), ("Prod", 1), ("Max", low), ("Min", high)]:
        want = np.full((2, 1), identity, dtype)
        check(f"Reduce{op}", np.zeros((2, 0), dtype), ints(1), want=want)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [x for x in (low, low + 1, -7, -1, 0, 2, 7, high - 1, high) if x >= low]
    pairs = [(a, b) for a in values for b in values if b]
    a, b = (np.array(column, dtype) for column in zip(*pairs, strict=True))

    def wrapped(rule):
        return np.array([(rule(*pair) - low) % (high - low + 1) + low for pair in pairs], dtype)

    def truncated(p, q):
        return abs(p) // abs(q) * (-1 if (p < 0) != (q < 0) else 1)

    check("Div", a, b, want=wrapped(truncated))
    check("Mod", a, b, want=wrapped(lambda p, q: p % q))
    check("Mod", a, b, fmod=1, want=wrapped(lambda p, q: p - q * truncated(p, q)))
    for op, rule in [
        ("Add", np.add),
        ("Sub", np.subtract),
        ("Mul", np.multiply),
        ("Max", np.maximum),
        ("Less", np.less),
        ("Equal", np.equal),
    ]:
        check(op, a, b, want=rule(a, b))
    check("Clip", a, a.dtype.type(2), a.dtype.type(high - 1), want=np.clip(a, 2, high - 1))
    check("Abs", a, want=np.abs(a))
    check("ArgMax", a, keepdims=0, want=np.int64(a.argmax()))
    check("Cast", a, to=TensorProto.INT16, want=a.astype(np.int16))
    check("Cast", a, to=TensorProto.DOUBLE, want=a.astype(np.float64))


def test_cast_to_an_integer_saturates():
    want = np.array([-128, -1, 0, 1, 127], np.int8)
    check("Cast", floats(-1e30, -1.9, np.nan, 1.9, np.inf), to=TensorProto.INT8, want=want)


@pytest.mark.parametrize("shape", [(4,), (2, 3, 4)])
def test_gemm_of_any_rank(shape):
    a, b, c = reals(*shape), reals(5, 4), reals(5)
    stored = a.swapaxes(-1, -2).copy() if a.ndim > 1 else a
    options = {"opset": 29, "transA": 1, "transB": 1, "alpha": 2.0, "beta": 0.5}
    check("Gemm", stored, b, c, want=2 * a @ b.T + 0.5 * c, **options)


def test_slice_bounds_and_steps():
    bounds = [INT64_MIN, -6, -5, -2, 0, 3, 5, 2**31 - 1, INT64_MAX]
    for step in (1, 2, -1, -3, INT64_MAX, INT64_MIN):
        g, pairs = Graph(), list(itertools.product(bounds, bounds))
        x = g.input(["n", 2])
        model = g.model(*(g.Slice(x, ints(a), ints(b), ints(0), ints(step)) for a, b in pairs))
        for optimize, length in itertools.product((0, 1), (0, 1, 5)):
            data = reals(length, 2)
            # Going backwards, ONNX moves a start before the first element onto it; Python does not.
            want = [data[max(a, -length) : b : step] for a, b in pairs]
            assert_same(Engine(model, optimize=optimize).run({x: data}), want, f"{step=} {length=}")


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_crops_and_then_repeats(mode):
    want = np.pad(X[:, 1:, :-1], [(0, 0), (0, 5), (7, 0)], mode)
    check("Pad", X, ints(7, -1, -1, 5), None, ints(-1, 1), mode=mode, want=want)


def random_window(rng):
    kernel = [rng.randint(1, 3) for _ in range(rng.randint(1, 3))]
    window = {"kernel_shape": kernel, "strides": [rng.randint(1, 3) for _ in kernel]}
    if rng.random() < 0.3:
        window["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        # ONNX Runtime shifts a pooling whose stride is longer than its window.
        window["strides"] = list(map(min, window["strides"], kernel))
    else:
        window["dilations"] = [rng.randint(1, 2) for _ in kernel]
        window["pads"] = [rng.randrange(length) for length in kernel * 2]
    return window, [rng.randint(5, 9) for _ in kernel]


@pytest.mark.parametrize("seed", range(40))
def test_windows(seed):
    rng = random.Random(seed)
    window, lengths = random_window(rng)
    groups, channels, filters = rng.choice([(1, 3, 19), (2, 2, 3), (5, 1, 1), (3, 1, 2)])
    x = reals(2, groups * channels, *lengths)
    weights = reals(groups * filters, channels, *window["kernel_shape"])
    check("Conv", x, weights, reals(groups * filters), group=groups, **window)
    window.update(opset=22, ceil_mode=seed % 2)
    check("MaxPool", x, **window)
    check("AveragePool", x, count_include_pad=seed // 2 % 2, **window)


@pytest.mark.parametrize(("rule", "pads"), [("SAME_UPPER", [1, 2]), ("SAME_LOWER", [2, 1])])
def test_same_padding_uses_the_dilated_kernel(rule, pads):
    operands, window = [reals(1, 2, 8), reals(3, 2, 3)], {"strides": [2], "dilations": [2]}
    (want,) = peer(*single_node("Conv", operands, 1, pads=pads, **window))
    check("Conv", *operands, auto_pad=rule, want=want, **window)


@pytest.mark.parametrize("opset", [10, 22])
def test_no_window_starts_in_the_padding(opset):
    window = {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    x, want = floats(1, 2, 3).reshape(1, 1, 3), floats(1, 3).reshape(1, 1, 2)
    check("MaxPool", x, opset=opset, want=want, **window)


@pytest.mark.parametrize(
    "mapping",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
@pytest.mark.parametrize(
    "mode", ["linear", "cubic", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
)
def test_resize(mapping, mode):
    options = {"mode" if mode in ("linear", "cubic") else "nearest_mode": mode}
    options["coordinate_transformation_mode"] = mapping
    check("Resize", IMAGE, None, floats(1, 1, 2, 0.5), **options)
    if mapping != "align_corners" or "nearest_mode" in options:  # See operators/test_network.py.
        check("Resize", IMAGE, None, floats(1, 1, 1.7, 0.8), **options)
    check("Resize", IMAGE, None, None, ints(1, 2, 8, 12), **options)


@pytest.mark.parametrize("seed", range(30))
def test_chains_of_views(seed):
    rng, g = random.Random(seed), Graph()
    want = data = reals(4, 1, 6, 2)
    x = y = g.input(data.shape)
    for _ in range(3):
        order = rng.sample(range(want.ndim), want.ndim)
        y, want = g.Transpose(y, perm=order), want.transpose(order)
        step = rng.choice([1, 2, -1])
        start, end = (0, INT64_MAX) if step > 0 else (-1, INT64_MIN)
        y, want = g.Slice(y, ints(start), ints(end), ints(0), ints(step)), want[::step]
        factor = rng.choice([k for k in range(1, want.size + 1) if want.size % k == 0])
        shape = rng.choice([(factor, -1), (-1, 1, factor), (1, *want.shape[:-2], -1)])
        y, want = g.Reshape(y, ints(*shape)), want.reshape(shape)
    assert_same(Engine(g.model(g.Neg(y))).run({x: data}), [-want], "")


def shape_idioms(g, x):
    """Values computed from `x`, of shape [batch, length, 12], and their provable shapes."""
    shape = g.Shape(x)
    batch, length = (g.Gather(shape, np.int64(axis)) for axis in (0, 1))
    batches, lengths = (g.Unsqueeze(scalar, ints(0)) for scalar in (batch, length))
    target = g.Concat(batches, ints(-1, -1), axis=0)
    ones = g.ConstantOfShape(g.Shape(target), value=numpy_helper.from_array(ints(1)))
    target = g.Where(g.Equal(target, g.Mul(ones, np.int64(-1))), ones, target)
    narrowed = g.Cast(g.Cast(shape, to=TensorProto.INT32), to=TensorProto.INT64)
    rows = g.Reshape(x, g.Concat(g.Mul(batches, lengths), ints(12), axis=0))
    halves = g.Div(g.Add(lengths, lengths), ints(2))
    doubled = g.Resize(x, None, floats(1, 2, 1))
    positions = g.Slice(reals(1, 64, 12), ints(0), lengths, ints(1))
    # With a length of 1 this is -1, so it must not be taken for a length.
    sign = g.Sub(g.Mul(g.Min(lengths, ints(2)), ints(2)), ints(3))
    same = ["batch", "length", 12]
    return {
        g.Reshape(x, g.Concat(batches, lengths, ints(-1, 4), axis=0)): ["batch", "length", 3, 4],
        g.Reshape(x, ints(0, 0, 2, -1)): ["batch", "length", 2, 6],
        g.Reshape(rows, g.Concat(ints(-1), lengths, ints(12), axis=0)): same,
        g.Expand(reals(1, 1, 12), target): ["batch", 1, 12],
        g.ConstantOfShape(narrowed): same,
        g.ConstantOfShape(halves): ["length"],
        g.Range(np.int64(0), length, np.int64(1)): ["length"],
        g.Slice(x, ints(0), ints(INT64_MAX), ints(1)): same,
        g.Add(x, positions): same,
        g.Split(g.Concat(x, x, axis=1), axis=1, outputs=2, num_outputs=2): same,
        g.Slice(doubled, ints(0), ints(INT64_MAX), ints(1), ints(2)): same,
        g.Resize(doubled, None, None, shape): same,
        g.Conv(g.Transpose(x, perm=[0, 2, 1]), reals(5, 12, 3), pads=[1, 1]): [
            "batch",
            5,
            "length",
        ],
        g.Reshape(x, g.Concat(sign, g.Neg(sign), axis=0)): [None, None],
    }


@pytest.mark.parametrize("optimize", [0, 1])
def test_variable_shapes(optimize):
    g = Graph()
    x = g.input(["batch", "length", 12])
    proven = shape_idioms(g, x)
    model = g.model(*proven)
    engine = Engine(model, optimize=optimize)
    if optimize:
        assert {y["name"]: y["shape"] for y in engine.describe()["outputs"]} == proven
    for batch, length in [(1, 1), (3, 7), (2, 64), (3, 7)]:
        inputs = {x: reals(batch, length, 12)}
        assert_same(engine.run(inputs), peer(model, inputs), f"{batch=} {length=}")


def refusal(message, op, *operands, **options):
    return pytest.param(message, op, operands, options, id=f"{op}-{message}")


FILTERS = reals(4, 2, 3, 3)

MALFORMED = [
    refusal(r"\[2,3,4\] and \[3\] do not broadcast", "Add", X, reals(3)),
    refusal("float32, but .* int64", "Add", X, ints(1)),
    refusal("divided by zero", "Div", ints(1, 2), ints(1, 0)),
    refusal("divided by zero", "Mod", ints(1), ints(0)),
    refusal("cannot be bool", "Pow", X, np.bool_(True)),
    refusal("does not broadcast", "PRelu", reals(4), X),
    refusal("must be a scalar", "Clip", X, floats()),
    refusal("none or tanh", "Gelu", X, approximate="fast"),
    refusal("'to' is missing", "Cast", X),
    refusal("lacks", "Cast", X, to=2**32 + 1),
    refusal("input 1 is missing", "CastLike", X),
    refusal("must be a scalar", "Dropout", X, floats(0.5, 0.5), np.bool_(True)),
    refusal(r"cannot be reshaped to \[5,-1\]", "Reshape", X, ints(5, -1)),
    refusal("cannot be reshaped", "Reshape", X, ints(2**32, 2**32, 24)),
    refusal("ambiguous", "Reshape", X, ints(-1, -1)),
    refusal("ambiguous", "Reshape", reals(0), ints(0, -1), allowzero=1),
    refusal("negative", "Reshape", X, ints(-2, -12)),
    refusal("no length to copy", "Reshape", X, ints(24, 1, 1, 0)),
    refusal("at most 8", "Reshape", X, ints(24, *[1] * 8)),
    refusal("cannot be float32", "Reshape", X, floats(24)),
    refusal("no axis 4", "Flatten", X, axis=4),
    refusal("length 1", "Squeeze", X, ints(1)),
    refusal("twice", "Unsqueeze", X, ints(0, -5)),
    refusal("twice", "Transpose", X, perm=[0, 1, 1]),
    refusal("'perm' has 2", "Transpose", X, perm=[1, 0]),
    refusal("negative", "Expand", reals(1), ints(-1)),
    refusal("too large", "Expand", reals(1), ints(2**40, 2**40)),
    refusal("step", "Slice", X, ints(0), ints(1), ints(0), ints(0)),
    refusal("'ends' has 2", "Slice", X, ints(0), ints(1, 1)),
    refusal("no axis 3", "Slice", X, ints(0, 0, 0, 0), ints(1, 1, 1, 1)),
    refusal("add up", "Split", X, ints(1, 2), outputs=2),
    refusal("negative", "Split", X, ints(3, -1), outputs=2),
    refusal("2 outputs", "Split", X, ints(2), outputs=2),
    refusal("num_outputs", "Split", X, outputs=2, num_outputs=0),
    refusal("cannot be joined", "Concat", X, reals(2, 4, 4), axis=0),
    refusal("'axis' is missing", "Concat", X, X),
    refusal("too large", "Tile", X, ints(INT64_MAX, 1, 1)),
    refusal("'repeats' has 1", "Tile", X, ints(2)),
    refusal("need 6", "Pad", X, ints(1, 1)),
    refusal("too large", "Pad", reals(3), ints(INT64_MAX, INT64_MIN)),
    refusal("no elements left", "Pad", reals(3), ints(-3, 2), mode="reflect"),
    refusal("no mode 'mirror'", "Pad", reals(3), ints(1, 1), mode="mirror"),
    refusal("matrices", "Trilu", reals(3)),
    refusal("index 2 is outside axis 0", "Gather", X, ints(2)),
    refusal("index -3 is outside", "Gather", X, ints(0, -3)),
    refusal("outside", "Gather", reals(0, 2), ints(0)),
    refusal("do not fit", "GatherElements", X, np.zeros((1, 4, 4), np.int64)),
    refusal("do not fit", "GatherND", X, ints(0, 0, 0, 0)),
    refusal("index 3 is outside axis 1", "GatherND", X, ints(0, 3)),
    refusal("one element", "ConstantOfShape", ints(2), value=numpy_helper.from_array(floats())),
    refusal("'delta' is 0", "Range", np.int64(0), np.int64(1), np.int64(0)),
    refusal("too large", "Range", np.int64(INT64_MIN), np.int64(INT64_MAX), np.int64(1)),
    refusal("too long", "Range", np.float32(0), np.float32(np.nan), np.float32(1)),
    refusal("no axis 3", "CumSum", X, np.int64(3)),
    refusal("do not fit", "Conv", IMAGE, reals(4, 3, 3, 3)),
    refusal("do not fit", "Conv", IMAGE, reals(3, 1, 3, 3), group=2),
    refusal("'group' cannot be 0", "Conv", IMAGE, FILTERS, group=0),
    refusal("bias", "Conv", IMAGE, FILTERS, reals(3)),
    refusal("'strides' holds 0", "Conv", IMAGE, FILTERS, strides=[0, 1]),
    refusal("'dilations' holds", "Conv", IMAGE, FILTERS, dilations=[1, INT64_MAX]),
    refusal("'pads' holds -1", "Conv", IMAGE, FILTERS, pads=[-1, 0, 0, 0]),
    refusal("disagrees", "Conv", IMAGE, FILTERS, kernel_shape=[3, 2]),
    refusal("empty", "Conv", IMAGE, reals(4, 2, 0, 3)),
    refusal("shorter than the window", "Conv", IMAGE, FILTERS, dilations=[3, 1]),
    refusal("'auto_pad' cannot", "Conv", IMAGE, FILTERS, auto_pad="SAME"),
    refusal("'kernel_shape' is missing", "MaxPool", IMAGE),
    refusal("needs 2", "AveragePool", IMAGE, kernel_shape=[2]),
    refusal("not smaller", "MaxPool", IMAGE, kernel_shape=[2, 2], pads=[2, 0, 0, 0]),
    refusal("either", "Resize", IMAGE),
    refusal("either", "Resize", IMAGE, None, floats(1, 1, 2, 2), ints(1, 2, 3, 4)),
    refusal("needs 4", "Resize", IMAGE, None, floats(2, 2)),
    refusal("scale cannot be", "Resize", IMAGE, None, floats(1, 1, np.nan, 1)),
    refusal("empty", "Resize", reals(1, 0), None, None, ints(1, 2)),
    refusal("'mode' cannot be 'area'", "Resize", IMAGE, None, floats(1, 1, 2, 2), mode="area"),
    refusal(
        "needs 'roi'",
        "Resize",
        reals(3),
        None,
        floats(2),
        coordinate_transformation_mode="tf_crop_and_resize",
    ),
    refusal(
        "tf_half_pixel_for_nn",
        "Resize",
        reals(3),
        floats(),
        floats(2),
        opset=11,
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    ),
    refusal("input 1 is missing", "Upsample", IMAGE, opset=9),
    refusal("'scale' has shape", "BatchNormalization", X, *STATISTICS),
    refusal("does not broadcast", "LayerNormalization", X, reals(3)),
    refusal("no axis 3", "Softmax", X, axis=3),
    refusal("no axis 3", "Softmax", X, opset=11, axis=3),
    refusal(r"\[2,3,4\] and \[3,4\] cannot", "MatMul", X, reals(3, 4)),
    refusal("cannot be multiplied", "MatMul", reals(), reals()),
    refusal("cannot be multiplied", "Gemm", X, reals(4, 2)),
    refusal("does not broadcast", "Gemm", reals(3, 4), reals(4, 2), reals(3)),
    refusal("no axis -4", "ReduceSum", X, ints(-4)),
    refusal("no element to choose", "ArgMax", reals(0, 3)),
    refusal("only before opset 7", "Add", X, X, broadcast=1),
    refusal("does not fit", "Add", X, reals(3, 4), opset=6, broadcast=1, axis=2),
    refusal("LEFT or RIGHT", "BitShift", ints(1), ints(1)),
    refusal("differ in width", "BitCast", X, opset=26, to=TensorProto.INT16),
    refusal("5 elements cannot", "TopK", X, ints(5), outputs=2),
    refusal("-1 elements cannot", "TopK", X, ints(-1), outputs=2),
    refusal("index 3 is outside axis 1", "ScatterND", X, ints(0, 3), reals(4)),
    refusal(r"must have \[4\]", "ScatterND", X, ints(0, 1), reals(3)),
    refusal("do not fit", "ScatterND", reals(3), ints(0, 1), reals()),
    refusal("no reduction 'sum'", "ScatterND", X, ints(0, 1), reals(4), reduction="sum"),
    refusal("index -4 is outside", "ScatterElements", reals(3), ints(-4), reals(1)),
    refusal("must have", "ScatterElements", reals(3), ints(0, 1), reals(1)),
    refusal("do not fit a cache of 3", "TensorScatter", X, X[:, :2], ints(0, 2), opset=24),
    refusal("must have", "TensorScatter", X, reals(2, 4, 4), opset=24, mode="circular"),
    refusal("outside", "Compress", X, reals(4) < 9, axis=0),
    refusal("not a multiple of 4", "DepthToSpace", IMAGE, blocksize=2),
    refusal("not a multiple of 2", "SpaceToDepth", IMAGE, blocksize=2),
    refusal("'blocksize' cannot", "SpaceToDepth", IMAGE, blocksize=0),
    refusal("fewer terms", "Einsum", X, X, equation="ijk"),
    refusal("more terms", "Einsum", X, equation="ijk,"),
    refusal("does not fit", "Einsum", X, equation="ij"),
    refusal("only letters", "Einsum", X, equation="i..k"),
    refusal("appear once", "Einsum", X, equation="ijk->il"),
    refusal("but differ", "Einsum", X, equation="iij"),
    refusal("do not broadcast", "Einsum", reals(2, 3), reals(3, 2), equation="ij,ij"),
    refusal("negative", "OneHot", ints(1), np.int64(-2), floats(0, 1)),
    refusal("'values'", "OneHot", ints(1), np.int64(2), floats(0)),
    refusal("holds 3", "ReverseSequence", X, ints(1, 3, 1)),
    refusal("3 axes to fit", "CenterCropPad", X, ints(1)),
    refusal("square", "Det", X),
    refusal("last axis of 1", "DFT", X),
    refusal("'dft_length' cannot be 0", "DFT", reals(4, 1), np.int64(0)),
    refusal("cannot be transformed", "DFT", reals(4, 1), None, np.int64(-1)),
    refusal("must be real", "DFT", reals(4, 2), onesided=1),
    refusal("shorter than a frame", "STFT", reals(1, 4, 1), np.int64(1), reals(5)),
    refusal("differs", "STFT", reals(1, 9, 1), np.int64(1), reals(5), np.int64(6)),
    refusal("no bands", "MelWeightMatrix", *ints(2, 8, 0), *floats(0, 1)),
    refusal("'target'", "NegativeLogLikelihoodLoss", X, np.zeros((1, 4), np.int64)),
    refusal("index 3 is outside", "SoftmaxCrossEntropyLoss", reals(1, 3), ints(3)),
    refusal("cannot be int32", "RandomNormalLike", X, dtype=TensorProto.INT32),
    refusal("must be finite", "Multinomial", floats(np.nan, 0).reshape(1, 2)),
    refusal("below 1", "Dropout", X, opset=6, ratio=1.0),
    refusal("only numbers", "Pad", np.array(["a"], object), opset=10, pads=[1, 1], value=2.0),
]


@pytest.mark.parametrize(("message", "op", "operands", "options"), MALFORMED)
def test_malformed_nodes_are_refused(message, op, operands, options):
    for fed, optimize in itertools.product((0, 1, len(operands)), (0, 1)):
        model, inputs = single_node(op, operands, fed, **options)
        with pytest.raises(IngotError, match=message):
            Engine(model, optimize=optimize).run(inputs)
    # With variable shapes the fault shows only when the inputs arrive.
    model, inputs = single_node(op, operands, len(operands), variable=True, **options)
    with pytest.raises(IngotError):
        Engine(model).run(inputs)


def damaged(rng, thing):
    """An operand or an attribute with another shape, or with an awkward number in it."""
    awkward = [INT64_MIN, -(2**62), -5, -1, 0, 1, 2, 9, 2**62, INT64_MAX]
    if isinstance(thing, int):
        return rng.choice(awkward)
    if isinstance(thing, list) and isinstance(thing[0], int):
        return [rng.choice([x, x, rng.choice(awkward)]) for x in thing] + [1] * (rng.random() < 0.1)
    if not isinstance(thing, np.ndarray | np.generic) or thing.dtype == object:
        return thing
    if rng.random() < 0.5 or not thing.size:
        shape = [rng.choice([n, n, 0, 1, n + 1]) for n in thing.shape]
        return np.resize(thing, rng.choice([shape, shape, shape[1:], [1, *shape]]))
    copy = np.array(thing)
    special = [np.nan, np.inf, -1, 0, 1e-30, 1e30] if copy.dtype.kind == "f" else awkward
    with np.errstate(over="ignore"):
        copy.flat[rng.randrange(copy.size)] = np.array(rng.choice(special)).astype(copy.dtype)
    return copy


@pytest.mark.parametrize("rounds", [10, pytest.param(400, marks=pytest.mark.soak)])
def test_damaged_nodes_are_run_or_refused(rounds):
    """A crash, or a sanitizer's report, is what fails this."""
    rng, ran = random.Random(rounds), 0
    nodes = [param.values[-3:] for param in OLD_FORMS + EDGES + MALFORMED] * rounds
    for op, operands, options in nodes:
        operands = [damaged(rng, x) if rng.random() < 0.5 else x for x in operands]
        options = {
            key: damaged(rng, x) if key not in ("opset", "outputs") and rng.random() < 0.3 else x
            for key, x in options.items()
        }
        fed, variable = rng.randint(0, len(operands)), rng.random() < 0.5
        model, inputs = single_node(op, operands, fed, variable, **options)
        with contextlib.suppress(IngotError):
            Engine(model, optimize=rng.randint(0, 1)).run(inputs)
            ran += 1
    assert len(nodes) / 10 < ran < len(nodes)
