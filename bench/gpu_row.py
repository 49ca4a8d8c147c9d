"""One row of the GPU benchmark: a model at a batch size, in a process of its own."""

import fcntl
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import gpu_rivals as rivals
from export import exporter_options
from files import atomic_path
from gpu_profile import profiled
from gpu_rivals import Contender
from gpu_targets import PYTORCH, Task
from libingot import BUILD_DIR, Engine, IngotError
from networks import zoo

FOLDER = BUILD_DIR / "gpu-models"
ROUNDS, RUNS_EACH = 5, 10
CALIBRATION_ITEMS = 16
# The card spins for 0.2 ms before a run, so that the time to queue it is not counted.
HEAD_START_CYCLES = 400_000


@contextmanager
def alone(name: str) -> Iterator[None]:
    """Among the processes that give this name."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def export_for(network: zoo.Network, inputs: dict[str, Tensor], path: Path) -> Path:
    """Uses PyTorch's older exporter where the default one lacks its package."""
    exporter = "dynamo" if rivals.is_installed("onnxscript") else "legacy"
    with alone(path.name):
        if path.exists():
            return path
        with atomic_path(path) as scratch, torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                network.module,
                tuple(inputs.values()),
                str(scratch),
                input_names=list(inputs),
                output_names=[network.output],
                verbose=False,
                **exporter_options(network, list(inputs), exporter, False),
            )
    return path


def calibrated(network: zoo.Network, model: Path, path: Path, batch: int = 1) -> Path:
    """The INT8 engine that `ingot build` makes of the model, on the CPU, from seeded samples."""
    with tempfile.TemporaryDirectory() as folder:
        for i in range(-(-CALIBRATION_ITEMS // batch)):
            arrays: dict[str, Any] = {name: x.numpy() for name, x in network.sample(batch).items()}
            np.savez(f"{folder}/{i}.npz", **arrays)
        command = [str(BUILD_DIR / "ingot"), "build", str(model), "-o", str(path), "--no-tune"]
        command += ["--precision=int8", "--calibrate", folder, "--threads=2"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr[-400:])
    return path


def relative_error(got: NDArray[Any], exact: NDArray[Any]) -> float:
    return float(np.linalg.norm(got.astype(np.float64) - exact) / np.linalg.norm(exact))


def exact_output(network: zoo.Network, inputs: dict[str, Tensor], device: str) -> Tensor:
    """In float32, with no TF32."""
    torch.backends.cudnn.allow_tf32 = False
    module = rivals.for_inference(network.module, device, torch.float32)
    with torch.no_grad():
        exact: Tensor = module(*rivals.torch_inputs(inputs, device, torch.float32)).contiguous()
    torch.backends.cudnn.allow_tf32 = True
    return exact


class Row:
    """Making it compiles and exports, which other rows may do meanwhile. measure() runs alone."""

    def __init__(self, task: Task, batch: int | None = None) -> None:
        torch.set_grad_enabled(False)
        torch.set_num_threads(2)
        self.task, batch = task, batch or task.batches[0]
        has_card = task.device.startswith("cuda") and torch.cuda.is_available()
        self.torch_device = task.device if has_card else "cpu"
        self.contenders: dict[str, Contender] = {}
        self.engines: dict[str, Engine] = {}
        self.report: dict[str, Any] = {"ms": {}, "errors": {}, "failures": {}}
        self.network = zoo.build(task.model, False)
        self.inputs = self.network.sample(batch)
        self.path = export_for(self.network, self.inputs, FOLDER / f"{task.model}.{batch}.onnx")
        if has_card:
            torch.cuda.set_device(task.device)
            torch.cuda.set_stream(torch.cuda.Stream())
        self.exact = exact_output(self.network, self.inputs, self.torch_device)
        self.models = {"ingot": self.path} if "ingot" in task.contenders else {}
        if set(PYTORCH) & set(task.contenders):
            self.prepare_pytorch()
        if "int8" in task.contenders:
            with self.noting_failure("int8"):
                self.prepare_int8(batch)
        for path in self.models.values():
            self.compile_kernels(path)

    def prepare_pytorch(self) -> None:
        device = self.torch_device
        if device != self.task.device != "cpu":
            self.report["failures"]["pytorch"] = (
                f"it cannot use {self.task.device}, so ran on the CPU"
            )
        dtype = torch.float32 if device == "cpu" else torch.float16
        module = rivals.for_inference(self.network.module, device, dtype)
        given = rivals.torch_inputs(self.inputs, device, dtype)
        torch.backends.cudnn.benchmark = True
        self.report["pytorch"] = str(torch.__version__)
        with alone("card"):  # The first run times cuDNN's algorithms.
            self.add("eager", lambda: rivals.eager(lambda: module(*given)))
        self.add("graphed", lambda: rivals.graphed(lambda: module(*given)))
        self.add("compiled", lambda: rivals.graphed(rivals.compiled(module, given)))

    def prepare_int8(self, batch: int) -> None:
        path = self.path.with_suffix(".int8.ingot")
        self.models["int8"] = calibrated(self.network, self.path, path, batch)
        arrays = {name: x.numpy() for name, x in self.inputs.items()}
        [on_cpu] = Engine(path, threads=2).run(arrays).values()
        error = relative_error(on_cpu, rivals.as_array(self.exact))
        self.report["errors"]["int8 on the CPU"] = error

    def load(self, path: Path, **options: Any) -> Engine:
        if path.suffix == ".onnx":
            options["precision"] = self.task.precision
        return Engine(path, device=self.task.device, fallback=0, **options)

    def compile_kernels(self, path: Path) -> None:
        """Fills the cache beside the other rows. A failure will come again when it counts."""
        with suppress(IngotError):
            self.load(path)

    @contextmanager
    def noting_failure(self, name: str) -> Iterator[None]:
        """One contender's failure must not cost the others' figures."""
        try:
            yield
        except Exception as error:
            words = f"{type(error).__name__}: {error}".split()
            self.report["failures"][name] = " ".join(words)[:400]

    def add(self, name: str, make: Callable[[], Contender]) -> None:
        if name in self.task.contenders:
            with self.noting_failure(name):
                self.contenders[name] = make()

    def tuned(self, name: str) -> Contender:
        start = time.perf_counter()
        engine = self.engines[name] = self.load(self.models[name], tune=1)
        self.report[name] = engine.describe() | {"build_seconds": time.perf_counter() - start}
        return rivals.ingot(engine, self.inputs, self.torch_device)

    def add_profile(self, name: str, engine: Engine, ms: float) -> None:
        with self.noting_failure(f"the profile of {name}"):
            self.report.setdefault(name, {}).update(profiled(engine, ms, self.torch_device))

    def milliseconds(self, contender: Contender) -> float:
        if self.torch_device == "cpu":
            began = time.perf_counter()
            contender.start()
            contender.finish()
            return 1e3 * (time.perf_counter() - began)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(HEAD_START_CYCLES)
        start.record()
        contender.start()
        end.record()
        contender.finish()
        end.synchronize()
        return float(start.elapsed_time(end))

    def take_turns(self, contenders: dict[str, Contender]) -> None:
        times: dict[str, list[float]] = {name: [] for name in contenders}
        # Without a card the script is only being tried.
        rounds, runs = (1, 1) if self.torch_device == "cpu" else (ROUNDS, RUNS_EACH)
        for round_number in range(rounds + 1):
            for name, contender in contenders.items():
                taken = [self.milliseconds(contender) for _ in range(runs)]
                times[name] += taken if round_number else []
        for name, contender in contenders.items():
            self.report["ms"][name] = statistics.median(times[name])
            error = relative_error(contender.output(), rivals.as_array(self.exact))
            self.report["errors"][name] = error

    def measure(self) -> Iterator[dict[str, Any]]:
        for name in self.models:
            self.add(name, partial(self.tuned, name))
            yield self.report
        if rivals.is_installed("tensorrt"):
            self.add("tensorrt", lambda: rivals.tensorrt(self.path, self.inputs, self.exact))
            yield self.report
        if rivals.has_onnxruntime_cuda():
            self.add(
                "onnxruntime", lambda: rivals.onnxruntime_cuda(self.path, self.inputs, self.exact)
            )
        self.take_turns(self.contenders)
        yield self.report
        for name in self.engines.keys() & self.contenders.keys():
            self.add_profile(name, self.engines[name], self.report["ms"][name])
        yield self.report
