"""Measures Ingot on an NVIDIA GPU against its targets: beside PyTorch at its best, in INT8, from
pictures to boxes, and on cameras. docs/gpu-checks.md gives the method."""

import argparse
import importlib
import multiprocessing
import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from catalog import FAMILIES, MODELS, add_models_option, positive
from gpu_report import Report, faults
from gpu_targets import CONTENDERS, PARTS, Task, narrowed, tasks_of
from libingot import BUILD_DIR

# A task that says nothing for this long while it measures is taken to hang.
PATIENCE_SECONDS = 150


def work(pipe: Connection, task: Task) -> None:
    os.setsid()  # So that the programs that it starts end with it.
    try:
        module, name = task.worker.split(".")  # Only the tasks' processes need PyTorch.
        worker = getattr(importlib.import_module(module), name)(task)
        pipe.send(None)
        pipe.recv()
        for report in worker.measure():
            pipe.send(report)
        pipe.send(None)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        pipe.send(" ".join(f"{type(error).__name__}: {error}".split())[:400])


class Running:
    def __init__(self, task: Task) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.task, (self.pipe, theirs) = task, spawn.Pipe()
        self.process = spawn.Process(target=work, args=(theirs, task))
        self.process.start()
        theirs.close()
        self.report: dict[str, Any] = {"failures": {}}
        self.has_ended = False

    def follow(self, deadline: float, patience: float) -> None:
        """Until it has finished a stage. What it has reported stands, however it ends."""
        try:
            while self.pipe.poll(max(min(deadline - time.monotonic(), patience), 0)):
                message = self.pipe.recv()
                if not isinstance(message, dict):
                    break
                self.report = message
            else:
                message = "it hangs, or time ran out; run it alone with --models and --batches"
        except (EOFError, ConnectionError):
            message = "its process died"
        if message:
            self.report["failures"]["stopped"] = message
            self.end()

    def measure(self, deadline: float) -> None:
        start = time.monotonic()
        if not self.has_ended:
            with suppress(ConnectionError):
                self.pipe.send("measure")
            self.follow(deadline, PATIENCE_SECONDS)
        self.end()
        self.report["seconds"] = round(time.monotonic() - start)

    def end(self) -> None:
        if not self.has_ended and self.process.pid:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()
        self.has_ended = True


def run_together(tasks: list[Task], report: Report, deadline: float) -> None:
    start, started = time.monotonic(), [Running(task) for task in tasks]
    try:
        # A task that hangs while it is prepared must leave the others time to be measured.
        for running in started:
            running.follow(deadline - 0.4 * (deadline - start), float("inf"))
        print(f"Prepared {len(tasks)} in {time.monotonic() - start:.0f} s", flush=True)
        for running in started:
            running.measure(deadline)
            task, outcome = running.task, running.report
            report.add(task, outcome)
            print(f"{task.part}: {task.title}: {outcome['seconds']} s", flush=True)
    finally:
        for running in started:
            running.end()


def parse_options() -> argparse.Namespace:
    def contenders(text: str) -> tuple[str, ...]:
        if not set(text.split(",")) <= set(CONTENDERS):
            raise argparse.ArgumentTypeError(f"choose from {','.join(CONTENDERS)}")
        return tuple(text.split(","))

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: the first two"
    )
    add_models_option(parser, [*MODELS, *FAMILIES])
    parser.set_defaults(models=None)
    parser.add_argument("--batches", type=lambda text: [positive(n) for n in text.split(",")])
    parser.add_argument(
        "--run", type=contenders, default=CONTENDERS[:-1], help=",".join(CONTENDERS)
    )
    parser.add_argument(
        "--device", default="cuda:0", help="`cpu` or `opencl` tries the script without a card"
    )
    parser.add_argument(
        "--jobs",
        type=positive,
        default=len(os.sched_getaffinity(0)),
        help="tasks that are prepared at once, each with up to 6 GB of the card",
    )
    parser.add_argument("--seconds", type=float, default=Task.seconds, help="to measure each rate")
    parser.add_argument("--minutes", type=float, default=8.5, help="when to give up")
    parser.add_argument("--out", type=Path, default=Path(os.environ.get("OUT") or BUILD_DIR))
    options = parser.parse_intermixed_args()
    for part in set(options.parts) - set(PARTS):
        parser.error(f"there is no part '{part}'; choose from {', '.join(PARTS)}")
    parts = dict.fromkeys(options.parts or PARTS[: 1 if options.models else 2])
    options.tasks = [
        replace(task, device=options.device, seconds=options.seconds)
        for part in parts
        for task in narrowed(tasks_of(part, options.run), options.models, options.batches)
    ]
    if not options.tasks:
        parser.error("these parts run none of these models")
    return options


def main() -> None:
    options = parse_options()
    deadline = time.monotonic() + 60 * options.minutes
    os.environ.setdefault("INGOT_LOG", "warning")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.path.insert(0, str(BUILD_DIR / "python"))
    report = Report(options.out, options.device)
    for first in range(0, len(options.tasks), options.jobs):
        run_together(options.tasks[first : first + options.jobs], report, deadline)
    print(f"\n{report.path.read_text()}The report is {report.path}")
    sys.exit(any(faults(task, outcome) for task, outcome in report.outcomes))


if __name__ == "__main__":
    main()
