"""The check of outputs that comes before any timing, and that the soak tests share."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines import INGOT, ONNX_RUNTIME, OPENVINO, Setup
from workers import BenchmarkError, Worker

TOLERANCE = 5e-4
TIMES_OPENVINO = 20


def distance(got: Sequence[NDArray[Any]], want: Sequence[NDArray[Any]]) -> float:
    """The largest difference over the largest value, in the worst output."""
    if [array.shape for array in got] != [array.shape for array in want]:
        return math.inf
    errors = [np.abs(a - b).max() / np.abs(b).max() for a, b in zip(got, want, strict=True)]
    return float(np.max(errors))  # Unlike max(), this keeps a NaN.


def check_distances(distances: dict[Setup, float]) -> None:
    """Peers are held to the tolerance too: one that misses it is not computing in FP32."""
    openvino = next(value for setup, value in distances.items() if setup.engine == OPENVINO)
    faults = []
    for setup, value in distances.items():
        subject = f"{setup.model.stem}: {setup.label} is {value:.1e} from ONNX Runtime"
        if not value <= TOLERANCE:
            faults.append(f"{subject}, over the tolerance of {TOLERANCE:.0e}")
        elif setup.engine == INGOT and not value <= TIMES_OPENVINO * openvino:
            faults.append(f"{subject}, over {TIMES_OPENVINO} times OpenVINO's {openvino:.1e}")
    if faults:
        raise BenchmarkError("\n".join(faults))


def check_outputs(workers: Iterable[Worker]) -> dict[Setup, float]:
    """Checks loaded workers against the first ONNX Runtime among them. Returns the distances."""
    outputs = {worker.setup: worker.call("outputs") for worker in workers}
    want = next(arrays for setup, arrays in outputs.items() if setup.engine == ONNX_RUNTIME)
    distances = {setup: distance(arrays, want) for setup, arrays in outputs.items()}
    check_distances(distances)
    return distances
