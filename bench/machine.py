"""The CPUs that the benchmark runs on, and their measured FMA peak."""

import os
import platform
import subprocess
from functools import cache, partial
from pathlib import Path

from files import atomic_path
from libingot import BUILD_DIR


def processor_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.split(":", 1)[1].strip()
    return platform.machine()


def choose_cpus(count: int) -> list[int]:
    """The same CPUs for every engine, on separate cores as far as there are any."""
    cores: dict[str, list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), []).append(cpu)
    ranked = sorted((rank, cpu) for core in cores.values() for rank, cpu in enumerate(core))
    return [cpu for _, cpu in ranked[:count]]


@cache
def fma_peak_program() -> Path:
    program, source = BUILD_DIR / "bench" / "fma_peak", Path(__file__).with_name("fma_peak.c")
    flags = ["-std=c17", "-O2", "-ffp-contract=fast", "-pthread"]
    with atomic_path(program) as scratch:
        subprocess.run(["cc", *flags, source, "-o", scratch], check=True)
    return program


def fma_peaks(threads: int, bursts: int, only_isa: str | None = None) -> dict[str, float]:
    """FP32 GFLOP/s in the best of some short bursts, for each instruction set, widest first."""
    done = subprocess.run(
        [fma_peak_program(), str(bursts), *([only_isa] if only_isa else [])],
        preexec_fn=partial(os.sched_setaffinity, 0, choose_cpus(threads)),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return {isa: float(rate) for isa, rate in map(str.split, done.stdout.splitlines())}
