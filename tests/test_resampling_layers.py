"""The CPU's layers that resample, sum, pad and scatter, and its one-input functions."""

import itertools

import numpy as np
import pytest

from graphs import Graph, assert_close, check, instruction_sets, kernels, load


def check_fast(g, kernel, *outputs, **options):
    used = kernels(check(g, *outputs, everywhere=True, **options))
    assert kernel in used and "reference" not in used


@pytest.mark.parametrize(
    ("lengths", "kernel", "group", "attributes"),
    [
        ([50], [16], 1, {"strides": [8], "pads": [4, 4]}),
        ([9], [40], 2, {}),
        ([5, 6], [2, 2], 1, {"strides": [2, 2]}),
        ([5, 6], [3, 2], 6, {"strides": [2, 3], "dilations": [2, 2], "output_padding": [1, 2]}),
        ([4, 1], [1, 3], 3, {"strides": [3, 1], "pads": [1, 0, 0, 1]}),
        ([3, 4, 2], [3, 3, 3], 1, {"strides": [1, 2, 2], "auto_pad": "SAME_UPPER"}),
    ],
)
def test_conv_transpose(lengths, kernel, group, attributes):
    g = Graph()
    x, weights = g.input(2, 6, *lengths), g.normal(6, 18 // group, *kernel)
    plain = g.ConvTranspose(x, weights, group=group, **attributes)
    biased = g.ConvTranspose(x, weights, g.normal(18), group=group, **attributes)
    check_fast(g, "overlap-add", g.Concat(plain, g.Relu(biased), axis=1))


def test_conv_transpose_of_a_tensor_that_is_known_from_shapes():
    g = Graph()
    ones = g.ConstantOfShape(g.Shape(g.input(1, 2, "h", 3)))
    y = g.ConvTranspose(g.Add(ones, 1.0), g.normal(2, 3, 2, 2), g.normal(3), strides=[2, 1])
    check(g, y, feeds=g.feeds(h=4))


@pytest.mark.parametrize("channels", [5, 1100])
def test_taps_that_lie_wholly_in_the_padding(channels):
    g = Graph()
    x = g.input(1, channels, 9, 14)
    y = g.conv(x, channels, 70, dilations=[8, 8], pads=[8] * 4)
    far = g.conv(x, channels, 70, pads=[9, 0, 0, 0])
    check_fast(g, "conv", g.Relu(y), g.Sigmoid(far))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("channels", [1, 3, 21])
def test_interpolation(mode, channels):
    g = Graph()
    x = g.input(2, channels, 5, 9)
    outputs = [
        g.Resize(x, "", "", [2, channels, *size], mode=mode, coordinate_transformation_mode=mapping)
        for size in [(11, 20), (3, 9), (5, 4)]
        for mapping in ["half_pixel", "align_corners", "asymmetric"]
    ]
    check_fast(g, "interpolate", *outputs)


@pytest.mark.parametrize(
    ("shape", "scales"),
    [([4, 5], [2, 1.5]), ([1, 4, 5, 9], [1, 2, 2, 1]), ([1, 9, 2, 3, 4], [1, 1, 2, 2, 2.0])],
)
def test_interpolation_along_other_axes(shape, scales):
    g = Graph()
    check_fast(g, "interpolate", g.Resize(g.input(*shape), "", np.float32(scales), mode="linear"))


@pytest.mark.parametrize("samples", [0, 2, 3])
def test_roi_align(samples):
    g = Graph()
    regions = [[1, 2, 19.5, 14], [-9, -4, 3, 2], [15, 9, 40, 30], [4, 4, 4.2, 4.1]]
    sizes = {"output_height": 3, "output_width": 2, "sampling_ratio": samples}
    x = g.input(2, 70, 8, 11)
    check_fast(g, "roi-align", g.RoiAlign(x, regions, [1, 0, 1, 0], spatial_scale=0.5, **sizes))


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean"])
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 3, 1, 2], [3, 2, 1, 0]])
def test_sums_over_any_axes_of_any_layout(op, order):
    g = Graph()
    x = g.Transpose(g.input(2, 1, 17, 20), perm=order)
    every_set = [c for n in (1, 2, 3, 4) for c in itertools.combinations(range(4), n)]
    check_fast(g, "sum", *(g.node(op, x, axes, keepdims=k) for axes in every_set for k in (0, 1)))


@pytest.mark.parametrize("op", ["Max", "Min", "Neg", "Abs", "Sqrt", "Reciprocal", "Exp"])
def test_functions_agree_with_the_reference_at_the_edges(op):
    edges = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -3, 88.7, 88.8, -87, -100, -200, 1e30, 1e-30]
    g = Graph()
    x = g.input(len(edges), 1)
    y = g.node(op, x, *([g.Transpose(x)] if op in ("Max", "Min") else []))
    feeds = {x: np.float32(edges)[:, None]}
    wanted = load(g.model(y), optimize=0).run(feeds)[y]
    for isa in instruction_sets():
        engine = load(g.model(y), isa)
        assert "elementwise" in kernels(engine.describe())
        np.testing.assert_allclose(engine.run(feeds)[y], wanted, 1e-6, 1e-44)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_padding_and_cropping_in_any_layout(mode):
    g = Graph()
    x = g.Transpose(g.input(3, 4, 2), perm=[2, 0, 1])
    amounts = [(0, 0), (1, 2), (7, 0), (-1, 3), (2, -1)]
    if mode == "constant":
        amounts += [(5, -4), (-2, 1)]
    outputs = [
        g.Pad(x, [a[0], b[0], c[0], a[1], b[1], c[1]], 2.5, mode=mode)
        for a, b, c in itertools.product(amounts, repeat=3)
    ]
    engine, feeds = load(g.model(*outputs)), g.feeds()
    assert set(kernels(engine.describe())) == {"view", "pad"}
    assert_close(engine.run(feeds), load(g.model(*outputs), optimize=0).run(feeds), 0)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("spread", [(2, 1, 1), (1, 3, 1), (2, 3, 4), (1, 1, 1)])
@pytest.mark.parametrize("width", [4, 5])
def test_scatter_with_expanded_indices(axis, spread, width):
    g = Graph()
    x, updates, indices = g.input(4, 4, width), g.input(2, 3, 4), g.input(*spread, dtype=np.int64)
    y = g.ScatterElements(x, g.Expand(indices, [2, 3, 4]), updates, axis=axis)
    check_fast(g, "scatter", y, feeds=g.feeds() | {indices: g.random.integers(-4, 4, spread)})


def test_a_gather_of_one_index_and_an_empty_pad_cost_nothing():
    g = Graph()
    x = g.Pad(g.input(3, 4, 5), [0] * 6)
    report = check(g, g.Gather(x, -1), g.Gather(x, 2, axis=-2))
    assert set(kernels(report)) == {"view"}
