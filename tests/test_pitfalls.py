"""Ways in which shipping engines have refused, slowed or got wrong an ordinary ONNX file."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from graphs import Graph, assert_close, check, instruction_sets, kernels, load, oracle
from libingot import IngotError

LARGEST, SMALLEST = 2**63 - 1, -(2**63)


def answers(g, outputs, feeds):
    """The outputs as lists, which must be the same with and without rewrites."""
    model = g.model(*outputs)
    plain, fast = (list(load(model, optimize=level).run(feeds).values()) for level in (0, 1))
    for a, b in zip(plain, fast, strict=True):
        np.testing.assert_allclose(b, a, 1e-5, 1e-6, strict=True)
        assert a.dtype.kind == "f" or (a == b).all()
    return [array.tolist() for array in fast]


def given(g, *arrays):
    """Inputs with the types and shapes of the arrays, then the feeds for them."""
    names = [g.input(*array.shape, dtype=array.dtype) for array in arrays]
    return *names, dict(zip(names, arrays, strict=True))


MAPPINGS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@pytest.mark.parametrize("mapping", [*MAPPINGS, "half_pixel_symmetric"])
def test_resize_follows_its_coordinate_mode(mapping):
    g = Graph()
    x, scales = g.input(1, 5, 4, 7), [1, 1, 1.75, 0.5]
    filters = [{"nearest_mode": mode} for mode in ROUNDINGS] + [
        {"mode": "linear"},
        {"mode": "cubic"},
    ]
    check(
        g, *(g.Resize(x, "", scales, coordinate_transformation_mode=mapping, **f) for f in filters)
    )


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_old_resizing_is_asymmetric(op, opset):
    g = Graph(opset=opset)
    x, feeds = given(g, np.float32([[[[0, 4]]]]))
    assert answers(g, [g.node(op, x, [1, 1, 1, 2.0], mode="linear")], feeds) == [[[[[0, 2, 4, 4]]]]]


@pytest.mark.parametrize("opset", [10, 19, 22])
def test_ceil_mode_drops_a_window_that_starts_in_the_padding(opset):
    g = Graph(opset=opset)
    x, feeds = given(g, np.float32([[[1, 2, 3, 4, 5]]]))
    window = {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    pools = [g.MaxPool(x, **window), g.AveragePool(x, **window)]
    assert answers(g, pools, feeds) == [[[[1, 3, 5]]], [[[1, 2.5, 4.5]]]]


def test_average_pool_counts_padding_but_not_overhang():
    g = Graph()
    x, feeds = given(g, np.float32([[[6, 6, 6, 6]]]))
    window = {"kernel_shape": [3], "strides": [2], "ceil_mode": 1}
    pools = [g.AveragePool(x, pads=[1, 1], count_include_pad=n, **window) for n in (0, 1)]
    pools.append(g.AveragePool(g.Pad(x, [0, 0, 1, 0, 0, 1]), **window))
    assert answers(g, pools, feeds) == [[[[6, 6, 6]]], [[[4, 6, 3]]], [[[4, 6, 3]]]]


@pytest.mark.parametrize(("auto_pad", "pads"), [("SAME_UPPER", [1, 2]), ("SAME_LOWER", [2, 1])])
def test_auto_pad_uses_the_dilated_kernel(auto_pad, pads):
    g = Graph()
    x, weights, window = g.input(1, 2, 8), g.normal(3, 2, 3), {"strides": [2], "dilations": [2]}
    feeds = g.feeds()
    wanted = oracle(g.model(y := g.Conv(x, weights, pads=pads, **window)))(feeds)[y]
    (got,) = answers(g, [g.Conv(x, weights, auto_pad=auto_pad, **window)], feeds)
    np.testing.assert_allclose(got, wanted, 0, 1e-5)


@pytest.mark.parametrize(
    ("sizing", "length"),
    [
        ({"auto_pad": "SAME_UPPER"}, 8),
        ({"auto_pad": "SAME_LOWER"}, 8),
        ({"output_padding": [1, 1], "pads": [1, 1, 0, 0]}, 9),
        ({"output_shape": [6, 6]}, 6),
    ],
)
def test_conv_transpose_sizes(sizing, length):
    g = Graph()
    y = g.ConvTranspose(g.input(1, 2, 4, 4), g.normal(2, 3, 3, 3), strides=[2, 2], **sizing)
    assert check(g, y)["outputs"][0]["shape"] == [1, 3, length, length]


@pytest.mark.parametrize("constant", [True, False])
def test_slice_takes_any_bounds_and_step(constant):
    bounds = [SMALLEST, -9, -5, -2, 0, 2, 4, 5, 9, 2**32, LARGEST]
    cases = list(itertools.product(bounds, bounds, [1, 2, -1, -3, LARGEST, SMALLEST]))

    def wanted(start, end, step):
        start, end = (n + 5 if n < 0 else n for n in (start, end))
        if step > 0:
            return list(range(min(max(start, 0), 5), min(max(end, 0), 5), step))
        return list(range(min(max(start, 0), 4), min(max(end, -1), 4), step))

    g = Graph()
    x, zero, feeds = given(g, np.arange(5, dtype=np.float32), np.int64([0]))
    known = (lambda n: [n]) if constant else (lambda n: g.Add(zero, [n]))
    outputs = [g.Slice(x, known(start), known(end), [0], known(step)) for start, end, step in cases]
    assert answers(g, outputs, feeds) == [wanted(*case) for case in cases]


def test_integer_division_is_exact():
    big = 2**62 + 3
    g = Graph()
    a, b, feeds = given(g, np.int64([big, -7, 7, -7, SMALLEST]), np.int64([3, 2, -2, -2, -1]))
    assert answers(g, [g.Div(a, b), g.Mod(a, b), g.Mod(a, b, fmod=1)], feeds) == [
        [big // 3, -3, -3, 3, SMALLEST],
        [big % 3, 1, -1, -1, 0],
        [big % 3, -1, 1, -1, 0],
    ]


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [7, 11, 13])
def test_softmax_flattens_only_before_opset_13(op, opset):
    g = Graph(opset=opset)
    x = g.input("n", 3, 4, 5)
    check(g, g.node(op, x), g.node(op, x, axis=0), g.node(op, x, axis=2), feeds=g.feeds(n=2))


@pytest.mark.parametrize("optimize", [0, 1])
@pytest.mark.parametrize(
    "op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_an_index_counts_from_the_end_or_is_an_error(op, optimize):
    g = Graph()
    x, indices = g.input(3), g.input(*[1, 1][: 1 + op.endswith("ND")], dtype=np.int64)
    y = g.node(op, x, indices, *([[9.0]] if "Scatter" in op else []))
    engine = load(g.model(y), optimize=optimize)

    def run(index):
        return engine.run({x: np.float32([1, 2, 3]), indices: np.full(g.inputs[indices][0], index)})

    for index in (3, -4, 2**32, SMALLEST):
        with pytest.raises(IngotError, match=rf"\({op}\).*{index}"):
            run(index)
    assert run(-3)[y].tolist() == ([9, 2, 3] if "Scatter" in op else [1])


def test_zero_and_minus_one_in_a_reshape():
    g = Graph()
    x, empty = g.input("a", 3, 4), g.input("b", 3)
    outputs = g.Reshape(x, [0, -1]), g.Reshape(x, [-1, 2], allowzero=1)
    outputs += (g.Reshape(empty, [3, 0], allowzero=1),)
    results = load(g.model(*outputs)).run(g.feeds(a=2, b=0))
    assert [y.shape for y in results.values()] == [(2, 12), (12, 2), (3, 0)]


def test_empty_tensors_flow_through():
    g = Graph()
    x = g.input("n", 4, 3, 3)
    features = g.dense(g.Flatten(g.Relu(g.conv(x, 4, 2))), 18, 5)
    joined = g.Concat(g.Softmax(features), g.normal(1, 5), axis=0)
    reductions = ["ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"]
    outputs = [g.node(op, features, keepdims=0) for op in reductions]
    outputs += [g.node(op, g.Cast(features, to=TensorProto.INT32), keepdims=0) for op in reductions]
    *identities, shape = answers(g, [*outputs, g.Shape(joined)], g.feeds(n=0))
    assert identities == [0, 1, -np.inf, np.inf, 0, 1, -(2**31), 2**31 - 1]
    assert shape == [1, 5]


def test_ranks_are_exact():
    g = Graph()
    scalar, one, square, row = g.input(), g.input(1), g.input(1, 1), g.input(3)
    outputs = [g.Relu(scalar), g.Add(scalar, one), g.Mul(one, square), g.Mul(scalar, [[1.0]])]
    outputs += [
        g.Gather(row, 1),
        g.Gather(row, [1]),
        g.MatMul(row, g.normal(3)),
        g.Add(square, row),
    ]
    report = check(g, *outputs)
    shapes = [[], [1], [1, 1], [1, 1], [], [1], [], [1, 3]]
    assert [output["shape"] for output in report["outputs"]] == shapes


def test_branches_may_differ_in_rank():
    g = Graph(opset=13)
    x = g.input(2, "n")
    is_one = g.Equal(g.Gather(g.Shape(x), 1), 1)
    y = g.Relu(g.branch(is_one, lambda: g.Squeeze(x, [1]), lambda: x))
    engine = load(g.model(y))
    assert [engine.run(g.feeds(n=n))[y].shape for n in (1, 3, 1)] == [(2,), (2, 3), (2,)]


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 12, 13, 17, 18])
def test_parameters_are_read_from_where_the_opset_has_them(opset):
    g = Graph(opset=opset)
    x = g.input(1, 4, 6)

    def node(op, since, outputs=1, **parameters):
        if opset >= since:
            return g.node(op, x, *parameters.values(), outputs=outputs)
        return g.node(op, x, outputs=outputs, **{k: v for k, v in parameters.items() if v != ""})

    outputs = [node("Slice", 10, starts=[1], ends=[3], axes=[2]), node("Clip", 11, min="", max=0.5)]
    outputs += [node("Pad", 11, pads=[0, 1, 0, 0, 0, 2]), node("Squeeze", 13, axes=[0])]
    outputs += [node("Unsqueeze", 13, axes=[1]), *node("Split", 13, 2, split=[1, 0])]
    check(g, *outputs, node("ReduceSum", 13, axes=[1]), node("ReduceMax", 18, axes=[2]))


def test_sizes_follow_the_data():
    g = Graph()
    x = g.input(5000)
    places = g.NonZero(g.Greater(x, 0.0))
    best = g.TopK(x, g.Shape(places, start=1), outputs=2)[1]
    engine = load(g.model(places, best))
    for count in (4500, 0, 3, 4500):
        scores = np.float32(np.arange(5000) >= 5000 - count)
        results = engine.run({x: scores})
        assert (
            results[places].tolist()
            == [results[best].tolist()]
            == [list(range(5000 - count, 5000))]
        )


def test_suppression_returns_only_the_selected_rows():
    g = Graph()
    boxes = np.float32([[[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]]])
    scores = g.input(1, 1, 3)
    y = g.NonMaxSuppression(boxes, scores, [100], [0.5], [0.3])
    engine = load(g.model(y))
    for values, kept in [([0.5, 0.9, 0.4], [1, 2]), ([0.1] * 3, []), ([0.5, 0.5, 0.1], [0])]:
        assert engine.run({scores: np.float32([[values]])})[y][:, 2].tolist() == kept


def test_declared_output_shapes_are_only_hints():
    g = Graph()
    inner = g.Relu(g.input("batch", 3))
    model = g.proto(y := g.Neg(inner))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, 1, ["unk__6", 7, "unk__7"]))
    model.graph.value_info.append(helper.make_tensor_value_info(inner, 1, [1, 3]))
    assert load(model.SerializeToString()).run(g.feeds(batch=4))[y].shape == (4, 3)


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [("LSTM", 4, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1})],
)
def test_recurrent_state_can_be_carried_between_runs(op, gates, attributes):
    g = Graph()
    x, states = g.input("steps", 2, 3), [g.input(1, 2, 5) for _ in range(1 + (op == "LSTM"))]
    weights = g.normal(1, gates * 5, 3), g.normal(1, gates * 5, 5), g.normal(1, gates * 10)
    outputs = g.node(
        op, x, *weights, "", *states, outputs=1 + len(states), hidden_size=5, **attributes
    )
    stateless = g.node(op, x, *weights, hidden_size=5, **attributes)
    feeds = g.feeds(steps=6) | dict.fromkeys(states, np.zeros((1, 2, 5), np.float32))
    wanted = oracle(g.model(stateless))(feeds)[stateless]
    engine = load(g.model(*outputs))
    for first in (0, 3):
        y, *last = engine.run(feeds | {x: feeds[x][first : first + 3]}).values()
        np.testing.assert_allclose(y, wanted[first : first + 3], 0, 1e-5, strict=True)
        feeds |= dict(zip(states, last, strict=True))


def test_external_weights_lie_beside_the_model(tmp_path, monkeypatch):
    g = Graph()
    y = g.dense(g.dense(g.input(2, 40), 40, 50), 50, 30)
    feeds, path = g.feeds(), tmp_path / "folder" / "model.onnx"
    path.parent.mkdir()
    onnx.save(g.proto(y), path, save_as_external_data=True, location="all.bin")
    monkeypatch.chdir(tmp_path)
    assert_close(load("folder/model.onnx").run(feeds), oracle(g.model(y))(feeds))

    (path.parent / "all.bin").rename(tmp_path / "all.bin")
    with pytest.raises(IngotError, match=r"folder/all\.bin"):
        load("folder/model.onnx")
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        next(
            entry for entry in tensor.external_data if entry.key == "location"
        ).value = "../all.bin"
    path.write_bytes(model.SerializeToString())
    with pytest.raises(IngotError, match="outside the model's folder"):
        load(path)


@pytest.mark.parametrize("ir_version", [3, 4])
def test_a_listed_initializer_is_a_constant_until_it_is_overridden(ir_version):
    g = Graph(opset=8)
    model = g.proto(y := g.MatMul(g.input(1, 2), [[1.0], [2.0]]))
    model.graph.input.append(helper.make_tensor_value_info("c0", TensorProto.FLOAT, [2, 1]))
    model.ir_version, feeds = ir_version, {"x0": np.float32([[1, 1]])}
    engine = load(model.SerializeToString())
    assert (engine.run(feeds)[y].item(), kernels(engine.describe())) == (3, ["matmul"])
    replaced = load(model.SerializeToString(), override="c0")
    assert replaced.run(feeds | {"c0": np.float32([[5], [6]])})[y].item() == 11


def test_every_reader_of_an_intermediate_sees_it():
    g = Graph()
    x, flag = g.input(1, 4, 6, 6), g.input(dtype=bool)
    exposed, shared, captured = (g.conv(x, 4, 4) for _ in range(3))
    outputs = [exposed, g.Relu(exposed), g.Add(g.Relu(shared), shared), g.Relu(captured)]
    outputs += [g.branch(flag, lambda: g.Neg(captured), lambda: x), x, g.constant([1.0, 2])]
    check(g, *outputs, g.Identity(exposed), feeds=g.feeds() | {flag: np.array(True)})


@pytest.mark.parametrize("spelled_out", [False, True])
def test_float16_layer_norm_does_not_overflow(spelled_out):
    g = Graph(dtype=np.float16)
    x, feeds = given(g, np.float16([[-3000, 3000, -3000, 3000]]))
    if spelled_out:
        centred = g.Sub(x, g.ReduceMean(x, [-1]))
        y = g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [-1]), 1e-5)))
    else:
        y = g.LayerNormalization(x, [1.0] * 4)
    assert load(g.model(y)).run(feeds)[y].tolist() == [[-1, 1, -1, 1]]


def test_a_fully_masked_float16_row_is_not_nan():
    g = Graph(dtype=np.float16)
    q, k, v = g.input(2, 4), g.input(4, 3), g.input(3, 4)
    scores = g.Add(g.Add(g.MatMul(q, k), [-65504.0] * 3), [[0.0], [-65504.0]])
    y = g.MatMul(g.Softmax(scores), v)
    assert np.isfinite(load(g.model(y)).run(g.feeds())[y]).all()


def test_float32_is_not_computed_in_less():
    g = Graph()
    x = g.input(8, 64)
    y, fine = g.MatMul(x, np.eye(64)), np.full((8, 64), 1 + 2**-23, np.float32)
    for isa in instruction_sets():
        engine = load(g.model(y), isa)
        assert engine.describe()["precision"] == "fp32"
        np.testing.assert_array_equal(engine.run({x: fine})[y], fine)


def test_the_files_scales_are_obeyed_as_they_stand():
    g = Graph()
    boxes, scores, feeds = given(g, np.float32([637.5, 100]), np.float32([0.75]))

    def stepped(x, scale):
        return g.DequantizeLinear(g.QuantizeLinear(x, scale), scale)

    shared = stepped(g.Concat(boxes, scores, axis=0), 2.5)
    separate = g.Concat(stepped(boxes, 2.5), stepped(scores, 1 / 256), axis=0)
    assert answers(g, [shared, separate], feeds) == [[637.5, 100, 0], [637.5, 100, 0.75]]


def test_full_range_integer_products_do_not_saturate():
    g = Graph()
    x, feeds = given(g, np.full((1, 64, 1, 1), 255, np.uint8))
    weights = np.int8([[127] * 64, [-128] * 64])
    outputs = g.MatMulInteger(g.Flatten(x), weights.T), g.ConvInteger(x, weights[..., None, None])
    for isa in instruction_sets():
        for y in load(g.model(*outputs), isa).run(feeds).values():
            assert y.ravel().tolist() == [255 * 127 * 64, -255 * 128 * 64]


def test_quantising_rounds_to_even_and_takes_any_zero_point():
    g = Graph()
    x, feeds = given(g, np.float32([[1, 3, 5, -1000], [2, 6, 10, 1000]]))
    per_tensor = g.QuantizeLinear(x, 2.0, np.uint8(101))
    per_axis = g.QuantizeLinear(x, [2.0, 4.0], np.int8([-3, 7]), axis=0)
    bias = g.DequantizeLinear(np.int32([2**20, -5]), 0.5)
    assert answers(g, [per_tensor, per_axis, bias], feeds) == [
        [[101, 103, 103, 0], [102, 104, 106, 255]],
        [[-3, -1, -1, -128], [7, 9, 9, 127]],
        [2**19, -2.5],
    ]
