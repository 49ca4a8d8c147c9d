"""Checks and times Ingot beside ONNX Runtime and OpenVINO. docs/benchmarks.md has the method."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import chains
import changing_shapes
import integers
import real.catalog
import real.speed
import speed
import startup
import tables
from catalog import FAMILIES, MODELS, MODELS_DIR, add_models_option, exported, positive
from files import atomic_path
from flops import count_flops
from libingot import BUILD_DIR
from machine import fma_peaks, processor_name
from workers import BenchmarkError

PEAK_BURSTS = 30
PEERS_SECTIONS = ("speed", "batch8", "families", "startup")
ALL_MODELS = [*MODELS, *FAMILIES, *real.catalog.MODELS]


def parse_options() -> argparse.Namespace:
    cpus = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add_models_option(parser, ALL_MODELS)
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
    add("--batch", type=positive, default=1, metavar="N", help="for the section speed (default: 1)")
    add("--untuned", action="store_true", help="also time Ingot from the untuned ONNX file")
    add("--isa", choices=["avx2", "portable"], help="also time the engines that can be held to it")
    add("--only", choices=list(SECTIONS), nargs="+", help="run these sections")
    add(
        "--exporter",
        choices=[*real.catalog.EXPORTERS, "both"],
        default="dynamo",
        help="for the real models, where it works (default: %(default)s)",
    )
    add("--starts", type=positive, default=7, help="fresh processes each (default: %(default)s)")
    add("--peers-only", action="store_true", help="leave Ingot out")
    add("--models-dir", type=Path, default=MODELS_DIR, metavar="DIR", help="where exports are kept")
    add("--json", type=Path, metavar="FILE", help="also write every figure and turn here")
    options = parser.parse_args()
    if max(options.threads) > cpus:
        parser.error(f"--threads {max(options.threads)}: this process may use only {cpus} CPUs")
    if options.peers_only and not set(options.only or []) <= set(PEERS_SECTIONS):
        parser.error(f"--peers-only goes only with the sections {', '.join(PEERS_SECTIONS)}")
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


def speed_tables(
    options: argparse.Namespace,
    report: dict[str, Any],
    section: str,
    known: Sequence[str],
    batch: int,
    thread_counts: Sequence[int],
) -> None:
    """One table for each thread count, of those known models that were chosen."""
    names = [name for name in options.models if name in known]
    if not names:
        raise BenchmarkError(f"--models names none of the section {section}: {','.join(known)}")
    models = exported(names, options.models_dir, batch).values()
    flops = {path: count_flops(path) for path in models}
    plan = make_plan(options)
    report |= {"capped_isa": plan.capped_isa, section: []}
    for threads in thread_counts:
        peaks = report.setdefault("fma_peak_gflops", {})[threads] = fma_peaks(threads, PEAK_BURSTS)
        rates = ", ".join(f"{isa} {rate:.1f}" for isa, rate in peaks.items())
        print(
            f"\nFP32, batch {batch}, {tables.threads_text(threads)}. FMA peak in GFLOP/s: {rates}"
        )
        table = tables.Table(max(len(path.stem) for path in models))
        for path in models:
            result = speed.measure(path, flops[path], threads, plan)
            table.add(tables.speed_row(result, plan.capped_isa))
            report[section].append(asdict(result))


def speed_section(options: argparse.Namespace, report: dict[str, Any]) -> None:
    speed_tables(options, report, "speed", MODELS, options.batch, options.threads)


def batch8_section(options: argparse.Namespace, report: dict[str, Any]) -> None:
    speed_tables(options, report, "batch8", MODELS, 8, [max(options.threads)])


def families_section(options: argparse.Namespace, report: dict[str, Any]) -> None:
    speed_tables(options, report, "families", FAMILIES, 1, options.threads)


def int8_section(options: argparse.Namespace, report: dict[str, Any]) -> None:
    names = [name for name in options.models if name in MODELS]
    chosen = integers.MODELS if len(names) == len(MODELS) else names
    models, plan = exported(chosen, options.models_dir), make_plan(options)
    report["int8"] = []
    for threads in options.threads:
        print(f"\nINT8, batch 1, {tables.threads_text(threads)}")
        table = tables.Table(max(map(len, MODELS)))
        for path in models.values():
            result = integers.measure(path, threads, plan)
            table.add(tables.integer_row(result))
            report["int8"].append(asdict(result))


def startup_section(options: argparse.Namespace, report: dict[str, Any]) -> None:
    model = exported([startup.MODEL], options.models_dir)[startup.MODEL]
    result = startup.measure(model, max(options.threads), options.starts, not options.peers_only)
    tables.print_startup(result)
    report["startup"] = asdict(result)
    if not options.peers_only:
        size = report["stripped_library_bytes"] = startup.stripped_library_bytes()
        print(f"\nlibingot.so, stripped: {size / 1e6:.2f} MB")


def real_files(name: str, options: argparse.Namespace) -> dict[str, Path]:
    """By exporter: those asked for, or else the one that there is."""
    working = real.catalog.MODELS[name].exporters
    chosen = [options.exporter] if options.exporter in working else working
    return {each: real.catalog.obtained(name, each, options.models_dir) for each in chosen}


def real_section(options: argparse.Namespace, report: dict[str, Any]) -> None:
    names = [name for name in options.models if name in real.catalog.MODELS]
    files = [(name, *file) for name in names for file in real_files(name, options).items()]
    plan, failures = make_plan(options), []
    report["real"] = []
    for threads in options.threads:
        print(f"\nReal models from their ONNX files, on {tables.threads_text(threads)}")
        table = tables.Table(max(map(len, real.catalog.MODELS)))
        for name, exporter, path in files:
            try:
                result = real.speed.measure(name, exporter, path, threads, plan)
            except BenchmarkError as error:  # The other rows are still worth having.
                failures.append(str(error))
                continue
            table.add(tables.real_row(result))
            report["real"].append(asdict(result))
    if failures:
        raise BenchmarkError("\n".join(failures))


def shapes_section(options: argparse.Namespace, report: dict[str, Any]) -> None:
    timed, for_memory = (
        next(iter(real_files(name, options).values()))
        for name in (changing_shapes.TIMED_MODEL, changing_shapes.MEMORY_MODEL)
    )
    result = changing_shapes.measure(timed, for_memory, max(options.threads), make_plan(options))
    tables.print_changing_shapes(result)
    report["shapes"] = asdict(result)


def chains_section(_options: argparse.Namespace, report: dict[str, Any]) -> None:
    print("\nLoading a chain of nodes and running it once")
    table = tables.Table(max(map(len, chains.KINDS)))
    report["chains"] = []
    for kind in chains.KINDS:
        result = chains.measure(kind)
        table.add(tables.chain_row(result))
        report["chains"].append(asdict(result))


SECTIONS = {
    "speed": speed_section,
    "batch8": batch8_section,
    "families": families_section,
    "int8": int8_section,
    "startup": startup_section,
    "real": real_section,
    "shapes": shapes_section,
    "chains": chains_section,
}


def default_sections(options: argparse.Namespace) -> list[str]:
    """Those that the chosen models call for."""
    chosen, with_ingot = set(options.models), not options.peers_only
    wanted = {
        "speed": not chosen.isdisjoint(MODELS),
        "batch8": chosen == set(ALL_MODELS) and options.batch == 1,
        "families": not chosen.isdisjoint(FAMILIES),
        "int8": with_ingot and not chosen.isdisjoint(integers.MODELS),
        "startup": startup.MODEL in chosen,
        "real": with_ingot and not chosen.isdisjoint(real.catalog.MODELS),
        "shapes": with_ingot and chosen == set(ALL_MODELS),
        "chains": with_ingot and chosen == set(ALL_MODELS),
    }
    return [section for section in SECTIONS if wanted[section]]


def run(options: argparse.Namespace) -> None:
    if not options.peers_only and not (BUILD_DIR / "libingot.so").exists():
        raise BenchmarkError(f"{BUILD_DIR} has no libingot.so: run `make` first")
    versions = {package: version(package) for package in ("onnxruntime", "openvino")}
    report: dict[str, Any] = {"processor": processor_name(), "versions": versions}
    print(report["processor"], *(f"{name} {number}" for name, number in versions.items()), sep="; ")
    try:
        for section in options.only or default_sections(options):
            SECTIONS[section](options, report)
    finally:  # A late failure keeps what was measured.
        if options.json:
            with atomic_path(options.json) as scratch:
                scratch.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    try:
        run(parse_options())
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
