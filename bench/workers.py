"""One process for each engine, stopped while it is idle, since idle threads spin."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from catalog import inputs_path
from engines import ISA_CAPS, QUANTIZED_FORMS, Setup
from machine import choose_cpus

PR_SET_PDEATHSIG = 1


class BenchmarkError(Exception):
    """A failure that ends the benchmark with a message."""


class Worker:
    """A context manager for a process that serves the methods of worker_main.Service."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        cpus, libc = choose_cpus(setup.threads), ctypes.CDLL(None)

        def confine() -> None:
            os.sched_setaffinity(0, cpus)
            # A stopped process would outlive a harness that was killed.
            libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # NumPy's own pool.
        if setup.isa:
            environment |= ISA_CAPS[setup.engine][setup.isa]
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("worker_main.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            preexec_fn=confine,
        )

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def call(self, method: str, *arguments: object) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        try:
            pickle.dump((method, arguments), self.process.stdin)
            self.process.stdin.flush()
            reply = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self.process.wait()
            cause = signal.Signals(-status).name if status < 0 else "the error above"
            message = f"{self.setup.label} ended in '{method}' on {self.setup.path} with {cause}"
            raise BenchmarkError(message) from None
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return reply

    def load(self) -> dict[str, float]:
        """Loads the model and runs it once. Returns the time and memory that it took."""
        with np.load(inputs_path(self.setup.model)) as inputs:
            cost: dict[str, float] = self.call("load", self.setup, dict(inputs))
        return cost


def prepare(setup: Setup) -> None:
    """Makes the file that the setup loads, in a process that is never measured."""
    is_kept = setup.form in QUANTIZED_FORMS and setup.path.exists()
    if setup.form != "onnx" and not is_kept:
        with Worker(setup) as worker:
            worker.call("prepare", setup)


@contextmanager
def loaded_workers(setups: Sequence[Setup]) -> Iterator[dict[Setup, Worker]]:
    """A stopped worker for each setup, which has run its model once."""
    for setup in setups:
        prepare(setup)
    with ExitStack() as stack:
        workers = {}
        for setup in setups:
            workers[setup] = stack.enter_context(Worker(setup))
            workers[setup].load()
        yield workers
