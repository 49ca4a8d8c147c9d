"""Operators that draw random numbers."""

import numpy as np
import pytest
from onnx import TensorProto

from graphs import Graph, load

COUNT = 40_000


def runner(op, *operands, outputs=1, **attributes):
    g = Graph()
    feeds = {g.input(*x.shape, dtype=x.dtype): np.asarray(x) for x in operands}
    names = g.node(op, *feeds, outputs=outputs, **attributes)
    engine = load(g.model(*np.atleast_1d(names)))
    return lambda: list(engine.run(feeds).values())


def test_a_seed_gives_numpys_numbers():
    run = runner("RandomUniform", shape=[3, 500], seed=7.0, low=-1.0, high=3.0)
    np.testing.assert_allclose(run()[0], np.random.RandomState(7).uniform(-1, 3, (3, 500)), 1e-6)
    np.testing.assert_array_equal(run(), run())
    options = {"seed": 9.0, "mean": 2.0, "scale": 0.5, "dtype": TensorProto.DOUBLE}
    (got,) = runner("RandomNormalLike", np.zeros(1001, bool), **options)()
    np.testing.assert_allclose(got, np.random.RandomState(9).normal(2, 0.5, 1001), 1e-9)


@pytest.mark.parametrize("op", ["RandomNormal", "RandomUniform"])
def test_without_a_seed_every_node_and_run_differs(op):
    g = Graph()
    like = g.node(f"{op}Like", np.zeros(9))
    engine = load(g.model(g.node(op, shape=[9]), g.node(op, shape=[9]), like))
    assert len({y.tobytes() for _ in range(2) for y in engine.run({}).values()}) == 6


def test_bernoulli():
    chances = np.array([0, 0.1, 0.75, 1], np.float16)
    (got,) = runner("Bernoulli", np.tile(chances, (COUNT, 1)), seed=0.5, dtype=TensorProto.BOOL)()
    assert got.dtype == bool and got[:, 3].all() and not got[:, 0].any()
    np.testing.assert_allclose(got.mean(0), chances, atol=0.01)


def test_multinomial():
    chances = np.array([[0, 0.2, 0, 0.8, 0], [0.5, 0.1, 0.1, 0.1, 0.2]], np.float32)
    with np.errstate(divide="ignore"):
        (got,) = runner("Multinomial", np.log(chances) + 900, sample_size=COUNT, seed=1.0)()
    shares = np.array([np.bincount(row, minlength=5) for row in got]) / COUNT
    assert got.dtype == np.int32 and not shares[chances == 0].any()
    np.testing.assert_allclose(shares, chances, atol=0.01)


@pytest.mark.parametrize(("ratio", "training"), [(0.25, True), (0, True), (0.25, False)])
def test_dropout_decides_at_run_time(ratio, training):
    x, dropped = np.arange(COUNT, dtype=np.float32), ratio * training
    y, mask = runner("Dropout", x, np.float32(ratio), np.bool_(training), outputs=2, seed=3)()
    assert mask.mean() == pytest.approx(1 - dropped, abs=0.01 if dropped else 0)
    np.testing.assert_allclose(y, x * mask / (1 - dropped), 1e-6 if dropped else 0)
