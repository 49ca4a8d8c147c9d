"""The driver interface, and what OpenCL's driver makes of machines that are in a bad way."""

import subprocess

import pytest
from device_checks import DEVICE
from driver_support import adding, environment, kernel, probe

from libingot import BUILD_DIR

INVALID_ARGUMENT, UNSUPPORTED, OUT_OF_MEMORY = "error 1: ", "error 3: ", "error 5: "
ADD_ONE, SUM = adding(1)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path))


def assert_error(line, code, *words):
    assert line.startswith(code) and all(word in line for word in words), line


def test_the_driver_keeps_its_contract():
    command = [BUILD_DIR / "test_accelerator", DEVICE]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("library", "words"), [("/absent/libOpenCL.so", "no OpenCL loader"), ("libm.so.6", "lacks cl")]
)
def test_no_loader(library, words):
    named, automatic = probe("open", "opencl", "open", "auto", INGOT_OPENCL_LIBRARY=library)
    assert_error(named, UNSUPPORTED, library, words, "unset INGOT_OPENCL_LIBRARY")
    assert automatic == "none"


@pytest.mark.parametrize("devices", ["", ",,"], ids=["no platform", "empty platforms"])
def test_no_device(devices):
    named, automatic = probe("open", "opencl", "open", "auto", STAND_IN_DEVICES=devices)
    assert_error(named, UNSUPPORTED, "no opencl device", "install")
    assert automatic == "none"


@pytest.mark.parametrize("number", ["3", "-1", "", "x", "1x", "4294967296"])
def test_a_wrong_number_lists_the_devices_of_all_platforms(number):
    wrong, right = probe("open", f"opencl:{number}", "open", "opencl:2", STAND_IN_DEVICES="c,,gi")
    listed = "opencl:0 (Stand-in c), opencl:1 (Stand-in g), opencl:2 (Stand-in i)"
    assert_error(wrong, INVALID_ARGUMENT, f"'opencl:{number}'", listed)
    assert right == "opencl:2"


def test_an_unknown_driver_lists_the_known_ones():
    assert_error(probe("open", "open")[0], UNSUPPORTED, "'open'", "opencl:N")


@pytest.mark.parametrize(
    ("devices", "automatic", "unnumbered"),
    [
        ("c", "none", "opencl:0"),
        ("c,g", "opencl:1", "opencl:1"),
        ("ci", "opencl:1", "opencl:1"),
        ("i,cgg", "opencl:2", "opencl:2"),
        ("boi", "opencl:2", "opencl:2"),
        ("bc", "none", "opencl:1"),
    ],
)
def test_the_best_device_that_opens_is_taken(devices, automatic, unnumbered):
    chosen = probe("open", "auto", "open", "opencl", STAND_IN_DEVICES=devices)
    assert chosen == [automatic, unnumbered]


def test_auto_passes_over_pocl():
    settings = {"INGOT_OPENCL_LIBRARY": None, "OCL_ICD_VENDORS": "pocl.icd"}
    assert probe("open", "auto", "open", "opencl", **settings) == ["none", "opencl:0"]


def test_a_device_that_will_not_open_says_why():
    busy, old, best = probe(
        "open", "opencl:0", "open", "opencl:1", "open", "opencl", STAND_IN_DEVICES="bo"
    )
    assert_error(busy, UNSUPPORTED, "opencl:0 (Stand-in b)", "CL_DEVICE_NOT_AVAILABLE")
    assert_error(old, UNSUPPORTED, "OpenCL 1.1", "needs 1.2")
    assert best == busy


def test_a_rejected_kernel_gives_the_compilers_log(tmp_path):
    bad = ["run", kernel("x[0] = undeclared_name;")]
    _, first, second, good = probe("open", "opencl", *bad, *bad, *ADD_ONE)
    for line in first, second:
        assert_error(line, UNSUPPORTED, "rejected a kernel", "undeclared_name")
    assert good == f"compiled {SUM}"
    assert len(list(tmp_path.glob("kernels/*"))) == 1


@pytest.mark.parametrize(
    ("failure", "code", "words"),
    [
        ("clCreateBuffer:-4", OUT_OF_MEMORY, "CL_MEM_OBJECT_ALLOCATION_FAILURE"),
        ("clCreateBuffer:-5", OUT_OF_MEMORY, "MB free"),
        ("clBuildProgram:-6", OUT_OF_MEMORY, "building a kernel"),
        ("clBuildProgram:-3", UNSUPPORTED, "CL_COMPILER_NOT_AVAILABLE"),
        ("clCreateProgramWithBinary:-42", UNSUPPORTED, "CL_INVALID_BINARY"),
        ("clEnqueueNDRangeKernel:-4", OUT_OF_MEMORY, "launching a kernel"),
        ("clEnqueueNDRangeKernel:-9999", UNSUPPORTED, "-9999"),
    ],
)
def test_a_failed_call_leaves_the_device_usable(failure, code, words):
    _, failed, again = probe("open", "opencl", *ADD_ONE, *ADD_ONE, STAND_IN_FAIL=failure)
    assert_error(failed, code, words)
    assert again.endswith(f" {SUM}")


@pytest.mark.parametrize("largest", [None, 3_000_000], ids=["by our account", "at first use"])
def test_lack_of_memory_says_what_was_needed_and_free(largest):
    memory = 20_000_000 if largest else 5_000_000
    steps = ["allocate", 2_000_000, "allocate", 4_000_000, "allocate", 3_000_000]
    _, first, refused, second = probe(
        "open", "opencl", *steps, STAND_IN_MEMORY=memory, STAND_IN_LARGEST=largest
    )
    assert [int(first), int(second)] == [memory - 2_000_000, memory - 5_000_000]
    assert_error(refused, OUT_OF_MEMORY, "4.0 MB", f"{int(first) / 1e6} MB free", "smaller batch")


def test_kernels_are_dumped_without_a_prelude_even_from_the_cache(tmp_path):
    probe("open", "opencl", *ADD_ONE)
    assert probe("open", "opencl", *ADD_ONE, INGOT_DUMP_KERNELS=tmp_path)[1] == f"reused {SUM}"
    assert [path.read_text() for path in tmp_path.glob("*.gpu")] == [ADD_ONE[1]]
