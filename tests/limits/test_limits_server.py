"""The server's limits, at their defaults. tests/serve tries those that flags lower."""

import json
import resource
import socket
import zlib

import pytest

from limits_page import is_sanitized, numbers, stated
from serving import PATIENCE, Server, write_adder

INPUT = {"name": "x", "shape": [1, 4], "datatype": "FP32", "data": [0] * 4}
BODY = json.dumps({"inputs": [INPUT]}).encode()
INFER = "/v2/models/add/infer"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    write_adder(folder, "add")
    write_adder(folder, "ordered", config="max_batch_size: 1 sequence_batching {}")
    return folder


@pytest.fixture(scope="module")
def server(repository):
    flags = f"--model-repository={repository}", "--model-control-mode=explicit", "--load-model=*"
    # Each thread would otherwise reserve addresses for a heap of its own.
    with Server(*flags, "--threads=1", env={"MALLOC_ARENA_MAX": "1"}) as running:
        resource.prlimit(running.process.pid, resource.RLIMIT_CPU, (120, 120))
        if not is_sanitized():
            resource.prlimit(running.process.pid, resource.RLIMIT_AS, (2 << 30, 2 << 30))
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


def test_size_of_a_configuration(server, repository):
    most, _ = numbers("A config.pbtxt; its blocks")
    write_adder(repository, "wordy", config="#".ljust(most))
    server.json("/v2/repository/models/wordy/load", {})
    write_adder(repository, "wordy", config="#".ljust(most + 1))
    assert f"limit of {most >> 20} MiB" in refusal(server, "/v2/repository/models/wordy/load", {})


def write_ensemble(repository, name, steps):
    ends = ["x", *(f"t{i}" for i in range(1, len(steps))), "y"]
    config = 'platform: "ensemble" max_batch_size: 0 '
    for side, tensor in ("input", "x"), ("output", "y"):
        config += f'{side} {{ name: "{tensor}" data_type: TYPE_FP32 dims: [-1, 4] }} '
    listed = "".join(
        f'step {{ model_name: "{model}" model_version: -1 '
        f'input_map {{ key: "x" value: "{ends[i]}" }} '
        f'output_map {{ key: "y" value: "{ends[i + 1]}" }} }}'
        for i, model in enumerate(steps)
    )
    (repository / name / "1").mkdir(parents=True)
    (repository / name / "config.pbtxt").write_text(f"{config} ensemble_scheduling {{ {listed} }}")
    return f"/v2/repository/models/{name}/load", {}


def test_ensembles(server, repository):
    steps, _, depth = numbers("An ensemble's steps; its tensors; ensembles within ensembles")
    server.json(*write_ensemble(repository, "long", ["add"] * steps))
    assert server.json("/v2/models/long/infer", BODY)["outputs"][0]["data"] == [steps] * 4
    longer = write_ensemble(repository, "longer", ["add"] * (steps + 1))
    assert f"to {steps} steps" in refusal(server, *longer)

    def nest(prefix, count):
        names = ["add", *(f"{prefix}{i}" for i in range(count))]
        return [write_ensemble(repository, names[i + 1], [names[i]]) for i in range(count)][-1]

    server.json(*nest("deep", depth))
    assert f"at most {depth} deep" in refusal(server, *nest("deeper", depth + 1))
