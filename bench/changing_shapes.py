"""What a new shape costs, in time and in memory."""

import os
import random
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from catalog import inputs_path
from engines import INGOT, Arrays, Setup
from libingot import Engine
from speed import Plan, Ratio
from workers import BenchmarkError, Worker

TIMED_MODEL, MEMORY_MODEL = "bert_ner", "minilm"
# More than the 32 plans that a context keeps, so that in a cycle each has gone before it recurs.
LENGTHS = range(16, 112, 2)
SHAPES = 1000
MEMORY_READINGS = (100, 250, 500, 750, SHAPES)


@dataclass(frozen=True)
class ChangingShapes:
    threads: int
    calls: int
    new_mean_ms: float
    warmed_mean_ms: float
    pair_ratio: Ratio  # The time at a new length over the time at that length again.
    resident_bytes: dict[int, int]  # After so many shapes.


def text_inputs(model: Path, batch: int, length: int) -> Arrays:
    """The model's stored text, repeated or cut to the shape."""
    with np.load(inputs_path(model)) as stored:
        return {name: np.resize(array[0], (batch, length)) for name, array in stored.items()}


def time_pairs(model: Path, threads: int, plan: Plan) -> tuple[list[float], list[float]]:
    """Milliseconds of calls at a new length, and of the same call straight after each."""
    engine = Engine(model, threads=threads)
    engine.run(text_inputs(model, 1, LENGTHS.stop))  # Grows the arena, as any earlier use would.
    cycle = [text_inputs(model, 1, n) for n in random.Random(0).sample(LENGTHS, len(LENGTHS))]
    new: list[float] = []
    warmed: list[float] = []
    deadline = time.monotonic() + plan.seconds
    while not new or (not plan.turns and time.monotonic() < deadline):
        for inputs in cycle:
            results = []
            for times in (new, warmed):
                start = time.perf_counter()
                results.append(engine.run(inputs)["logits"])
                times.append((time.perf_counter() - start) * 1e3)
            if not np.array_equal(results[0], results[1]):
                raise BenchmarkError(f"{model.name}: a new plan and a warmed one disagree")
    return new, warmed


def resident_over_shapes(model: Path, threads: int) -> dict[int, int]:
    every = [(batch, length) for batch in range(1, 257) for length in range(1, 257)]
    shapes = sorted(every, key=lambda shape: shape[0] * shape[1])[:SHAPES]
    random.Random(0).shuffle(shapes)
    engine, readings = Engine(model, threads=threads), {}
    for count, shape in enumerate(shapes, 1):
        engine.run(text_inputs(model, *shape))
        if count in MEMORY_READINGS:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            readings[count] = pages * os.sysconf("SC_PAGE_SIZE")
    return readings


def measure(timed_model: Path, memory_model: Path, threads: int, plan: Plan) -> ChangingShapes:
    with Worker(Setup(INGOT, "onnx", timed_model, threads)) as worker:
        new, warmed = worker.call("apply", time_pairs, timed_model, threads, plan)
    with Worker(Setup(INGOT, "onnx", memory_model, threads)) as worker:
        resident = worker.call("apply", resident_over_shapes, memory_model, threads)
    means = float(np.mean(new)), float(np.mean(warmed))
    return ChangingShapes(threads, len(new), *means, Ratio.of_pairs(new, warmed), resident)
