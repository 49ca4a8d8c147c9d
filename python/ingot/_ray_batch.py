"""The Python half of `ingot batch --ray`, which reads files' names and prints their entries.

Each actor keeps an `ingot batch --pipe` running, so that every flag means what it does on one
machine and the entries are the same. The program that started this keeps the results.
"""

import json
import logging
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import ray

from ._errors import ArgumentError, IngotError
from ._program import MISSING, find_program
from ._ray_models import granted

_DRIVER_FLAGS = ("ray", "output", "output-dir", "json", "workers", "threads", "device")
_FLAGS_IN_ENGINE = ("outputs", "keep", "override", "shape")
_FILE_FLAGS = ("labels", "plugin")
# A task is the unit of progress, and of work that is done again when a node is lost.
_LARGEST_TASK, _TASKS_PER_WORKER = 256, 4


class _Job(NamedTuple):
    engine: bytes
    words: list[str]  # What follows the engine on a worker's command line.
    files: list[tuple[str, str, bytes]]  # Each with its flag and its name.
    device: str | None


class FileScorer:
    def __init__(self, job: Any) -> None:
        job = ray.get(job) if isinstance(job, ray.ObjectRef) else job
        program = find_program()
        if program is None:
            raise IngotError(MISSING)
        self._held = ExitStack()
        self._descriptors: list[int] = []
        self._log = self._nameless(b"")
        device, threads = granted(job.device)
        self._command = [str(program), "batch", self._nameless(job.engine), *job.words, "--pipe"]
        self._command += [f"--device={device}", f"--threads={threads}"]
        for flag, name, contents in job.files:
            path = self._named(name, contents) if flag == "plugin" else self._nameless(contents)
            self._command.append(f"--{flag}={path}")
        self._process: subprocess.Popen[bytes] | None = None

    def _nameless(self, contents: bytes) -> str:
        """A file that goes with this process, as Ray may kill an actor before it can clean up."""
        file = self._held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.write(contents)
        file.flush()
        self._descriptors.append(file.fileno())
        return f"/proc/self/fd/{file.fileno()}"

    def _named(self, name: str, contents: bytes) -> str:
        path = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="ingot-")), name)
        path.write_bytes(contents)
        return str(path)

    def _ask(self, name: bytes) -> bytes | int:
        """The file's line, or the signal that ended the program."""
        if self._process is None:
            with open(self._log, "wb") as log:
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    pass_fds=self._descriptors,
                    env={"INGOT_PYTHON": sys.executable, **os.environ},
                )
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), name + b"\0")
        line = self._process.stdout.readline()
        if line.endswith(b"\n"):
            return line
        process, self._process = self._process, None
        process.communicate()
        if process.returncode < 0:
            return -process.returncode
        said = Path(self._log).read_text(errors="replace").replace("ingot: ", "")
        raise IngotError(f"on the node {ray.util.get_node_ip_address()}: {' '.join(said.split())}")

    def _score(self, name: bytes) -> bytes:
        # The first death may be the node's doing, and not the file's.
        for _ in range(2):
            if isinstance(answer := self._ask(name), bytes):
                return answer
        entry = {"file": name.decode(errors="replace")}
        if entry["file"].encode() != name:
            entry["file_hex"] = name.hex()
        cause = signal.strsignal(int(answer))
        entry["error"] = f"its worker ended twice ({cause}); try the file with `ingot run`"
        return json.dumps(entry).encode() + b"\n"

    def __call__(self, batch: Any) -> Any:
        return pa.table({"line": [self._score(name) for name in batch["name"].to_pylist()]})


def _make_job(engine: bytes, folder: str, outputs: str, flags: list[tuple[str, str]]) -> _Job:
    words, files = [folder, *[f"--output-dir={outputs}"] * bool(outputs)], []
    for name, value in flags:
        if name in _FILE_FLAGS:
            files.append((name, os.path.basename(value), Path(value).read_bytes()))
        elif name not in _DRIVER_FLAGS + _FLAGS_IN_ENGINE:
            words.append(f"--{name}={value}" if value else f"--{name}")
    device = dict(flags).get("device", "cpu")
    return _Job(engine, words, files, None if device == "auto" else device)


def _pool(job: _Job, last: dict[str, str]) -> tuple[int, int, int]:
    """Each worker's cores and cards, and how many workers the cluster has room for now."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus = int(last.get("threads", 0)) or 1
    gpus = int(job.device == "cuda" or (job.device is None and any("GPU" in n for n in nodes)))
    room = sum(
        int(min(n.get("CPU", 0) // cpus, n.get("GPU", 0) if gpus else math.inf)) for n in nodes
    )
    if not room and "workers" not in last:
        raise IngotError(
            f"no node of the cluster has {cpus} CPU{'s' * (cpus > 1)}{' and a GPU' * gpus}; change "
            "--threads or --device, or give --workers N to wait for nodes that are yet to start"
        )
    return cpus, gpus, room


def _lines(job: _Job, names: list[bytes], last: dict[str, str]) -> Iterator[bytes]:
    cpus, gpus, room = _pool(job, last)
    most = min(int(last.get("workers", room)), len(names))
    size = min(math.ceil(len(names) / (most * _TASKS_PER_WORKER)), _LARGEST_TASK)
    # Blocks that are made here need no task to read them, so actors may take every core.
    blocks = [pa.table({"name": names[i : i + size]}) for i in range(0, len(names), size)]
    scored = ray.data.from_arrow(blocks).map_batches(
        FileScorer,
        fn_constructor_args=(ray.put(job),),
        batch_format="pyarrow",
        batch_size=size,
        # A pool of fixed size would wait for ever for the actors of a node that is lost.
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=most, initial_size=max(min(room, most), 1)
        ),
        num_cpus=cpus,
        num_gpus=gpus,
    )
    for batch in scored.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield b"".join(batch["line"].to_pylist())


def _connect(address: str) -> None:
    if address.startswith("ray://"):
        raise ArgumentError(
            "Ray Data does not stream through Ray Client; run this on a node of the cluster, with "
            "--ray auto or --ray HOST:PORT"
        )
    # Ray warns, as an error, that the job in its store could be lost. This process owns it.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    try:
        ray.init(address=address, logging_level=logging.WARNING, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise IngotError(
            f"cannot join a Ray cluster at {address!r}: {error}\nRun this on one of its nodes, "
            "with the address that `ray start --head` printed"
        ) from None
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def main(arguments: Sequence[str]) -> int:
    """Takes the engine's descriptor, the two folders, then each flag's name and value."""
    descriptor, folder, outputs = arguments[:3]
    flags = list(zip(arguments[3::2], arguments[4::2], strict=True))
    names = sys.stdin.buffer.read().split(b"\0")[:-1]
    try:
        with open(os.dup(1), "wb") as answers, open(int(descriptor), "rb") as engine:
            os.dup2(2, 1)  # Ray prints there.
            job = _make_job(engine.read(), folder, outputs, flags)
            _connect(dict(flags)["ray"])
            for lines in _lines(job, names, dict(flags)):
                answers.write(lines)
                answers.flush()
    except (IngotError, OSError, ray.exceptions.RayError) as error:
        print(f"ingot: {_first_cause(error)}", file=sys.stderr)
        return 2 if type(error) is ArgumentError else 1
    except KeyboardInterrupt:
        return 130
    return 0


def _first_cause(error: BaseException) -> str:
    """Ray wraps an actor's exception in layers of tracebacks; ours needs none."""
    ours = [line for line in str(error).splitlines() if "IngotError: " in line]
    return ours[-1].split("IngotError: ", 1)[1] if ours else str(error)
