"""--drain-secs. tests/cluster has it behind HAProxy."""

import signal

import numpy as np
import pytest

from serving import PATIENCE, Server, infer, wait_until, write_adder


@pytest.fixture
def repository(tmp_path):
    return write_adder(tmp_path, "add").parent


def test_is_not_ready_but_serves_until_ctrl_c(repository):
    with Server("--model-repository", repository, "--drain-secs=3600") as server:
        assert server.request("GET", "/v2/health/ready").status == 200
        server.process.terminate()
        wait_until(lambda: server.request("GET", "/v2/health/ready").status == 400)
        server.process.terminate()
        for protocol in "http", "grpc":
            with server.client(protocol) as client:
                assert client.is_server_live()
                assert not client.is_server_ready()
                reply = infer(client, "add", {"x": np.zeros((1, 4), np.float32)})
                assert reply.as_numpy("y").tolist() == [[1] * 4]
        assert server.request("GET", "/v2").getheader("Connection") == "close"
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0


def test_stops_by_itself(repository):
    with Server("--model-repository", repository, "--drain-secs=1") as server:
        server.stop()
        assert server.log.index("draining:") < server.log.index("stopping:")
