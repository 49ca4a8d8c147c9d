"""Runs are recorded as CUDA graphs, and replayed."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_void_p

import numpy as np
import pytest
from scenario_support import (
    BRANCHINGS,
    CAPTURES,
    GRAPH_LAUNCHES,
    LAUNCHES,
    Checked,
    call,
    calls_in,
    chain,
    chained,
    fail,
    leaves_no_context_current,  # noqa: F401
    made_by,
    network,
    on_card,
)

import ingot
from cli_support import as_json
from graphs import Graph, assert_close, load
from plugin_support import CustomGraph


def test_a_shape_runs_at_once_and_is_one_graph_when_it_recurs():
    run = network()
    assert calls_in(lambda: run(n=1), CAPTURES, GRAPH_LAUNCHES) == [0, 0]
    assert calls_in(lambda: run(n=1), CAPTURES, GRAPH_LAUNCHES) == [1, 1]
    watched = CAPTURES, GRAPH_LAUNCHES, LAUNCHES, "cuMemAlloc_v2", "cuStreamSynchronize"
    assert calls_in(lambda: run(n=1), *watched) == [0, 1, 0, 0, 1]


def two_towers():
    g = Graph()
    return Checked(g, g.Add(chain(g, g.input(3, 8), 1), chain(g, g.input(3, 8), 1)))


def test_a_graph_branches_only_where_layers_are_independent(monkeypatch):
    def branchings(run):
        run()
        return calls_in(run, BRANCHINGS, GRAPH_LAUNCHES)

    assert branchings(chained(3)) == [0, 1]
    assert branchings(two_towers())[0] > 0
    monkeypatch.setenv("INGOT_CUDA_SKIP", "stems,branches")
    assert branchings(two_towers()) == [0, 1]


def test_a_graph_that_cannot_branch_is_recorded_in_a_line():
    run = two_towers()
    run()
    fail(BRANCHINGS, 1)
    assert calls_in(run, GRAPH_LAUNCHES) == [0]
    run()
    assert calls_in(run, GRAPH_LAUNCHES, LAUNCHES) == [1, 0]


def test_a_graph_follows_an_arena_that_has_moved():
    run = chained()
    for n in (1, 1, 1, 300, 300, 1, 1, 900, 300, 1):
        run(n=n)
    assert calls_in(lambda: (run(n=1), run(n=300)), GRAPH_LAUNCHES, LAUNCHES) == [2, 0]


def test_a_later_input_does_not_cut_the_graph():
    g = Graph()
    late = g.Mul(chain(g, g.input(3, 8)), g.input(3, 8))
    run = Checked(g, chain(g, g.Add(chain(g, late, 1), g.input(1, 8))))
    run(), run()
    assert calls_in(run, GRAPH_LAUNCHES, LAUNCHES) == [1, 0]


def test_a_plugins_kernel_is_in_the_graph():
    g = CustomGraph()
    model = g.model(chain(g, g.custom("Scale", chain(g, g.input(3, 8), 1)), 1))
    engine, reference = load(model, device="cuda:0"), load(model)

    def run():
        feeds = g.feeds()
        assert_close(engine.run(feeds), reference.run(feeds))

    run(), run()
    assert calls_in(run, GRAPH_LAUNCHES, LAUNCHES) == [1, 0]


def test_a_node_on_the_host_lies_between_two_graphs():
    g = Graph()
    x = chain(g, g.input(8, 8), 2)
    run = Checked(g, chain(g, g.Add(x, g.Det(x)), 2))
    run(), run()
    assert calls_in(run, GRAPH_LAUNCHES) == [2]


def test_loops_and_shapes_that_depend_on_data():
    g = Graph()
    x = g.input(6, 8)
    rows = g.Compress(chain(g, x, 2), g.Greater(g.input(6), 0.0), axis=0)
    looped = g.loop(np.int64(4), "", [rows], lambda i, going, y: [going, chain(g, y, 2)])
    run = Checked(g, chain(g, looped, 2))
    assert calls_in(lambda: [run() for _ in range(12)], GRAPH_LAUNCHES)[0] > 12


@pytest.mark.parametrize("function", ["cuStreamBeginCapture_v2", LAUNCHES, CAPTURES])
def test_a_failed_capture_costs_only_time(function):
    run = chained(2)
    run()
    fail(function, 2)
    assert calls_in(run, GRAPH_LAUNCHES) == [0]
    assert calls_in(run, GRAPH_LAUNCHES) == [1]


def test_another_librarys_capture_is_not_spoilt():
    with on_card():
        stream = made_by("cuStreamCreate", 1)
        call("cuStreamBeginCapture_v2", stream, 0)
        run = chained(2)
        run(), run()
        graph = c_void_p()
        call("cuStreamEndCapture", stream, byref(graph))


def test_threads_share_an_engine():
    run = chained()
    feeds = [run.g.feeds(n=1 + i % 3) for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for given, got in zip(feeds, pool.map(run.engine.run, feeds), strict=True):
            assert_close(got, run.reference.run(given))


def test_benchmarks_give_the_devices_time(cli, tmp_path):
    run = chained(2)
    (tmp_path / "m.onnx").write_bytes(run.model)
    printed = cli("bench", tmp_path / "m.onnx", "--device", "cuda", "--runs", 5, "--json")
    assert as_json(printed)["results"][0]["device_ms"] > 0
    assert ingot.benchmark(run.engine, runs=5)["results"][0]["device_ms"] > 0
