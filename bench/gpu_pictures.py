"""A detector from bytes in host memory to boxes, in Python and through the server."""

import gc
import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpu_load
import ingot
from gpu_report import figure
from gpu_row import Row
from gpu_streams import rates_by_streams
from gpu_targets import SHARE_FROM_BYTES, SHARE_THROUGH_SERVER, Task
from libingot import BUILD_DIR, Engine
from served.servers import launch

# These give the seeded network the spread of values that its BatchNorms were set for.
LEVELS = {"mean": 0.45, "std": 0.225}
# Seeded weights score thousands of rows over the usual threshold, where trained ones score tens.
CANDIDATES = 20
INSTANCES = 4


class Detection(Row):
    """A detector's engine file, tuned for the task's batch size."""

    def __init__(self, task: Task) -> None:
        super().__init__(task, batch=1)
        self.batch = task.batches[0]
        self.folder = self.path.parent / task.part
        self.file = self.folder / "models/detector/1/model.ingot"
        self.compile_kernels(self.path)

    def build(self) -> Engine:
        engine = self.load(self.path, batch=self.batch, tune=1)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        engine.save(self.file)
        return engine

    def photo_options(self, pictures: list[Any]) -> dict[str, Any]:
        """With the threshold that CANDIDATES rows of the median picture reach."""
        options: dict[str, Any] = {"threshold": 0, "iou": 1, "top": CANDIDATES, **LEVELS}
        with ingot.Detector(self.file, device=self.task.device, **options) as detector:
            scores = [found[-1].score for found in detector(pictures)]
        return LEVELS | {"threshold": statistics.median(scores)}


class Pictures(Detection):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        [(name, sample)] = self.network.sample(self.batch).items()
        self.arrays = {name: sample.numpy()}
        levels = 255 * (sample.numpy().transpose(0, 2, 3, 1) * LEVELS["std"] + LEVELS["mean"])
        self.pictures: NDArray[np.uint8] = levels.clip(0, 255).astype(np.uint8, order="C")

    def from_bytes(self, options: dict[str, Any], expected_rate: float) -> tuple[float, list[Any]]:
        """Pictures a second, and one batch's results."""
        gc.freeze()  # PyTorch's objects are no part of this, and would slow each collection.
        # Copies, so that the pictures do not stay in the processor's cache.
        distinct = [picture.copy() for _ in range(4) for picture in self.pictures]
        many = distinct * max(round(expected_rate * self.task.seconds / len(distinct)), 1)
        with ingot.Detector(self.file, device=self.task.device, **options) as detector:
            found = detector(many)[: self.batch]
            start = time.perf_counter()
            detector(many)
            return len(many) / (time.perf_counter() - start), found

    def configure(self, options: dict[str, Any]) -> None:
        parameters = {f"ingot.vision.{key}": value for key, value in options.items()}
        kind = "CPU" if self.task.device == "cpu" else "GPU"
        if kind == "GPU":
            parameters["ingot.device"] = self.task.device
        lines = [
            f"max_batch_size: {self.batch}",
            f"dynamic_batching {{ preferred_batch_size: {self.batch}",
            "  max_queue_delay_microseconds: 20000 }",
            f"instance_group {{ kind: KIND_{kind} count: {INSTANCES} }}",
        ]
        for key, value in parameters.items():
            lines.append(f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}')
        (self.folder / "models/detector/config.pbtxt").write_text("\n".join(lines))

    def through_server(self, options: dict[str, Any], wanted: list[Any]) -> float:
        self.configure(options)
        flags = [f"--model-repository={self.folder / 'models'}", "--allow-client-shm=true"]
        with launch([str(BUILD_DIR / "ingot"), "serve", *flags]) as server:
            port, path = server.http_port, "/v2/models/detector/infer"
            inputs = gpu_load.share_pictures(port, self.pictures)
            binary = {"parameters": {"binary_data_output": True}}
            requests = [gpu_load.post(path, {"inputs": [x], **binary}) for x in inputs]
            clients = (INSTANCES + 2) * self.batch
            rate = gpu_load.answers_a_second(port, requests, clients, self.task.seconds)
            self.report["server"] = server.get("/v2/models/detector/stats")
            fullest = max(range(self.batch), key=lambda i: len(wanted[i]))
            answer = gpu_load.ask(port, gpu_load.post(path, {"inputs": [inputs[fullest]]}))
        [scores] = [x["data"] for x in answer["outputs"] if x["name"] == "SCORES"]
        if not scores or abs(scores[0] - wanted[fullest][0].score) > 0.02:
            raise RuntimeError(f"the scores are {scores[:3]}, not {wanted[fullest][:3]}")
        return rate

    def measure(self) -> Iterator[dict[str, Any]]:
        rates, _ = rates_by_streams(self.build(), self.arrays, self.task.seconds / 2)
        streams = max(rates, key=rates.__getitem__)
        best, note = rates[streams], f"batch {self.batch}, {streams} streams"
        figures = [figure(f"{self.task.model} on the card, pictures a second", best, note=note)]
        self.report |= {"figures": figures, "rates": rates}
        yield self.report
        options = self.photo_options(list(self.pictures))
        rate, found = self.from_bytes(options, best)
        note = f"{rate:,.0f} a second, with {np.mean([*map(len, found)]):.0f} boxes each"
        figures.append(
            figure("From bytes to boxes, over that", rate / best, SHARE_FROM_BYTES, note)
        )
        yield self.report
        rate = self.through_server(options, found)
        note = f"{rate:,.0f} a second"
        figures.append(figure("Through the server", rate / best, SHARE_THROUGH_SERVER, note))
        yield self.report
