"""How the time to load a graph grows with its length."""

import itertools
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from engines import INGOT, Setup
from libingot import Engine
from speed import Ratio
from workers import BenchmarkError, Worker

LENGTHS = (25_000, 50_000, 100_000)
ROUNDS = 3
# Small whole numbers, so that the result is exact however the nodes are merged.
INPUT = np.arange(-20, 44, dtype=np.float32).reshape(1, 4, 4, 4)
ROTATION = np.roll(np.eye(4, dtype=np.float32), 1, 0)
ONES = np.ones(4, np.float32)


@dataclass(frozen=True)
class Link:
    operator: str
    compute: Callable[[NDArray[Any]], Any]
    constant: NDArray[Any] | None = None  # Each node has its own copy.
    attributes: dict[str, Any] = field(default_factory=dict)
    reads_input: bool = False  # Its second operand is the graph's input.


RELU = Link("Relu", lambda x: np.maximum(x, 0))
ADD = Link("Add", lambda x: x + ONES, ONES)
# Each chain repeats its links.
KINDS = {
    "Identity": [Link("Identity", lambda x: x)],
    "Neg, Abs": [Link("Neg", np.negative), Link("Abs", np.abs)],
    "Add a constant": [ADD],
    "Add the input": [Link("Add", lambda x: x + INPUT, reads_input=True)],
    "Transpose, Reshape": [
        Link("Transpose", lambda x: x.transpose(0, 2, 3, 1), attributes={"perm": [0, 2, 3, 1]}),
        Link("Reshape", lambda x: x, np.array([0, 4, -1, 4])),
    ],
    "MatMul, Add, Relu": [Link("MatMul", lambda x: x @ ROTATION, ROTATION), ADD, RELU],
    "Conv, Relu": [Link("Conv", lambda x: np.roll(x, 1, 1), ROTATION[..., None, None]), RELU],
}


@dataclass(frozen=True)
class Chain:
    kind: str
    load_seconds: dict[int, float]  # By the number of nodes.
    growth: Ratio  # The time for each node in the longest chain over that in the shortest.
    user_growth: Ratio  # The same in user time, which leaves out the supply of fresh pages.


def write_chain(links: Sequence[Link], length: int, path: Path) -> NDArray[Any]:
    """Returns what the model gives for INPUT."""
    nodes, constants, result = [], [], INPUT
    for index, link in enumerate(itertools.islice(itertools.cycle(links), length)):
        operands = [f"v{index}", *(["v0"] if link.reads_input else [])]
        if link.constant is not None:
            operands.append(f"c{index}")
            constants.append(numpy_helper.from_array(link.constant, operands[-1]))
        nodes.append(
            helper.make_node(link.operator, operands, [f"v{index + 1}"], **link.attributes)
        )
        result = link.compute(result)
    first, last = (
        helper.make_tensor_value_info(f"v{index}", TensorProto.FLOAT, INPUT.shape)
        for index in (0, length)
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], constants)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    path.write_bytes(model.SerializeToString())
    return result


def user_seconds() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime


def growth(times: dict[int, list[float]]) -> Ratio:
    shortest, *_, longest = ([seconds / n for seconds in times[n]] for n in LENGTHS)
    return Ratio.of_pairs(longest, shortest)


def first_result(path: Path) -> tuple[tuple[float, float], NDArray[Any]]:
    """The elapsed and user seconds that it took, and the result."""
    start, user_start = time.perf_counter(), user_seconds()
    engine = Engine(path, threads=1)
    (result,) = engine.run({"v0": INPUT}).values()
    return (time.perf_counter() - start, user_seconds() - user_start), result


def measure(kind: str) -> Chain:
    times: dict[int, list[float]] = {length: [] for length in LENGTHS}
    user_times: dict[int, list[float]] = {length: [] for length in LENGTHS}
    with tempfile.TemporaryDirectory() as folder:
        paths = {length: Path(folder) / f"{length}.onnx" for length in LENGTHS}
        wanted = {length: write_chain(KINDS[kind], length, path) for length, path in paths.items()}
        for length in LENGTHS * ROUNDS:
            with Worker(Setup(INGOT, "onnx", paths[length], 1)) as worker:
                (elapsed, user), result = worker.call("apply", first_result, paths[length])
            if not np.array_equal(result, wanted[length]):
                raise BenchmarkError(f"the chain of {length} nodes of {kind} gives a wrong result")
            times[length].append(elapsed)
            user_times[length].append(user)
    medians = {length: statistics.median(seconds) for length, seconds in times.items()}
    return Chain(kind, medians, growth(times), growth(user_times))
