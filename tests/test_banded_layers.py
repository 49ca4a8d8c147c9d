"""Layers that run together: a convolution with the window after it, and gates with convolutions."""

import numpy as np
import onnx
import pytest

import graphs
from graphs import Graph, assert_close, instruction_sets, kernels, load, operators, oracle, rules
from libingot import IngotError
from tactic_support import check_every_tactic


def check(g, *outputs, runs=({},)):
    """Compares each of `runs` on one engine, for each instruction set and 1 to 3 threads. Gives the
    report for one thread, where bands have no seams to pay for."""
    model = g.model(*outputs)
    feeds = [g.feeds(**lengths) for lengths in runs]
    wanted = list(map(oracle(model), feeds))
    for isa in instruction_sets():
        for threads in (3, 2, 1):
            engine = load(model, isa, threads=threads)
            for inputs, results in zip(feeds, wanted, strict=True):
                engine.run({name: array + 1 for name, array in inputs.items()})
                assert_close(engine.run(inputs), results, context=f"({isa}, {threads} threads)")
    return load(model, threads=1).describe()


def pointwise(g, x, channels, filters, **attributes):
    return g.conv(x, channels, filters, (1, 1), **attributes)


def depthwise(kernel, width=1, **attributes):
    return lambda g, x, channels: g.HardSwish(
        g.conv(x, channels, channels, kernel, group=channels // width, **attributes)
    )


def pool(op, kernel, **attributes):
    return lambda g, x, channels: g.node(op, x, kernel_shape=kernel, **attributes)


HALVING = {"strides": [2, 2]}
WINDOWS = {
    "3x3": depthwise((3, 3)),
    "3x3-strided": depthwise((3, 3), **HALVING, bias=False),
    "3x3-valid": depthwise((3, 3), auto_pad="VALID"),
    "3x3-upper": depthwise((3, 3), **HALVING, auto_pad="SAME_UPPER"),
    "4x4-lower": depthwise((4, 4), **HALVING, auto_pad="SAME_LOWER"),
    "5x5": depthwise((5, 5)),
    "5x5-lopsided": depthwise((5, 5), **HALVING, pads=[4, 0, 1, 3]),
    "7x7": depthwise((7, 7)),
    "7x7-strided": depthwise((7, 7), strides=[3, 2]),
    "1x5-dilated": depthwise((1, 5), dilations=[1, 2]),
    "groups-of-2": depthwise((3, 3), 2),
    "groups-of-4": depthwise((3, 3), 4, **HALVING),
    "max": pool("MaxPool", [3, 3], **HALVING, pads=[1] * 4),
    "max-tiled": pool("MaxPool", [2, 2], **HALVING),
    "max-ceil": pool("MaxPool", [3, 3], **HALVING, ceil_mode=1),
    "mean-ceil": pool("AveragePool", [3, 2], **HALVING, pads=[1, 0, 1, 0], ceil_mode=1),
    "mean-of-pads": pool("AveragePool", [3, 3], pads=[2, 1, 0, 1], count_include_pad=1),
}
FIRST_LAYERS = {
    "stem": lambda g: g.silu(g.conv(g.input("n", 3, 148, 23), 3, 20, (7, 7), **HALVING)),
    "pointwise": lambda g: g.Clip(pointwise(g, g.input("n", 11, 73, 13), 11, 20), -1.0, 2.0),
}


@pytest.mark.parametrize("first", FIRST_LAYERS)
@pytest.mark.parametrize("window", WINDOWS)
def test_windows(first, window):
    g = Graph()
    y = WINDOWS[window](g, FIRST_LAYERS[first](g), 20)
    report = check(g, y, runs=[{"n": n} for n in (1, 2, 3)])
    assert kernels(report) == ["banded-conv"] and "band_layers" in rules(report)


@pytest.mark.parametrize(
    ("channels", "filters", "kernel", "attributes"),
    [
        (1, 1, (3, 3), {}),
        (4, 67, (2, 5), {"pads": [4, 0, 5, 4], "bias": False}),
        (3, 33, (4, 4), {"strides": [4, 4], "pads": [0] * 4}),
        (2, 17, (3, 3), {"dilations": [2, 2]}),
        (3, 9, (3, 1), {"auto_pad": "SAME_LOWER", "strides": [2, 1]}),
        (19, 131, (1, 1), {"strides": [2, 3]}),
        (6, 9, (1, 1), {"pads": [1, 0, 2, 1]}),
        (900, 200, (1, 1), {}),
    ],
)
def test_first_layers(channels, filters, kernel, attributes):
    g = Graph()
    x = g.conv(g.input(2, channels, 29, 10), channels, filters, kernel, **attributes)
    assert kernels(check(g, WINDOWS["max"](g, x, filters))) == ["banded-conv"]


@pytest.mark.parametrize("width", [2, 4, 8, 16])
@pytest.mark.parametrize("is_banded", [False, True])
def test_narrow_groups(width, is_banded):
    g, channels = Graph(), 64 + width
    x = g.input(2, 8 if is_banded else channels, 25, 11)
    x = pointwise(g, x, 8, channels) if is_banded else x
    report = check(g, depthwise((3, 3), width)(g, x, channels))
    if width <= 4:  # Wider groups fit only some instruction sets' vectors.
        assert kernels(report) == ["banded-conv" if is_banded else "depthwise"]


@pytest.mark.parametrize(
    ("window", "shape", "filters"),
    [
        ("3x3", (1, 8, 61, 150), 139),
        ("5x5-lopsided", (1, 8, 70, 190), 75),
        ("max-ceil", (2, 3, 90, 200), 70),
        ("mean-ceil", (1, 8, 24, 1100), 21),
    ],
)
def test_pictures_of_several_bands_and_column_groups(window, shape, filters):
    g = Graph()
    kernel = (3, 3) if shape[1] == 3 else (1, 1)
    y = WINDOWS[window](g, g.conv(g.input(*shape), shape[1], filters, kernel), filters)
    report = check(g, y, g.GlobalAveragePool(y))
    assert kernels(report) == ["banded-conv"] and "banded_mean" in rules(report)


SHAPES = [
    {"n": n, "h": h, "w": w}
    for n, h, w in [(1, 14, 14), (1, 1, 1), (3, 2, 7), (2, 45, 31), (13, 5, 1), (1, 14, 14)]
]


@pytest.mark.parametrize("isa", graphs.BASE_SETS)
@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize(("channels", "kernel"), [(3, (3, 3)), (64, (1, 1))])
def test_every_tactic_at_any_shape(channels, kernel, threads, isa, tmp_path):
    if isa not in instruction_sets():
        pytest.skip(f"this processor lacks {isa}")
    g = Graph()
    x = g.silu(g.conv(g.input("n", channels, "h", "w"), channels, 147, kernel))
    y = WINDOWS["3x3"](g, x, 147)
    model = g.model(y, g.GlobalAveragePool(y))
    feeds = [g.feeds(**lengths) for lengths in SHAPES]
    assert kernels(load(model, isa, threads=threads).describe()) == ["banded-conv"]
    names = check_every_tactic(model, feeds, tmp_path, isa, threads)
    for cut in ("-by-rows", "-by-columns"):
        assert any(name.endswith(cut) for name in names) == (threads > 1), names
    assert ("paired" in names) == (isa == "avx512" and channels == 64)


@pytest.mark.parametrize("window", ["3x3-upper", "4x4-lower", "max"])
def test_padding_follows_the_shape(window):
    g = Graph()
    x = g.conv(g.input("n", 3, "h", "w"), 3, 21, auto_pad="SAME_UPPER", **HALVING)
    assert kernels(check(g, WINDOWS[window](g, x, 21), runs=SHAPES)) == ["banded-conv"]


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_results_and_means_go_into_concats(axis):
    g = Graph()
    x, widths = g.input(2, 6, 26, 9), [19, 32, 5] if axis == 1 else [19] * 3
    windows = [WINDOWS[name] for name in ("3x3-strided", "max", "3x3-upper")]
    parts = [w(g, pointwise(g, x, 6, n), n) for w, n in zip(windows, widths, strict=True)]
    joined = [g.Concat(*ys, axis=axis) for ys in (parts, map(g.GlobalAveragePool, parts))]
    channels = sum(widths) if axis == 1 else 19
    report = check(g, *(pointwise(g, y, channels, 7) for y in joined))
    assert kernels(report).count("banded-conv") == 3 and "global-pool" not in kernels(report)


def test_a_mean_alone_may_be_wanted():
    g = Graph()
    y = WINDOWS["5x5"](g, FIRST_LAYERS["pointwise"](g), 20)
    assert kernels(check(g, g.GlobalAveragePool(y), runs=[{"n": 3}])) == ["banded-conv"]


def with_residual(g, x):
    return g.Add(x, g.input(1, 20, 30, 9))


APART = {
    "second-reader": lambda g, x: [WINDOWS["3x3"](g, x, 20), g.Neg(x)],
    "output": lambda g, x: [WINDOWS["max"](g, x, 20), x],
    "first-residual": lambda g, x: [WINDOWS["3x3"](g, with_residual(g, x), 20)],
    "second-residual": lambda g, x: [with_residual(g, g.conv(x, 20, 20, group=20))],
    "dilated-rows": lambda g, x: [depthwise((3, 3), dilations=[2, 1])(g, x, 20)],
    "skipped-rows": lambda g, x: [depthwise((2, 2), strides=[3, 3])(g, x, 20)],
    "rows-of-padding": lambda g, x: [depthwise((3, 3), pads=[3, 1, 1, 1])(g, x, 20)],
    "groups-of-5": lambda g, x: [depthwise((3, 3), 5)(g, x, 20)],
}


@pytest.mark.parametrize("case", APART)
def test_layers_that_stay_apart(case):
    g = Graph()
    report = check(g, *APART[case](g, pointwise(g, g.input(1, 7, 30, 9), 7, 20)))
    assert "banded-conv" not in kernels(report) and "band_layers" not in rules(report)


@pytest.mark.parametrize("tactic", ["direct", "paired"])
@pytest.mark.parametrize("has_residual", [False, True])
@pytest.mark.parametrize(("channels", "filters"), [(3, 5), (37, 19), (72, 100), (1100, 131)])
def test_gates(channels, filters, has_residual, tactic, monkeypatch):
    """Tiles of rows span samples wherever a picture's pixels are not a multiple of theirs."""
    monkeypatch.setenv("INGOT_TACTIC", tactic)
    g = Graph()
    x, gate = g.input("n", channels, "h", "w"), g.input("n", channels, 1, 1)
    y = pointwise(g, g.Mul(gate, x) if has_residual else g.Mul(x, gate), channels, filters)
    y = g.Relu(g.Add(y, g.input("n", filters, "h", "w"))) if has_residual else y
    shapes = [(1, 7, 7), (1, 41, 39), (3, 5, 7), (8, 1, 1), (5, 2, 2)]
    runs = [{"n": n, "h": h, "w": w} for n, h, w in shapes]
    report = check(g, y, runs=runs)
    assert operators(report) == ["GatedConv"] and "fuse_gate" in rules(report)


@pytest.mark.parametrize(
    ("gate", "kernel", "attributes"),
    [
        ((1, 12, 1, 1), (1, 1), {}),
        ((12, 1, 1), (1, 1), {}),
        ((3, 1, 1, 1), (1, 1), {}),
        ((3, 1, 5, 7), (1, 1), {}),
        ((3, 12, 5, 1), (1, 1), {}),
        ((3, 12, 1, 1), (3, 3), {}),
        ((3, 12, 1, 1), (1, 1), HALVING),
        ((3, 12, 1, 1), (1, 1), {"pads": [1, 0, 0, 1]}),
        ((3, 12, 1, 1), (1, 1), {"group": 2}),
    ],
)
def test_gates_that_stay_apart(gate, kernel, attributes):
    g = Graph()
    y = g.conv(g.Mul(g.input(3, 12, 5, 7), g.input(*gate)), 12, 18, kernel, **attributes)
    assert "GatedConv" not in operators(check(g, y))


def test_a_gate_of_another_batch_is_broadcast():
    g = Graph()
    y = pointwise(g, g.Mul(g.input("n", 12, 5, 7), g.input("m", 12, 1, 1)), 12, 18)
    check(g, y, runs=[{"n": 3, "m": 3}, {"n": 3, "m": 1}, {"n": 1, "m": 3}])


def test_a_constant_gate():
    g = Graph()
    check(g, pointwise(g, g.Mul(g.input(3, 12, 5, 7), g.normal(3, 12, 1, 1)), 12, 18))


def test_a_gated_picture_with_a_second_reader_is_kept():
    g = Graph()
    x = g.Mul(g.input(3, 12, 5, 7), g.input(3, 12, 1, 1))
    assert "GatedConv" not in operators(check(g, pointwise(g, x, 12, 18), x))


def excited_block(g):
    x = WINDOWS["max"](g, g.Relu(g.conv(g.input(2, 3, 60, 22), 3, 12)), 12)
    y = WINDOWS["3x3"](g, g.silu(pointwise(g, x, 12, 70)), 70)
    gate = pointwise(g, g.silu(pointwise(g, g.GlobalAveragePool(y), 70, 5)), 5, 70)
    return g.Add(pointwise(g, g.Mul(y, g.Sigmoid(gate)), 70, 12), x)


def test_squeeze_and_excite_goes_into_its_neighbours():
    g = Graph()
    report = check(g, excited_block(g))
    assert kernels(report) == ["banded-conv"] * 2 + ["conv"] * 3
    assert {"band_layers", "banded_mean", "fuse_gate"} <= rules(report)


def test_joined_layers_survive_files_and_exports(tmp_path):
    g = Graph()
    report = graphs.check_every_way(g.model(excited_block(g)), [g.feeds()], tmp_path)
    assert {"BandedConv", "GatedConv"} <= set(operators(report))


def test_joining_layers_keeps_the_count_of_operations():
    g = Graph()
    model = g.model(excited_block(g))
    joined, apart = (load(model, threads=1, **more).describe() for more in ({}, {"optimize": 0}))
    products = 60 * 22 * 27 * 12 + 30 * 11 * 70 * (12 + 9 + 12) + 2 * 70 * 5
    assert "BandedConv" in operators(joined) and "BandedConv" not in operators(apart)
    assert joined["flops"] == apart["flops"] == 2 * 2 * products


@pytest.mark.parametrize("size", [(0, 4), (4, 0)])
@pytest.mark.parametrize("kernel", [2, 3])
def test_empty_pictures(size, kernel):
    g = Graph()
    y = g.Relu(pointwise(g, g.input("n", 8, "h", "w"), 8, 20))
    y = g.conv(y, 20, 20, (kernel, kernel), group=20, pads=[1] * 4)
    model, feeds = g.model(y, g.GlobalAveragePool(y)), g.feeds(n=2, h=size[0], w=size[1])
    engine = load(model, threads=2)
    assert kernels(engine.describe()) == ["banded-conv"]
    result, means = engine.run(feeds).values()
    wanted, wanted_means = load(model, optimize=0).run(feeds).values()
    np.testing.assert_array_equal(result, wanted)
    np.testing.assert_allclose(means, wanted_means, rtol=1e-6)


def test_a_shape_error_names_the_layer_at_fault():
    g = Graph()
    y = g.conv(pointwise(g, g.input(1, 8, "h", "w"), 8, 20), 20, 20, (3, 3), group=20, pads=[0] * 4)
    model = onnx.load_from_string(g.model(y))
    model.graph.node[-1].name = "filter"
    with pytest.raises(IngotError, match=r"node 'filter' \(Conv\).*shorter than the window"):
        load(model.SerializeToString(), threads=1).run(g.feeds(h=2, w=2))
