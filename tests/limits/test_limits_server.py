"""The server's limits on requests, at their defaults. tests/serve tries those that flags lower."""

import contextlib
import io
import json
import re
import resource
import socket
import struct
import uuid
import zlib
from pathlib import Path

import grpc
import numpy as np
import pytest
from PIL import Image
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from cli_support import classifier_model
from limits_page import capped_server, numbers, stated
from python_support import GATED, write_script
from raw_clients import (
    PREFACE,
    awaits_reset,
    dial,
    frame,
    pings,
    read_all,
    read_reply,
    unfinished_rpc,
)
from scheduling_support import Caller, batches_of, parameter, tensor, write_config
from serving import PATIENCE, infer, wait_until, write_adder

INPUT = {"name": "x", "shape": [1, 4], "datatype": "FP32", "data": [0] * 4}
BODY = json.dumps({"inputs": [INPUT]}).encode()
INFER = "/v2/models/add/infer"
FAN = """
async def execute(self, requests):
    x = pb_utils.Tensor("x", np.zeros((1, 4), np.float32))
    call = pb_utils.InferenceRequest(model_name="fanned", requested_output_names=["y"], inputs=[x])
    await asyncio.gather(*[call.async_exec() for _ in range(COUNT)])
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    write_adder(folder, "add")
    write_adder(folder, "ordered", config="max_batch_size: 1 sequence_batching {}")
    # These run nothing until a batch can take no more.
    write_adder(folder, "stuck", config=batches_of(10_000))
    deep = parameter("ingot.max-queue-size", "10000")
    write_adder(folder, "deep", config=batches_of(10_000) + deep)
    classifier_model(folder).rename(write_adder(folder, "photos") / "1/model.onnx")
    ends = tensor("input", "PHOTO", [1], "STRING") + tensor("input", "BOXES", [-1, 4])
    write_config(
        folder, "crop", 'backend: "ingot_crop" ' + ends + tensor("output", "y", [-1, 3, 64, 64])
    )
    with capped_server(folder, "--allow-client-shm=true", "--log-verbose=1") as running:
        yield running


def refusal(server, path, body, **options):
    return server.json(path, body, status=400, **options)["error"]


def test_bodies(server):
    most, gzipped = stated("An HTTP body, also decompressed"), {"Content-Encoding": "gzip"}
    server.json(INFER, BODY.ljust(most))
    claim = {"Content-Length": str(most + 1)}
    assert f"{most} bytes" in refusal(server, INFER, b"", headers=claim)
    # Four gigabytes, as members of one megabyte.
    blanks = zlib.compress(b" " * (1 << 20), wbits=31)
    assert f"{most} bytes" in refusal(server, INFER, blanks * 4096, headers=gzipped)


def test_a_shape_without_its_data(server):
    huge = {"name": "x", "shape": [6 * 10**9, 4], "datatype": "FP32"}
    assert "'x'" in refusal(server, INFER, {"inputs": [huge | {"data": [0]}]})
    binary = huge | {"parameters": {"binary_data_size": 96 * 10**9}}
    assert "'x'" in refusal(server, INFER, {"inputs": [binary]})


def test_headers(server):
    def answer(size):
        with socket.create_connection(("127.0.0.1", server.http_port), PATIENCE) as link:
            start = b"GET /v2 HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nX: "
            link.sendall(start.ljust(size - 4, b"x") + b"\r\n\r\n")
            with link.makefile("rb") as file:
                return file.read().decode()

    most = stated("Headers")
    assert answer(most).startswith("HTTP/1.1 200")
    assert f"exceed {most} bytes" in answer(most + 1)


def test_nesting(server):
    def nested(depth):
        return BODY[:-1] + b', "more": ' + b"[" * depth + b"]" * depth + b"}"

    most = stated("JSON's nesting")
    server.json(INFER, nested(most))
    assert f"more than {most} deep" in refusal(server, INFER, nested(most + 2))


def test_values_in_a_control_call(server):
    most = stated("Values in a control call")
    server.json("/v2/repository/index", {"more": [0] * (most - 2)})
    assert f"over {most} values" in refusal(server, "/v2/repository/index", {"more": [0] * most})


def test_tensors_in_a_request(server):
    most = stated("Inputs, and outputs, in a request")
    assert f"at most {most}" not in refusal(server, INFER, {"inputs": [INPUT] * most})
    assert f"at most {most}" in refusal(server, INFER, {"inputs": [INPUT] * (most + 1)})


def test_sequence_id(server):
    def request(size):
        flags = {"sequence_id": "s" * size, "sequence_start": True, "sequence_end": True}
        return "/v2/models/ordered/infer", {"inputs": [INPUT], "parameters": flags}

    most = stated("A sequence's ID")
    server.json(*request(most))
    assert f"up to {most} bytes" in refusal(server, *request(most + 1))


def test_sizes_that_a_grpc_message_claims(server):
    def complaint(size):
        before = len(server.log)
        awaits_reset(dial(server.grpc_port, unfinished_rpc(size)))
        return server.log[before:]

    most = stated("A gRPC message, also decompressed")
    room = stated("Bodies, decoded inputs and unsent replies of all clients")
    assert f"size of {most} bytes" in complaint(most + 1)
    for size in most, room + 1:
        assert f"holds at most {room} bytes" in complaint(size)


def test_connections(tmp_path):
    most = stated("Connections to each port")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < most + 500:
        pytest.skip("the hard limit on open files is too low")
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        server = stack.enter_context(capped_server(tmp_path))

        def status():
            link = dial(server.http_port, "GET /v2 HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return read_reply(stack.enter_context(link))

        assert {status()[0] for _ in range(most)} == {200}
        code, message = status()
        assert code == 503 and f"already has {most} connections" in message


@contextlib.contextmanager
def streams(server, model, *counts):
    """Sends so many requests on each gRPC stream, and cancels them at the end."""
    x = {"name": "x", "datatype": "FP32", "shape": [1, 4], "contents": {"fp32_contents": [0] * 4}}
    request = service_pb2.ModelInferRequest(model_name=model, inputs=[x])
    with grpc.insecure_channel(server.grpc_url) as channel:
        start = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer
        calls = [start(iter([request] * count), timeout=PATIENCE) for count in counts]
        yield
        for call in calls:
            call.cancel()
    wait_until(lambda: waiting(server, model) == 0)


def waiting(server, model):
    return Caller(server, "").waiting(model)


def test_rpcs_and_a_streams_requests(server):
    rpcs, requests = numbers("RPCs on a connection; unanswered requests on a stream")
    with dial(server.grpc_port, PREFACE + frame(4, 0, 0)) as link:
        max_concurrent_streams = struct.pack(">HI", 3, rpcs)
        assert max_concurrent_streams in pings(link, bytes(8))
    with streams(server, "stuck", requests + 50):
        wait_until(lambda: waiting(server, "stuck") >= requests)
        assert {waiting(server, "stuck") for _ in range(20)} == {requests}


def test_requests_in_a_batch(server):
    most = stated("Requests in a batch")
    with streams(server, "deep", *[most // 8] * 8, 5):
        runs = wait_until(lambda: Caller(server, "").runs("deep"))
        assert runs == {most: 1}
        wait_until(lambda: waiting(server, "deep") == 5)


def test_requests_that_wait(tmp_path):
    most, _ = numbers("Requests that wait at a priority level; a queue's bytes")
    write_script(tmp_path, "busy", GATED, tensor("input", "x", [1, 4]) + tensor("output", "y", [1]))
    gate, x = tmp_path / "gate", {"x": np.zeros((1, 4), np.float32)}
    with capped_server(tmp_path) as server:
        first = Caller(server, tmp_path).start("busy", x, parameters={"gate": str(gate)})
        wait_until(gate.with_suffix(".held").exists)
        with streams(server, "busy", *[most // 8] * 8):
            wait_until(lambda: waiting(server, "busy") == most)
            said = server.json("/v2/models/busy/infer", BODY, status=503)["error"]
        gate.touch()
        first.result()
    assert f"{most} requests" in said


def test_a_scripts_calls(tmp_path):
    most = stated("A Python model's `async_exec` calls under way")
    write_script(tmp_path, "fan", FAN.replace("COUNT", str(most + 10)))
    write_adder(tmp_path, "fanned", config=batches_of(10_000))
    with capped_server(tmp_path, memory=None) as server:
        Caller(server, tmp_path).start("fan", {"x": np.ones(1, np.float32)})
        wait_until(lambda: waiting(server, "fanned") >= most)
        assert {waiting(server, "fanned") for _ in range(20)} == {most}


def photo(width, height, is_whole=True):
    file = io.BytesIO()
    Image.new("1", (width, height)).save(file, "PNG", compress_level=1)
    return {"PHOTO": np.array([file.getvalue()[: None if is_whole else 100]], object)}


def test_photos_and_crops(server):
    def complaint(model, arrays):
        with server.client("grpc") as client, pytest.raises(InferenceServerException) as raised:
            infer(client, model, arrays)
        return str(raised.value)

    most = stated("Pixels of a photo in a request")
    assert "cut short" in complaint("photos", photo(most // 1000, 1000, is_whole=False))
    said = complaint("photos", photo(most // 1000 + 1, 1000, is_whole=False))
    assert f"limit is {most // 10**6} million pixels" in said

    crops = numbers("Crops of a request; an input of a warm-up")[0] // (3 * 64 * 64 * 4)
    said = complaint("crop", photo(8, 8) | {"BOXES": np.zeros((crops + 1, 4), np.float32)})
    assert f"send up to {crops}," in said


def test_shared_memory_regions(server):
    most, longest = numbers("Shared memory regions; the name of one")
    memory = Path(f"/dev/shm/ingot_test_{uuid.uuid4().hex}")
    body = json.dumps({"key": f"/{memory.name}", "offset": 0, "byte_size": 16})

    def register(*names):
        """All in one go, since a round trip for each would be slow."""
        route = "POST /v2/systemsharedmemory/region/{}/register HTTP/1.1\r\nHost: localhost\r\n"
        rest = f"Content-Length: {len(body)}\r\n\r\n{body}"
        link = dial(server.http_port, "".join(route.format(name) + rest for name in names))
        link.shutdown(socket.SHUT_WR)
        return read_all(link).decode()

    memory.write_bytes(bytes(16))
    try:
        assert re.match(f"(?s)HTTP/1.1 400.* to {longest} bytes", register("n" * (longest + 1)))
        names = ["n" * longest, *range(most - 1)]
        for first in range(0, most, 256):
            assert register(*names[first : first + 256]).count("HTTP/1.1 200") == 256
        assert re.match(f"(?s)HTTP/1.1 503.*{most} regions", register("more"))
    finally:
        memory.unlink()
        server.json("/v2/systemsharedmemory/unregister", {})
