"""The rewrites that leave CUDA fewer launches, and graphs with branches."""

import numpy as np
import pytest
from device_checks import DEVICE, check_on_device
from tensor_core_support import TOLERANCES, check, inner

from graphs import Graph, assert_close, kernels, load, rules
from quantized_graphs import QuantizedGraph
from tactic_support import debug_log

pytestmark = pytest.mark.gpu

# The Neg and the change of layout at each end of a graph.
ENDS = 4


@pytest.fixture(params=["warps-64x64", "hopper-64x32"])
def own_kernel(request, monkeypatch):
    monkeypatch.setenv("INGOT_TACTIC", request.param)


def pointwise(g, x, channels, filters, **more):
    return g.conv(x, channels, filters, (1, 1), **more)


@pytest.mark.parametrize("side", [0, 1])
def test_siblings_are_one_launch_and_their_concat_no_copy(side):
    g = Graph()
    x = pointwise(g, inner(g, 2, 8, 5, 3), 8, 16)
    kept, passed = (g.Relu(pointwise(g, x, 16, filters)) for filters in (24, 8))
    parts = [g.Add(g.conv(passed, 8, 8), passed), kept][:: 1 if side else -1]
    report = check(g, [pointwise(g, g.Concat(*parts, axis=1), 32, 8)])
    assert {"merge_siblings", "widen_concat"} <= rules(report)
    assert report["launches"] == 4 + ENDS


def test_siblings_stay_apart_if_they_end_differently_or_would_be_copied():
    g = Graph()
    x, z = inner(g, 1, 8, 3, 3), inner(g, 1, 8, 3, 3)
    unlike = [g.Relu(pointwise(g, x, 8, 8)), pointwise(g, x, 8, 8)]
    between = g.Concat(z, pointwise(g, z, 8, 8), z, axis=1)
    report = check(g, [*unlike, pointwise(g, between, 24, 8), pointwise(g, z, 8, 8)])
    assert "merge_siblings" not in rules(report)


@pytest.mark.usefixtures("own_kernel")
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shortcut_first", [False, True])
def test_a_shortcuts_convolution_joins_its_blocks_last(stride, shortcut_first):
    g = Graph()
    x = pointwise(g, inner(g, "n", 8, "h", 7), 8, 24)
    inside = g.conv(x, 24, 72, strides=[stride] * 2)
    terms = [pointwise(g, inside, 72, 40), pointwise(g, x, 24, 40, strides=[stride] * 2)]
    y = g.Relu(g.Add(*terms[:: -1 if shortcut_first else 1]))
    report = check(g, [y], feeds=[g.feeds(n=2, h=9), g.feeds(n=1, h=4)], shape="x0=2x8x9x7")
    assert "join_shortcut" in rules(report)
    assert report["launches"] == 3 + ENDS


def test_a_shortcut_with_an_activation_of_its_own_stays():
    g = Graph()
    a, b = inner(g, 1, 8, 3, 3), inner(g, 1, 8, 3, 3)
    y = g.Add(g.Relu(pointwise(g, a, 8, 8)), pointwise(g, b, 8, 8))
    assert "join_shortcut" not in rules(check(g, [y]))


def upsampled(g, side, scales, **modes):
    small, large = inner(g, 2, 16, "h", 3), inner(g, 2, 72, "large", int(3 * scales[1]))
    parts = [g.Resize(small, "", [1.0, 1, *scales], **modes), large][:: -1 if side else 1]
    return g.Relu(pointwise(g, g.Concat(*parts, axis=-3 if side else 1), 88, 24))


@pytest.mark.usefixtures("own_kernel")
@pytest.mark.parametrize(
    ("side", "modes"),
    [(0, {}), (1, {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"})],
)
def test_upsampling_and_its_concat_vanish(side, modes):
    g = Graph()
    y = upsampled(g, side, [2, 3], **modes)
    report = check(g, [y], feeds=[g.feeds(h=4, large=8), g.feeds(h=1, large=2)])
    assert kernels(report).count("conv") == 1 and not {"resize", "concat"} & set(kernels(report))


def test_joined_inputs_of_unlike_sizes_are_refused():
    g = Graph()
    engine = load(g.model(upsampled(g, 0, [2, 2])), device=DEVICE, precision="fp16")
    with pytest.raises(Exception, match=r"\[2,72,7,6\] and \[2,16,4,3\] do not come to the same"):
        engine.run(g.feeds(h=4, large=7))


@pytest.mark.parametrize("modes", [{"nearest_mode": "floor"}, {"mode": "linear"}])
def test_a_resize_that_does_more_than_repeat_stays(modes):
    g = Graph()
    y = upsampled(g, 0, [2, 2], **modes)
    assert "resize" in kernels(check(g, [y], feeds=[g.feeds(h=4, large=8)]))


def head(g, x, height, width, cuts, decode):
    y = g.Reshape(pointwise(g, x, 16, 3 * 13), [-1, 3, 13, height, width])
    y = g.Sigmoid(g.Transpose(y, perm=[0, 1, 3, 4, 2]))
    if cuts == "split":
        parts = g.Split(y, [2, 2, 9], axis=4, outputs=3)
    else:
        parts = [g.Slice(y, [start], [end], [4]) for start, end in ((0, 2), (2, 4), (4, 99))]
    boxes = g.Concat(*decode(*parts, (1, 3, height, width, 2)), axis=-1)
    return g.Reshape(boxes, [-1, 3 * height * width, 13])


def check_heads(g, cuts, decode, **options):
    sizes = (9, 7), (2, 3)
    heads = [head(g, inner(g, "n", 16, *size), *size, cuts, decode) for size in sizes]
    feeds = [g.feeds(n=2), g.feeds(n=1)]
    return check_on_device(
        g,
        g.Concat(*heads, axis=1),
        feeds=feeds,
        tolerance=1e-3,
        precision="fp16",
        batch=2,
        **options,
    )


@pytest.mark.usefixtures("own_kernel")
@pytest.mark.parametrize("cuts", ["split", "slice"])
def test_a_head_is_decoded_by_its_convolution_straight_into_the_output(cuts):
    g = Graph()

    def decode(centre, size, scores, shape):
        centre = g.Div(g.Add(g.Sub(g.Mul(centre, 2.0), 0.5), g.normal(*shape)), 0.125)
        size = g.Mul(g.Pow(g.Sub(3.0, g.Mul(2.0, size)), 2.0), g.normal(3, 1, 1, 2))
        return centre, size, scores

    # Each head has a Neg and a change of layout before it.
    assert check_heads(g, cuts, decode)["launches"] == 2 * 3


@pytest.mark.parametrize("kept", ["Concat", "Transpose", "Split"])
def test_a_node_that_keeps_float32_is_not_fused(kept):
    g = Graph()

    def decode(centre, size, scores, shape):
        return g.Mul(centre, 2.0), size, scores

    assert "fuse_head" not in rules(check_heads(g, "split", decode, keep=f"fp32:{kept}"))
    g = Graph()
    y, feeds = upsampled(g, 0, [2, 2]), [g.feeds(h=4, large=8)]
    assert "join_upsampled" not in rules(check(g, [y], feeds=feeds, keep="fp32:Concat"))


@pytest.mark.parametrize("kind", ["cubic", "reordered", "by sample"])
def test_other_heads_are_left_alone(kind):
    g = Graph()

    def decode(centre, size, scores, shape):
        if kind == "reordered":
            return g.Mul(size, 2.0), centre, scores
        other = g.Pow(size, 3.0) if kind == "cubic" else g.Mul(size, g.input("n", 1, 1, 1, 1))
        return centre, other, scores

    assert "fuse_head" not in rules(check_heads(g, "split", decode))


@pytest.mark.parametrize("length", [48, 304])
def test_rows_are_quantised_in_one_launch(length):
    g = QuantizedGraph()
    x = g.pair_by_rows(g.Mul(g.input(2, 5, length), g.normal(length)), length)
    model, feeds = g.model(g.coded_dense(x, length, 24)), g.feeds()
    feeds["x0"][1, 2] = 0
    feeds["x0"][1, 3, 7] = np.inf
    engine = load(model, device=DEVICE, fallback=0)
    assert kernels(engine.describe()) == ["quantize-rows", "matmul"]
    [got], [wanted] = engine.run(feeds).values(), load(model).run(feeds).values()
    assert np.isnan(wanted[1, 3]).all()
    np.testing.assert_allclose(got, wanted, atol=1e-5 * np.nanmax(wanted))


def test_branches_keep_the_order_that_their_memory_needs():
    """A long branch takes over the memory that a short one reads, and the two write between each
    other's channels. The last step reads the first's result, from an earlier block of steps."""
    g = Graph()
    first = x = g.Softmax(g.input(2, 8, 3, 3), axis=1)
    for _ in range(14):
        short, long = g.Softmax(x, axis=2), x
        for step in range(18):
            long = g.LogSoftmax(long, axis=step % 4)
        x = g.Softmax(g.Slice(g.Concat(short, long, axis=1), [1], [16], [1], [2]), axis=3)
    model = g.model(x, g.Concat(first, g.Softmax(first, axis=2), axis=1))
    engine, reference = load(model, device=DEVICE, fallback=0), load(model, optimize=0)
    assert engine.describe()["launches"] > 256
    with debug_log(level=1) as lines:
        for feeds in (g.feeds() for _ in range(3)):
            assert_close(engine.run(feeds), reference.run(feeds), TOLERANCES["fp32"])
    assert not [line for line in lines if "layer by layer" in line]
