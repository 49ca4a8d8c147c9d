"""What runs where, what crosses over, and what the caller is told."""

import json

import numpy as np
import pytest
from device_checks import DEVICE, check_on_device

from graphs import EngineFile, Graph, assert_close, load, oracle
from libingot import IngotError


def small_network(g, batch=1):
    x = g.Relu(g.conv(g.input(batch, 3, 12, 12), 3, 16))
    x = g.Concat(
        g.Add(g.conv(x, 16, 16), x), g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), axis=1
    )
    return g.Softmax(g.dense(g.Flatten(g.GlobalAveragePool(x)), 32, 10))


def crossings(report):
    return report["uploads"], report["downloads"]


def test_a_network_crosses_once_each_way_and_a_new_shape_compiles_nothing():
    g = Graph()
    model = g.model(small_network(g, "n"))
    engine = load(model, device=DEVICE, fallback=0)
    before = engine.describe()
    assert (before["launches"], *crossings(before)) == (6, 1, 1)
    for n in (1, 5, 0, 2):
        feeds = g.feeds(n=n)
        assert_close(engine.run(feeds), load(model, optimize=0).run(feeds))
    assert engine.describe()["compiled_kernels"] == before["compiled_kernels"]


def test_shape_arithmetic_stays_on_the_host():
    g = Graph()
    x, rows = g.input("n", 6), g.input(1, dtype=np.int64)
    ramp = g.Cast(g.Range(0, g.Gather(g.Shape(x), 0), 1), to=1)
    y = g.Add(g.Relu(x), g.Unsqueeze(ramp, [1]))
    report = check_on_device(g, y, feeds=[g.feeds(n=n) for n in (2, 3, 2)])
    assert crossings(report) == (1, 1)
    z = g.Reshape(y, g.Concat(g.Mul(rows, 2), [-1], axis=0))
    report = check_on_device(g, z, feeds=[g.feeds(n=4) | {rows: np.int64([k])} for k in (1, 3, 3)])
    assert [layer["device"] for layer in report["layers"] if layer["op"] in ("Mul", "Concat")] == [
        "cpu"
    ] * 2


def with_a_host_node(g):
    x = g.Relu(g.input(4, 3, 3))
    on_host = g.Det(x)
    return on_host, [
        g.Relu(on_host),
        g.Mul(g.Unsqueeze(on_host, [1, 2]), x),
        g.Det(g.Transpose(x, perm=[0, 2, 1])),
    ]


def test_a_node_that_the_device_lacks_is_named_and_each_value_crosses_once():
    g = Graph()
    on_host, outputs = with_a_host_node(g)
    g.nodes[-2].op_type = "Identity"
    del g.nodes[-2].attribute[:]
    report = check_on_device(g, *outputs, fallback=1)
    fallen = [layer for layer in report["layers"] if layer["fallback"]]
    assert [(layer["op"], layer["device"]) for layer in fallen] == [("Det", "cpu")] * 2
    assert "no kernel" in fallen[0]["fallback_reason"]
    assert crossings(report) == (2, 3)
    with pytest.raises(
        IngotError, match=rf"(?s)would run on the CPU.*'{on_host[:-2]}' \(Det\).*--no-fallback"
    ):
        load(g.model(*outputs), device=DEVICE, fallback=0)


def test_the_program_names_fallbacks(cli, tmp_path):
    g = Graph()
    (tmp_path / "m.onnx").write_bytes(g.model(*with_a_host_node(g)[1]))
    for command in (["inspect"], ["build", "-o", tmp_path / "m.ingot", "--no-tune"]):
        command += [tmp_path / "m.onnx", "--device", DEVICE]
        assert "(Det) runs on the CPU: the device has no kernel" in cli(*command).stdout
        assert "(Det)" in cli(*command, "--no-fallback", status=1).stderr


def test_sizes_from_data_and_control_flow():
    g = Graph()
    x = g.Relu(g.input(8))
    kept = g.Gather(x, g.Squeeze(g.NonZero(x), [0]))
    count = g.Cast(g.ReduceSum(g.Sign(x)), to=7)
    looped = g.loop(3, True, [x], lambda i, going, y: (going, g.Concat(g.Relu(y), x, axis=0)))
    outputs = g.Relu(kept), g.Expand(g.ReduceSum(x), count), g.Relu(looped)
    check_on_device(g, *outputs, feeds=[g.feeds() for _ in range(4)], fallback=1)


def test_a_bad_index_is_an_error_and_the_engine_stays_usable():
    g = Graph()
    y = g.Gather(g.normal(5, 8), g.input(2, dtype=np.int64))
    engine = load(g.model(y), device=DEVICE, fallback=0)
    with pytest.raises(IngotError, match=r"\(Gather\): index 1099511627776 is out of range"):
        engine.run({"x0": np.int64([0, 2**40])})
    feeds = {"x0": np.int64([-5, 4])}
    assert_close(engine.run(feeds), oracle(g.model(y))(feeds), 0)


def test_engines_move_between_the_cpu_and_the_device(tmp_path):
    g = Graph()
    model, feeds = g.model(small_network(g)), g.feeds()
    wanted, path = oracle(model)(feeds), tmp_path / "m.ingot"
    load(model, tune=1).save(path)
    on_device = load(path, device=DEVICE, fallback=0)
    assert on_device.describe()["tuning"] == "stale"
    assert_close(on_device.run(feeds), wanted)

    load(model, device=DEVICE, tune=1).save(path)
    assert {device.split("/")[0] for device, _, _ in EngineFile(path).records()} == {"gpu"}
    for device, tuning in [("cpu", "stale"), (DEVICE, "tuned")]:
        engine = load(path, device=device)
        assert engine.describe()["tuning"] == tuning
        assert_close(engine.run(feeds), wanted)


def test_a_second_process_compiles_nothing(cli, tmp_path, monkeypatch):
    g = Graph()
    (tmp_path / "m.onnx").write_bytes(g.model(g.Relu(g.input(4))))
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    reports = [cli("inspect", tmp_path / "m.onnx", "--device", DEVICE, "--json") for _ in range(2)]
    assert [json.loads(done.stdout)["compiled_kernels"] for done in reports] == [2, 0]


def test_float16_storage(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CUDA_SKIP", "stems")
    g = Graph()
    y = small_network(g)
    full = check_on_device(g, y)
    half = check_on_device(g, y, precision="fp16", tolerance=3e-3)
    assert (half["precision"], half["outputs"]) == ("fp16", full["outputs"])
    padding = 0
    if DEVICE.startswith("cuda"):
        # Tensor cores read 8 channels at a time, so the stem's 3 get 5 of zeros. Each filter has
        # room for two biases, and their list is whole fours.
        weights, padding = 2 * (16 * 9 * (3 + 16) + 32 * 10), 2 * 16 * 9 * 5
        assert half["weight_bytes"] == weights + padding + 8 * (16 + 16 + 12)
    assert half["weight_bytes"] - padding < 0.6 * full["weight_bytes"]
    assert half["run_bytes"] < full["run_bytes"]
    load(g.model(y), device=DEVICE, precision="fp16").save(tmp_path / "m.ingot")
    precisions = [
        load(tmp_path / "m.ingot", device=d).describe()["floats"] for d in (DEVICE, "cpu")
    ]
    assert precisions == ["fp16", "fp32"]


def test_float16_storage_sums_in_float32():
    g = Graph()
    y = g.Softmax(g.MatMul(g.Softmax(g.input(1, 8192)), np.ones((8192, 2)) * [1, 2]))
    check_on_device(g, y, feeds=[{"x0": np.zeros((1, 8192), np.float32)}], precision="fp16")


def test_float16_storage_does_not_round_what_becomes_an_integer():
    g = Graph()
    count = g.Cast(g.ReduceSum(g.Sign(g.input(1, 3001)), [1], keepdims=0), to=7)
    y = g.Expand(g.ReduceMax("x0"), count)
    check_on_device(g, count, y, feeds=[{"x0": np.ones((1, 3001), np.float32)}], precision="fp16")


def test_bench_also_times_the_device_without_copies(cli, tmp_path):
    g = Graph()
    (tmp_path / "m.onnx").write_bytes(g.model(small_network(g)))
    for device in ("cpu", DEVICE):
        done = cli(
            "bench", tmp_path / "m.onnx", "--device", device, "--runs", 3, "--warmup", 0, "--json"
        )
        (result,) = json.loads(done.stdout)["results"]
        assert (result.get("device_ms", 0) > 0) == (device != "cpu")


def test_a_dense_blocks_concats_share_the_memory_of_the_last():
    g = Graph()
    features = [g.conv(g.input(2, 4, 3, 3), 4, 4)]
    for count in range(1, 13):
        features.append(g.conv(g.Relu(g.Concat(*features, axis=1)), 4 * count, 4))
    reordered = g.Concat(features[1], features[0], features[2], axis=1)
    y = g.conv(g.Concat(*features, axis=1), 52, 4)
    launches = check_on_device(g, y)["launches"]
    # A convolution and an activation for each layer, and a change of layout at each end at most.
    assert launches <= 2 + 2 * 12 + 2
    check_on_device(g, y, reordered)
