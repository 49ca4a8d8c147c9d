"""Whole engines on a stand-in GPU. A process has one loader, so each test starts another."""

import ctypes
import itertools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest
from driver_support import STAND_IN

from cli_support import as_json
from graphs import Graph, assert_close, load
from libingot import IngotError


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setenv("INGOT_OPENCL_LIBRARY", str(STAND_IN))


def small_model():
    g = Graph()
    return g.model(g.Softmax(g.dense(g.Relu(g.input(2, 8)), 8, 4))), g.feeds()


@pytest.fixture
def inspect(cli, tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_bytes(small_model()[0])

    def run(devices, *options, **expected):
        monkeypatch.setenv("STAND_IN_DEVICES", devices)
        return cli("inspect", tmp_path / "m.onnx", *options, **expected)

    return run


@pytest.mark.parametrize(("devices", "chosen"), [("c,g", "opencl:1"), ("c", "cpu"), ("", "cpu")])
def test_auto_says_what_it_took(inspect, devices, chosen):
    assert as_json(inspect(devices, "--device", "auto", "--json"))["device"]["name"] == chosen


def test_the_program_lists_devices_for_a_wrong_number(inspect):
    assert "opencl:1 (Stand-in g)" in inspect("cg", "--device", "opencl:2", status=1).stderr


def fail_each_call_in_turn(function):
    """Returns how many calls a load and a run make."""
    model, feeds = small_model()
    wanted = load(model, optimize=0).run(feeds)
    countdown = ctypes.c_int.in_dll(ctypes.CDLL(str(STAND_IN)), "stand_in_countdown")
    os.environ["STAND_IN_FAIL"] = f"{function}:-4"
    for turn in itertools.count():
        countdown.value, engine = turn, None
        try:
            engine = load(model, device="opencl", fallback=0)
            engine.run(feeds)
        except IngotError as error:
            assert "memory" in str(error), error
        else:
            assert countdown.value >= 0, f"the failure of call {turn} went unnoticed"
            return turn
        assert_close((engine or load(model, device="opencl")).run(feeds), wanted)


@pytest.mark.parametrize(
    "function",
    ["clCreateBuffer", "clEnqueueWriteBuffer", "clEnqueueNDRangeKernel", "clEnqueueReadBuffer"],
)
def test_memory_may_run_out_at_any_call_and_the_engine_stays_usable(function):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        assert process.submit(fail_each_call_in_turn, function).result() > 0
