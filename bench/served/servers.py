"""Ingot's server and Triton, each on one CPU, and the repositories that they serve."""

import contextlib
import http.client
import itertools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from libingot import BUILD_DIR

UNBATCHED = "max_batch_size: 64"
BATCHED = "max_batch_size: 64 dynamic_batching {}"


@dataclass(frozen=True)
class Running:
    http_port: int
    grpc_port: int
    seconds_to_ready: float = 0

    def get(self, path: str) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.http_port)) as link:
            link.request("GET", path)
            reply = link.getresponse()
            if reply.status != 200:
                raise ConnectionError(f"{path} gave {reply.status}")
            return json.loads(reply.read() or "null")

    def successes(self, model: str) -> int:
        [stats] = self.get(f"/v2/models/{model}/stats")["model_stats"]
        return int(stats["inference_stats"]["success"]["count"])


def pinned(cpu: int, *command: object) -> list[str]:
    return ["taskset", "--cpu-list", str(cpu), *map(str, command)]


@contextlib.contextmanager
def launch(command: list[str], env: dict[str, str] | None = None) -> Iterator[Running]:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = a.getsockname()[1], b.getsockname()[1]
    flags = [f"--http-port={ports[0]}", f"--grpc-port={ports[1]}", "--allow-metrics=false"]
    flags += ["--http-address=127.0.0.1", "--grpc-address=127.0.0.1"]
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen([*command, *flags], stdout=log, stderr=log, env=env)
        try:
            while True:
                with contextlib.suppress(ConnectionError):
                    Running(*ports).get("/v2/health/ready")
                    break
                if process.poll() is not None or time.perf_counter() > start + 120:
                    log.seek(0)
                    raise SystemExit(f"{' '.join(command)} did not start:\n{log.read()}")
                time.sleep(0.001)
            yield Running(*ports, time.perf_counter() - start)
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(40)
            process.kill()


def ingot(repository: Path, cpu: int) -> contextlib.AbstractContextManager[Running]:
    return launch(pinned(cpu, BUILD_DIR / "ingot", "serve", f"--model-repository={repository}"))


def triton(repository: Path, cpu: int, venv: Path) -> contextlib.AbstractContextManager[Running]:
    """Serves a copy of Ingot's repository, with a model.py beside each model."""
    [packages] = venv.resolve().glob("lib/python3*/site-packages")
    home = packages / "pytriton/tritonserver"
    stub = home / "python_backend_stubs" / packages.parent.name.removeprefix("python")
    copy = Path(tempfile.mkdtemp(dir=repository.parent)) / "triton"
    for folder in shutil.copytree(repository, copy).iterdir():
        shutil.copy(Path(__file__).with_name("triton_model.py"), folder / "1/model.py")
        with (folder / "config.pbtxt").open("a") as config:
            config.write('\nbackend: "python"')
    backend = copy.with_name("backends") / "python"
    backend.mkdir(parents=True)
    for file in [*(home / "backends/python").iterdir(), stub / "triton_python_backend_stub"]:
        (backend / file.name).symlink_to(file)
    flags = [f"--model-repository={copy}", f"--backend-directory={backend.parent}"]
    # The back end's Python takes its environment from the first python3 on the path.
    path = f"{venv.resolve() / 'bin'}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "ORT_DISABLE_TELEMETRY": "1"}
    return launch(pinned(cpu, home / "bin/tritonserver", *flags, "--http-thread-count=1"), env)


def one_node(width: int) -> onnx.ModelProto:
    return make_model([helper.make_node("Relu", ["x"], ["y"])], width, {})


def mlp(width: int, hidden: int) -> onnx.ModelProto:
    sizes = [width, hidden, hidden, hidden, width]
    random = np.random.default_rng(0)
    nodes, weights, last = [], {}, "x"
    for i, shape in enumerate(itertools.pairwise(sizes)):
        weights[f"w{i}"] = random.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        nodes.append(helper.make_node("MatMul", [last, f"w{i}"], [f"product{i}"]))
        last = "y" if i == len(sizes) - 2 else f"layer{i}"
        nodes.append(helper.make_node("Relu", [f"product{i}"], [last]))
    return make_model(nodes, width, weights)


def make_model(nodes: list[onnx.NodeProto], width: int, weights: dict[str, Any]) -> onnx.ModelProto:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", width]) for name in "xy")
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "served", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def write_both_ways(repository: Path, model: onnx.ModelProto, width: int) -> None:
    """As the models `unbatched` and `batched`, with one instance each."""
    for name, scheduling in {"unbatched": UNBATCHED, "batched": BATCHED}.items():
        (repository / name / "1").mkdir(parents=True)
        onnx.save(model, repository / name / "1/model.onnx")
        (repository / name / "config.pbtxt").write_text(
            f"{scheduling} instance_group {{ count: 1 kind: KIND_CPU }}\n"
            f'input {{ name: "x" data_type: TYPE_FP32 dims: {width} }}\n'
            f'output {{ name: "y" data_type: TYPE_FP32 dims: {width} }}'
        )
