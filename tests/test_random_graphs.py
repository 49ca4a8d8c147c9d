"""Random graphs: the optimised run against --optimize 0, a saved engine and ONNX Runtime."""

import itertools
import os
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, note, seed, settings, strategies
from onnx import printer

from graphs import instruction_sets, load, oracle
from libingot import IngotError
from random_graph import RandomGraph

EXAMPLES = 200


def assert_agree(got, wanted, context, tolerance=2e-4):
    """Inputs and weights are near 1, so a smaller result has come from cancelling."""
    assert list(got) == list(wanted)
    for name, array in wanted.items():
        assert got[name].shape == array.shape, f"{name} ({context})"
        allowed = tolerance * max(1, np.abs(array).max())
        np.testing.assert_allclose(got[name], array, 0, allowed, err_msg=f"{name} ({context})")


def check_freed_batch(model, feeds, wanted):
    """Unless the graph forbids a batch, a sample's results do not depend on its neighbour."""
    try:
        engine = load(model, batch=2)
    except IngotError as error:
        assert "exported with batch 1" in str(error)
        return
    got = engine.run({name: np.concatenate([x, 1 - x]) for name, x in feeds.items()})
    first = {name: got[name][tuple(map(slice, y.shape))] for name, y in wanted.items()}
    assert_agree(first, wanted, "batch 2")


def grow_models(maker, steps):
    """Gives a model with fixed shapes, the same with some axes freed, and feeds for both."""
    g = maker.g
    for _ in range(steps):
        maker.grow()
    read = {name for node in g.nodes for name in node.input}
    outputs = [name for name, _ in maker.values if name not in read or maker.below(8) == 7]
    outputs = outputs or [maker.values[-1][0]]
    drop_unneeded(g.nodes, outputs)
    fixed, feeds = g.model(*outputs), g.feeds()
    for name, (shape, dtype) in g.inputs.items():
        g.inputs[name] = [maker.pick(n, n, f"{name}_{a}") for a, n in enumerate(shape)], dtype
    return fixed, g.model(*outputs), feeds


def check_random_graph(data):
    maker = RandomGraph(data)
    fixed, model, feeds = grow_models(maker, maker.pick(4, 8, 16, 30))
    note("\n".join([str(maker.g.inputs), *map(printer.to_text, maker.g.nodes)]))

    plain = load(model, optimize=0).run(feeds)
    engine = load(model, maker.pick(*instruction_sets()), threads=maker.pick(1, 2, 3))
    engine.run({name: 1 - x for name, x in feeds.items()})  # So that what is not written is wrong.
    assert_agree(engine.run(feeds), plain, "optimised")
    assert_agree(plain, oracle(model)(feeds), "ONNX Runtime")
    with tempfile.TemporaryDirectory() as folder:
        engine.save(Path(folder) / "engine")
        assert_agree(load(Path(folder) / "engine").run(feeds), plain, "saved")
    if all(x.shape[0] == 1 for x in feeds.values()):
        check_freed_batch(fixed, feeds, plain)


def names_read(nodes):
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from names_read(attribute.g.node)


def drop_unneeded(nodes, outputs):
    """A step whose result was rejected leaves nodes that ONNX Runtime would still run."""
    needed = set(outputs)
    for index in reversed(range(len(nodes))):
        if needed.isdisjoint(nodes[index].output):
            del nodes[index]
            continue
        for body in (attribute.g for attribute in nodes[index].attribute):
            drop_unneeded(body.node, [info.name for info in body.output])
        needed.update(names_read([nodes[index]]))


def search(number):
    options = settings(
        max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )

    @seed(number)
    @options
    @given(strategies.data())
    def run(data):
        check_random_graph(data)

    run()


def test_random_graphs():
    search(0)


@pytest.mark.soak
def test_random_graphs_for_long():
    """For INGOT_SOAK_MINUTES, from INGOT_SOAK_SEED on."""
    end = time.monotonic() + 60 * float(os.environ.get("INGOT_SOAK_MINUTES", "5"))
    failed = []
    for number in itertools.count(int(os.environ.get("INGOT_SOAK_SEED", "1"))):
        print(f"seed {number}: {EXAMPLES} graphs", flush=True)
        try:
            search(number)
        except Exception:
            traceback.print_exc()
            failed.append(number)
        if time.monotonic() > end:
            break
    assert failed == []
