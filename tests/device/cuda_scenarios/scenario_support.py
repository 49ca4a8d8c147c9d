"""Looks inside the stand-in for CUDA. test_cuda_stand_in.py runs this folder there."""

import ctypes
import gc
from contextlib import contextmanager
from ctypes import byref, c_long, c_size_t, c_void_p

import numpy as np
import pytest
from cuda_support import STAND_IN_CUDA
from test_placement import small_network

import ingot
from graphs import Graph, assert_close, load
from libingot import _check, library

cuda = ctypes.CDLL(str(STAND_IN_CUDA))
GRAPH_LAUNCHES, CAPTURES = "cuGraphLaunch", "cuGraphInstantiateWithFlags"
BRANCHINGS = "cuStreamUpdateCaptureDependencies_v2"
LAUNCHES = "cuLaunchKernelEx"


def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name


def made_by(name, *arguments):
    made = c_void_p()
    call(name, byref(made), *arguments)
    return made


def ingot_call(name, *arguments):
    function = getattr(library(), f"ingot_{name}")
    function.restype = c_void_p
    _check(function(*arguments))


@contextmanager
def on_card(number=0):
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", made_by("cuDevicePrimaryCtxRetain", number))
    try:
        yield
    finally:
        made_by("cuCtxPopCurrent_v2")


def free_bytes():
    gc.collect()
    with on_card():
        return made_by("cuMemGetInfo_v2", byref(c_size_t())).value


def calls_in(work, *functions):
    before = [cuda.stand_in_calls(name.encode()) for name in functions]
    work()
    return [cuda.stand_in_calls(n.encode()) - b for n, b in zip(functions, before, strict=True)]


def fail(function, error, successes=0):
    cuda.stand_in_fail(function.encode(), c_long(successes), error)


@pytest.fixture(autouse=True)
def leaves_no_context_current():
    yield
    assert made_by("cuCtxGetCurrent").value is None


class Checked:
    """An engine on the card, whose every run has fresh inputs and is held against the reference."""

    def __init__(self, g, *outputs, device="cuda:0", **options):
        self.g, self.model = g, g.model(*outputs)
        self.engine = ingot.load(self.model, device=device, **options)
        self.reference = load(self.model, optimize=0)

    def __call__(self, feeds=None, **lengths):
        feeds = feeds or self.g.feeds(**lengths)
        assert_close(self.engine.run(feeds), self.reference.run(feeds))


def network(**options):
    g = Graph()
    return Checked(g, small_network(g, "n"), **options)


def chain(g, x, length=4):
    for _ in range(length):
        x = g.Softmax(g.dense(x, 8, 8))
    return x


def chained(batch="n", **options):
    g = Graph()
    return Checked(g, chain(g, g.input(batch, 8)), **options)


def lookup():
    g = Graph()
    return Checked(g, chain(g, g.Gather(g.normal(5, 8), g.input(2, dtype=np.int64)), 2))
