"""`ingot profile` on an accelerator. test_nvrtc.py then compiles the kernels that measure it."""

import json

import pytest
from cuda_support import stand_in_settings
from device_checks import DEVICE
from driver_support import environment

from cli_support import as_json
from graphs import Graph


def test_a_node_forced_off_the_device_heads_the_advice(cli, tmp_path):
    g = Graph()
    squares = g.Reshape(g.dense(g.input(32, 64), 64, 64), [-1, 2, 2])
    (tmp_path / "m.onnx").write_bytes(g.model(g.Relu(g.Det(squares))))
    options = ["--device", DEVICE, "--runs", 3, "--json", "--trace", tmp_path / "t.json"]
    profile = as_json(cli("profile", tmp_path / "m.onnx", *options))
    first = profile["advice"][0]
    assert first["kind"] == "fallback"
    assert first["text"].startswith("'det2' (Det) fell back to the CPU: the device has no kernel")

    device = profile["device"]["name"]
    rows = [row for row in profile["rows"] if row.get("op") or row["name"] == "(outputs)"]
    assert [(row["kind"], row["name"], row["device"], row["output_bytes"]) for row in rows] == [
        ("upload", "matmul0", device, 8192),
        ("layer", "matmul0", device, 8192),
        ("download", "det2", device, 8192),
        ("layer", "det2", "cpu", 2048),
        ("upload", "relu3", device, 2048),
        ("layer", "relu3", device, 2048),
        ("download", "(outputs)", device, 2048),
    ]
    assert next(row["calls"] for row in profile["rows"] if row["kind"] == "wait") == 2
    assert {ceiling["device"] for ceiling in profile["ceilings"]} == {device, "cpu"}

    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["ph"] == "M"}
    on_device = {
        e["name"] for e in events if e.get("cat") == "layer" and tracks[e["tid"]] == device
    }
    assert on_device == {"matmul0", "relu3"}


@pytest.mark.skipif(DEVICE != "opencl", reason="it has its own device, so once is enough")
def test_tensor_cores_have_a_ceiling_of_their_own_on_the_stand_in(cli, tmp_path):
    g = Graph()
    (tmp_path / "m.onnx").write_bytes(g.model(g.dense(g.input(32, 64), 64, 64)))

    def profile_in(precision):
        options = ["--device", "cuda", "--precision", precision, "--runs", 1, "--json"]
        settings = environment(**stand_in_settings(STAND_IN_CARDS="80:256"))
        profile = as_json(cli("profile", tmp_path / "m.onnx", *options, env=settings))
        return {ceiling["precision"] for ceiling in profile["ceilings"]}

    assert profile_in("fp32") == {"fp32"}
    assert profile_in("fp16") == {"fp32", "fp16"}
