"""Small models that describe huge constants, or endless work."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from graphs import Graph
from libingot import Engine, IngotError
from limits_page import is_sanitized, numbers, stated

MEMORY, STEPS = "Memory that a model expands to", "Steps to prepare a model"
HUGE, SIDE = 25 * 10**9, 160_000
ONE = np.ones((1, 1), np.float32)
costly = pytest.mark.skipif(is_sanitized(), reason="under ASan it takes gigabytes, or a minute")


def filled(g, *shape):
    return g.ConstantOfShape(list(shape))


def repeated(count, start, step):
    for _ in range(count):
        start = step(start)
    return start


def outer_sum(g):
    return g.Add(filled(g, SIDE, 1), filled(g, 1, SIDE))


def growing_weights(g):
    x, weights = g.input(1, 2048), filled(g, 2048, 2048)
    return repeated(200, x, lambda x: g.MatMul(x, weights))


def costly_weights(g):
    """Each layer would work its small weights out again."""
    x = g.input(1, 64)
    weights = g.ReduceSum(filled(g, 64, 64, 2048), [2], keepdims=0)
    return repeated(200, x, lambda x: g.MatMul(x, weights))


def many_reads(g):
    large = filled(g, 10**8)
    return g.Sum(*[g.ReduceSum(large) for _ in range(100)])


BOMBS = {
    "ConstantOfShape": lambda g: filled(g, HUGE),
    "Expand": lambda g: g.Expand(ONE, [SIDE, SIDE]),
    "Tile": lambda g: g.Tile(ONE, [SIDE, SIDE]),
    "Range": lambda g: g.Range(0, HUGE, 1),
    "EyeLike": lambda g: g.EyeLike(filled(g, SIDE, SIDE)),
    "Pad": lambda g: g.Pad(ONE, [0, 0, SIDE, SIDE]),
    "CenterCropPad": lambda g: g.CenterCropPad(ONE, [SIDE, SIDE]),
    "Resize": lambda g: g.Resize(ONE, "", "", [SIDE, SIDE]),
    "cubic taps": lambda g: g.Resize(ONE.reshape([1] * 8), "", "", [7] * 8, mode="cubic"),
    "OneHot": lambda g: g.OneHot([0], HUGE, [0.0, 1.0]),
    "HannWindow": lambda g: g.HannWindow(HUGE),
    "BlackmanWindow": lambda g: g.BlackmanWindow(HUGE),
    "MelWeightMatrix": lambda g: g.MelWeightMatrix(SIDE, 2 * SIDE, 16000, 0.0, 8000.0),
    "DFT": lambda g: g.DFT(ONE.reshape(1, 1, 1), HUGE),
    "STFT": lambda g: g.STFT(filled(g, 1, 2 * SIDE, 1), 1, "", SIDE),
    "AffineGrid": lambda g: g.AffineGrid(np.ones((1, 2, 3)), [1, 1, SIDE, SIDE]),
    "MaxUnpool": lambda g: g.MaxUnpool([[[1.0]]], [[[0]]], [1, 1, HUGE], kernel_shape=[1]),
    "broadcast": outer_sum,
    "Gather": lambda g: g.Gather(filled(g, 1, SIDE), g.Cast(filled(g, SIDE), to=TensorProto.INT64)),
    "sum of nothing": lambda g: g.ReduceSum(filled(g, HUGE, 0), [1]),
    "doubling": lambda g: repeated(35, g.constant(ONE), lambda x: g.Concat(x, x, axis=0)),
    "many small": lambda g: g.Sum(*[filled(g, 15_000_000) for _ in range(2000)]),
    "many reads": many_reads,
    "Conv's weights": lambda g: g.Conv(g.input(1, SIDE, 1, 1), filled(g, SIDE, SIDE, 1, 1)),
    "MatMul's weights": lambda g: g.MatMul(g.input(1, SIDE), outer_sum(g)),
    "weights for many layers": growing_weights,
    "a recipe for many layers": costly_weights,
    "a declared shape": lambda g: g.ConstantOfShape(g.Shape(g.input(SIDE, SIDE))),
    "in a branch": lambda g: g.branch(
        g.input(dtype=bool), lambda: filled(g, HUGE), lambda: filled(g, 1)
    ),
}


def model_of(build):
    g = Graph()
    return g.model(build(g))


@pytest.mark.parametrize("name", BOMBS)
def test_huge_constants_are_refused(name, load):
    done = load(model_of(BOMBS[name]), refusal="allow it with a --memory-limit")
    assert re.search(r"the limit is \d+ (MiB \(2 GiB|\(2\^29)", done.stderr)


def test_they_are_refused_without_rewrites_too(load):
    load(model_of(BOMBS["Tile"]), "--optimize=0", refusal="the limit is 2048 MiB")


ENDLESS = {
    "Loop": lambda g: g.loop(2**62, "", [ONE], lambda i, go, x: [go, g.Neg(x)]),
    "MatMul": lambda g: g.MatMul(*[filled(g, 2000, 2000)] * 2),
    "Conv": lambda g: g.Conv(filled(g, 1, 1, 1000, 1000), filled(g, 1, 1, 500, 500)),
    "Einsum": lambda g: g.Einsum(*[filled(g, 2000, 2000)] * 2, equation="ij,jk->ik"),
    "AveragePool": lambda g: g.AveragePool(filled(g, 1, 1, 1000, 1000), kernel_shape=[500, 500]),
    "LRN": lambda g: g.LRN(filled(g, 1, 10**6, 1, 1), size=10**6),
    "Det": lambda g: g.Det(g.EyeLike(filled(g, 2000, 2000))),
    "NMS": lambda g: g.NonMaxSuppression(filled(g, 1, 60000, 4), filled(g, 1, 4, 60000), [10**6]),
    "RoiAlign": lambda g: g.RoiAlign(
        ONE.reshape(1, 1, 1, 1), np.zeros((1, 4)), [0], output_height=10**5, sampling_ratio=2000
    ),
    "Unique": lambda g: g.Unique(filled(g, 10**9, 0), axis=0),
    "RandomNormal": lambda g: g.RandomNormal(shape=[HUGE]),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_long_work_is_left_to_the_run(name, load):
    load(model_of(ENDLESS[name]))


def test_repeated_strings_are_not_written_out(guarded, tmp_path):
    g = Graph()
    text = np.array(["x" * 10_000], object)
    (tmp_path / "m.onnx").write_bytes(g.model(g.Tile(text, [10**6])))
    guarded("build", tmp_path / "m.onnx", "-o", tmp_path / "m.ingot")
    assert (tmp_path / "m.ingot").stat().st_size < 20_000


def sparse(count):
    model = Graph().proto("dense")
    parts = [numpy_helper.from_array(np.ones(1, kind), "dense") for kind in (np.uint8, np.int64)]
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [count]))
    return model


@costly
def test_memory(load):
    """Its zeros are never touched. The graph itself takes a few kilobytes."""
    base, factor = numbers(MEMORY)
    load(sparse(base - 20_000), memory=base + (768 << 20))
    load(sparse(base + factor * 100), refusal=f"{base >> 20} MiB (2 GiB, and {factor} times")
    load(sparse(4 * HUGE), refusal="expands to 95368 MiB")
    larger = sparse(base + factor * 90_000)
    larger.doc_string = " " * 100_000
    load(larger, memory=base + (768 << 20))


def test_steps(load):
    base, factor = numbers(STEPS)

    def model(count):
        """Each place of an empty tensor counts, and so does the result."""
        return model_of(lambda g: g.ReduceSum(filled(g, count - 1, 0)))

    most = base + factor * len(model(base))
    load(model(most))
    load(model(most + 1), refusal=f"the limit is {most} (2^29, and {factor} for each")


@costly
def test_the_refusal_says_what_would_allow_it(load):
    model = sparse(5 << 29)
    needed = re.search(r"at least (\d+)G", load(model, refusal="--memory-limit").stderr)[1]
    load(model, f"--memory-limit={needed}G", memory=4 << 30)
    load(model, f"--memory-limit={int(needed) - 1}G", refusal="--memory-limit")


def test_what_follows_from_a_shape_is_counted_when_it_is_met():
    g = Graph()
    length = g.Shape(g.input("n"))
    engine = Engine(g.model(g.ConstantOfShape(g.Concat(length, length, axis=0))))
    with pytest.raises(IngotError, match=r"ConstantOfShape.*expands to 97657 MiB"):
        engine.run(g.feeds(n=SIDE))
    assert next(iter(engine.run(g.feeds(n=3)).values())).shape == (3, 3)


def calling(depth, calls, leaf, name="call"):
    """Each function calls the next so many times, and the last holds the `leaf` nodes."""
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("own", 1)]

    def chain(level, count):
        ends = ["x", *(f"v{i}" for i in range(1, count)), "y"]
        return [
            helper.make_node(f"F{level}", [ends[i]], [ends[i + 1]], name, domain="own")
            for i in range(count)
        ]

    bodies = [*(chain(level + 1, calls) for level in range(depth - 1)), leaf]
    functions = [
        helper.make_function("own", f"F{level}", ["x"], ["y"], nodes, opsets)
        for level, nodes in enumerate(bodies)
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    graph = helper.make_graph(chain(0, 1), "g", [x], [helper.make_empty_tensor_value_info("y")])
    return helper.make_model(graph, ir_version=10, opset_imports=opsets, functions=functions)


NEGATE = [helper.make_node("Neg", ["x"], ["y"])]


def test_nesting(load):
    most = stated("Graphs and functions within one another")
    load(calling(most - 1, 1, NEGATE))
    load(calling(most, 1, NEGATE), refusal=f"nested over {most} deep")


def test_names_in_functions(load):
    most = stated("A name in a function")
    assert "n" * (most - 2) + "/y" in load(calling(1, 1, NEGATE, "n" * (most - 2)), "--json").stdout
    load(calling(1, 1, NEGATE, "n" * (most - 1)), refusal=f"over {most} bytes")


@costly
def test_nodes(load):
    base, share = numbers("Nodes")
    unused = [helper.make_node("Constant", [], [f"{i}"], value_int=0) for i in range(498)]
    model = calling(2, 550, [*unused, *NEGATE])
    count = 1 + 550 * 500

    def of_size(size):
        model.doc_string = " " * 20_000
        model.doc_string += " " * (size - model.ByteSize())
        assert model.ByteSize() == size
        return model

    load(of_size((count - base) * share))
    load(of_size((count - base) * share - 1), refusal=f"the limit is {count - 1} ({base}, and")


def test_functions_that_double(load):
    load(calling(40, 2, NEGATE, ""), refusal="too many nodes")


@costly
def test_functions_that_repeat_a_large_attribute(load):
    table = helper.make_node("Constant", [], ["table"], value_floats=[0.0] * 20_000)
    load(calling(40, 2, [table, *NEGATE]), refusal="the limit is")


@costly
def test_loops_that_are_read_again_and_again(load):
    """Each body changes its value's shape, so it is read twice each time."""
    g = Graph()

    def nest(depth):
        def step(i, go, x):
            return [go, g.Concat(x, nest(depth - 1) if depth else x, axis=0)]

        return g.loop(2, "", [ONE], step)

    load(g.model(nest(20)), refusal="the limit is")
