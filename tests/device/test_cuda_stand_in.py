"""The CUDA driver end to end, on a stand-in that runs its kernels on the host."""

import subprocess

import pytest
from cuda_support import pytest_on_stand_in, stand_in_settings
from driver_support import environment

from graphs import Graph
from libingot import BUILD_DIR


def passes_on_stand_in(program, *arguments):
    settings = environment(**stand_in_settings(LD_PRELOAD=None))
    command = [BUILD_DIR / program, "cuda:0", *arguments]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_what_every_driver_must_do():
    passes_on_stand_in("test_accelerator")


def test_plans_in_the_background(tmp_path):
    g = Graph()
    (tmp_path / "m.onnx").write_bytes(g.model(g.Softmax(g.Relu(g.Softmax(g.input("n", 8))))))
    passes_on_stand_in("test_improver", tmp_path / "m.onnx")


def test_graphs_tensors_and_cards():
    files = [f"tests/device/cuda_scenarios/scenario_{n}.py" for n in ("graphs", "cards", "tensors")]
    pytest_on_stand_in(*files, STAND_IN_CARDS="90:64,75:32,130:16")


def test_placement_and_plugins():
    pytest_on_stand_in("tests/device/test_placement.py", "tests/device/test_plugins_on_device.py")


@pytest.mark.soak
@pytest.mark.parametrize(
    "name", ["chains", "frames_on_device", "layers_on_device", "moves", "pictures_on_device"]
)
def test_kernels(name):
    pytest_on_stand_in(f"tests/device/test_{name}.py")
