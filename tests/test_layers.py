"""Every CPU kernel and tactic against ONNX Runtime, on each instruction set and 1 to 3 threads."""

import itertools

import numpy as np
import pytest

import graphs
from graphs import Graph, assert_close, instruction_sets, kernels, load, oracle
from tactic_support import check_every_tactic


def check(g, *outputs, **options):
    return graphs.check(g, *outputs, everywhere=True, **options)


ACTIVATIONS = {
    "relu": lambda g, x: g.Relu(x),
    "clip": lambda g, x: g.Clip(x, -0.5, 0.75),
    "ceiling": lambda g, x: g.Clip(x, "", 0.25),
    "leaky": lambda g, x: g.LeakyRelu(x, alpha=0.2),
    "steep-leaky": lambda g, x: g.LeakyRelu(x, alpha=1.5),
    "sigmoid": lambda g, x: g.Sigmoid(x),
    "silu": lambda g, x: g.Mul(x, g.Sigmoid(x)),
    "hard-sigmoid": lambda g, x: g.HardSigmoid(x, alpha=0.3, beta=0.4),
    "hard-swish": lambda g, x: g.HardSwish(x),
    "tanh": lambda g, x: g.Tanh(x),
    "gelu": lambda g, x: g.Gelu(x),
    "gelu-tanh": lambda g, x: g.Gelu(x, approximate="tanh"),
}


@pytest.mark.parametrize(
    ("tactic", "shape", "filters", "kernel", "attributes"),
    [
        ("direct", (2, 5, 37), 7, (5,), {"strides": [2], "dilations": [3]}),
        ("direct", (1, 1, 9), 1, (1,), {}),
        ("direct", (2, 19, 7, 9), 67, (1, 1), {}),
        ("direct", (2, 19, 7, 9), 33, (1, 1), {"strides": [2, 3]}),
        ("direct", (1, 6, 5, 5), 9, (1, 1), {"pads": [0, 0, 2, 1]}),
        ("direct", (1, 6, 3, 3), 9, (1, 1), {"pads": [0, 0, 2, 2], "strides": [2, 2]}),
        ("direct", (3, 7, 11, 13), 17, (3, 2), {"pads": [0, 2, 1, 0], "strides": [2, 1]}),
        ("direct", (1, 5, 4, 3), 6, (3, 3), {"pads": [5, 4, 7, 6]}),
        ("direct", (1, 9, 12, 11), 18, (3, 3), {"dilations": [2, 3]}),
        ("direct", (2, 12, 9, 8), 21, (3, 3), {"group": 3}),
        ("direct", (1, 4, 9, 8), 8, (3, 3), {"group": 4}),
        ("direct", (1, 8, 9, 10), 5, (4, 4), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
        ("direct", (1, 3, 5, 5), 5, (2, 2), {"pads": [0, 4, 0, 3]}),
        ("direct", (2, 3, 4, 5, 6), 10, (2, 3, 2), {"strides": [2, 1, 2], "bias": False}),
        ("direct", (1, 4, 5, 4, 6), 4, (3, 3, 3), {"group": 4, "dilations": [2, 1, 1]}),
        ("direct", (1, 2100, 3, 5), 131, (1, 1), {}),
        ("direct", (1, 150, 6, 7), 99, (5, 5), {"strides": [2, 2]}),
        ("stem", (2, 1, 17, 19), 5, (3, 3), {}),
        ("stem", (1, 2, 3, 450), 16, (2, 5), {"pads": [4, 0, 5, 4]}),
        ("stem", (2, 3, 45, 39), 70, (7, 7), {"strides": [2, 2]}),
        ("stem", (1, 3, 32, 48), 40, (16, 16), {"strides": [16, 16], "pads": [0] * 4}),
        ("stem", (3, 4, 30, 3), 9, (3, 3), {"strides": [1, 5], "auto_pad": "SAME_UPPER"}),
        ("winograd", (2, 48, 21, 19), 50, (3, 3), {}),
        ("winograd", (1, 65, 17, 30), 33, (3, 3), {"pads": [0, 4, 3, 0]}),
        ("", (2, 19, 23), 19, (5,), {"group": 19, "strides": [2]}),
        ("", (2, 37, 15, 21), 37, (3, 3), {"group": 37}),
        ("", (1, 16, 15, 22), 16, (3, 3), {"group": 16, "strides": [2, 2], "bias": False}),
        ("", (1, 70, 14, 17), 70, (5, 5), {"group": 70}),
        ("", (1, 9, 14, 27), 9, (5, 5), {"group": 9, "strides": [2, 2], "pads": [1, 1, 2, 2]}),
        ("", (1, 2, 9, 19), 2, (2, 4), {"group": 2, "dilations": [3, 2], "strides": [1, 3]}),
        ("", (2, 5, 2, 3), 5, (3, 3), {"group": 5, "pads": [5, 9, 4, 14]}),
        ("", (1, 24, 1, 1), 24, (7, 7), {"group": 24}),
    ],
)
def test_convolution(tactic, shape, filters, kernel, attributes):
    g = Graph()
    (layer,) = check(g, g.conv(g.input(*shape), shape[1], filters, kernel, **attributes))["layers"]
    assert layer["kernel"] == ("conv" if tactic else "depthwise")
    assert layer["tactic"].startswith(tactic)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("residual", ["none", "before", "after"])
def test_epilogue(activation, residual):
    g = Graph()
    layers = [
        (g.conv(g.input(2, 3, 7, 5), 3, 19), (2, 19, 7, 5)),
        (g.conv(g.input(2, 10, 7, 5), 10, 38, (1, 1), group=2), (2, 38, 7, 5)),
        (g.conv(g.input(1, 40, 13, 14), 40, 35), (1, 35, 13, 14)),
        (g.conv(g.input(2, 19, 7, 15), 19, 19, group=19), (2, 19, 7, 15)),
        (g.Add(g.dense(g.input(2, 7, 11), 11, 21), g.normal(21)), (2, 7, 21)),
    ]
    outputs = []
    for y, shape in layers:
        y = g.Add(y, g.input(*shape)) if residual == "before" else y
        y = ACTIVATIONS[activation](g, y)
        outputs.append(g.Add(g.input(*shape), y) if residual == "after" else y)
    assert sorted(kernels(check(g, *outputs))) == ["conv", "conv", "conv", "depthwise", "matmul"]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activation_alone_over_a_wide_range(activation):
    g = Graph()
    wide = np.geomspace(1e-20, 1e4, 301)
    x = np.concatenate([-wide, [0], wide]).astype(np.float32)
    model = g.model(ACTIVATIONS[activation](g, g.input(len(x))))
    (wanted,) = oracle(model)({"x0": x}).values()
    for isa in instruction_sets():
        engine = load(model, isa)
        np.testing.assert_allclose(*engine.run({"x0": x}).values(), wanted, 1e-5, 2e-6)
        assert kernels(engine.describe()) == ["elementwise"]


def tunable_conv(channels, filters, kernel, **attributes):
    def build(g):
        x = g.input("n", channels, "h", "w")
        y = g.conv(x, channels, filters, kernel, **attributes)
        rest = g.conv(x, channels, filters, (1, 1), strides=attributes.get("strides", [1, 1]))
        return g.Relu(g.Add(y, rest))

    return build


def tunable_matmul(g):
    y = g.Add(g.dense(g.input("n", "h", "w", 2203), 2203, 131), g.normal(131))
    return g.Add(g.Tanh(y), g.input("n", "h", "w", 131))


BLOCKINGS = ["", "-reblocked", "-deep"]
WINOGRADS = ["winograd2", "winograd4", "winograd4-compact"]


@pytest.mark.parametrize("isa", graphs.BASE_SETS)
@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize(
    ("build", "side", "expected"),
    [
        (tunable_conv(3, 70, (5, 5), strides=[2, 2]), 9, ["stem", "stem-reblocked"]),
        (tunable_conv(33, 67, (3, 3)), 12, [*WINOGRADS, "direct", "-short", "-long"]),
        (tunable_conv(231, 131, (3, 3), strides=[2, 2]), 5, [f"direct{b}" for b in BLOCKINGS]),
        (tunable_matmul, 3, [f"gemm{b}" for b in BLOCKINGS]),
    ],
    ids=["stem", "winograd", "direct", "gemm"],
)
def test_every_tactic_at_any_shape(build, side, expected, threads, isa, tmp_path):
    if isa not in instruction_sets():
        pytest.skip(f"this processor lacks {isa}")
    g = Graph()
    model = g.model(build(g))
    usual = {"n": 1, "h": side, "w": side}
    others = [{"n": 1, "h": 1, "w": 1}, {"n": 3, "h": 2, "w": 7}, {"n": 2, "h": 17, "w": 11}]
    feeds = [g.feeds(**lengths) for lengths in [usual, *others]]
    tactics = check_every_tactic(model, feeds, tmp_path, isa, threads)
    for ending in expected:
        assert any(name.endswith(ending) for name in tactics), tactics
    assert (threads > 1) == any("-by-" in name or "-resplit" in name for name in tactics)


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 19, 13, 11), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((1, 70, 8, 9), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
        (
            (1, 3, 6, 8),
            {"kernel_shape": [3, 3], "strides": [2, 3], "pads": [1] * 4, "ceil_mode": 1},
        ),
        ((1, 8, 9, 9), {"kernel_shape": [2, 3], "dilations": [3, 2], "pads": [1, 0, 0, 2]}),
        ((1, 33, 4, 3), {"kernel_shape": [9, 9], "pads": [4] * 4}),
        ((2, 5, 7, 8), {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((3, 1, 29), {"kernel_shape": [4], "strides": [3], "pads": [2, 1]}),
    ],
)
def test_pooling(shape, attributes):
    g = Graph()
    x = g.input(*shape)
    means = [g.AveragePool(x, count_include_pad=counts, **attributes) for counts in (0, 1)]
    assert kernels(check(g, g.MaxPool(x, **attributes), *means)) == ["pool"] * 3


@pytest.mark.parametrize("shape", [(2, 67, 1, 1), (3, 5, 41), (2, 35, 47, 31), (2, 1, 3, 4, 5)])
def test_global_pooling(shape):
    g = Graph()
    x = g.input(*shape)
    assert kernels(check(g, g.GlobalAveragePool(x), g.GlobalMaxPool(x))) == ["global-pool"] * 2


def test_a_window_of_padding_alone_averages_to_zero():
    g = Graph()
    y = g.AveragePool(g.input(2, 5, 1, 1), kernel_shape=[2, 2], dilations=[2, 2], pads=[1] * 4)
    assert kernels(check(g, y)) == ["pool"]


def test_the_mean_of_no_pixels_is_zero():
    g = Graph()
    assert kernels(check(g, g.ReduceMean(g.input(2, 5, 0, 3), [2, 3]))) == ["global-pool"]


@pytest.mark.parametrize("scales", [(1, 1, 2, 2), (1, 1, 0.6, 3.4), (2, 2, 1, 1), (1, 0.5, 3, 1)])
@pytest.mark.parametrize(
    ("mapping", "rounding"), [("asymmetric", "floor"), ("half_pixel", "round_prefer_ceil")]
)
def test_resize(scales, mapping, rounding):
    g = Graph()
    modes = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    y = g.Resize(g.input(2, 10, 5, 7), "", np.float32(scales), **modes)
    assert kernels(check(g, y)) == ["resize"]


@pytest.mark.parametrize(
    ("shape", "columns"),
    [((7,), 3), ((1, 1), 1), ((1, 300), 1001), ((2, 3, 5, 33), 65), ((401, 9), 17)],
)
def test_matmul(shape, columns):
    g = Graph()
    assert kernels(check(g, g.dense(g.input(*shape), shape[-1], columns))) == ["matmul"]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5, 7), (7, 3)),
        ((2, 3, 61, 17), (2, 3, 17, 35)),
        ((2, 1, 5, 9), (3, 9, 1)),
        ((1, 1), (4, 1, 70)),
        ((4, 5, 6), (6, 7)),
        ((3, 1100), (1100, 270)),
    ],
)
def test_batched_matmul(a, b):
    g = Graph()
    x, order = g.input(*a), [*range(len(b) - 2), len(b) - 1, len(b) - 2]
    turned = g.Transpose(g.input(*(b[axis] for axis in order)), perm=order)
    report = check(g, g.MatMul(x, g.input(*b)), g.MatMul(x, turned))
    assert kernels(report).count("batched-matmul") == 2


def attention(g, q, k, v, mask=None, guarded=False):
    scores = g.Mul(g.MatMul(g.input(*q), g.input(*k)), 0.3)
    weights = g.Softmax(g.Add(scores, mask) if mask else scores)
    return g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights) if guarded else weights, g.input(*v))


def test_attention_with_every_shape_of_mask():
    g, full = Graph(), (2, 3, 7, 19)
    shapes = [*itertools.product(*((1, length) for length in full)), (), (19,), (7, 1), (2, *full)]
    masks = [None, *(g.input(*shape) for shape in shapes)]
    outputs = [attention(g, (2, 3, 7, 5), (2, 3, 5, 19), (2, 3, 19, 9), mask) for mask in masks]
    assert kernels(check(g, *outputs)) == ["attention"] * len(masks)


@pytest.mark.parametrize(
    ("q", "k", "v", "mask"),
    [
        ((131, 33), (33, 77), (77, 70), (131, 77)),
        ((2, 4, 1, 8), (2, 1, 8, 30), (1, 1, 30, 8), (30,)),
        ((5, 3), (3, 1), (2, 1, 1), (1,)),
        ((1, 3), (3, 6), (6, 4), (5, 6)),
        ((5, 3), (3, 1), (6, 4), (5, 6)),
    ],
)
def test_attention_operands_broadcast(q, k, v, mask):
    g = Graph()
    assert kernels(check(g, attention(g, q, k, v, g.input(*mask)))) == ["attention"]


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("lowest", [-np.inf, np.finfo(np.float32).min])
def test_attention_with_rows_masked_whole(lowest, guarded):
    g = Graph()
    y = attention(g, (2, 5, 4), (2, 4, 11), (2, 11, 3), g.input(5, 11), guarded)
    feeds = g.feeds()
    feeds["x0"] = np.where(np.tri(5, 11, -2), 0, lowest).astype(np.float32)
    model = g.model(y)
    wanted = oracle(model)(feeds)
    if lowest == -np.inf:
        wanted[y][:, :2] = 0 if guarded else np.nan
    for isa in instruction_sets():
        engine = load(model, isa)
        assert_close(engine.run(feeds), wanted)
        assert kernels(engine.describe()) == ["attention"]


@pytest.mark.parametrize("shape", [(1,), (2, 1031), (3, 1, 17), (2, 19, 35, 9)])
def test_softmax_and_layer_norm(shape):
    g = Graph()
    x, width = g.input(*shape), shape[-1]
    loud = g.Mul(x, 50.0)
    outputs = [g.Softmax(loud, axis=axis) for axis in range(-1, len(shape))]
    outputs.append(g.LayerNormalization(x, g.normal(width), g.normal(width), epsilon=1e-3))
    outputs.append(g.LayerNormalization(g.Add(x, 3.0), g.input(width)))
    used = kernels(check(g, *outputs))
    assert (used.count("softmax"), used.count("layer-norm")) == (len(shape) + 1, 2)


def strided_views(g, shape):
    """Values of this shape that lie in memory in different ways."""
    axes = list(range(len(shape)))
    doubled = g.input(*(2 * length for length in shape))
    return [
        g.input(*shape),
        g.Transpose(g.input(*shape[::-1])),
        g.Slice(doubled, [1] * len(shape), [999] * len(shape), axes, [2] * len(shape)),
        g.Slice(doubled, [0] * len(shape), shape, axes),
        g.Slice(g.input(*shape), [-1] * len(shape), [-999] * len(shape), axes, [-1] * len(shape)),
        g.Expand(g.input(*shape[:-1], 1), shape),
        g.Expand(g.input(shape[-1]), shape),
    ]


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "PRelu"])
def test_elementwise_on_views(op):
    g, shape = Graph(), (2, 19, 23, 31)
    views = strided_views(g, shape)
    small = [g.input(*s) for s in [(), (31,), (19, 1, 1), (2, 1, 23, 1)]]
    pairs = [*zip(views, views[1:] + views[:1], strict=True), *zip(views, small * 2, strict=False)]
    if op != "PRelu":
        pairs += [*zip(small, views, strict=False), (small[2], small[3])]
    used = kernels(check(g, *(g.node(op, a, b) for a, b in pairs)))
    assert used.count("elementwise") == len(pairs)


READERS = {
    "conv": lambda g, x: g.conv(x, 4, 5, (3, 1)),
    "stem": lambda g, x: g.conv(x, 4, 5),
    "residual": lambda g, x: g.Add(g.conv(g.input(2, 4, 5, 9), 4, 4), x),
    "depthwise": lambda g, x: g.conv(x, 4, 4, group=4),
    "pool": lambda g, x: g.MaxPool(x, kernel_shape=[2, 2]),
    "global-pool": lambda g, x: g.GlobalAveragePool(x),
    "resize": lambda g, x: g.Resize(x, "", [1.0, 1, 2, 2]),
    "matmul": lambda g, x: g.Add(g.dense(x, 9, 9), x),
    "batched-matmul": lambda g, x: g.MatMul(x, g.Transpose(x, perm=[0, 1, 3, 2])),
    "attention": lambda g, x: g.MatMul(
        g.Softmax(g.Add(g.MatMul(x, g.input(9, 9)), x)), g.input(9, 2)
    ),
    "softmax": lambda g, x: g.Softmax(x, axis=2),
    "layer-norm": lambda g, x: g.LayerNormalization(x, g.normal(9), np.ones(9), epsilon=0.1),
    "square": lambda g, x: g.Pow(x, 2.0),
    "half": lambda g, x: g.Cast(x, to=10),
    "reshape": lambda g, x: g.Reshape(x, [8, 45]),
    "concat": lambda g, x: g.Concat(x, g.Relu(x), axis=1),
    "reference": lambda g, x: g.ReduceMax(x, [1]),
    "output": lambda g, x: x,
}


@pytest.mark.parametrize("reader", READERS)
def test_every_kernel_reads_views(reader):
    g = Graph()
    report = check(g, *(READERS[reader](g, x) for x in strided_views(g, (2, 4, 5, 9))))
    assert kernels(report).count("view") >= 6


@pytest.mark.parametrize("axis", range(4))
def test_concats_share_memory_safely(axis):
    g = Graph()
    x = g.input(2, 6, 5, 7)
    a, b, c = g.conv(x, 6, 6), g.Relu(x), g.conv(x, 6, 6, group=6)
    inner = g.Concat(a, b, a, axis=axis)
    outer = g.Concat(c, inner, x, g.normal(2, 6, 5, 7), axis=axis)
    other = g.Concat(b, a, axis=(axis + 1) % 4)
    first, second = g.Split(outer, axis=axis, num_outputs=2, outputs=2)
    swapped = g.Concat(second, first, axis=axis)
    flat = g.Concat(*(g.Reshape(g.Tanh(v), [1, -1]) for v in (a, other)), axis=1)
    pooled = g.MaxPool(swapped, kernel_shape=[2, 2])
    assert kernels(check(g, pooled, other, flat, g.Sub(first, second), inner)).count("concat") == 5


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int64, np.float64, np.bool_])
def test_views_of_other_types(dtype):
    g = Graph()
    x = g.input(3, 17, 9, dtype=dtype)
    y = g.Concat(g.Transpose(x, perm=[0, 2, 1]), g.Reshape(x, [3, 9, 17]), axis=2)
    model = g.model(g.Slice(y, [-1], [0], [2], [-2]))
    feeds = {x: g.random.integers(0, 3, (3, 17, 9)).astype(dtype)}
    np.testing.assert_equal(load(model).run(feeds), oracle(model)(feeds))


@pytest.mark.parametrize("reader", sorted(READERS.keys() - {"residual", "reshape", "reference"}))
def test_an_empty_batch(reader):
    g = Graph()
    y = READERS[reader](g, g.input("n", 4, 5, 9))
    engine, feeds = load(g.model(y)), g.feeds(n=2)
    wanted = oracle(g.model(y))(feeds)
    assert engine.run(g.feeds(n=0))[y].shape == (0, *wanted[y].shape[1:])
    assert_close(engine.run(feeds), wanted)


def test_empty_operands_of_a_full_result():
    g = Graph()
    x, nothing = g.input(3, 5), g.input(3, 0)
    joined = g.Concat(g.Relu(nothing), g.Relu(x), g.Slice(x, [5], [5], [1]), axis=1)
    no_depth = g.MatMul(nothing, g.input(0, 4))
    check(g, joined, no_depth, g.Add(g.MatMul(nothing, np.zeros((0, 5))), x))


def test_attention_without_keys_or_depth():
    g = Graph()
    no_keys, no_depth = attention(g, (3, 4), (4, 0), (0, 2)), attention(g, (3, 0), (0, 5), (5, 2))
    feeds = g.feeds()
    means = np.tile(feeds["x5"].mean(0), (3, 1))
    for isa in instruction_sets():
        got = load(g.model(no_keys, no_depth), isa).run(feeds)
        assert_close(got, {no_keys: np.zeros((3, 2), np.float32), no_depth: means})
