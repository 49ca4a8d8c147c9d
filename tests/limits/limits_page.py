"""The numbers in docs/limits.md, and the caps under which the programs meet them."""

import contextlib
import re
import resource
import sys
from functools import cache
from pathlib import Path

from libingot import BUILD_DIR
from serving import Server

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
NUMBER = re.compile(r"(2\^)?(\d+(?:,\d{3})*)( - 1)?(?: ([KMG]iB))?")


@cache
def rows():
    """From what is limited to its limit, as the page words it."""
    page = (ROOT / "docs/limits.md").read_text().split("## Ten times")[0]
    cells = [line.split("|")[1:3] for line in page.splitlines() if line.startswith("| ")]
    return {what.strip(): limit.strip() for what, limit in cells if what.strip() != "What"}


def numbers(what):
    return [
        (2 ** int(digits) if power else int(digits.replace(",", ""))) * UNITS[unit] - bool(less)
        for power, digits, less, unit in NUMBER.findall(rows()[what])
    ]


def stated(what):
    return numbers(what)[0]


@cache
def is_sanitized():
    return b"__asan_init" in (BUILD_DIR / "ingot").read_bytes()


def capped(memory=768 << 20):
    """A preexec_fn that ends a program which runs away. ASan reserves terabytes of addresses."""
    seconds = 60 if is_sanitized() else 15

    def set_caps():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        if not is_sanitized():
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))

    return set_caps


@contextlib.contextmanager
def capped_server(repository, *flags, memory=2 << 30):
    # Each thread would otherwise reserve addresses for a heap of its own.
    env = {"MALLOC_ARENA_MAX": "1", "INGOT_PYTHON": sys.executable, "OPENBLAS_NUM_THREADS": "1"}
    flags = f"--model-repository={repository}", "--device=cpu", "--threads=1", *flags
    with Server(*flags, env=env) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (120, 120))
        if memory and not is_sanitized():
            resource.prlimit(server.process.pid, resource.RLIMIT_AS, (memory, memory))
        yield server


def hollow(path, size, start=b""):
    """A file that takes no room on the disk."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path
