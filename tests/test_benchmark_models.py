"""The eight benchmark models against ONNX Runtime, and what the benchmarks measure with."""

import math
import os
from pathlib import Path

import numpy as np
import pytest

import chains
import speed
import tables
from accuracy import check_distances, check_outputs, distance
from catalog import FAMILIES, MODELS, export_stem, exported, inputs_path
from engines import INGOT, ONNX_RUNTIME, OPENVINO, PEERS, Setup
from graphs import Graph
from libingot import Engine
from step_log import debug_log, reference_shares
from workers import BenchmarkError, loaded_workers


@pytest.mark.soak
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_model_matches_onnx_runtime_from_both_files(name, threads):
    if threads > len(os.sched_getaffinity(0)):
        pytest.skip(f"needs {threads} CPUs")
    model = exported([name])[name]
    setups = [Setup(engine, "onnx", model, threads) for engine in (*PEERS, INGOT)]
    setups.append(Setup(INGOT, "tuned", model, threads))
    with loaded_workers(setups) as workers:
        check_outputs(workers.values())


def test_distance_is_largest_difference_over_largest_value():
    want = [np.array([1.0, 1.0]), np.array([1.0, -8.0])]
    assert distance([want[0], np.array([3.0, -7.0])], want) == 0.25
    assert math.isnan(distance([want[0], np.array([np.nan, -8.0])], want))
    assert distance([want[0], want[1][None]], want) == math.inf
    assert distance(want[:1], want) == math.inf


def distances(ingot, openvino):
    values = {INGOT: ingot, OPENVINO: openvino}
    return {Setup(engine, "onnx", Path("m.onnx"), 1): value for engine, value in values.items()}


@pytest.mark.parametrize(
    ("ingot", "openvino", "message"),
    [
        (6e-4, 1e-4, "Ingot .* over the tolerance"),
        (math.nan, 1e-6, "Ingot .* over the tolerance"),
        (2.1e-5, 1e-6, "Ingot .* over 20 times"),
        (1e-6, 1e-2, "OpenVINO .* over the tolerance"),
    ],
)
def test_check_refuses_what_is_past_either_limit(ingot, openvino, message):
    check_distances(distances(1.9e-5, 1e-6))
    with pytest.raises(BenchmarkError, match=message):
        check_distances(distances(ingot, openvino))


def test_each_batch_size_has_its_own_inputs_and_engines():
    models = [Path(f"{export_stem('resnet50', batch)}.onnx") for batch in (1, 8)]
    assert models[0].name == "resnet50.onnx"
    assert len({inputs_path(model) for model in models}) == 2
    assert len({Setup(INGOT, "tuned", model, 2).path for model in models}) == 2
    assert set(FAMILIES).isdisjoint(MODELS)


@pytest.mark.parametrize(
    ("engine", "form", "files"),
    [(INGOT, "int8", 2), (ONNX_RUNTIME, "static", 1), (OPENVINO, "nncf", 1)],
)
def test_only_tuned_files_are_made_for_each_thread_count(engine, form, files):
    assert len({Setup(engine, form, Path("m.onnx"), n).path for n in (1, 2)}) == files


@pytest.mark.parametrize(("isa", "held"), [("avx2", {INGOT, OPENVINO}), ("portable", {INGOT})])
def test_only_engines_with_a_switch_are_capped(isa, held):
    plan = speed.Plan(1, 1, True, False, isa, "avx512")
    setups = speed.setups_by_role(Path("m.onnx"), 1, plan).values()
    assert {setup.engine for setup in setups if setup.isa} == held


@pytest.mark.parametrize(
    ("engine", "held", "past"),
    [
        (INGOT, {"isa": "avx2"}, {"isa": "avx512"}),
        (OPENVINO, {"kernels": ["jit_avx2_f32"]}, {"kernels": ["jit_avx2_f32", "jit_avx512_f32"]}),
    ],
)
def test_engine_that_ignores_its_cap_is_refused(engine, held, past):
    setup = Setup(engine, "onnx", Path("m.onnx"), 1, "avx2")
    speed.check_cap(setup, held)
    with pytest.raises(BenchmarkError, match=r"ran \w*avx512"):
        speed.check_cap(setup, past)


def test_row_gives_each_speed_over_its_own_baseline():
    ms = {INGOT: 8, "untuned": 10, "capped": 16, "capped peer": 20, OPENVINO: 12, ONNX_RUNTIME: 14}
    settings = {"kernels": ["gemm_mlas_f32", "jit_avx2_f32", "gemm_mlas_f32"]}
    engines = {role: speed.EngineSpeed(t, 0.5, 0.0, settings, [t]) for role, t in ms.items()}
    ratios = speed.ratios_of({role: [t] for role, t in ms.items()}, OPENVINO)
    row = tables.speed_row(speed.Speed("m", 1, 1, 1.0, OPENVINO, engines, ratios), "avx2")
    want = {
        "Over faster peer": "1.50x",
        "Untuned over tuned": "0.80x",
        "Untuned over peer": "1.20x",
        "avx2 over uncapped": "0.50x",
        "avx2 over held peer": "1.25x",
        "Its layers not held": "2",
    }
    assert {heading: row[heading].split()[0] for heading in want} == want


def test_reference_share_counts_the_steps_of_a_body_once():
    log = [
        "     30.0 us  matmul 6x16  [4,4] -> [4,4]  node 'a (b)' (MatMul)",
        "     10.0 us  reference   [4] -> [4]  node 'in the body' (Det)",
        "     10.5 us  control   [] -> [4]  node 'loop' (Loop)",
        "rewrite drop_identity: node 'c' (Identity)",
        "     60.0 us  reference   [4] -> [4]  node 'd' (TopK)",
    ]
    assert list(reference_shares(log).items()) == [("TopK", 0.6), ("Det", 0.1)]


@pytest.mark.parametrize(("optimize", "shares"), [(0, {"MatMul": 1.0}), (1, {})])
def test_reference_share_reads_the_real_log(optimize, shares):
    g = Graph()
    engine = Engine(g.model(g.dense(g.input(64, 64), 64, 64)), optimize=optimize)
    engine.set_inputs(g.feeds())
    assert reference_shares(debug_log(engine.execute)) == shares


@pytest.mark.parametrize("kind", chains.KINDS)
def test_short_chain_gives_what_the_benchmark_expects(kind, tmp_path):
    want = chains.write_chain(chains.KINDS[kind], 101, tmp_path / "chain.onnx")
    np.testing.assert_array_equal(chains.first_result(tmp_path / "chain.onnx")[1], want)
