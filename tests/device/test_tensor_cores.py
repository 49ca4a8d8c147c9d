"""Each kind of tactic on CUDA against the reference kernels. Without a card,
test_tensor_cores_on_stand_ins.py runs them."""

import numpy as np
import pytest
from coded_network import assert_codes_agree, quantized_network
from device_checks import DEVICE, check_on_device
from tensor_core_support import (
    TOLERANCES,
    check,
    endings,
    inner,
    matrices,
    misfits,
    products_of,
    windows,
)

from graphs import EngineFile, Graph, assert_close, kernels, load, rules

pytestmark = pytest.mark.gpu

TILES = ["warps-128x128", "warps-128x64", "warps-64x64", "warps-128x32", "warps-32x32"]


@pytest.mark.parametrize("tactic", TILES)
def test_our_own_tiles(monkeypatch, tactic):
    monkeypatch.setenv("INGOT_TACTIC", tactic)
    g = Graph()
    layers = products_of(check(g, windows(g) + matrices(g) + misfits(g)))
    assert len(layers) == 13
    assert {(x["tactic"], x["precision"], x["tensor_cores"]) for x in layers} == {
        (tactic, "fp16", True)
    }


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("tactic", ["warps-32x32", "cudnn-1", "cublaslt-1"])
def test_precisions(monkeypatch, tactic, precision):
    monkeypatch.setenv("INGOT_TACTIC", tactic)
    g = Graph()
    outputs = matrices(g) + (windows(g) if tactic != "cublaslt-1" else [])
    layers = products_of(check(g, outputs, precision))
    if (tactic, precision) == ("cudnn-1", "fp32"):  # It adds no residual without a bias.
        layers.remove(next(x for x in layers if x["tactic"] == "cublaslt-0"))
    assert {(x["tactic"], x["precision"], x["tensor_cores"]) for x in layers} == {
        (tactic, precision, precision != "fp32")
    }


@pytest.mark.parametrize("tactic", ["warps", "cudnn", "cublaslt"])
def test_endings_are_fused_and_written_into_a_concat(monkeypatch, tactic):
    monkeypatch.setenv("INGOT_TACTIC", tactic)
    monkeypatch.setenv("INGOT_CUDA_SKIP", "siblings,joins")
    g = Graph()
    report = check(g, endings(g))
    taken = sum(layer["tactic"].startswith(tactic) for layer in products_of(report))
    assert taken == {"warps": 9, "cudnn": 8, "cublaslt": 4}[tactic]
    # The products, and at each end a Neg and a change of layout.
    assert report["launches"] == 9 + 4


@pytest.mark.parametrize("tactic", ["warps-32x32", "cudnn"])
def test_stems_and_odd_channels_are_folded(monkeypatch, tactic):
    monkeypatch.setenv("INGOT_TACTIC", tactic)
    monkeypatch.setenv("INGOT_CUDA_SKIP", "stems")
    g = Graph()
    cases = [
        ((2, 3, "h", 14), (7, 7), {"strides": [2, 2]}),
        ((1, 3, 12, 11), (6, 6), {"strides": [2, 2], "pads": [2] * 4}),
        ((1, 3, 9, 8), (4, 4), {"strides": [4, 4], "pads": [0] * 4}),
        ((1, 1, 30), (5,), {"strides": [3], "pads": [1, 3]}),
        ((1, 2, 4, 5, 6), (3, 3, 3), {"strides": [1, 2, 2]}),
        ((1, 3, 7, 7), (3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 13, 6, 6), (3, 3), {"dilations": [2, 2]}),
    ]
    outputs = [g.conv(g.input(*x), x[1], 16, k, **more) for x, k, more in cases]
    report = check(g, outputs, feeds=[g.feeds(h=9), g.feeds(h=12)])
    assert kernels(report).count("fold-pixels") == len(cases)
    assert all(layer["tactic"].startswith(tactic) for layer in products_of(report))


def test_results_at_the_ends_keep_float32():
    g = Graph()
    y = g.dense(g.dense(g.input(5, 32), 32, 16), 16, 8)
    report = check_on_device(g, y, tolerance=TOLERANCES["fp16"], precision="fp16")
    first, last = (layer["tactic"].split("-")[0] for layer in products_of(report))
    assert first in ("warps", "hopper") and last == "cublaslt"


def attend(g, q, k, v, mask=None):
    scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), 0.2)
    return g.MatMul(g.Softmax(g.Add(scores, mask) if mask else scores), v)


@pytest.mark.parametrize(("precision", "depth"), [("fp16", 64), ("bf16", 24)])
def test_attention(precision, depth):
    g = Graph()
    q = inner(g, 1, 2, "rows", depth)
    k, v = inner(g, 1, 2, "keys", depth), inner(g, 1, 1, "keys", depth)
    mask = g.input(1, 1, "rows", "keys")
    feeds = [g.feeds(rows=70, keys=131), g.feeds(rows=3, keys=1)]
    feeds[0][mask][..., 5:80] = np.finfo(np.float32).min
    feeds[0][mask][..., 7, :70] = -np.inf
    outputs = [attend(g, q, k, v, mask), attend(g, q, k, v)]
    report = check(g, outputs, precision, feeds=feeds)
    assert [x["tensor_cores"] for x in report["layers"] if x["kernel"] == "attention"] == [True] * 2


def test_attention_passes_over_padding_only_where_nothing_else_counts():
    g = Graph()
    q, k, v = (inner(g, 3, 1, rows, 64) for rows in (20, 200, 200))
    mask = g.input(3, 1, 1, 200)
    feeds = g.feeds()
    feeds[mask][0, ..., 30:] = np.finfo(np.float32).min
    feeds[mask][1, ..., 10:127] = feeds[mask][1, ..., 128:] = -np.inf
    feeds[mask][2] = -61_000  # All alike, so every key counts.
    by_row = g.input(1, 1, 20, 200)
    feeds[by_row] = np.zeros((1, 1, 20, 200), np.float32)
    feeds[by_row][..., 64:] = -np.inf
    feeds[by_row][..., 3, 170] = 5
    check(g, [attend(g, q, k, v, mask), attend(g, q, k, v, by_row)], feeds=[feeds])


def test_attention_takes_float32_operands_in_any_order():
    g = Graph()
    q, k = g.input(1, 2, 9, 16), g.Transpose(g.input(1, 2, 16, 5), perm=[0, 1, 3, 2])
    y = attend(g, q, k, g.input(1, 2, 5, 16))
    check_on_device(g, y, tolerance=TOLERANCES["fp16"], precision="fp16")


def encoder(g, x, width=32, heads=2):
    def linear(y, depth=width, columns=width):
        return g.Add(g.dense(y, depth, columns), g.normal(columns))

    def norm(y):
        return g.LayerNormalization(y, g.normal(width), g.normal(width))

    def split(y):
        return g.Transpose(g.Reshape(y, [0, 0, heads, width // heads]), perm=[0, 2, 1, 3])

    x = norm(g.Add(x, g.input(2, 9, width)))
    mixed = attend(g, *(split(linear(x)) for _ in range(3)))
    x = norm(g.Add(linear(g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, width])), x))
    return norm(g.Add(linear(g.Gelu(linear(x, columns=64)), depth=64), x))


def test_an_encoder_layer_takes_seven_launches_after_its_first_norm():
    g = Graph()
    report = check_on_device(g, encoder(g, g.input(2, 9, 32)), tolerance=1e-2, precision="fp16")
    assert {"fuse_add_norm", "merge_projections"} <= rules(report)
    assert report["launches"] == 1 + 7


def test_layer_norm_of_long_and_unaligned_rows():
    g = Graph()
    x = g.Slice(g.input(7, 301), [1], [301], [1])
    check_on_device(g, g.LayerNormalization(x, g.normal(300), epsilon=0.1), tolerance=2e-6)


@pytest.mark.parametrize("tactic", ["warps-64x64", "hopper-64x64"])
def test_integer_layers_multiply_codes(monkeypatch, tactic):
    monkeypatch.setenv("INGOT_TACTIC", tactic)
    g = Graph()
    model, feeds = g.model(*quantized_network(g)), g.feeds()
    engine = load(model, device=DEVICE, fallback=0)
    assert_codes_agree(engine.run(feeds), load(model, optimize=0).run(feeds))
    layers = [(x["precision"], x["tensor_cores"]) for x in products_of(engine.describe())]
    assert layers == [("int8", True)] * 4
    assert "stem" in kernels(engine.describe())


def test_a_tuned_engine_keeps_its_tactics(tmp_path):
    g = Graph()
    y = g.Neg(g.conv(inner(g, 1, 8, 3, 3), 8, 8, (1, 1)))
    model, feeds = g.model(y), g.feeds()
    tuned = load(model, device=DEVICE, precision="fp16", tune=1)
    tuned.save(tmp_path / "tuned")
    [(key, _, tactic)] = EngineFile(tmp_path / "tuned").records()
    assert "cudnn=9." in key
    again = load(tmp_path / "tuned", device=DEVICE)
    assert [layer["tactic"] for layer in products_of(again.describe())] == [tactic]
    assert_close(again.run(feeds), load(model, optimize=0).run(feeds), TOLERANCES["fp16"])
