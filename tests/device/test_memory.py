"""The memory limit, buffers that stay on the device, and runs that are started and waited for."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import byref, c_int64, c_void_p

import numpy as np
import pytest
from device_checks import DEVICE

import ingot
from graphs import Graph, assert_close, load, oracle
from libingot import IngotError, _check, library

FLOAT32, OUT_OF_MEMORY = 1, 5
BOTH = pytest.mark.parametrize("device", ["cpu", DEVICE])


def two_layers(g, width=64):
    return g.dense(g.Relu(g.dense(g.input("n", 64), 64, width)), width, 64)


@BOTH
def test_the_limit_names_the_batch_that_fits(device):
    g = Graph()
    model = g.model(two_layers(g, 1024))
    engine = load(model, device=device, **{"memory-limit": "1.5M"})
    with pytest.raises(IngotError) as failure:
        engine.run(g.feeds(n=1000))
    assert failure.value.code == OUT_OF_MEMORY
    said = r"needs [\d.]+ MiB, and [\d.]+ MiB is free under --memory-limit; batch (\d+) would fit"
    batch = int(re.search(said, str(failure.value))[1])
    feeds = g.feeds(n=batch)
    assert_close(engine.run(feeds), oracle(model)(feeds))
    with pytest.raises(IngotError, match="out of memory"):
        engine.run(g.feeds(n=batch + batch // 8))


@BOTH
def test_memory_held_for_other_shapes_does_not_fail_a_run(device):
    g = Graph()
    # Reading a computed shape begins a second segment, which has an arena of its own.
    first = g.Softmax(g.Softmax(g.input("n", 1024)))
    shape = g.Cast(g.Add(g.Mul(g.ReduceMax(first, keepdims=0), 0.0), [-1.0, 1024.0]), to=7)
    second = g.Softmax(g.Softmax(g.Reshape(g.input("m", 1024), shape)))
    model = g.model(g.ReduceMax(g.Softmax(second)))
    engine = load(model, device=device, **{"memory-limit": "1.5M"})
    with pytest.raises(IngotError, match="out of memory"):
        engine.run(g.feeds(n=150, m=1000))
    for feeds in (g.feeds(n=1, m=150), g.feeds(n=150, m=1), g.feeds(n=1, m=150)):
        assert_close(engine.run(feeds), oracle(model)(feeds))


@BOTH
def test_weights_over_the_limit_are_refused(device):
    g = Graph()
    with pytest.raises(MemoryError, match=r"the weights need 0.5 MiB, and 0.\d MiB is free"):
        ingot.load(g.model(two_layers(g, 1024)), device, memory_limit="300 KiB")


@pytest.mark.parametrize("limit", ["", "-1", "1,5G", "G", "5X", "2iB", "1e9", "9999999999T"])
def test_a_malformed_limit_is_refused(limit):
    g = Graph()
    with pytest.raises(IngotError, match="512M"):
        load(g.model(g.input(1)), **{"memory-limit": limit})


@contextmanager
def buffer_for(engine, size):
    made = c_void_p()
    _check(library().ingot_buffer_create(engine._engine, size, byref(made)))
    yield made
    library().ingot_buffer_free(made)


def set_input(engine, buffer, *shape, name=None):
    lengths = (c_int64 * len(shape))(*shape)
    _check(
        library().ingot_context_set_input_buffer(
            engine._context, name, FLOAT32, len(shape), lengths, buffer
        )
    )


@BOTH
def test_one_engines_output_is_anothers_input(device):
    lib, g = library(), Graph()
    model, x = g.model(y := two_layers(g)), g.feeds(n=3)["x0"]
    first, second = (load(model, device=device) for _ in range(2))
    wanted = oracle(model)({"x0": oracle(model)({"x0": x})[y]})
    with buffer_for(first, x.nbytes) as start, buffer_for(second, x.nbytes) as between:
        _check(lib.ingot_buffer_write(start, x.ctypes.data, x.nbytes))
        set_input(first, start, 3, 64)
        _check(lib.ingot_context_set_output_buffer(first._context, None, between))
        set_input(second, between, 3, 64)
        first.execute()
        second.execute()
        assert_close(second.outputs(), wanted)
        data = lib.ingot_tensor_data(lib.ingot_context_output(first._context, 0))
        assert (data is None) == (device != "cpu")
        read = np.empty_like(x)
        _check(lib.ingot_buffer_read(between, read.ctypes.data, read.nbytes))
        assert_close(second.run({"x0": read}), wanted)  # The same context, from the host again.
        with pytest.raises(IngotError, match="1024 bytes do not fit in a buffer of 768"):
            set_input(first, start, 4, 64)
        with pytest.raises(IngotError, match="is not set"):
            first.execute()
        with pytest.raises(IngotError, match="needs 1024 bytes, but its buffer has 768"):
            first.run(g.feeds(n=4))


def test_a_view_of_a_buffer_that_crosses_to_the_host_and_back():
    g = Graph()
    x = g.input(1, 2)
    scales = g.Slice(g.input(4), [1], [3])  # On the host, as it settles a shape.
    model = g.model(g.Mul(scales, x), g.Resize(x, "", scales))
    engine, feeds = load(model, device=DEVICE), g.feeds()
    with buffer_for(engine, 16) as buffer:
        for factor in (2, 3):
            given = feeds["x1"] = np.array([0, 1, factor, 0], np.float32)
            _check(library().ingot_buffer_write(buffer, given.ctypes.data, given.nbytes))
            engine.set_inputs(feeds)
            set_input(engine, buffer, 4, name=b"x1")
            engine.execute()
            assert_close(engine.outputs(), oracle(model)(feeds))


def test_a_buffer_of_another_device_is_refused():
    g = Graph()
    model = g.model(two_layers(g))
    with buffer_for(load(model), 256) as buffer, pytest.raises(IngotError, match="is on the CPU"):
        set_input(load(model, device=DEVICE), buffer, 1, 64)


@BOTH
def test_started_runs_have_read_their_inputs(device):
    lib, g = library(), Graph()
    model = g.model(two_layers(g))
    engines, wanted = [load(model, device=device) for _ in range(3)], []
    x = np.empty((50, 64), np.float32)
    for engine in engines:
        x[:] = g.normal(50, 64)
        wanted.append(oracle(model)({"x0": x}))
        engine.set_inputs({"x0": x})
        _check(lib.ingot_context_start(engine._context))
    with pytest.raises(IngotError, match="ingot_context_wait"):
        engines[0].execute()
    del engines[-1]  # With its run under way.
    for engine, outputs in zip(engines, wanted, strict=False):
        _check(lib.ingot_context_wait(engine._context))
        assert_close(engine.outputs(), outputs)


def test_threads_share_an_engines_weights():
    g = Graph()
    model, runs = g.model(two_layers(g)), [g.feeds(n=1 + n % 5) for n in range(40)]
    with ingot.load(model, device=DEVICE) as engine, ThreadPoolExecutor(4) as pool:
        for got, wanted in zip(pool.map(engine.run, runs), map(oracle(model), runs), strict=True):
            assert_close(got, wanted)
