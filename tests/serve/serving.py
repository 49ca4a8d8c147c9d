"""What the server's tests share: the running program, and repositories of small models."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from onnx import helper

from cli_support import save_model, value
from libingot import BUILD_DIR

# A GPU host may lack it, so the tests that run there use plain HTTP.
with contextlib.suppress(ModuleNotFoundError):
    import tritonclient.grpc
    import tritonclient.http
    from tritonclient.utils import np_to_triton_dtype

PATIENCE = 60


def wait_until(condition, what="the condition"):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def server_environment(more=None):
    # Python needs the sanitizer preloaded and its leak check off; the program needs neither.
    unwanted = ("LD_PRELOAD", "ASAN_OPTIONS", "INGOT_API_KEY")
    return {k: v for k, v in os.environ.items() if k not in unwanted} | (more or {})


def self_signed(folder, names="DNS:localhost,IP:127.0.0.1"):
    """The paths of a certificate that signs itself, and of its key."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key"
    command += f" -out cert -subj /CN=test -addext subjectAltName={names}"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return str(folder / "cert"), str(folder / "key")


class Server:
    """`ingot serve ARGUMENTS` on free ports. Leaving a `with` block stops it, and checks that it
    exits with 0. `tls` is an ssl.SSLContext for request()."""

    def __init__(self, *arguments, env=None, tls=None):
        self.tls = tls
        descriptor, path = tempfile.mkstemp(suffix=".log")
        self.log_path = Path(path)
        ports = [f"--{name}-port=0" for name in ("http", "grpc", "metrics")]
        program = os.environ.get("INGOT_SERVE_PROGRAM")
        start = [program] if program else [BUILD_DIR / "ingot", "serve"]
        self.process = subprocess.Popen(
            [*start, *ports, *map(str, arguments)],
            stdout=descriptor,
            stderr=descriptor,
            env=server_environment(env),
        )
        os.close(descriptor)
        try:
            self.http_port, self.grpc_port, self.metrics_port = (
                self._port(title) for title in ("HTTP", "gRPC", "Metrics")
            )
            self.http_url, self.grpc_url = (
                f"127.0.0.1:{p}" for p in (self.http_port, self.grpc_port)
            )
            # The ports are bound at once, but answer only when the models have loaded.
            self.request("GET", "/v2/health/live")
        except (OSError, AssertionError) as error:
            self.process.kill()
            self.process.wait()
            log = self.log
            self.log_path.unlink()
            raise AssertionError(f"the server did not start:\n{log}") from error

    def _port(self, title):
        def find():
            assert self.process.poll() is None
            return re.search(rf"{title} on \S+:(\d+)\D", self.log)

        return int(wait_until(find, f"the {title} port")[1])

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def connect(self, port=None):
        port = port or self.http_port
        if self.tls:
            return http.client.HTTPSConnection(
                "localhost", port, timeout=PATIENCE, context=self.tls
            )
        return http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)

    def request(self, method, path, body=None, headers=None, port=None):
        """Gives the response, with its bytes in `body`. A dictionary is sent as JSON."""
        connection = self.connect(port)
        try:
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

    def json(self, path, body=None, status=200, headers=None):
        """GETs, or with a body POSTs, and checks the status."""
        response = self.request("GET" if body is None else "POST", path, body, headers)
        assert response.status == status, f"{response.status}: {response.body}"
        return json.loads(response.body) if response.body else None

    def metrics(self):
        return self.request("GET", "/metrics", port=self.metrics_port).body.decode()

    def client(self, protocol, **options):
        """tritonclient's, for "http" or "grpc"."""
        url = self.http_url if protocol == "http" else self.grpc_url
        return getattr(tritonclient, protocol).InferenceServerClient(url, **options)

    def resident_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmRSS:\s*(\d+)", status)[1])

    def stop(self, status=0):
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        assert self.process.returncode == status, f"status {self.process.returncode}\n{self.log}"

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        try:
            self.stop()
        finally:
            self.log_path.unlink()


def make_inputs(protocol, arrays):
    """tritonclient's inputs for a dictionary of arrays."""
    inputs = []
    for name, array in arrays.items():
        kind = np_to_triton_dtype(array.dtype)
        inputs.append(getattr(tritonclient, protocol).InferInput(name, list(array.shape), kind))
        inputs[-1].set_data_from_numpy(array)
    return inputs


def infer(client, model, arrays, **options):
    protocol = "grpc" if isinstance(client, tritonclient.grpc.InferenceServerClient) else "http"
    return client.infer(model, make_inputs(protocol, arrays), **options)


def write_model(repository, name, nodes, inputs, outputs, weights=None, config=None, version=1):
    """Writes NAME/VERSION/model.onnx and, if given, NAME/config.pbtxt. Gives the model's folder."""
    folder = Path(repository) / name
    (folder / str(version)).mkdir(parents=True, exist_ok=True)
    save_model(folder / str(version) / "model.onnx", nodes, inputs, outputs, weights)
    if config is not None:
        (folder / "config.pbtxt").write_text(config)
    return folder


def write_echo(repository, name, dtype=np.float32, shape=("n", "m"), **options):
    """y = x"""
    node = helper.make_node("Identity", ["x"], ["y"])
    ends = [value("x", shape, dtype)], [value("y", shape, dtype)]
    return write_model(repository, name, [node], *ends, **options)


def write_adder(repository, name, amount=1, shape=("n", 4), **options):
    """y = x + amount"""
    node = helper.make_node("Add", ["x", "amount"], ["y"])
    weights = {"amount": np.float32(amount).reshape(())}
    ends = [value("x", shape)], [value("y", shape)]
    return write_model(repository, name, [node], *ends, weights, **options)


def waiting_config(microseconds, more=""):
    """A configuration under which requests wait so long for a batch of 64."""
    return (
        "max_batch_size: 64 "
        f"dynamic_batching {{ max_queue_delay_microseconds: {microseconds} {more} }}"
    )
