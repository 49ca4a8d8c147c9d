"""The `paired` tactic: its results at any shape, and its rounding errors beside the plain one's."""

import os
from unittest import mock

import numpy as np
import pytest

from graphs import Graph, assert_close, instruction_sets, load, oracle
from tactic_support import check_every_tactic

ROWS, DEPTH, COLUMNS = 67, 256, 150


@pytest.fixture(autouse=True)
def needs_avx512():
    if "avx512" not in instruction_sets():
        pytest.skip("this processor lacks avx512")


def load_with(tactic, model, threads=1):
    with mock.patch.dict(os.environ, INGOT_TACTIC=tactic):
        engine = load(model, "avx512", threads=threads)
    tactics = [layer.get("tactic") or "" for layer in engine.describe()["layers"]]
    assert any(name.startswith(tactic) for name in tactics), tactics
    return engine


def check(g, *outputs, runs=({},)):
    model = g.model(*outputs)
    feeds = [g.feeds(**lengths) for lengths in runs]
    wanted = list(map(oracle(model), feeds))
    for threads in (1, 2, 3):
        engine = load_with("paired", model, threads)
        for inputs, results in zip(feeds, wanted, strict=True):
            engine.run({name: array + 1 for name, array in inputs.items()})
            assert_close(engine.run(inputs), results, context=f"({threads} threads)")


@pytest.mark.parametrize(
    ("depth", "columns"),
    [(32, 64), (36, 65), (100, 95), (204, 112), (800, 129), (804, 70), (2052, 203), (512, 1100)],
)
def test_matmul(depth, columns):
    g = Graph()
    y = g.Add(g.dense(g.input("m", depth), depth, columns), g.normal(columns))
    y = g.Add(g.Tanh(y), g.input("m", columns))
    check(g, y, runs=[{"m": m} for m in (1, 2, 3, 4, 5, 6, 7, 50, 211)])


@pytest.mark.parametrize(
    ("shape", "filters", "kernel", "attributes"),
    [
        ((2, 36, 7, 9), 67, (1, 1), {}),
        ((2, 44, 7, 9), 97, (1, 1), {"strides": [2, 3]}),
        ((1, 32, 5, 5), 64, (1, 1), {"pads": [0, 0, 2, 1]}),
        ((3, 12, 11, 13), 81, (3, 2), {"pads": [0, 2, 1, 0], "strides": [2, 1]}),
        ((1, 8, 4, 3), 70, (3, 4), {"pads": [5, 4, 7, 6]}),
        ((1, 20, 12, 11), 65, (3, 3), {"dilations": [2, 3], "bias": False}),
        ((2, 60, 9, 8), 210, (3, 3), {"group": 3}),
        ((1, 1720, 3, 5), 134, (1, 1), {"group": 2}),
        ((2, 12, 37), 99, (5,), {"strides": [2]}),
        ((2, 4, 4, 5, 6), 66, (2, 3, 2), {"strides": [2, 1, 2]}),
        ((1, 148, 6, 7), 99, (5, 5), {"strides": [2, 2]}),
        ((1, 836, 5, 4), 67, (2, 2), {}),
        ((1, 128, 29, 27), 330, (3, 3), {"strides": [2, 2]}),
        ((1, 320, 14, 14), 900, (1, 1), {}),
    ],
)
def test_convolution(shape, filters, kernel, attributes):
    g = Graph()
    check(g, g.Relu(g.conv(g.input(*shape), shape[1], filters, kernel, **attributes)))


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_every_tactic_of_a_layer_that_can_pair(threads, tmp_path):
    g = Graph()
    y = g.conv(g.input("n", 232, "h", "w"), 232, 199, (2, 2), pads=[1, 0, 0, 1])
    model = g.model(y)
    feeds = [g.feeds(n=1, h=5, w=5), g.feeds(n=1, h=1, w=1), g.feeds(n=2, h=13, w=11)]
    assert {"paired", "direct"} <= check_every_tactic(model, feeds, tmp_path, "avx512", threads)


@pytest.mark.parametrize(("depth", "columns"), [(130, 128), (28, 128), (128, 63)])
def test_products_that_cannot_pair_stay_plain(depth, columns, monkeypatch):
    monkeypatch.setenv("INGOT_TACTIC", "paired")
    g = Graph()
    engine = load(g.model(g.dense(g.input(ROWS, depth), depth, columns)), "avx512")
    assert [layer["tactic"] for layer in engine.describe()["layers"]] == ["gemm"]


@pytest.fixture(params=["matmul", "conv"])
def multiply(request):
    """Gives a @ b + bias from the paired tactic, from the plain one, and in float64."""

    def run(a, b, bias=None, then="Identity"):
        g, a, b = Graph(), np.float32(a), np.float32(b)
        biases = [] if bias is None else [np.float32(bias)]
        if request.param == "matmul":
            x, plain = a, "gemm"
            y = g.MatMul(g.input(*x.shape), b)
            y = g.Add(y, *biases) if biases else y
        else:
            # Each row is a sample under a filter of two taps.
            x, plain = a.reshape(len(a), 2, -1).transpose(0, 2, 1).copy(), "direct"
            y = g.Conv(g.input(*x.shape), b.reshape(2, -1, b.shape[1]).T, *biases)
        model = g.model(g.node(then, y))
        results = []
        for tactic in ("paired", plain):
            (result,) = load_with(tactic, model).run({"x0": x}).values()
            results.append(result.reshape(len(a), -1))
        with np.errstate(invalid="ignore"):
            return *results, np.float64(a) @ np.float64(b) + sum(biases)

    return run


def operands(depth=DEPTH):
    normal = np.random.default_rng(0).standard_normal
    return normal((ROWS, depth)), normal((depth, COLUMNS)) / depth**0.5


def sizes(least, most, count):
    return np.random.default_rng(1).permutation(np.geomspace(least, most, count))


def outliers(depth):
    """Every 37th channel is a thousand times the others."""
    return np.where(np.arange(depth) % 37 == 0, 1e3, 1)


def error_ratios(paired, plain, exact):
    """Of the two tactics' errors: over all, and in the row or column where the ratio is worst.
    Rows and columns are brought to one size first, so that large ones do not hide small ones."""

    def rms(x, axis=None):
        return np.sqrt(np.mean(x**2, axis, keepdims=True))

    scale = rms(exact, 1)
    scale = scale * rms(exact / scale, 0)
    ratios = [
        (rms((paired - exact) / scale, axis) / rms((plain - exact) / scale, axis)).max()
        for axis in (None, 0, 1)
    ]
    return ratios[0], max(ratios[1:])


def assert_nearly_as_accurate(paired, plain, exact):
    assert not np.array_equal(paired, plain), "nothing was paired"
    overall, worst = error_ratios(paired, plain, exact)
    assert overall < 3
    assert worst < 6


HARD_OPERANDS = {
    "normal": lambda a, b: (a, b),
    "after-relu": lambda a, b: (np.maximum(a, 0), b),
    "large-mean": lambda a, b: (np.maximum(a + 30, 0), b),
    "positive-weights": lambda a, b: (a, b + 1),
    "row-sizes": lambda a, b: (a * sizes(1e-12, 1e12, ROWS)[:, None], b),
    "extreme-row-sizes": lambda a, b: (a * np.geomspace(1e-30, 1e30, ROWS)[:, None], b),
    "column-sizes": lambda a, b: (a, b * sizes(1e-15, 1e15, COLUMNS)),
    "channel-weight-sizes": lambda a, b: (a, b * sizes(1e-4, 1e4, len(b))[:, None]),
    "channel-units": lambda a, b: (
        a * sizes(1e-4, 1e4, len(b)),
        b / sizes(1e-4, 1e4, len(b))[:, None],
    ),
    "outliers": lambda a, b: (a * outliers(len(b)), b),
    "outliers-with-small-weights": lambda a, b: (
        a * outliers(len(b)),
        b / outliers(len(b))[:, None],
    ),
}


@pytest.mark.parametrize("depth", [DEPTH, 1800])
@pytest.mark.parametrize("case", HARD_OPERANDS)
def test_errors_are_near_the_plain_tactics(case, depth, multiply):
    assert_nearly_as_accurate(*multiply(*HARD_OPERANDS[case](*operands(depth))))


@pytest.mark.parametrize("depth", [DEPTH, 1800])
def test_the_largest_inputs_do_not_overflow_under_small_weights(depth, multiply):
    a, b = operands(depth)
    a[7], a[20, 2] = np.sign(b[:, 0]) * 3e38, np.finfo(np.float32).min
    assert_nearly_as_accurate(*multiply(a, b * 1e-3))


def test_a_mel_filter_bank_keeps_its_quiet_bands(multiply):
    edges = 700 * (np.geomspace(1, 1 + 8000 / 700, 82) - 1)
    bins = np.linspace(0, 8000, DEPTH)
    bank = np.stack([np.interp(bins, edges[i : i + 3], [0, 1, 0]) for i in range(80)], 1)
    spectrum = (operands()[0] ** 2 + 0.01) * np.geomspace(1e5, 1e-5, DEPTH)
    paired, plain, exact = multiply(spectrum, bank, then="Log")
    np.testing.assert_array_equal(paired, plain)
    np.testing.assert_allclose(paired, np.log(exact), 0, 4e-6)


def test_a_selection_matrix_copies_exactly(multiply):
    a = np.float32(operands()[0] * sizes(1e-8, 1e8, DEPTH))
    chosen = np.random.default_rng(2).permutation(DEPTH)[:COLUMNS]
    paired, _, _ = multiply(a, np.eye(DEPTH)[:, chosen])
    np.testing.assert_array_equal(paired, a[:, chosen])


def test_one_sparse_column_among_dense_ones_is_exact(multiply):
    a, b = operands()
    a[:, 5] *= 1e-6
    b[:, 70] = np.eye(DEPTH)[5]
    paired, _, _ = multiply(a, b)
    np.testing.assert_array_equal(paired[:, 70], np.float32(a[:, 5]))


@pytest.mark.parametrize("depth", [DEPTH, 1800])
def test_rows_and_columns_of_zeros_give_the_bias(depth, multiply):
    a, b = operands(depth)
    rows, columns = [0, 7, 8, ROWS - 1], [3, 64, COLUMNS - 1]
    a[rows], b[:, columns] = 0, 0
    bias = np.float32(sizes(1e-12, 1, COLUMNS))
    paired, plain, _ = multiply(a, b, bias)
    assert not np.array_equal(paired, plain), "nothing was paired"
    np.testing.assert_array_equal(paired[rows], np.tile(bias, (len(rows), 1)))
    np.testing.assert_array_equal(paired[:, columns], np.tile(bias[columns], (ROWS, 1)))


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("place", [0, 1, 2, DEPTH - 1])
def test_an_input_that_is_not_finite_stays_in_its_row(value, place, multiply):
    a, b = operands()
    a[8, place], b[place, 3] = value, 0
    paired, plain, exact = multiply(a, b)
    assert not np.isfinite(plain[8]).any()
    np.testing.assert_array_equal(paired[8], plain[8])
    assert_nearly_as_accurate(*(np.delete(y, 8, 0) for y in (paired, plain, exact)))


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("place", [0, 1, 2, DEPTH - 1])
def test_a_weight_that_is_not_finite_stays_in_its_column(value, place, multiply):
    a, b = operands()
    b[place, 70], a[3, place] = value, 0
    paired, plain, exact = multiply(a, b)
    assert not np.isfinite(plain[:, 70]).any()
    np.testing.assert_array_equal(paired[:, 70], plain[:, 70])
    assert_nearly_as_accurate(*(np.delete(y, 70, 1) for y in (paired, plain, exact)))


@pytest.mark.parametrize("size", [1e6, 1e20, 3e38])
def test_an_input_without_weights_may_be_huge(size, multiply):
    a, b = operands()
    unused = [0, 5, 6, 12, 13, DEPTH - 1]
    a[:, unused], b[unused] = size, 0
    assert_nearly_as_accurate(*multiply(a, b))


def test_a_few_inputs_that_some_columns_ignore_may_be_huge(multiply):
    rng = np.random.default_rng(3)
    a, b = rng.normal(size=(ROWS, DEPTH)), rng.normal(size=(DEPTH, COLUMNS))
    a[:, 17], b[17, ::2] = -1e9, 0
    paired, _, exact = multiply(a, b)
    np.testing.assert_allclose(paired[:, ::2], exact[:, ::2], atol=1e-4)


def test_sums_of_whole_numbers_are_exact(multiply):
    rng = np.random.default_rng(4)
    a, b = rng.random((ROWS, DEPTH)) < 0.02, rng.integers(1, 50_000, (DEPTH, COLUMNS))
    paired, _, exact = multiply(a, b)
    np.testing.assert_array_equal(paired, exact)


def test_a_layer_kept_in_fp32_does_not_pair(monkeypatch):
    monkeypatch.setenv("INGOT_TACTIC", "paired")
    g = Graph()
    y = g.dense(g.input(ROWS, DEPTH), DEPTH, COLUMNS)
    z = g.MaxPool(g.conv(g.input(1, 64, 8, 8), 64, 128, (1, 1)), kernel_shape=[2, 2])
    for keep, wanted in (([], ["paired"] * 2), (["fp32:*"], ["gemm", "direct"])):
        engine = load(g.model(y, z), "avx512", threads=1, keep=keep)
        assert [layer["tactic"] for layer in engine.describe()["layers"]] == wanted
