"""The CPU's transposed convolution, interpolation, RoiAlign, sums and one-input functions."""

import itertools

import numpy as np
import pytest

from graphs import Graph, check, instruction_sets, kernels, load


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
