"""examples/custom_operator. test_deploy_with_pip.py also runs it against an installed wheel."""

import subprocess
import sys

import numpy as np
import nvrtc
import onnx
import onnxruntime
import pytest
from cuda_support import pytest_on_stand_in, stand_in_settings
from device_checks import DEVICE
from driver_support import ROOT, environment

import ingot
from libingot import BUILD_DIR

EXAMPLE = ROOT / "examples/custom_operator"


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check(plugin, device, **settings):
    command = sys.executable, EXAMPLE / "check.py", plugin, device
    assert "cases pass" in output_of(*command, env=environment(**settings))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    output_of(sys.executable, EXAMPLE / "make_model.py", cwd=folder)
    convolution = onnx.load(folder / "model.onnx")
    convolution.graph.node.pop()
    convolution.graph.output[0].name = "features"
    onnx.save(convolution, folder / "convolution.onnx")
    return folder


@pytest.fixture
def check_command(cli, folder, tmp_path):
    def run(model, *options, **settings):
        cli("run", model, folder / "x.npy", "--output-dir", tmp_path, *options, **settings)
        session = onnxruntime.InferenceSession(folder / "convolution.onnx")
        (x,) = session.run(None, {"x": np.load(folder / "x.npy")})
        clear = abs(x - 0.25) > 1e-4  # Rounding may put the rest on either side.
        got = np.load(tmp_path / "output_0.npy")
        np.testing.assert_allclose(got[clear], (x * (x > 0.25) + 0.5 * x)[clear], atol=1e-4)

    return run


@pytest.mark.parametrize(
    "devices", [["cpu", "opencl"], pytest.param([DEVICE], marks=pytest.mark.gpu)], ids="+".join
)
def test_the_traced_gate_is_saved_and_runs_without_python(folder, check_command, devices):
    check(EXAMPLE / "traced.py", "cpu")
    ingot.load_plugin(EXAMPLE / "traced.py")
    ingot.load(folder / "model.onnx").save(folder / "model.ingot")
    for device in devices:
        settings = environment(INGOT_PYTHON=folder / "absent", PYTHONPATH=None)
        check_command(folder / "model.ingot", "--device", device, "--no-fallback", env=settings)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_the_traced_gate_adds_no_step(folder, device):
    ingot.load_plugin(EXAMPLE / "traced.py")
    gated, plain = (
        [layer["op"] for layer in ingot.load(folder / name, device).describe()["layers"]]
        for name in ("model.onnx", "convolution.onnx")
    )
    assert len(gated) == len(plain) == 1


@pytest.mark.installs
def test_the_c_gate_builds_against_the_installed_header(folder, check_command):
    output_of("cmake", "--install", BUILD_DIR, "--prefix", folder / "prefix")
    flags = "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-I", folder / "prefix/include"
    output_of("cc", *flags, EXAMPLE / "gate.c", "-o", folder / "gate.so")
    check(folder / "gate.so", "cpu")
    check_command(folder / "model.onnx", "--plugin", folder / "gate.so")


@pytest.mark.usefixtures("_plugin_python")
def test_the_opencl_gate(folder, check_command):
    plugin = EXAMPLE / "gpu_kernels.py"
    check(plugin, "opencl")
    check_command(folder / "model.onnx", "--plugin", plugin, "--device", "opencl")


@pytest.mark.gpu
def test_the_cuda_gate():
    check(EXAMPLE / "gpu_kernels.py", DEVICE)


def test_the_cuda_gate_on_the_stand_in_and_through_nvrtc(tmp_path):
    check(EXAMPLE / "gpu_kernels.py", "cuda", **stand_in_settings(INGOT_DUMP_KERNELS=tmp_path))
    (source,) = [
        text for p in tmp_path.glob("*.gpu") if "gpu_kernels.py" in (text := p.read_text())
    ]
    assert nvrtc.rejection(source, nvrtc.architectures()[-1]) is None
    line = (EXAMPLE / "gpu_kernels.py").read_text().splitlines().index('CUDA = """') + 3
    assert f"gpu_kernels.py({line})" in nvrtc.rejection(
        source.replace("blockDim.x + ", "wrong + "), 75
    )


@pytest.mark.soak
def test_guards_and_launch_rules_on_the_stand_in():
    pytest_on_stand_in("tests/sdk/test_sdk_check_kernel.py", "tests/sdk/test_sdk_kernels.py")
