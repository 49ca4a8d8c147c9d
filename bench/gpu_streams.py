"""Throughput with inputs and outputs on the card, and several runs under way at once."""

import ctypes
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_report import figure
from gpu_rivals import keep_on_device
from gpu_row import Row, calibrated, relative_error
from gpu_targets import INT8_IMAGES_A_SECOND, Task
from libingot import Engine, _check, library

STREAMS = (1, 2, 4)


def repeated(array: NDArray[Any], rows: int) -> NDArray[Any]:
    return np.resize(array, (rows, *array.shape[1:]))


def runs_a_second(contexts: list[ctypes.c_void_p], seconds: float) -> float:
    lib, start, runs = library(), time.perf_counter(), 0
    for context in itertools.cycle(contexts):
        _check(lib.ingot_context_wait(context))
        if runs >= len(contexts) and time.perf_counter() > start + seconds:
            break
        _check(lib.ingot_context_start(context))
        runs += 1
    for context in contexts:
        _check(lib.ingot_context_wait(context))
    return runs / (time.perf_counter() - start)


def rates_by_streams(
    engine: Engine, arrays: dict[str, NDArray[Any]], seconds: float
) -> tuple[dict[int, float], NDArray[Any]]:
    """Items a second, and the last stream's output. A stream is a context with its own buffers."""
    lib, contexts = library(), [ctypes.c_void_p() for _ in range(max(STREAMS))]
    outputs = engine.run(arrays)
    for context in contexts:
        _check(lib.ingot_context_create(engine._engine, ctypes.byref(context)))
        read = keep_on_device(engine, context, arrays, outputs)
        _check(lib.ingot_context_warm_up(context))
    batch = len(next(iter(arrays.values())))
    rates = {n: batch * runs_a_second(contexts[:n], seconds) for n in STREAMS}
    output = read()
    for context in contexts:
        lib.ingot_context_free(context)
    return rates, output


class Int8Rates(Row):
    """One calibrated engine, tuned for each batch size."""

    def __init__(self, task: Task) -> None:
        super().__init__(task, batch=1)
        self.codes = calibrated(self.network, self.path, self.path.with_suffix(".rates.ingot"))
        self.items = {name: x.numpy() for name, x in self.network.sample(8).items()}
        [self.floats], [on_cpu] = (
            Engine(path, batch=8, threads=2).run(self.items).values()
            for path in (self.path, self.codes)
        )
        self.report["errors"]["int8 on the CPU"] = relative_error(on_cpu, self.floats)
        self.compile_kernels(self.codes)

    def measure(self) -> Iterator[dict[str, Any]]:
        rates: dict[str, float] = {}
        errors = []
        for batch in self.task.batches:
            with self.noting_failure(f"batch {batch}"):
                engine = self.load(self.codes, batch=batch, tune=1)
                arrays = {name: repeated(x, batch) for name, x in self.items.items()}
                by_streams, output = rates_by_streams(engine, arrays, self.task.seconds / 2)
                rates |= {f"batch {batch}, {n} streams": rate for n, rate in by_streams.items()}
                errors.append(relative_error(output, repeated(self.floats, batch)))
                best = max(rates, key=rates.__getitem__)
                name = f"INT8 {self.task.model}, images a second"
                self.report["figures"] = [figure(name, rates[best], INT8_IMAGES_A_SECOND, best)]
                self.report["rates"], self.report["errors"]["int8"] = rates, float(np.max(errors))
                self.add_profile(f"batch {batch}", engine, 1e3 * batch / by_streams[1])
            yield self.report
