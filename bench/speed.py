"""Times one model on every engine, in short interleaved turns."""

import random
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from accuracy import check_outputs
from engines import INGOT, ISA_CAPS, OPENVINO, PEERS, Setup
from machine import fma_peaks
from workers import BenchmarkError, Worker, loaded_workers

TURN_SECONDS = 0.1
FEWEST_TURNS = 5
PEAK_BURSTS = 3
WIDER_THAN_AVX2 = ("avx512", "amx")


@dataclass(frozen=True)
class Plan:
    turns: int | None  # None: as many as fit in `seconds`.
    seconds: float
    with_ingot: bool
    time_untuned: bool
    capped_isa: str | None
    widest_isa: str

    def wants_more(self, turns: int, elapsed: float) -> bool:
        if self.turns:
            return turns < self.turns
        return turns < FEWEST_TURNS or elapsed < self.seconds


@dataclass(frozen=True)
class Ratio:
    median: float
    lower_quartile: float
    upper_quartile: float

    @staticmethod
    def of_pairs(numerators: list[float], denominators: list[float]) -> "Ratio":
        ratios = np.divide(numerators, denominators)
        return Ratio(*map(float, np.percentile(ratios, [50, 25, 75])))


@dataclass(frozen=True)
class EngineSpeed:
    median_ms: float
    share_of_peak: float
    distance: float
    settings: dict[str, Any]
    turns_ms: list[float]


@dataclass(frozen=True)
class Speed:
    model: str
    threads: int
    flops: int
    peak_gflops: float
    faster_peer: str
    # By role: a peer's name, "Ingot", "untuned", "capped" (Ingot) or "capped peer" (OpenVINO).
    engines: dict[str, EngineSpeed]
    # Speed of "Ingot" and "untuned" over the faster peer's, and of "capped" over Ingot's.
    # Also "untuned over tuned", and "capped over capped peer".
    ratios: dict[str, Ratio]


def setups_by_role(model: Path, threads: int, plan: Plan) -> dict[str, Setup]:
    setups = {peer: Setup(peer, "onnx", model, threads) for peer in PEERS}
    if plan.with_ingot:
        setups[INGOT] = Setup(INGOT, "tuned", model, threads)
        setups["untuned"] = Setup(INGOT, "onnx", model, threads)
        if plan.capped_isa:
            setups["capped"] = Setup(INGOT, "tuned", model, threads, plan.capped_isa)
        if plan.capped_isa in ISA_CAPS[OPENVINO]:
            setups["capped peer"] = Setup(OPENVINO, "onnx", model, threads, plan.capped_isa)
    return setups


def check_cap(setup: Setup, settings: dict[str, Any]) -> None:
    """An engine may ignore the variable that caps it, so its own account is checked."""
    if setup.engine == INGOT:
        past = {settings["isa"]} - {setup.isa}
    else:
        past = {name for name in settings["kernels"] if any(isa in name for isa in WIDER_THAN_AVX2)}
    if past:
        raise BenchmarkError(f"{setup.model.stem}: {setup.label} ran {', '.join(sorted(past))}")


def layers_not_held(settings: dict[str, Any]) -> int:
    """OpenVINO gives some products to MLAS, which takes the widest instruction set regardless."""
    return sum("mlas" in name for name in settings["kernels"])


def ratios_of(times: dict[str, list[float]], faster_peer: str) -> dict[str, Ratio]:
    roles_and_baselines = {
        INGOT: (INGOT, faster_peer),
        "untuned": ("untuned", faster_peer),
        "untuned over tuned": ("untuned", INGOT),
        "capped": ("capped", INGOT),
        "capped over capped peer": ("capped", "capped peer"),
    }
    return {
        name: Ratio.of_pairs(times[baseline], times[role])
        for name, (role, baseline) in roles_and_baselines.items()
        if role in times and baseline in times
    }


def rounds_of_turns(workers: dict[str, Worker], plan: Plan) -> Iterator[dict[str, float]]:
    """For each round, the median milliseconds of every role's turn."""
    order, shuffler, start, rounds = list(workers), random.Random(0), time.monotonic(), 0
    while plan.wants_more(rounds, time.monotonic() - start):
        shuffler.shuffle(order)
        yield {role: float(np.median(workers[role].call("turn", TURN_SECONDS))) for role in order}
        rounds += 1


def take_turns(
    workers: dict[str, Worker], threads: int, plan: Plan
) -> tuple[dict[str, list[float]], list[float]]:
    """Each turn's median milliseconds by role, and the FMA peak beside each round of turns."""
    times: dict[str, list[float]] = {role: [] for role in workers}
    peaks: list[float] = []
    for turns in rounds_of_turns(workers, plan):
        for role, milliseconds in turns.items():
            times[role].append(milliseconds)
        peaks.append(fma_peaks(threads, PEAK_BURSTS, plan.widest_isa)[plan.widest_isa])
    return times, peaks


def measure(model: Path, flops: int, threads: int, plan: Plan) -> Speed:
    setups = setups_by_role(model, threads, plan)
    with loaded_workers(list(setups.values())) as workers:
        distances = check_outputs(workers.values())
        if not plan.time_untuned:
            setups.pop("untuned", None)
        timed = {role: workers[setup] for role, setup in setups.items()}
        settings = {role: worker.call("settings") for role, worker in timed.items()}
        for role, setup in setups.items():
            if setup.isa:
                check_cap(setup, settings[role])
        times, peaks = take_turns(timed, threads, plan)
        check_outputs(timed.values())  # The timed runs must have been right too.
    for role, setup in setups.items():
        if setup.form == "tuned" and settings[role]["tuning"] != "tuned":
            print(f"warning: {setup.path} ran without its tuning", file=sys.stderr)

    first, second = PEERS
    faster = first if Ratio.of_pairs(times[first], times[second]).median < 1 else second
    ratios = ratios_of(times, faster)
    engines = {
        role: EngineSpeed(
            median_ms=float(np.median(turns)),
            share_of_peak=Ratio.of_pairs([flops / ms / 1e6 for ms in turns], peaks).median,
            distance=distances[setups[role]],
            settings=settings[role],
            turns_ms=turns,
        )
        for role, turns in times.items()
    }
    return Speed(model.stem, threads, flops, float(np.median(peaks)), faster, engines, ratios)
