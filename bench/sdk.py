"""What the Python package costs: a call, threads, and memory over time. Run `make bench-sdk`."""

import gc
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ingot

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

import ingot.onnxruntime

ROUNDS = 21
Call = Callable[[], object]


def model_of(
    nodes: list[onnx.NodeProto], shape: list[int], weights: list[onnx.TensorProto]
) -> bytes:
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name in "xy")
    graph = helper.make_graph(nodes, "bench", [x], [y], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def one_node() -> bytes:
    return model_of([helper.make_node("Relu", ["x"], ["y"])], [1, 16], [])


def convolutions(channels: int, side: int, layers: int) -> bytes:
    random, names = np.random.default_rng(0), ["x", *(f"t{i}" for i in range(layers - 1)), "y"]
    filters = random.normal(0, (9 * channels) ** -0.5, (layers, channels, channels, 3, 3))
    weights = [
        numpy_helper.from_array(w.astype(np.float32), f"w{i}") for i, w in enumerate(filters)
    ]
    nodes = [
        helper.make_node("Conv", [names[i], f"w{i}"], [names[i + 1]], pads=[1] * 4)
        for i in range(layers)
    ]
    return model_of(nodes, [1, channels, side, side], weights)


def seconds_for(call: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return time.perf_counter() - start


def interleaved(trials: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Each trial's result in each round, after one round of warming up."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(ROUNDS + 1)]
    return {name: [results[name] for results in rounds[1:]] for name in trials}


def median_ratio(these: list[float], those: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(these, those, strict=True))


def report_call_cost() -> None:
    model, count, x = one_node(), 10_000, np.ones((1, 16), np.float32)
    feeds, options = {"x": x}, onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peer = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    engine, session = ingot.load(model), ingot.onnxruntime.InferenceSession(model)
    calls: dict[str, Call] = {
        "ONNX Runtime's session.run": lambda: peer.run(["y"], feeds),
        "engine.run(dict)": lambda: engine.run(feeds),
        "engine(x)": lambda: engine(x),
        "ingot.onnxruntime's session.run": lambda: session.run(["y"], feeds),
    }
    times = interleaved({name: partial(seconds_for, call, count) for name, call in calls.items()})
    print("| A call on one Relu of 16 floats | Microseconds | Over ONNX Runtime's |\n|---|--:|--:|")
    for name, seconds in times.items():
        ratio = median_ratio(seconds, next(iter(times.values())))
        print(f"| {name} | {statistics.median(seconds) / count * 1e6:.2f} | {ratio:.2f}x |")


def report_scaling() -> None:
    engine, count = ingot.load(convolutions(64, 56, 4), threads=1), 40
    x = np.random.default_rng(0).random((1, 64, 56, 56), np.float32)
    with ThreadPoolExecutor(2) as pool:

        def throughput(threads: int) -> float:
            start = time.perf_counter()
            list(pool.map(seconds_for, [lambda: engine(x)] * threads, [count] * threads))
            return threads * count / (time.perf_counter() - start)

        rates = interleaved({"one": lambda: throughput(1), "two": lambda: throughput(2)})
    gain = median_ratio(rates["two"], rates["one"])
    print(
        f"Two Python threads on a one-thread engine: {gain:.2f}x "
        f"the throughput of one ({1e3 / statistics.median(rates['one']):.1f} ms a run)"
    )


def resident_kib() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def report_growth(what: str, call: Call, count: int) -> None:
    seconds_for(call, count // 10)
    before = resident_kib()
    seconds_for(call, count)
    print(
        f"Resident memory over {count:,} {what}: {resident_kib() - before:+,} KiB, from {before:,}"
    )


def report_memory() -> None:
    model, x = convolutions(32, 8, 2), np.ones((1, 32, 8, 8), np.float32)
    engine = ingot.load(model)
    report_growth("runs", lambda: engine.run({"x": x}), 100_000)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "model.onnx").write_bytes(model)

        def load_run_close() -> None:
            with ingot.load(path) as loaded:
                loaded(x)

        report_growth("rounds of load, run and close", load_run_close, 1_000)


if __name__ == "__main__":
    report_call_cost()
    print()
    report_scaling()
    report_memory()
