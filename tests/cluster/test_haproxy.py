"""deploy/haproxy.cfg in a real HAProxy, with Triton's clients."""

import os
import socket
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from ray_cluster import free_port

from serving import Server, infer, wait_until, write_adder

pytestmark = pytest.mark.cluster
CONFIG = Path(__file__).resolve().parents[2] / "deploy/haproxy.cfg"
PROTOCOLS = "http", "grpc"


@contextmanager
def haproxy(ports, log):
    addresses = {f"INGOT_{name.upper()}": f"127.0.0.1:{port}" for name, port in ports.items()}
    with log.open("w") as file:
        command = ["haproxy", "-db", "-f", CONFIG]
        process = subprocess.Popen(command, stderr=file, env=os.environ | addresses)
    try:
        yield
    finally:
        process.kill()
        process.wait()


class Load:
    """Clients that keep their connections and never retry. Each server adds a number of its own."""

    def __init__(self, ports):
        self.answers, self.failures, self.is_over = Counter(), [], False
        self.lock = threading.Lock()
        self.threads = [
            threading.Thread(target=self.call, args=(protocol, ports[f"{protocol}_front"], seed))
            for protocol in PROTOCOLS
            for seed in range(4)
        ]

    def call(self, protocol, port, seed):
        options = {"channel_args": [("grpc.enable_retries", 0)]} if protocol == "grpc" else {}
        make = getattr(tritonclient, protocol).InferenceServerClient
        # Some requests are too large for HAProxy's buffer, so that it could not send them again.
        x = np.arange(20**seed * 4, dtype=np.float32)[None]
        with make(f"127.0.0.1:{port}", **options) as client:
            while not self.is_over:
                try:
                    (amount,) = np.unique(infer(client, "add", {"x": x}).as_numpy("y") - x)
                except Exception as error:
                    self.failures.append(f"{protocol}: {error!r} {error}")
                else:
                    with self.lock:
                        self.answers[protocol, int(amount)] += 1

    def wait_for(self, amount):
        wait_until(
            lambda: all(self.answers[protocol, amount] >= 100 for protocol in PROTOCOLS),
            f"answers of server {amount}",
        )

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *failure):
        self.is_over = True
        for thread in self.threads:
            thread.join()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_rolling_restart_fails_no_request(tmp_path):
    ports = {f"{p}_{place}": free_port() for p in PROTOCOLS for place in ("front", 1, 2)}
    with ExitStack() as stack:

        def start(place, amount):
            write_adder(tmp_path / str(amount), "add", amount, shape=("n", "m"))
            flags = [f"--{p}-port={ports[f'{p}_{place}']}" for p in PROTOCOLS]
            flags.append("--drain-secs=3")
            return stack.enter_context(Server("--model-repository", tmp_path / str(amount), *flags))

        servers = {place: start(place, place) for place in (1, 2)}
        stack.enter_context(haproxy(ports, tmp_path / "haproxy.log"))
        wait_until(lambda: all(is_listening(ports[f"{p}_front"]) for p in PROTOCOLS), "HAProxy")
        with Load(ports) as load:
            load.wait_for(1)
            load.wait_for(2)
            for place, amount in (1, 3), (2, 4):
                servers[place].stop()
                servers[place] = start(place, amount)
                load.wait_for(amount)
        for server in servers.values():
            server.process.terminate()

    print(f"{sum(load.answers.values())} requests")
    assert Counter(load.failures) == {}
    assert (tmp_path / "haproxy.log").read_text().count("grpc_servers/two is UP")
