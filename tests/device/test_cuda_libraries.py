"""Finding NVIDIA's libraries and cards, and what is said when one is missing or mismatched."""

import sys
from pathlib import Path

import pytest
from cuda_support import STAND_IN_CUDA, stand_in_settings, wheel_file, wheels
from driver_support import adding, finish_probe, probe, start_probe


def opening(name="cuda", **settings):
    return probe("open", name, **stand_in_settings(**settings))[0]


@pytest.mark.parametrize(
    ("settings", "phrases"),
    [
        ({"INGOT_CUDA_LIBRARY": "/no/libcuda.so"}, ["no NVIDIA driver", "INGOT_CUDA_LIBRARY"]),
        ({"INGOT_CUDA_LIBRARY": "libm.so.6"}, ["libm.so.6 is no working NVIDIA driver"]),
        ({"STAND_IN_DRIVER": 11080}, ["supports CUDA 11.8", "needs 12.0", "ubuntu-drivers"]),
        ({"STAND_IN_DRIVER": 12040}, ["supports CUDA 12.4", "is version 13.0, for CUDA 13"]),
        ({"STAND_IN_CARDS": ""}, ["(CUDA 13.0) sees no card", "nvidia-smi -L"]),
        ({"CUDA_VISIBLE_DEVICES": "5"}, ["CUDA_VISIBLE_DEVICES is '5'", "unset"]),
        ({"STAND_IN_INIT": 803}, ["CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "restart"]),
        ({"STAND_IN_INIT": 34}, ["CUDA_ERROR_STUB_LIBRARY", "LD_LIBRARY_PATH"]),
        ({"STAND_IN_CARDS": "70:64"}, ["NVRTC 13.0", "capability 7.0", wheels("cuda12")]),
        ({"INGOT_NVRTC_LIBRARY": "none"}, ["found no NVRTC"]),
    ],
)
def test_a_refusal_gives_the_versions_and_the_fix(settings, phrases):
    message = opening(**settings)
    assert message.startswith("error 3"), message
    assert all(phrase in message for phrase in phrases), message


def test_cards_are_chosen_by_number_memory_and_visibility():
    cards = {"STAND_IN_CARDS": "75:64,90:128,86:96"}
    assert opening(**cards) == "cuda:1"
    assert opening("auto", STAND_IN_DEVICES="g", **cards) == "cuda:1"
    assert opening("auto", STAND_IN_DEVICES="g", STAND_IN_CARDS="") == "opencl:0"
    listing = opening("cuda:2", CUDA_VISIBLE_DEVICES="2,0", **cards)
    assert listing.endswith("choose from cpu, cuda:0 (Stand-in 86), cuda:1 (Stand-in 75)")


def wheel_in(folder, relative):
    """A Python environment in which the stand-in is one of NVIDIA's wheels. Gives its `bin`."""
    library = folder / "lib/python3.12/site-packages/nvidia" / relative
    library.parent.mkdir(parents=True)
    library.write_bytes(STAND_IN_CUDA.read_bytes())
    (folder / "bin").mkdir()
    return folder / "bin"


def searching(*arguments, **settings):
    settings = stand_in_settings(INGOT_NVRTC_LIBRARY=None, INGOT_LOG="debug", **settings)
    return finish_probe(start_probe("open", "cuda", *arguments, VIRTUAL_ENV=None, **settings))


@pytest.mark.parametrize("relative", ["cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12"])
def test_a_wheel_beside_the_path_comes_before_the_system(tmp_path, relative):
    lines, log = searching(PATH=wheel_in(tmp_path / "odd [name]*", relative), HOME=tmp_path)
    assert lines == ["cuda:0"]
    assert f"site-packages/nvidia/{relative}" in log


def test_a_wheel_that_is_too_new_names_the_other_extra(tmp_path):
    programs = wheel_in(tmp_path, "cu13/lib/libnvrtc.so.13")
    (line,), log = searching(PATH=programs, HOME=tmp_path, STAND_IN_DRIVER=12020)
    if line == "cuda:0" and "libnvrtc.so.12" in log:
        pytest.skip("this system has CUDA 12's NVRTC")
    assert "CUDA 12.2" in line and f"{tmp_path}/bin/../lib" in line
    assert f"pip install {wheels('cuda12')}`, or update the driver" in line


@pytest.mark.parametrize(
    ("driver", "card", "wheel", "file"),
    [
        (13000, 90, "nvidia-cuda-nvrtc", "libnvrtc.so.13"),
        (13000, 190, "nvidia-cuda-nvrtc", "libnvrtc.so.13"),
        (12040, 70, "nvidia-cuda-nvrtc-cu12", "libnvrtc.so.12"),
    ],
)
def test_the_real_compiler_is_found_and_its_code_is_loaded(driver, card, wheel, file):
    """The stand-in takes real machine code or PTX, and refuses only to launch it."""
    lines, log = searching(
        *adding(1)[0],
        "run",
        "KERNEL(64) run() { misspelt(); }",
        PATH=Path(sys.executable).parent,
        STAND_IN_DRIVER=driver,
        STAND_IN_CARDS=f"{card}:64",
        INGOT_CACHE_BYTES=0,
    )
    assert str(wheel_file(wheel, file)).partition("-packages")[2] in log
    assert "(801) while launching a kernel" in lines[1]
    target = {90: "for sm_90a", 190: "for compute_", 70: "for sm_70"}[card]
    assert target in lines[2] and '"misspelt" is undefined' in lines[2]


def test_a_compiler_without_its_builtins_says_how_to_get_them(tmp_path):
    alone = tmp_path / "libnvrtc.so.13"
    alone.symlink_to(wheel_file("nvidia-cuda-nvrtc", alone.name))
    settings = stand_in_settings(INGOT_NVRTC_LIBRARY=alone, INGOT_CACHE_BYTES=0)
    line = probe("open", "cuda", *adding(1)[0], CUDA_CACHE_DISABLE=1, **settings)[1]
    if "while launching a kernel" in line:
        pytest.skip("this system has the same version's builtins")
    assert "needs libnvrtc-builtins" in line and wheels("cuda") in line
