"""The search for the layers that must stay in floats to meet a limit on the error."""

import numpy as np
import pytest

import ingot
from calibration_support import (
    convolutional,
    fragile,
    integer_layers,
    relative_error,
    samples_of,
    transformer,
)
from graphs import Graph, oracle


def test_the_search_lifts_the_guilty_layer_alone():
    g, model, guilty = fragile()
    engine = ingot.calibrate(model, samples_of(g, 41), max_error=0.05)
    search = engine.calibration["search"]
    assert [layer["name"] for layer in search["lifted"]] == [guilty]
    assert search["error"] <= 0.05 < search["error_before"]
    assert (engine.calibration["samples"], search["samples"]) == (21, 20)
    assert search["measure"] == "relative" and search["ms"] > 0 and search["ms_before"] > 0
    assert len(integer_layers(engine)) == 4
    assert relative_error(engine.run, oracle(model), samples_of(g)) < 0.05


def test_the_search_judges_on_unseen_samples():
    g, model = convolutional()
    samples = samples_of(g, 32)
    engine = ingot.calibrate(model, samples, max_error=0.5, measure="relative")
    assert engine.calibration["search"]["lifted"] == []
    unseen = relative_error(engine.run, oracle(model), samples[1::2])
    assert engine.calibration["search"]["error"] == pytest.approx(unseen, rel=1e-2)
    assert relative_error(engine.run, ingot.calibrate(model, samples[::2]).run, samples) == 0


def test_the_search_counts_rows_for_top_1():
    g, model = transformer()
    samples, reference = samples_of(g, 32), oracle(model)
    engine = ingot.calibrate(model, samples, max_error=0.5, measure="top-1")
    best = [
        np.concatenate([next(iter(run(s).values()))[0].argmax(1) for s in samples[1::2]])
        for run in (engine.run, reference)
    ]
    assert engine.calibration["search"]["error"] == pytest.approx(np.mean(best[0] != best[1]), 1e-4)


def test_an_error_that_cannot_be_met_fails():
    g, model, guilty = fragile()
    with pytest.raises(ingot.UnsupportedError, match=r"1e-06 cannot be met .* the least was 0.0"):
        ingot.calibrate(model, samples_of(g), max_error=1e-6)
    with pytest.raises(ingot.UnsupportedError, match="cannot be met"):
        ingot.calibrate(model, samples_of(g), max_error=0.05, keep={guilty: "int8"})


@pytest.mark.parametrize(("precision", "limit"), [("fp16", 2e-3), ("bf16", 2e-2)])
def test_the_search_serves_16_bit_engines(tmp_path, precision, limit):
    g = Graph()
    large = g.normal(64, 64) * 30
    x = g.dense(g.input(4, 64), 64, 64)
    x = g.MatMul(g.Concat(x, x, axis=1), np.r_[large + g.normal(64, 64) / 8, -large])
    guilty = g.nodes[-1].name
    model = g.model(g.dense(x, 64, 64))
    engine = ingot.calibrate(model, samples_of(g), precision=precision, max_error=limit)
    assert [layer["name"] for layer in engine.calibration["search"]["lifted"]] == [guilty]
    engine.save(tmp_path / "engine")
    assert (
        0 < relative_error(ingot.load(tmp_path / "engine").run, oracle(model), [g.feeds()]) < limit
    )


def test_the_program_reports_what_it_lifted(cli, tmp_path):
    g, model, guilty = fragile()
    (tmp_path / "model").write_bytes(model)
    np.save(tmp_path / "x.npy", np.concatenate([s["x0"] for s in samples_of(g, 40)]))
    flags = "--calibrate", tmp_path / "x.npy", "--max-error", 0.05, "--error-measure", "relative"
    text = cli("build", tmp_path / "model", "-o", tmp_path / "engine", "--no-tune", *flags).stdout
    assert f"Lifted     fp32:{guilty} (Conv)" in text
    assert "ms before lifting" in text
