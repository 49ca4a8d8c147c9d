"""The library as cross-compiled for Arm64, under QEMU. `make test-arm64` builds and runs this."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from graphs import Graph, assert_close, kernels, load, oracle
from libingot import BUILD_DIR
from quantized_graphs import QuantizedGraph

pytestmark = pytest.mark.arm64

ARM_BUILD_DIR = Path(__file__).parents[2] / "build-arm64"
# A Cortex-A57 traps on any instruction that is newer than Armv8.0.
CORES = {"neondot": "max", "neon": "cortex-a57", "portable": "cortex-a57"}
each_set = pytest.mark.parametrize("isa", CORES)


def emulate(core, program, *arguments, cap="", folder=None, status=0):
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", core]
    done = subprocess.run(
        [*qemu, ARM_BUILD_DIR / program, *map(str, arguments)],
        env=os.environ | {"INGOT_CPU_ISA": cap},
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


@pytest.fixture
def run(tmp_path):
    """Gives a model's outputs, ONNX Runtime's, and the engine's report."""

    def run(isa, model, feeds, *options):
        (tmp_path / "model.onnx").write_bytes(model)
        for name, x in feeds.items():
            x.tofile(tmp_path / name)
        arguments = ["run_on_files", "model.onnx", "threads", 2, *options]
        report = json.loads(emulate(CORES[isa], *arguments, cap=isa, folder=tmp_path).stdout)
        assert report["device"]["isa"] == isa
        wanted = oracle(model)(feeds)
        got = {k: np.fromfile(tmp_path / k, y.dtype).reshape(y.shape) for k, y in wanted.items()}
        return got, wanted, report

    return run


@each_set
def test_microkernels(isa):
    lines = emulate(CORES[isa], "test_microkernels", 1500, f"*_{isa}").stdout.splitlines()
    assert f"code_gemm_{isa} passed" in lines and all(line.endswith("passed") for line in lines)


@pytest.fixture
def relu(tmp_path):
    g = Graph()
    (tmp_path / "model.onnx").write_bytes(g.model(g.Relu(g.input(1))))
    np.zeros(1, np.float32).tofile(tmp_path / "x0")
    return lambda core, **options: emulate(
        core, "run_on_files", "model.onnx", folder=tmp_path, **options
    )


@pytest.mark.parametrize(
    ("core", "cap", "name", "isa"),
    [
        ("cortex-a53", "", "Cortex-A53", "neon"),
        ("cortex-a57", "", "Cortex-A57", "neon"),
        ("cortex-a57", "neondot", "Cortex-A57", "neon"),
        ("max", "", "Arm64 0x00:0x051", "neondot"),
        ("max", "neon", "Arm64 0x00:0x051", "neon"),
    ],
)
def test_detection(relu, core, cap, name, isa):
    device = json.loads(relu(core, cap=cap).stdout)["device"]
    assert (device["processor"], device["isa"]) == (name, isa)


def test_a_set_of_x86_is_refused(relu):
    assert "choose from neondot, neon, portable" in relu("max", cap="avx2", status=1).stderr


def test_the_benchmarks_peak_is_of_neon():
    assert emulate("cortex-a57", "fma_peak", 1).stdout.split()[::2] == ["neon", "portable"]


@each_set
def test_convolutional_network(run, isa):
    g = Graph()
    x = g.Relu(g.conv(g.input(1, 3, 83, 75), 3, 48, (7, 7), strides=[2, 2]))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    early = g.Relu(g.Add(g.conv(x, 48, 48), x))
    x = g.silu(g.conv(early, 48, 67, (1, 1)))
    x = g.HardSwish(g.conv(x, 67, 67, (5, 5), group=67, strides=[2, 2]))
    x = g.Mul(x, g.Sigmoid(g.conv(g.GlobalAveragePool(x), 67, 67, (1, 1))))
    x = g.Clip(g.conv(x, 67, 67, group=67), 0.0, 6.0)
    x = g.LeakyRelu(g.conv(x, 67, 21, strides=[2, 2]))
    scores = g.Softmax(g.dense(g.Flatten(g.GlobalAveragePool(x)), 21, 10))
    got, wanted, report = run(isa, g.model(early, x, scores), g.feeds())
    assert_close(got, wanted)
    tactics = " ".join(layer.get("tactic") or "" for layer in report["layers"])
    assert all(name in tactics for name in ["stem", "winograd", "direct", "gemm"]), tactics
    assert "depthwise" in kernels(report)


def transformer():
    g, tokens, heads, width = Graph(), 29, 3, 60
    x = g.input(1, tokens, width)

    def split(order):
        y = g.Reshape(g.dense(x, width, width), [1, tokens, heads, -1])
        return g.Transpose(y, perm=order)

    scores = g.Mul(g.MatMul(split([0, 2, 1, 3]), split([0, 2, 3, 1])), 0.2)
    y = g.MatMul(g.Softmax(g.Add(scores, g.input(1, 1, 1, tokens))), split([0, 2, 1, 3]))
    y = g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [1, tokens, width])
    y = g.LayerNormalization(g.Add(y, x), g.normal(width), g.normal(width))
    y = g.Tanh(g.dense(g.Gelu(g.dense(y, width, 131)), 131, width))
    return g.model(y), g.feeds()


@each_set
@pytest.mark.parametrize("tune", [0, 1])
def test_transformer(run, isa, tune):
    got, wanted, report = run(isa, *transformer(), "tune", tune)
    assert_close(got, wanted)
    assert {"attention", "layer-norm", "matmul"} <= set(kernels(report))


def integer_network(g, activation, scale):
    x = g.pair(g.input(2, 3, 29, 27))
    x = g.pair(g.Relu(g.coded_conv(x, 3, 37, (5, 5), strides=[2, 2])), scale, 0)
    x = g.pair(g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), scale, 0)
    x = g.pair(activation(g.Add(g.coded_conv(x, 37, 37), x)), scale)
    x = g.pair(activation(g.coded_conv(x, 37, 37, group=37)), scale)
    x = g.pair(g.coded_conv(x, 37, 64, (1, 1)), scale)
    y = g.coded_dense(g.pair(g.Reshape(x, [14, 448]), scale), 448, 35)
    return g.model(x, g.quantize(y, scale)), g.feeds()


@each_set
@pytest.mark.parametrize("weights", ["symmetric", "unsigned"])
def test_integer_network_is_exact(run, isa, weights):
    """Scales are powers of two, so ONNX Runtime's floats are exact."""
    g = QuantizedGraph(weights=weights)
    got, wanted, report = run(isa, *integer_network(g, g.Relu, 2**-5))
    assert kernels(report).count("integer-conv") == 4 and "integer-matmul" in kernels(report)
    for name, y in wanted.items():
        assert len(np.unique(y)) > 40, "the case is saturated"
        np.testing.assert_array_equal(got[name], y)


@each_set
@pytest.mark.parametrize("activation", ["silu", "Gelu", "HardSwish"])
def test_integers_that_round_have_the_hosts_bits(run, isa, activation):
    if not (BUILD_DIR / "libingot.so").exists():
        pytest.skip("needs the host's library: run `make` first")
    g = QuantizedGraph()
    function = getattr(g, activation)
    model, feeds = integer_network(g, function, 0.0293)
    tokens = g.input(13, 50)
    rows = function(g.coded_dense(g.pair_by_rows(tokens, 50), 50, 21))
    for each, inputs in [(model, feeds), (g.model(rows), g.feeds())]:
        got, _, report = run(isa, each, inputs)
        assert "integer-matmul" in kernels(report)
        for name, y in load(each).run(inputs).items():
            np.testing.assert_array_equal(got[name], y, strict=True)
