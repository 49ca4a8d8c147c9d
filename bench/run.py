"""Checks and times Ingot beside ONNX Runtime and OpenVINO. docs/benchmarks.md has the method."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import speed
import startup
import tables
from catalog import MODELS, MODELS_DIR, add_models_option, exported
from files import atomic_path
from flops import count_flops
from libingot import BUILD_DIR
from machine import fma_peaks, processor_name
from workers import BenchmarkError

PEAK_BURSTS = 30


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a count of 1 or more")
    return int(text)


def parse_options() -> argparse.Namespace:
    cpus = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add_models_option(parser)
    add(
        "--threads",
        type=lambda text: [positive(count) for count in text.split(",")],
        default="1,2" if cpus > 1 else "1",
        metavar="M,N",
        help="default: %(default)s",
    )
    length = parser.add_mutually_exclusive_group().add_argument
    length("--seconds", type=positive, default=20, help="for each row (default: %(default)s)")
    length("--turns", type=positive, help="a fixed number of turns for each engine instead")
    add("--untuned", action="store_true", help="also time Ingot from the untuned ONNX file")
    add("--isa", choices=["avx2", "portable"], help="also time Ingot under this INGOT_CPU_ISA")
    add("--only", choices=["speed", "startup"], help="run one section")
    add("--starts", type=positive, default=7, help="fresh processes each (default: %(default)s)")
    add("--peers-only", action="store_true", help="leave Ingot out")
    add("--models-dir", type=Path, default=MODELS_DIR, metavar="DIR", help="where exports are kept")
    add("--json", type=Path, metavar="FILE", help="also write every figure and turn here")
    options = parser.parse_args()
    if max(options.threads) > cpus:
        parser.error(f"--threads {max(options.threads)}: this process may use only {cpus} CPUs")
    return options


def make_plan(options: argparse.Namespace) -> speed.Plan:
    widest, *narrower = fma_peaks(threads=1, bursts=1)
    capped = options.isa if options.isa in narrower else None
    if options.isa and not capped:
        print(f"The cost of --isa {options.isa} cannot be measured: this CPU has nothing wider.")
    return speed.Plan(
        turns=options.turns,
        seconds=options.seconds,
        with_ingot=not options.peers_only,
        time_untuned=options.untuned,
        capped_isa=capped,
        widest_isa=widest,
    )


def speed_section(options: argparse.Namespace, report: dict[str, Any]) -> None:
    models = exported(options.models, options.models_dir)
    flops = {name: count_flops(path) for name, path in models.items()}
    plan = make_plan(options)
    report |= {"fma_peak_gflops": {}, "capped_isa": plan.capped_isa, "speed": []}
    for threads in options.threads:
        peaks = report["fma_peak_gflops"][threads] = fma_peaks(threads, PEAK_BURSTS)
        rates = ", ".join(f"{isa} {rate:.1f}" for isa, rate in peaks.items())
        print(f"\nFP32, batch 1, {tables.threads_text(threads)}. FMA peak in GFLOP/s: {rates}")
        table = tables.Table(max(map(len, MODELS)))
        for name, path in models.items():
            result = speed.measure(path, flops[name], threads, plan)
            table.add(tables.speed_row(result, plan.capped_isa))
            report["speed"].append(asdict(result))


def startup_section(options: argparse.Namespace, report: dict[str, Any]) -> None:
    model = exported([startup.MODEL], options.models_dir)[startup.MODEL]
    result = startup.measure(model, max(options.threads), options.starts, not options.peers_only)
    tables.print_startup(result)
    report["startup"] = asdict(result)
    if not options.peers_only:
        size = report["stripped_library_bytes"] = startup.stripped_library_bytes()
        print(f"\nlibingot.so, stripped: {size / 1e6:.2f} MB")


def run(options: argparse.Namespace) -> None:
    if not options.peers_only and not (BUILD_DIR / "libingot.so").exists():
        raise BenchmarkError(f"{BUILD_DIR} has no libingot.so: run `make` first")
    versions = {package: version(package) for package in ("onnxruntime", "openvino")}
    report: dict[str, Any] = {"processor": processor_name(), "versions": versions}
    print(report["processor"], *(f"{name} {number}" for name, number in versions.items()), sep="; ")
    try:
        if options.only != "startup":
            speed_section(options, report)
        if options.only == "startup" or (not options.only and startup.MODEL in options.models):
            startup_section(options, report)
    finally:  # A late failure keeps what was measured.
        if options.json:
            with atomic_path(options.json) as scratch:
                scratch.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    try:
        run(parse_options())
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
