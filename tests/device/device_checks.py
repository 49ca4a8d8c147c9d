"""Checks a device against the reference kernels. INGOT_TEST_DEVICE names it."""

import os

import numpy as np

from graphs import assert_close, load

DEVICE = os.environ.get("INGOT_TEST_DEVICE", "opencl")


def check_on_device(g, *outputs, feeds=None, tolerance=5e-5, **options):
    """Runs each of a list of feeds on one engine, with no fallback. Gives the report."""
    model = g.model(*outputs)
    reference = load(model, optimize=0)
    engine = load(model, **{"device": DEVICE, "fallback": 0} | options)
    for each in feeds or [g.feeds()]:
        got, wanted = engine.run(each), reference.run(each)
        assert list(got) == list(wanted)
        for name, array in wanted.items():
            if array.dtype.kind in "biu":
                np.testing.assert_array_equal(got[name], array, name, strict=True)
            else:
                assert_close({name: got[name]}, {name: array}, tolerance)
    return engine.describe()
