"""The eight benchmark models against ONNX Runtime, and the check that judges them."""

import math
import os
from pathlib import Path

import numpy as np
import pytest

from accuracy import check_distances, check_outputs, distance
from catalog import MODELS, exported
from engines import INGOT, OPENVINO, PEERS, Setup
from workers import BenchmarkError, loaded_workers


@pytest.mark.soak
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_model_matches_onnx_runtime_from_both_files(name, threads):
    if threads > len(os.sched_getaffinity(0)):
        pytest.skip(f"needs {threads} CPUs")
    model = exported([name])[name]
    setups = [Setup(engine, "onnx", model, threads) for engine in (*PEERS, INGOT)]
    setups.append(Setup(INGOT, "tuned", model, threads))
    with loaded_workers(setups) as workers:
        check_outputs(workers.values())


def test_distance_is_largest_difference_over_largest_value():
    want = [np.array([1.0, 1.0]), np.array([1.0, -8.0])]
    assert distance([want[0], np.array([3.0, -7.0])], want) == 0.25
    assert math.isnan(distance([want[0], np.array([np.nan, -8.0])], want))
    assert distance([want[0], want[1][None]], want) == math.inf
    assert distance(want[:1], want) == math.inf


def distances(ingot, openvino):
    values = {INGOT: ingot, OPENVINO: openvino}
    return {Setup(engine, "onnx", Path("m.onnx"), 1): value for engine, value in values.items()}


@pytest.mark.parametrize(
    ("ingot", "openvino", "message"),
    [
        (6e-4, 1e-4, "Ingot .* over the tolerance"),
        (math.nan, 1e-6, "Ingot .* over the tolerance"),
        (2.1e-5, 1e-6, "Ingot .* over 20 times"),
        (1e-6, 1e-2, "OpenVINO .* over the tolerance"),
    ],
)
def test_check_refuses_what_is_past_either_limit(ingot, openvino, message):
    check_distances(distances(1.9e-5, 1e-6))
    with pytest.raises(BenchmarkError, match=message):
        check_distances(distances(ingot, openvino))
