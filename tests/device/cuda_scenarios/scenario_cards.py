"""Cards of several kinds, their memory, and calls that fail."""

import ctypes
import itertools
from ctypes import byref, c_char_p, c_double, c_size_t, c_void_p

import numpy as np
import pytest
from scenario_support import (
    CAPTURES,
    GRAPH_LAUNCHES,
    call,
    calls_in,
    chained,
    fail,
    free_bytes,
    ingot_call,
    leaves_no_context_current,  # noqa: F401
    lookup,
    made_by,
    on_card,
)

import ingot
from libingot import IngotError, library


def test_a_bad_index_in_a_graph_is_an_error_for_that_run_alone():
    run, good = lookup(), {"x0": np.array([1, 4])}
    for _ in range(3):
        run(good)
        with pytest.raises(ingot.InputError, match="index 7 is out of range"):
            run({"x0": np.array([0, 7])})
    fail("cuMemcpyDtoHAsync_v2", 2, successes=1)  # That of the fault's record.
    with pytest.raises(ingot.OutOfMemoryError):
        run({"x0": np.array([0, 9])})
    run(good)


def test_memory_that_others_hold_is_counted():
    run = chained()
    run(n=1), run(n=1)
    with on_card():
        taken = made_by("cuMemAlloc_v2", c_size_t(free_bytes() - 2**20))
        with pytest.raises(ingot.OutOfMemoryError, match=r"cuda:0.* 1\.0 MiB is free; batch"):
            run(n=100_000)
        run(n=1)
        call("cuMemFree_v2", taken)


@pytest.mark.parametrize(
    "function",
    ["cuMemAlloc_v2", "cuMemHostAlloc", "cuEventCreate", "cuMemcpyHtoDAsync_v2", GRAPH_LAUNCHES],
)
def test_each_call_may_fail_and_nothing_is_lost(function):
    free = free_bytes()
    for turn in itertools.count():
        fail(function, 2, turn)
        try:
            run = chained(2)
            run(), run()
            break
        except ingot.OutOfMemoryError:
            continue
    fail(function, 0)
    del run
    assert turn > 0 and free_bytes() == free


def test_memory_is_flat_over_runs_and_loads():
    free, run = free_bytes(), chained(1)
    feeds = run.g.feeds()
    run(), run()
    made = ["cuMemAlloc_v2", "cuMemHostAlloc", CAPTURES, "cuStreamCreate"]
    freed = ["cuMemFree_v2", "cuMemFreeHost", "cuGraphExecDestroy", "cuStreamDestroy_v2"]
    assert calls_in(lambda: [run.engine.run(feeds) for _ in range(300)], *made) == [0] * 4

    def load_often():
        for _ in range(20):
            with ingot.load(run.model, device="cuda:0", threads=1) as engine:
                engine.warmup()

    counts = calls_in(load_often, *made, *freed)
    assert counts[:4] == counts[4:] and min(counts) >= 20
    run.engine.close()
    assert free_bytes() == free


def test_unlike_cards_in_one_process(tmp_path):
    """The last is newer than the compiler, and the engine was tuned on the first."""
    first = chained(2, tune=True)
    first.engine.save(tmp_path / "m.ingot")
    engines = [ingot.load(tmp_path / "m.ingot", device=f"cuda:{n}") for n in range(3)]
    for engine in engines * 3:
        first.engine = engine
        first()


def test_the_list_of_devices():
    lib, listed, number = library(), c_void_p(), c_double()
    lib.ingot_device_list_text.restype, lib.ingot_device_list_number.restype = (
        c_char_p,
        ctypes.c_bool,
    )
    ingot_call("device_list_create", b"cuda", byref(listed))

    def read(key, index=1):
        if lib.ingot_device_list_number(listed, c_size_t(index), key.encode(), byref(number)):
            return number.value
        return lib.ingot_device_list_text(listed, c_size_t(index), key.encode())

    wanted = {
        "device": b"cuda:1",
        "name": b"Stand-in 75",
        "uuid": b"GPU-00112233-4455-6677-8899-aabbccddee01",
        "version": b"CUDA 13.0, NVRTC 13.0, sm_75",
        "memory_bytes": 32 << 20,
        "compute_capability": 7.5,
        "utilization": 0.15,
        "power_watts": 101,
        "power_limit_watts": 700,
        "energy_joules": 2.5,
        "temperature_celsius": None,
        "colour": None,
    }
    assert {key: read(key) for key in wanted} == wanted
    assert read("memory_used_bytes", 0) == (64 << 20) - free_bytes()
    assert read("version", 2).endswith(b"compute_120") and read("name", 3) is None
    lib.ingot_device_list_free(listed)
    with pytest.raises(IngotError, match="no driver 'metal'"):
        ingot_call("device_list_create", b"metal", byref(listed))
