"""Jobs of any size for the programs, and what each costs them."""

import contextlib
import http.client
import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import scaling_graphs as graphs
from libingot import BUILD_DIR

# A child's peak memory starts at its parent's, so a bare interpreter stands between them and us.
METER = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
print(pid, flush=True)
_, status, usage = os.wait4(pid, 0)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
"""
REQUEST = json.dumps(
    {"inputs": [{"name": "v0", "datatype": "FP32", "shape": [1, 16], "data": [0.5] * 16}]}
)


@dataclass
class Cost:
    seconds: float = 0
    peak_bytes: int = 0

    def add(self, seconds: float, peak_bytes: int) -> None:
        self.seconds += seconds
        self.peak_bytes = max(self.peak_bytes, peak_bytes)


Job = Callable[[Cost], None]
# Writes what a job of some size needs into a folder.
Preparation = Callable[[Path, int], Job]


@contextlib.contextmanager
def metered(cost: Cost, *arguments: object) -> Iterator[tuple[int, Path]]:
    """Starts `ingot ARGUMENTS`, and gives its process number and its log."""
    # Idle workers spin, which would count as work.
    command = [sys.executable, "-IS", "-c", METER, BUILD_DIR / "ingot", *arguments, "--threads=1"]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=log) as meter,
    ):
        assert meter.stdout
        yield int(meter.stdout.readline()), Path(log.name)
        status, seconds, peak_bytes = meter.stdout.readline().split()
        if int(status):
            sys.exit(f"ingot {arguments[0]} failed:\n{Path(log.name).read_text()}")
        cost.add(float(seconds), int(peak_bytes))


def run(cost: Cost, *arguments: object) -> None:
    with metered(cost, *arguments):
        pass


@contextlib.contextmanager
def serving(cost: Cost, repository: Path) -> Iterator[Callable[[], http.client.HTTPConnection]]:
    ports = [f"--{name}-port=0" for name in ("http", "grpc", "metrics")]
    with metered(cost, "serve", "--model-repository", repository, *ports) as (pid, log):
        try:
            while not (found := re.search(r"HTTP on \S+:(\d+)\D", log.read_text())):
                os.kill(pid, 0)
                time.sleep(0.02)
            yield lambda: http.client.HTTPConnection("127.0.0.1", int(found[1]), timeout=120)
        finally:
            os.kill(pid, signal.SIGTERM)


def expect_answer(connection: http.client.HTTPConnection) -> None:
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        sys.exit(f"the server answered {response.status}: {body.decode()}")


def write_repository(folder: Path, count: int) -> Path:
    model = graphs.layers(8).SerializeToString()
    for i in range(count):
        version = folder / "models" / f"m{i}" / "1"
        version.mkdir(parents=True)
        (version / "model.onnx").write_bytes(model)
    return folder / "models"


def saved(model: onnx.ModelProto, folder: Path) -> Path:
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def of_model(make: Callable[[int], onnx.ModelProto]) -> Preparation:
    def prepare(folder: Path, size: int) -> Job:
        model, engine = saved(make(size), folder), folder / "model.ingot"

        def job(cost: Cost) -> None:
            run(cost, "build", model, "-o", engine, "--no-tune", "--batch=1")
            run(cost, "bench", engine, "--runs=3", "--warmup=0")

        return job

    return prepare


def models(folder: Path, count: int) -> Job:
    repository = write_repository(folder, count)

    def job(cost: Cost) -> None:
        with serving(cost, repository) as connect, contextlib.closing(connect()) as connection:
            for i in range(count):
                connection.request("POST", f"/v2/models/m{i}/infer", REQUEST)
                expect_answer(connection)
            for method, path in ("POST", "/v2/repository/index"), ("GET", "/v2/models/stats"):
                connection.request(method, path)
                expect_answer(connection)

    return job


def connections(folder: Path, count: int) -> Job:
    repository = write_repository(folder, 1)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def job(cost: Cost) -> None:
        with serving(cost, repository) as connect, contextlib.ExitStack() as stack:
            clients = [stack.enter_context(contextlib.closing(connect())) for _ in range(count)]
            for _ in range(5):
                for client in clients:
                    client.request("POST", "/v2/models/m0/infer", REQUEST)
                for client in clients:
                    expect_answer(client)

    return job


def streams(folder: Path, count: int) -> Job:
    model, clip = saved(graphs.detector(), folder), folder / "clip.mp4"
    scene = ["-f", "lavfi", "-i", "testsrc=size=320x240:duration=1", "-pix_fmt", "yuv420p"]
    subprocess.run(["ffmpeg", "-v", "error", *scene, str(clip)], check=True)
    sources = [f"s{i}={clip}" for i in range(count)]
    return lambda cost: run(
        cost, "video", model, *sources, "--head=end2end", "--track", "--jsonl=-"
    )


def calibration(folder: Path, graph: onnx.ModelProto, side: int, count: int) -> Job:
    model, samples, random = saved(graph, folder), folder / "samples", np.random.default_rng(0)
    samples.mkdir()
    for i in range(count):
        np.save(samples / f"{i}.npy", random.random((1, 3, side, side), np.float32))
    engine = folder / "model.ingot"
    return lambda cost: run(cost, "build", model, "-o", engine, "--no-tune", "--calibrate", samples)


def calibration_samples(folder: Path, count: int) -> Job:
    return calibration(folder, graphs.convolutions(9, 32), 32, count)


def calibration_nodes(folder: Path, count: int) -> Job:
    return calibration(folder, graphs.convolutions(count), 8, 16)
