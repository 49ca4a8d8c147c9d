"""The inside of a worker: answers pickled (method, arguments) requests for one engine.

Its memory is measured, so it imports no more than it needs.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from engines import RUNTIMES, Arrays, Session, Setup

LONG_RUN_MS = 500  # Waking up is lost in a run of this length, so it needs no warm-up.


def peak_memory_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


class Service:
    session: Session

    def prepare(self, setup: Setup) -> None:
        setup.path.parent.mkdir(exist_ok=True)
        RUNTIMES[setup.engine]().prepare(setup)

    def load(self, setup: Setup, inputs: Arrays) -> dict[str, float]:
        """Loads the model and runs it once. Returns what that cost."""
        self.inputs = inputs  # The session points into them.
        baseline = peak_memory_bytes()
        runtime = RUNTIMES[setup.engine]()
        start = time.perf_counter()
        self.session = runtime.load(setup, inputs)
        self.session.run()
        elapsed = time.perf_counter() - start
        peak = peak_memory_bytes()
        return {
            "first_result_ms": elapsed * 1e3,
            "peak_bytes": peak,
            "growth_bytes": peak - baseline,
        }

    def outputs(self) -> list[NDArray[Any]]:
        return self.session.outputs()

    def settings(self) -> dict[str, Any]:
        return self.session.settings()

    def turn(self, seconds: float) -> list[float]:
        """Milliseconds of each timed run, after one that wakes the threads and fills the caches."""
        first = self.timed_run()
        if first > LONG_RUN_MS:
            return [first]
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            times.append(self.timed_run())
        return times

    def timed_run(self) -> float:
        start = time.perf_counter()
        self.session.run()
        return (time.perf_counter() - start) * 1e3

    def reference_shares(self) -> dict[str, float]:
        import step_log

        return step_log.reference_shares(step_log.debug_log(self.session.run))

    def apply(self, function: Callable[..., object], *arguments: object) -> object:
        return function(*arguments)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever an engine prints must not reach the replies.
    service = Service()
    while True:
        try:
            method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        pickle.dump(getattr(service, method)(*arguments), replies)
        replies.flush()


if __name__ == "__main__":
    main()
