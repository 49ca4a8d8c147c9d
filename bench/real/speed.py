"""Times a real model on Ingot and ONNX Runtime, each straight from the ONNX file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engines import INGOT, ONNX_RUNTIME, Setup
from real.agreement import check_agreement
from real.catalog import MODELS
from speed import Plan, Ratio, rounds_of_turns
from workers import loaded_workers


@dataclass(frozen=True)
class RealSpeed:
    model: str
    exporter: str
    threads: int
    median_ms: dict[str, float]  # By engine, as are the turns.
    turns_ms: dict[str, list[float]]
    ratio: Ratio  # Ingot's speed over ONNX Runtime's.
    error: float
    # The share of Ingot's time in each operator's reference kernel, largest first.
    reference_shares: dict[str, float]


def measure(name: str, exporter: str, path: Path, threads: int, plan: Plan) -> RealSpeed:
    setups = [
        Setup(engine, "onnx", path, threads, new_tokens=MODELS[name].new_tokens)
        for engine in (INGOT, ONNX_RUNTIME)
    ]
    with loaded_workers(setups) as loaded:
        workers = {setup.engine: worker for setup, worker in loaded.items()}
        for worker in workers.values():  # ONNX Runtime lays out its memory on its second run.
            worker.call("timed_run")
        want = workers[ONNX_RUNTIME].call("outputs")
        check_agreement(name, workers[INGOT].call("outputs"), want)
        rounds = list(rounds_of_turns(workers, plan))
        error = check_agreement(name, workers[INGOT].call("outputs"), want)
        shares = workers[INGOT].call("reference_shares")
    turns = {engine: [times[engine] for times in rounds] for engine in workers}
    medians = {engine: float(np.median(times)) for engine, times in turns.items()}
    ratio = Ratio.of_pairs(turns[ONNX_RUNTIME], turns[INGOT])
    return RealSpeed(name, exporter, threads, medians, turns, ratio, error, shares)
