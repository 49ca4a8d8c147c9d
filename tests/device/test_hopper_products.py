"""The product kernel for compute capability 9.0, against the reference kernels."""

import numpy as np
import pytest
from device_checks import DEVICE
from tensor_core_support import check, endings, inner, matrices, misfits, products_of, windows

from cli_support import as_json
from graphs import Graph, load

pytestmark = pytest.mark.gpu

SIZES = ["128x256", "128x128", "128x64", "128x32", "64x64", "64x32"]


@pytest.fixture(scope="module", autouse=True)
def hopper():
    g = Graph()
    if "sm_90a" not in str(load(g.model(g.Neg(g.input(1))), device=DEVICE).describe()["device"]):
        pytest.skip("needs a card of compute capability 9.0")


def tactics_of(report):
    return {layer["tactic"] for layer in products_of(report)}


def deep_layers(g):
    """Each fills every stage twice or more, and ends within a slice. One is gathered, and one comes
    by bulk copies."""
    return [g.conv(inner(g, 1, 120, 5, 3), 120, 24), g.dense(inner(g, 3, 1064), 1064, 40)]


@pytest.mark.parametrize("size", SIZES)
def test_tiles_at_odd_sizes(monkeypatch, size):
    monkeypatch.setenv("INGOT_TACTIC", f"hopper-{size}")
    g = Graph()
    wide = [g.conv(inner(g, 2, 8, 9, 8), 8, 264), g.dense(inner(g, 131, 72), 72, 259)]
    assert tactics_of(check(g, deep_layers(g) + wide)) == {f"hopper-{size}"}


@pytest.mark.parametrize("size", SIZES[1:])
def test_a_cluster_splits_the_depth(monkeypatch, size):
    """The layers' 17 slices leave some of eight groups without any."""
    monkeypatch.setenv("INGOT_TACTIC", f"hopper-split-{size}")
    g = Graph()
    ragged = g.dense(inner(g, 70, 264), 264, 5)
    assert tactics_of(check(g, [*deep_layers(g), ragged])) == {f"hopper-split-{size}"}


def test_a_split_tactic_serves_other_shapes(monkeypatch):
    monkeypatch.setenv("INGOT_TACTIC", "hopper-split-64x32")
    g = Graph()
    y = g.dense(inner(g, "n", 256), 256, 8)
    check(g, [y], feeds=[g.feeds(n=n) for n in (1, 0, 6500)], batch=1)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_every_kind_of_window_and_operand(monkeypatch, precision):
    monkeypatch.setenv("INGOT_TACTIC", "hopper-64x32")
    g = Graph()
    unaligned = g.dense(g.Slice(inner(g, 5, 40), [3], [35], [1]), 32, 8)
    others = [*windows(g), *misfits(g), unaligned] if precision == "fp16" else []
    assert tactics_of(check(g, matrices(g) + others, precision)) == {"hopper-64x32"}


def test_endings(monkeypatch):
    monkeypatch.setenv("INGOT_TACTIC", "hopper-64x32")
    monkeypatch.setenv("INGOT_CUDA_SKIP", "siblings,joins")
    g = Graph()
    assert check(g, endings(g))["launches"] == 9 + 4


def test_a_result_that_is_too_large_stays_finite_and_nan_stays_nan(monkeypatch):
    monkeypatch.setenv("INGOT_TACTIC", "hopper-64x32")
    g = Graph()
    y = g.Neg(g.MatMul(inner(g, 4, 8), np.full((8, 8), 300.0)))
    x = np.zeros((4, 8), np.float32)
    x[:, 0] = -400, 400, -np.inf, np.nan
    [got] = load(g.model(y), device=DEVICE, precision="fp16").run({"x0": x}).values()
    np.testing.assert_array_equal(got[:, 0], [-65504, 65504, -np.inf, np.nan])


@pytest.mark.parametrize("tactic", ["hopper-128x128", "hopper-split-64x64"])
def test_sums_of_codes_are_exact(monkeypatch, tactic):
    monkeypatch.setenv("INGOT_TACTIC", tactic)
    g = Graph()
    x = g.input(1, 80, 4, 5, dtype=np.uint8)
    weights = g.DequantizeLinear(g.random.integers(-127, 128, (24, 80, 3, 3), np.int8), 1.0)
    model = g.model(g.Conv(g.DequantizeLinear(x, 1.0, np.uint8(77)), weights, pads=[1] * 4))
    feeds = {x: g.random.integers(0, 256, (1, 80, 4, 5), np.uint8)}
    engine = load(model, device=DEVICE, fallback=0)
    np.testing.assert_equal(engine.run(feeds), load(model, optimize=0).run(feeds))
    [layer] = products_of(engine.describe())
    assert (layer["tactic"], layer["precision"]) == (tactic, "int8")


def test_an_untuned_engine_prefers_a_library():
    g = Graph()
    assert tactics_of(check(g, [g.dense(inner(g, 70, 64), 64, 64)])) == {"cublaslt-0"}


def test_a_profile_measures_their_ceiling(cli, tmp_path):
    g = Graph()
    (tmp_path / "m.onnx").write_bytes(g.model(g.dense(g.input(8, 16), 16, 8)))
    options = ["--device", DEVICE, "--precision", "fp16", "--runs", 1, "--json"]
    profile = as_json(cli("profile", tmp_path / "m.onnx", *options))
    assert "fp16" in {ceiling["precision"] for ceiling in profile["ceilings"]}
