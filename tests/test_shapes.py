"""One engine, many shapes: variable axes, shapes that depend on data, and a freed batch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graphs import Graph, assert_close, load, oracle
from libingot import IngotError


def picture_network(g, batch="n", height="h", width="w"):
    y = g.Relu(g.conv(g.input(batch, 3, height, width), 3, 16, strides=[2, 2]))
    y = g.Concat(g.Add(g.conv(y, 16, 16), y), g.conv(y, 16, 16, group=16), axis=1)
    large = g.Resize(g.MaxPool(y, kernel_shape=[3, 3], pads=[1] * 4), "", [1.0, 1, 2, 2])
    return large, g.Softmax(g.Gemm(g.Flatten(g.GlobalAveragePool(y)), g.normal(32, 5), g.normal(5)))


def text_network(g):
    x, mask = g.input("n", "length", 12), g.input("n", "length")
    leading = g.Shape(x, end=2)
    x = g.Add(x, g.Slice(g.normal(64, 12), [0], g.Shape(x, start=1, end=2), [0]))

    def heads(order):
        split = g.Reshape(g.dense(x, 12, 12), g.Concat(leading, [3, -1], axis=0))
        return g.Transpose(split, perm=order)

    scores = g.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
    y = g.MatMul(g.Softmax(g.Add(scores, g.Unsqueeze(mask, [1, 2]))), heads([0, 2, 1, 3]))
    y = g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), g.Concat(leading, [12], axis=0))
    return g.LayerNormalization(g.Add(g.dense(y, 12, 12), x), g.normal(12))


def compare_runs(model, all_feeds, **options):
    engine, reference = load(model, **options), oracle(model)
    for feeds in all_feeds:
        assert_close(engine.run(feeds), reference(feeds))
    return engine


@pytest.mark.parametrize("optimize", [0, 1])
def test_variable_batch_and_size(optimize):
    g = Graph()
    model = g.model(*picture_network(g))
    sizes = [(1, 9, 9), (3, 33, 20), (1, 1, 1), (2, 2, 51), (1, 9, 9), (3, 33, 20)]
    compare_runs(model, [g.feeds(n=n, h=h, w=w) for n, h, w in sizes], optimize=optimize)


def test_more_lengths_than_the_plan_cache_holds():
    g = Graph()
    model = g.model(text_network(g))
    lengths = [*range(1, 65), *g.random.integers(1, 65, 100).tolist()]
    engine = compare_runs(model, [g.feeds(n=1 + k % 3, length=k) for k in lengths])
    assert "attention" in [layer["kernel"] for layer in engine.describe()["layers"]]
    assert engine.describe()["outputs"][0]["shape"] == ["n", "length", 12]


def test_a_refused_shape_leaves_the_context_usable():
    g = Graph()
    model = g.model(text_network(g))
    engine, good = load(model), g.feeds(n=1, length=5)
    for feeds, cause in [
        (g.feeds(n=1, length=65), r"cannot take 'x0' \[1,65,12\].*node 'add\d+'"),
        ({**good, "x1": np.zeros((1, 6), np.float32)}, "axis 'length' is 5 in input 'x0', but 6"),
    ] * 2:
        with pytest.raises(IngotError, match=cause):
            engine.run(feeds)
        assert_close(engine.run(good), oracle(model)(good))


@pytest.mark.parametrize("optimize", [0, 1])
def test_shapes_that_depend_on_data(optimize):
    g = Graph()
    x, end, target = g.input(1, 4, 6, 12), g.input(1, dtype=np.int64), g.input(2, dtype=np.int64)
    early = g.Relu(g.conv(x, 4, 4))
    cut = g.conv(g.Slice(early, [0], g.Abs(end), [3]), 4, 4)
    count = g.Add(g.ArgMax(g.ReduceSum(cut, [0, 2, 3], keepdims=0), axis=0), [1])
    kept = g.Slice(g.Concat(cut, early, axis=3), [0], count, [1])
    table = g.Slice(g.normal(20, 12), [0], count, [0])
    steps = g.Range(0, g.Squeeze(g.Add(count, g.Shape(kept, start=3)), [0]), 1)
    model = g.model(g.Tanh(kept), early, g.Reshape(early, target), g.dense(table, 12, 3), steps)
    all_feeds = [
        {**g.feeds(), end: np.array([stop]), target: np.array([rows, -1])}
        for stop, rows in [(3, 2), (3, 2), (3, 2), (12, 2), (-1, 8), (-1, 8), (3, 1), (7, 288)] * 2
    ]
    engine = compare_runs(model, all_feeds, optimize=optimize)
    with pytest.raises(IngotError, match=r"node 'reshape\d+'"):
        engine.run({**all_feeds[0], target: np.array([5, -1])})
    assert_close(engine.run(all_feeds[0]), oracle(model)(all_feeds[0]))


def test_a_failure_in_a_later_segment_can_be_followed_by_success():
    g = Graph()
    x, target = g.input(12), g.input(2, dtype=np.int64)
    y = g.Relu(g.Reshape(g.Neg(x), g.Abs(target)))
    engine, feeds = load(g.model(y)), g.feeds()
    for rows in (3, 5, 3, 5):
        feeds[target] = np.array([rows, 4])
        if rows == 3:
            assert_close(engine.run(feeds), {y: np.maximum(-feeds[x], 0).reshape(3, 4)})
            continue
        with pytest.raises(IngotError, match="Reshape"):
            engine.run(feeds)


def test_declared_shapes_stay_variable_and_are_saved(tmp_path):
    g = Graph()
    model = g.model(*picture_network(g))
    feeds = [g.feeds(n=2, h=8, w=10), g.feeds(n=1, h=5, w=3)]
    compare_runs(model, feeds, shape="x0=2x3x8x10").save(tmp_path / "engine")
    for options, batch in [({}, 2), ({"batch": 4}, 4)]:
        (described,) = load(tmp_path / "engine", **options).describe()["inputs"]
        assert described["shape"] == ["n", 3, "h", "w"]
        assert described["prepared_shape"] == [batch, 3, 8, 10]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": "picture=1x3x8x8"}, "picture.*x0"),
        ({"shape": "x0=2x4x8x8"}, r"must have shape \[2,3,h,w\]"),
        ({"shape": "x0=2x3x8"}, "must have shape"),
        ({"shape": "x0=2x3x"}, "such as 1x3x640x640"),
        ({"shape": "2x3x8x8"}, "NAME=SHAPE"),
        ({"shape": "x0=2x3x999999999999x999999999999"}, "too large"),
        ({"batch": 3}, "export the model with a variable batch"),
        ({"batch": 0}, "whole number from 1"),
    ],
)
def test_impossible_declarations(options, cause):
    g = Graph()
    with pytest.raises(IngotError, match=cause):
        load(g.model(*picture_network(g, batch=2)), **options)


@pytest.mark.parametrize("options", [{"batch": 3}, {"shape": "x0=3x3x8x6"}])
@pytest.mark.parametrize("through_engine", [False, True])
def test_a_batch_of_one_is_freed(options, through_engine, tmp_path):
    g = Graph()
    large, classes = picture_network(g, 1, 8, 6)
    boxes = g.Transpose(g.Reshape(large, [1, 4, 8, 48]), perm=[0, 1, 3, 2])
    boxes = g.Reshape(g.Add(boxes, g.normal(1, 4, 48, 8)), [1, -1, 8])
    model = source = g.model(boxes, g.Add(classes, g.input(1, 5)))
    if through_engine:
        load(model).save(source := tmp_path / "fixed")
    load(source, **options).save(tmp_path / "freed")
    for engine, batch in [(load(source, **options), 3), (load(tmp_path / "freed"), 5)]:
        samples = [g.feeds() for _ in range(batch)]
        assert_close(engine.run(stacked(samples)), stacked(list(map(oracle(model), samples))))


def stacked(samples):
    return {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0]}


@pytest.mark.parametrize(
    ("build", "culprit"),
    [
        (lambda g, x: g.Softmax(x, axis=0), "softmax"),
        (lambda g, x: g.ReduceMean(x), "reducemean"),
        (lambda g, x: g.ReduceMax(x, [0]), "reducemax"),
        (lambda g, x: g.CumSum(x, 0), "cumsum"),
        (lambda g, x: g.Reshape(x, [4, 6]), "reshape"),
        (lambda g, x: g.Reshape(x, [-1, 6]), "reshape"),
        (lambda g, x: g.Squeeze(x, [0]), "squeeze"),
        (lambda g, x: g.Gather(x, [0]), "gather"),
        (lambda g, x: g.Slice(x, [0], [1], [0]), "slice"),
        (lambda g, x: g.Slice(x, [-1], [-(2**63)], [0], [-1]), "slice"),
        (lambda g, x: g.Pad(x, [1, 0, 0, 0, 0, 0]), "pad"),
        (lambda g, x: g.Pad(x, [1, 0, 0, -1, 0, 0]), "pad"),
        (lambda g, x: g.Concat(x, x, axis=0), "concat"),
        (lambda g, x: g.Concat(g.normal(1, 1, 6), x, axis=1), "concat"),
        (lambda g, x: g.Add(x, g.normal(2, 1, 1)), "add"),
        (lambda g, x: g.LayerNormalization(x, g.normal(1, 4, 6), axis=0), "layernormalization"),
        (lambda g, x: g.MatMul(g.Transpose(g.Flatten(x)), g.Flatten(x)), "matmul"),
        (lambda g, x: g.Div(x, g.Cast(g.Size(x), to=1)), "cast"),
        (lambda g, x: g.Mul(g.Cast(x, to=7), g.Shape(x, end=1)), "mul"),
    ],
)
def test_the_node_that_forbids_a_batch_is_named(build, culprit):
    g = Graph()
    model = g.model(build(g, g.Relu(g.input(1, 4, 6))))
    with pytest.raises(IngotError, match=rf"exported with batch 1.*node '{culprit}\d+'"):
        load(model, batch=2)


def test_engines_on_several_threads():
    def work(seed):
        g = Graph(seed)
        model = g.model(*picture_network(g))
        feeds = [g.feeds(n=1 + i % 2, h=30 + seed + i, w=40) for i in range(4)]
        compare_runs(model, feeds * 10, threads=1 + seed % 3)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


def test_declared_shapes_must_agree_on_a_named_axis():
    g = Graph()
    model = g.model(g.Add(g.input("n", "length"), g.input("n", "length")))
    with pytest.raises(IngotError, match="axis 'length' is 16 in input 'x0', but 8 in input 'x1'"):
        load(model, shape=["x0=1x16", "x1=1x8"])
    assert load(model, shape="x1=2x8").describe()["inputs"][0]["prepared_shape"] == [2, 8]


def test_a_batch_is_not_freed_where_it_would_broadcast_along_another_axis():
    g = Graph()
    with pytest.raises(IngotError, match="broadcast the batch"):
        load(g.model(g.Add(g.input(1, 2), g.input(1))), batch=2)
