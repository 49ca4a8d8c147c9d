"""First convolutions, with the neighbours that they take in, against the reference kernels."""

import numpy as np
import pytest
from coded_network import STEP, assert_codes_agree
from device_checks import DEVICE
from tensor_core_support import check

from graphs import Graph, kernels, load, rules

pytestmark = pytest.mark.gpu

POOL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
# The input's channels, the filters, the convolution's window, and the pooling's.
STEMS = {
    "residual": (3, 64, (7, 7), {"strides": [2, 2]}, POOL),
    "detector": (3, 32, (6, 6), {"strides": [2, 2], "pads": [2] * 4}, None),
    "gray": (1, 8, (3, 5), {"strides": [2, 1]}, {"kernel_shape": [2, 2], "strides": [2, 2]}),
    "same": (4, 24, (3, 3), {"strides": [1, 2], "auto_pad": "SAME_LOWER"}, None),
    "ceiling": (2, 16, (3, 3), {"pads": [0] * 4}, POOL | {"pads": [0] * 4, "ceil_mode": 1}),
}


@pytest.mark.parametrize(("name", "precision"), [(n, "fp16") for n in STEMS] + [("gray", "bf16")])
def test_a_stem_and_its_pooling_are_one_launch_at_any_size(name, precision):
    channels, filters, kernel, window, pool = STEMS[name]
    g = Graph()
    y = g.conv(g.input("n", channels, "h", "w"), channels, filters, kernel, **window)
    y = g.MaxPool(g.LeakyRelu(y), **pool) if pool else g.Mul(y, g.Sigmoid(y))
    feeds = [g.feeds(n=1, h=38, w=41), g.feeds(n=2, h=7, w=6)]
    assert kernels(check(g, [y], precision, feeds=feeds)) == ["stem", "elementwise"]


def test_bytes_are_converted_and_normalised_before_they_are_padded():
    g = Graph()
    photo = g.input(2, 11, 9, 3, dtype=np.uint8)
    x = g.Div(g.Sub(g.Cast(photo, to=1), [124.0, 116, 104]), [58.0, 57, 59])
    x = g.Add(g.Mul(g.Transpose(x, perm=[0, 3, 1, 2]), 0.5), g.normal(3, 1, 1))
    y = g.conv(x, 3, 16, strides=[2, 2])
    report = check(g, [y], feeds=[{photo: g.random.integers(0, 256, (2, 11, 9, 3), np.uint8)}])
    assert [k for k in kernels(report) if k != "view"] == ["stem", "elementwise"]


def test_nothing_is_taken_in_across_a_node_that_keeps_float32():
    g = Graph()
    x = g.Transpose(g.Add(g.input(1, 9, 9, 3), 2.0), perm=[0, 3, 1, 2])
    report = check(g, [g.conv(x, 3, 16, strides=[2, 2])], keep="fp32:Transpose")
    assert "make_float_stem" in rules(report) and "normalize_input" not in rules(report)


def test_nothing_is_taken_in_from_before_quantising():
    g = Graph()
    codes = g.QuantizeLinear(g.Add(g.input(1, 3, 9, 9), 3.0), 0.03125, np.uint8(0))
    y = g.conv(g.Div(g.Cast(codes, to=1), 255.0), 3, 16, strides=[2, 2])
    assert "quantize_input" in rules(check(g, [y]))


def test_what_has_another_reader_stays_outside():
    g = Graph()
    x = g.Add(g.input(1, 3, 9, 9), 1.0)
    y = g.conv(x, 3, 16, strides=[2, 2])
    report = check(g, [x, y, g.MaxPool(y, **POOL)])
    assert "make_float_stem" in rules(report)
    assert not {"normalize_input", "pool_results"} & rules(report)


def test_a_result_may_be_float32_or_lie_unaligned_in_a_concat():
    g = Graph()
    x = g.input(1, 3, 9, 9)
    beside = g.Concat(g.Neg(g.input(1, 3, 5, 5)), g.conv(x, 3, 16, strides=[2, 2]), axis=1)
    model, feeds = g.model(g.Neg(beside), g.MaxPool(g.conv(x, 3, 64), **POOL)), g.feeds()
    engine = load(model, device=DEVICE, precision="fp16", fallback=0)
    for name, wanted in load(model, optimize=0).run(feeds).items():
        np.testing.assert_allclose(engine.run(feeds)[name], wanted, atol=5e-3)
    assert kernels(engine.describe()).count("stem") == 2


def test_a_picture_with_no_pixels_is_all_padding():
    g = Graph()
    y = g.conv(g.input(1, 3, "h", 4), 3, 16, strides=[2, 2], pads=[2] * 4)
    check(g, [y], feeds=[g.feeds(h=0)])


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_an_integer_stem_quantises_pools_and_has_exact_sums(precision):
    g = Graph()

    def coded(x, zero):
        coding = np.float32(STEP), np.uint8(zero)
        return g.DequantizeLinear(g.QuantizeLinear(x, *coding), *coding)

    codes = g.random.integers(-127, 128, (16, 3, 7, 7), np.int8)
    weights = g.DequantizeLinear(codes, g.random.uniform(0.5, 1, 16) / 500, axis=0)
    y = g.Conv(
        coded(g.input(2, 3, 37, 20), 119), weights, g.normal(16), strides=[2, 2], pads=[3] * 4
    )
    model, feeds = g.model(coded(g.MaxPool(coded(y, 101), **POOL), 101)), g.feeds()
    engine = load(model, device=DEVICE, precision=precision, fallback=0)
    got, wanted = engine.run(feeds), load(model, optimize=0).run(feeds)
    assert_codes_agree(got, wanted)
    assert all(np.mean(np.abs(got[name] - wanted[name]) > STEP / 2) < 0.002 for name in got)
    assert kernels(engine.describe()) == ["stem", "elementwise"]
