"""Seeded random graphs on the device, with fallbacks allowed, against --optimize 0."""

from random import Random

import pytest
from device_checks import DEVICE

from graphs import load
from random_graph import RandomGraph
from test_random_graphs import assert_agree, grow_models


class SeededGraph(RandomGraph):
    """Draws from a random.Random, so that every run needs the same kernels."""

    def below(self, limit):
        return self.data.randrange(limit)

    def order(self, count):
        return self.data.sample(range(count), count)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_graph(seed):
    _, model, feeds = grow_models(SeededGraph(Random(seed)), 12)
    precision, tolerance = ("fp16", 2e-2) if seed % 2 else ("fp32", 2e-4)
    engine = load(model, device=DEVICE, precision=precision)
    engine.run({name: 1 - x for name, x in feeds.items()})  # So that what is not written is wrong.
    assert_agree(engine.run(feeds), load(model, optimize=0).run(feeds), precision, tolerance)
