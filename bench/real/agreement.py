"""Whether Ingot's outputs of a real model agree with ONNX Runtime's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accuracy import distance
from real.catalog import LEAST_COSINE, MODELS, TOLERANCE
from workers import BenchmarkError

Outputs = Sequence[NDArray[Any]]


def cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    first, second = a.ravel().astype(np.float64), b.ravel().astype(np.float64)
    return float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))


def check_agreement(name: str, got: Outputs, want: Outputs) -> float:
    """Returns the distance or, for a quantised model, one less the worst output's cosine."""
    kinds, wanted_kinds = ([f"{y.dtype}{list(y.shape)}" for y in ys] for ys in (got, want))
    if kinds != wanted_kinds:
        raise BenchmarkError(f"{name}: the outputs are {kinds}, but ONNX Runtime's {wanted_kinds}")
    if MODELS[name].quantized:  # One value that rounds the other way moves all that follow.
        error = 1 - float(np.min([cosine(a, b) for a, b in zip(got, want, strict=True)]))
        limit = 1 - LEAST_COSINE
    else:
        error, limit = distance(got, want), TOLERANCE
    if not error <= limit:
        raise BenchmarkError(f"{name}: Ingot is {error:.1e} from ONNX Runtime, over {limit:.0e}")
    return error
