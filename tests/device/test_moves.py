"""Kernels that move elements: copies, gathers, scatters, margins, and the sorts and scans."""

import numpy as np
import pytest
from device_checks import DEVICE, check_on_device

from graphs import Graph, load
from libingot import IngotError

SIZES = [np.uint8, np.int16, np.float32, np.int64]
END = 2**62


def numbers(g, *shape):
    return g.random.integers(1, 120, shape).astype(g.dtype)


def check_moves(g, *outputs, feeds=None, **options):
    """`feeds` lists the inputs of each run. By default they are one set of random ones."""
    runs = feeds or [[numbers(g, *shape) for shape, _ in g.inputs.values()]]
    named = [dict(zip(g.inputs, map(np.asarray, run), strict=True)) for run in runs]
    return check_on_device(g, *outputs, feeds=named, **{"tolerance": 0} | options)


@pytest.mark.parametrize("dtype", SIZES)
def test_copies_between_strides(dtype):
    g = Graph(dtype=dtype)
    x = g.input("a", "b", "c")
    views = [g.Transpose(x, perm=order) for order in ([0, 2, 1], [2, 1, 0], [1, 0, 2], [1, 2, 0])]
    views += [g.Slice(x, [-1], [-END], [2], [-1]), g.Slice(x, [1, 2], [END, END], [0, 2])]
    views += [g.Transpose(g.Slice(x, [-1], [-END], [2], [-2])), g.Expand(x, [2, 1, 1, 1])]
    views += [g.Concat(x, x, axis=axis) for axis in range(3)]
    shapes = [(2, 33, 70), (9, 8, 16), (3, 5, 7), (1, 1, 1), (40, 2, 6), (2, 0, 4)]
    check_moves(g, *views, feeds=[[numbers(g, *shape)] for shape in shapes])


@pytest.mark.oclgrind
def test_one_of_each_mover():
    g = Graph(dtype=np.int64)
    x = g.input(9, 34)
    check_moves(
        g,
        g.Transpose(x),
        g.Tile(x, [2, 1]),
        g.Gather(x, [8, -9]),
        g.ScatterND(x, [[1], [1]], numbers(g, 2, 34)),
        g.Pad(x, [1, 0, 0, 0], 7),
        g.Trilu(x),
        g.CumSum(x, 1),
        *g.TopK(g.Slice(x, [0], [2]), [3], outputs=2),
        threads=1,  # Oclgrind's compiler crashes now and then if two threads call it.
    )


@pytest.mark.parametrize("dtype", SIZES)
def test_tile(dtype):
    g = Graph(dtype=dtype)
    x = g.input(3, 1, 16)
    turned = g.Transpose(x)
    check_moves(g, g.Tile(x, [2, 3, 1]), g.Tile(x, [1, 1, 3]), g.Tile(turned, [2, 2, 2]))


@pytest.mark.parametrize("dtype", SIZES)
def test_gathers(dtype):
    g = Graph(dtype=dtype)
    x = g.input(4, 5, 16)
    results = []
    for data in (x, g.Transpose(g.input(16, 4, 5), perm=[1, 2, 0]), g.Slice(x, [1], [9], [2])):
        for axis, index_type in enumerate([np.int32, np.int64, np.int32]):
            for shape in [(), (2, 3)]:
                indices = g.random.integers(-4, 4, shape).astype(index_type)
                results.append(g.Gather(data, indices, axis=axis - 3))
            results.append(g.GatherElements(data, g.random.integers(-4, 4, (3, 5, 6)), axis=axis))
        for batch, shape in [
            (0, (1,)),
            (0, (2, 3, 2)),
            (0, (7, 3)),
            (1, (4, 2, 1)),
            (2, (4, 5, 1)),
        ]:
            results.append(g.GatherND(data, g.random.integers(-4, 4, shape), batch_dims=batch))
    check_moves(g, *results)


def test_indices_are_read_through_views():
    g = Graph()
    x, indices = g.input(6, 6), g.Transpose(g.input(2, 5, dtype=np.int64))
    results = g.Gather(x, indices), g.GatherND(x, indices), g.GatherElements(x, indices)
    check_moves(g, *results, feeds=[[numbers(g, 6, 6), g.random.integers(-6, 6, (2, 5))]])


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterElements"])
@pytest.mark.parametrize("index", [3, -4, 2**32 + 1])
def test_an_index_out_of_range_fails_one_run(op, index):
    g = Graph()
    updates = [np.float32([9])] if op == "ScatterElements" else []
    y = g.node(op, g.input(3), g.input(1, dtype=np.int64), *updates)
    engine = load(g.model(y), device=DEVICE, fallback=0)
    with pytest.raises(IngotError, match=f"{op}.*index {index} "):
        engine.run({"x0": np.float32([1, 2, 3]), "x1": np.int64([index])})
    result = engine.run({"x0": np.float32([1, 2, 3]), "x1": np.int64([-1])})[y]
    assert result.ravel().tolist() == ([1, 2, 9] if updates else [3])


@pytest.mark.parametrize(
    ("dtype", "reduction"),
    [(dtype, "none") for dtype in SIZES] + [(np.float32, r) for r in ("add", "mul", "max", "min")],
)
def test_scatters_apply_updates_in_order(dtype, reduction):
    g = Graph(dtype=dtype)
    x = g.Transpose(g.input(5, 4, 16), perm=[1, 0, 2])
    results = []
    for axis in range(3):
        indices, updates = g.random.integers(-2, 2, (3, 5, 6)), g.Transpose(g.input(6, 5, 3))
        results.append(g.ScatterElements(x, indices, updates, axis=axis, reduction=reduction))
    for shape in [(1,), (2, 3, 1), (3, 4, 2), (30, 3), (2, 0), (0, 1)]:
        updates = g.Transpose(g.input(*(shape[:-1] + (4, 5, 16)[shape[-1] :])[::-1]))
        results.append(
            g.ScatterND(x, g.random.integers(-2, 2, shape), updates, reduction=reduction)
        )
    results.append(g.ScatterND(x, [[1], [3], [1]], g.input(3, 5, 16), reduction=reduction))
    check_moves(g, *results)


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(dtype, mode):
    g = Graph(dtype=dtype)
    x, pads = g.input(3, 4, 16), g.input(6, dtype=np.int64)
    turned = g.Transpose(g.input(4, 16, 3), perm=[2, 0, 1])
    results = g.Pad(x, pads, dtype(7), mode=mode), g.Pad(turned, pads, mode=mode)
    cases = [[1, 2, 0, 2, 1, 0], [0, 9, 3, 0, 11, 40], [-2, 1, -4, 2, -1, 4], [0, 0, 0, 0, 0, -8]]
    if mode == "constant":
        cases.append([2**40, 0, 0, -(2**40), 0, 0])
    feeds = [[numbers(g, 3, 4, 16), np.int64(case), numbers(g, 4, 16, 3)] for case in cases]
    check_moves(g, *results, feeds=feeds)


def test_center_crop_pad():
    g = Graph()
    x = g.input(5, 8, 4)
    check_moves(g, g.CenterCropPad(x, [8, 3, 4]), g.CenterCropPad(x, [2, 11], axes=[0, 2]))


@pytest.mark.parametrize("upper", [0, 1])
def test_trilu(upper):
    g = Graph()
    x = g.input("a", "b", "c")
    results = g.Trilu(g.Transpose(x), g.input(dtype=np.int64), upper=upper), g.Trilu(x, upper=upper)
    cases = [
        ((4, 5, 2), 1),
        ((8, 8, 1), -2),
        ((1, 3, 2), 0),
        ((3, 1, 2), -(2**63)),
        ((2, 2, 2), END),
    ]
    check_moves(g, *results, feeds=[[numbers(g, *shape), np.int64(k)] for shape, k in cases])


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 0), (1, 1)])
def test_running_totals(dtype, exclusive, reverse):
    g = Graph(opset=26, dtype=dtype)
    x, axis = g.input("a", "b", "c"), g.input(dtype=np.int32)
    sums = g.CumSum(x, axis, exclusive=exclusive, reverse=reverse)
    products = g.CumProd(x, 0, exclusive=exclusive, reverse=reverse)
    shapes = [(3, 5, 40), (2, 700, 3), (1, 1, 1)]
    feeds = [[numbers(g, *shape), np.int32(axis)] for shape in shapes for axis in (0, 1, -1)]
    check_moves(g, sums, products, feeds=feeds)
    with pytest.raises(IngotError, match="index 3 "):
        load(g.model(sums), device=DEVICE).run({"x0": numbers(g, 2, 2, 2), "x1": np.int32(3)})


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint64])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_with_ties(dtype, largest):
    g = Graph(dtype=dtype)
    results = g.TopK(
        g.input("a", "b", "c"), g.input(1, dtype=np.int64), axis=1, largest=largest, outputs=2
    )
    feeds = []
    for shape, k in [((2, 1, 1), 1), ((2, 9, 3), 9), ((1, 1024, 1), 700), ((1, 2500, 2), 1100)]:
        x = g.random.integers(-50, 50, shape).astype(dtype)
        if dtype == np.float32 and k > 1:
            x[0, :6, 0] = np.nan, -0.0, 0.0, np.inf, -np.inf, -np.nan
        feeds.append([x, np.int64([k])])
    check_moves(g, *results, feeds=feeds)


def test_movers_with_float16_storage():
    g = Graph()
    x = g.Neg(g.input(4, 8))
    moved = g.Tile(g.Pad(g.Gather(x, [3, 0, 0]), [1, 0, 0, 0], mode="edge"), [1, 2])
    best, _ = g.TopK(g.CumSum(moved, 1), [3], outputs=2)
    check_moves(g, best, precision="fp16", tolerance=1e-3)
