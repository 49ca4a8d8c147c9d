"""The inside of a worker: answers pickled (method, arguments) requests for one engine.

Its memory is measured, so it imports no more than it needs.
"""

import os
import pickle
import sys
import time
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from engines import RUNTIMES, Arrays, Session, Setup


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
        run = self.session.run
        run()
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            start = time.perf_counter()
            run()
            times.append((time.perf_counter() - start) * 1e3)
        return times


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
