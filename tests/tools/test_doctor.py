"""`ingot doctor` on healthy machines, and on machines with one fault planted."""

import ctypes
import os
import re
from pathlib import Path

import numpy as np
import pytest
from cuda_support import STAND_IN_CUDA, wheels
from driver_support import ROOT
from onnx import helper
from system_trees import (
    CLOSED_MODULE,
    CUDNN,
    FIRST_CARD,
    MOUNTS,
    RELEASE,
    SECOND_CARD,
    Machine,
    hiding,
)

from cli_support import as_json, classifier_model, save_model, value

QUOTA = "sys/fs/cgroup/user.slice/cpu.max"
NODES = ["dev/nvidiactl", "dev/nvidia-uvm", "dev/nvidia0"]
SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
THROTTLE_COUNT = "sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count"
DOCKER_SHM = "shm /dev/shm tmpfs rw,nosuid,nodev,noexec,relatime,size=65536k,inode64 0 0\n"
NO_DEVICE, UNKNOWN_ERROR = 100, 999


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "root")


def searching(machine, library):
    return machine.set(**{f"INGOT_{library}_LIBRARY": None})


def broken(machine, error):
    """An H100 whose driver does not start."""
    return machine.h100().set(STAND_IN_INIT=error)


def libcuda(machine, *copies):
    for folder, release in copies:
        machine.install(folder, "libcuda.so.1", release)
    return searching(machine, "CUDA")


# For each rule: its severity, how to plant the fault, and words of the problem and of the fix.
FAULTS = {
    "nouveau": ("warning", lambda m: m.undriven("nouveau"), "nouveau", "blacklist nouveau"),
    "passed-through": ("note", lambda m: m.undriven("vfio-pci"), "virtual machine", "vfio-pci"),
    "no-nvidia-module": ("warning", Machine.undriven, "no kernel driver", "ubuntu-drivers install"),
    "secure-boot": (
        "warning",
        lambda m: m.undriven().write(SECURE_BOOT, "\x06\0\0\0\x01"),
        "Secure Boot",
        "mokutil",
    ),
    "no-kernel-driver": ("warning", lambda m: m.radeon(None), "no kernel driver", "amdgpu"),
    "no-opencl-driver": ("warning", Machine.radeon, "no OpenCL driver", "rocm-opencl-runtime"),
    "no-opencl-loader": (
        "warning",
        lambda m: m.radeon().set(INGOT_OPENCL_LIBRARY="/no/libOpenCL.so.1"),
        "no OpenCL loader",
        "ocl-icd-libopencl1",
    ),
    "container-lacks-nodes": (
        "warning",
        lambda m: m.radeon().in_container().remove("dev/kfd", "dev/dri"),
        "lacks /dev/kfd, /dev/dri/renderD128",
        "--device",
    ),
    "no-back-end": (
        "note",
        lambda m: m.plug("0000:01:00.0", "19e5:d500", 0x120000, "devdrv_device_driver"),
        "no back end",
        "use the CPU",
    ),
    "no-driver-or-back-end": (
        "warning",
        lambda m: m.plug("0000:01:00.0", "19e5:d802", 0x120000, None),
        "no kernel driver",
        "npu-smi info",
    ),
    "container-lacks-nvidia-nodes": (
        "warning",
        lambda m: m.h100().in_container().remove(*NODES).set(INGOT_CUDA_LIBRARY="none"),
        "lacks /dev/nvidiactl, /dev/nvidia-uvm, /dev/nvidia0",
        "--gpus all",
    ),
    "nvidia-nodes-missing": (
        "warning",
        lambda m: broken(m, UNKNOWN_ERROR).remove("dev/nvidia-uvm"),
        "no /dev/nvidia-uvm",
        "nvidia-modprobe -u",
    ),
    "nodes-forbidden": (
        "warning",
        lambda m: broken(m, NO_DEVICE).forbid("dev/nvidia0"),
        "may not open /dev/nvidia0",
        "usermod -aG",
    ),
    "container-may-not-open": (
        "warning",
        lambda m: m.radeon().in_container().forbid("dev/kfd"),
        "may not open /dev/kfd",
        "--group-add",
    ),
    "driver-variable": (
        "warning",
        lambda m: m.h100().set(INGOT_CUDA_LIBRARY="/no/libcuda.so"),
        "/no/libcuda.so",
        "unset INGOT_CUDA_LIBRARY",
    ),
    "no-libcuda": (
        "warning",
        lambda m: libcuda(m.h100()),
        "no libcuda.so.1",
        "libnvidia-compute",
    ),
    "container-lacks-libcuda": (
        "warning",
        lambda m: libcuda(m.h100().in_container()),
        "not libcuda.so.1",
        "NVIDIA_DRIVER_CAPABILITIES=compute",
    ),
    "stub-library": (
        "warning",
        lambda m: libcuda(broken(m, 34), ("cuda/lib64/stubs", None), ("usr/lib", RELEASE)),
        "toolkit's stub",
        "cuda/lib64/stubs out of LD_LIBRARY_PATH",
    ),
    "driver-shadowed": (
        "warning",
        lambda m: libcuda(broken(m, 803), ("cuda/compat", "535.104.05"), ("usr/lib", RELEASE)),
        "usr/lib/libcuda.so.1, which is the one for the kernel's module",
        "cuda/compat out of LD_LIBRARY_PATH",
    ),
    "driver-mismatch": (
        "warning",
        lambda m: libcuda(broken(m, 803), ("usr/lib", "580.82.07")),
        "580.82.07 and the kernel's module is 580.65.06",
        "reboot",
    ),
    "driver-too-old": (
        "warning",
        lambda m: m.h100().module("470.256.02", CLOSED_MODULE).set(STAND_IN_DRIVER=11040),
        "release 470.256.02",
        "580 is the last release for Maxwell",
    ),
    "no-fabric-manager": ("warning", lambda m: broken(m, 802), "NVSwitch", "fabricmanager"),
    "cuda-does-not-start": ("warning", lambda m: broken(m, UNKNOWN_ERROR), "(999)", "dmesg"),
    "cuda-does-not-answer": (
        "warning",
        lambda m: m.h100().set(STAND_IN_FAULT="cuDeviceGetCount:crash"),
        "crashed with signal 6",
        "Xid",
    ),
    "card-not-listed": (
        "warning",
        lambda m: m.h100(90, 90).set(STAND_IN_CARDS="90:1024"),
        "CUDA does not list it",
        "Xid",
    ),
    "card-not-given": (
        "note",
        lambda m: m.h100(90, 90).in_container().remove("dev/nvidia1").set(STAND_IN_CARDS="90:64"),
        "was given others",
        "--gpus all",
    ),
    "all-cards-hidden": (
        "warning",
        lambda m: m.h100().set(CUDA_VISIBLE_DEVICES=""),
        "is '', which hides every card",
        "unset CUDA_VISIBLE_DEVICES",
    ),
    "card-hidden": (
        "note",
        lambda m: m.h100(90, 90).set(CUDA_VISIBLE_DEVICES="1"),
        "is '1', which leaves the card out",
        "add it to that list",
    ),
    "visible-devices-cut-short": (
        "warning",
        lambda m: m.h100().set(CUDA_VISIBLE_DEVICES="0,3"),
        "is '0,3'",
        "nvidia-smi -L",
    ),
    "unlike-cards": (
        "warning",
        lambda m: m.h100(90, 86),
        "cuda:0 is Stand-in 90 and cuda:1 is Stand-in 86",
        "CUDA_DEVICE_ORDER=PCI_BUS_ID",
    ),
    "unlike-cards-in-order": (
        "note",
        lambda m: m.h100(90, 86).set(CUDA_DEVICE_ORDER="PCI_BUS_ID"),
        "tuned for one",
        "ingot build",
    ),
    "launches-block": (
        "warning",
        lambda m: m.h100().set(CUDA_LAUNCH_BLOCKING=1),
        "waits for every kernel",
        "unset CUDA_LAUNCH_BLOCKING",
    ),
    "library-needs-newer-driver": (
        "warning",
        lambda m: m.h100().cuda_12().set(STAND_IN_CUDNN_CUDA=13000),
        "cuDNN 9 here is for a newer CUDA than the driver's 12.6",
        wheels("cuda12"),
    ),
    "library-variable": (
        "warning",
        lambda m: m.h100().set(INGOT_CUDNN_LIBRARY="/no/libcudnn.so.9"),
        "there is no cuDNN 9",
        "unset INGOT_CUDNN_LIBRARY",
    ),
    "no-nvml": ("note", lambda m: searching(m.h100(), "NVML"), "libnvidia-ml", "utility"),
    "cudnn-needs-newer-driver": (
        "warning",
        lambda m: libcuda(m.h100().module("580.40"), ("usr/lib", "580.40")),
        "needs driver 580.65.06",
        "update the driver",
    ),
    "cudnn-for-another-cuda": (
        "warning",
        lambda m: m.h100().set(STAND_IN_CUDNN_CUDA=12090),
        "built for CUDA 12.9",
        "pip uninstall nvidia-cudnn-cu12",
    ),
    "library-shadowed": (
        "warning",
        lambda m: (
            m.h100()
            .install("old", "libcudnn.so.9", "9.1.0", CUDNN)
            .install("old", "libcudnn_graph.so.9", "9.1.0", CUDNN)
            .install("new", "libcudnn.so.9", "9.99.0", None)
            .set(INGOT_CUDNN_LIBRARY=m.root / "old/libcudnn.so.9", STAND_IN_CUDNN=90100)
        ),
        "old shadows a newer copy",
        "set INGOT_CUDNN_LIBRARY=",
    ),
    "card-too-old-for-cuda": (
        "warning",
        lambda m: m.h100(70).set(STAND_IN_CUDNN=91002),
        "CUDA 13 dropped compute capability 7.0",
        wheels("cuda12"),
    ),
    "card-too-old-for-cudnn": (
        "warning",
        lambda m: m.h100(70).cuda_12().set(STAND_IN_CUDNN=91100),
        "cuDNN 9.11.0 does not support compute capability 7.0",
        "<9.11",
    ),
    "card-too-new-for-cudnn": (
        "warning",
        lambda m: m.h100(120).cuda_12("570.26").set(STAND_IN_CUDNN=90501),
        "needs a cuDNN for CUDA 12.8",
        "--upgrade nvidia-cudnn-cu12",
    ),
    "card-too-new-for-driver": (
        "warning",
        lambda m: m.h100(100).cuda_12("565.57.01", 12080),
        "needs driver 570.26",
        "update the driver",
    ),
    "card-newer-than-nvrtc": ("note", lambda m: m.h100(130), "PTX", "--upgrade"),
    "other-processes": (
        "warning",
        lambda m: (
            m.h100()
            .write("proc/4242/comm", "python3\n")
            .set(STAND_IN_PROCESS=4242, STAND_IN_HELD=700)
        ),
        "python3 (pid 4242, 700.0 MiB)",
        "stop them",
    ),
    "memory-held": (
        "warning",
        lambda m: m.h100().set(STAND_IN_HELD=700),
        "700.0 MiB of the card's 1.0 GiB",
        "on the host",
    ),
    "thermal-throttling": ("warning", lambda m: m.h100().set(STAND_IN_THROTTLE=0x68), "hot", "fan"),
    "power-brake": ("warning", lambda m: m.h100().set(STAND_IN_THROTTLE=0x88), "supply", "cables"),
    "hardware-throttling": (
        "warning",
        lambda m: m.h100().set(STAND_IN_THROTTLE=0x8),
        "1980 MHz",
        "cooling and power",
    ),
    "power-limit-lowered": (
        "warning",
        lambda m: m.h100().set(STAND_IN_WATTS=250, STAND_IN_THROTTLE=0x4),
        "250 W, below its usual 700 W",
        f"nvidia-smi -i {FIRST_CARD} -pl 700",
    ),
    "at-power-limit": ("note", lambda m: m.h100().set(STAND_IN_THROTTLE=0x4), "700 W", "usual"),
    "quota-below-threads": (
        "warning",
        lambda m: m.write(QUOTA, "250000 100000\n").given("--threads", 8).set(OMP_NUM_THREADS=2),
        "quota is 2.5 cores and the thread count is 8",
        "--threads 2",
    ),
    "quota-below-one-core": (
        "warning",
        lambda m: m.write(QUOTA, "50000 100000\n").set(OMP_NUM_THREADS=1),
        "0.5 cores",
        "--cpus 1",
    ),
    "quota-below-openmp": (
        "warning",
        lambda m: m.write(QUOTA, "400000 100000\n").set(OMP_NUM_THREADS=16),
        "OMP_NUM_THREADS is 16",
        "OMP_NUM_THREADS=4",
    ),
    "quota-below-cores": (
        "note",
        lambda m: m.write(QUOTA, "400000 100000\n"),
        "4 of 16 cores",
        "OMP_NUM_THREADS=4",
    ),
    "threads-over-cores": ("warning", lambda m: m.given("--threads", 17), "16 cores", "--threads"),
    "cpu-was-throttled": ("note", lambda m: m.write(THROTTLE_COUNT, "93\n"), "93 times", "cooling"),
    "small-shm": (
        "warning",
        lambda m: m.write("proc/mounts", MOUNTS + DOCKER_SHM),
        "/dev/shm has only 64.0 MiB",
        "--shm-size",
    ),
    "cpu-setting": ("warning", lambda m: m.set(INGOT_CPU_ISA="sse9"), "'sse9'", "unset"),
    "instruction-set-capped": (
        "warning",
        lambda m: m.set(INGOT_CPU_ISA="portable"),
        "holds the CPU to portable",
        "unset INGOT_CPU_ISA",
    ),
}
NEEDS_ABSENT = {"no-libcuda": "cuda", "container-lacks-libcuda": "cuda", "no-nvml": "nvidia-ml"}


def is_installed(library):
    try:
        return bool(ctypes.CDLL(f"lib{library}.so.1"))
    except OSError:
        return False


def found(report):
    return {finding["id"]: finding for finding in report["findings"]}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_the_only_finding_and_has_its_fix(cli, machine, fault):
    if fault in NEEDS_ABSENT and is_installed(NEEDS_ABSENT[fault]):
        pytest.skip("this machine has the real library")
    if fault == "instruction-set-capped" and os.uname().machine not in ("x86_64", "aarch64"):
        pytest.skip("this processor has one instruction set")
    severity, plant, problem, fix = FAULTS[fault]
    plant(machine)
    findings = machine.json(cli, "doctor", "--no-self-test")["findings"]
    assert [(f["id"], f["severity"]) for f in findings] == [(fault, severity)], findings
    assert problem in findings[0]["problem"] and fix in findings[0]["fix"], findings
    assert "?" not in findings[0]["problem"] + findings[0]["fix"]


def test_every_rule_is_tested():
    rules = "".join(path.read_text() for path in (ROOT / "apps/cli/machine").glob("rules_*.c"))
    names = re.findall(r'\{"([a-z0-9-]+)",\s+(?:NOTE|WARNING|FAILURE),', rules)
    tests = (ROOT / "tests/tools/test_doctor.py").read_text()
    assert len(set(names)) == len(names) > len(FAULTS)
    assert [name for name in names if f'"{name}"' not in tests] == []


def test_a_healthy_h100_passes_and_draws_no_finding(cli, machine):
    report = machine.h100().json(cli, "doctor")
    assert report["passed"] and report["findings"] == [] and report["unusable"] == []
    tests = [(test["device"], test["precision"], test["passed"]) for test in report["self_tests"]]
    assert tests == [("cpu", "fp32", True), ("cuda:0", "fp32", True), ("cuda:0", "fp16", True)]
    text = machine.run(cli, "doctor", "--no-self-test")
    assert "No problems found." in text and "\033" not in text
    assert re.search(r"cudnn +9\.14\.0 for CUDA 13\.0, from\s+\S+libstand_in_cudnn", text)


@pytest.mark.parametrize(
    "plant",
    [
        lambda m: m,
        lambda m: m.h100(90, 90).in_container().set(CUDA_VISIBLE_DEVICES="1,0"),
        lambda m: libcuda(m.h100(), ("usr/lib", RELEASE), ("cuda/compat", "590.44.01")),
        lambda m: m.h100(70).cuda_12().set(STAND_IN_CUDNN=91002),
        lambda m: m.h100(120).cuda_12("570.124.06", 12080),
        # Forward compatibility: a newer libcuda on an older module, which works.
        lambda m: libcuda(m.h100().module("535.104.05"), ("compat", RELEASE)),
        lambda m: m.radeon().set(STAND_IN_DEVICES="g", STAND_IN_VENDOR="1002"),
        lambda m: m.write("proc/mounts", DOCKER_SHM + DOCKER_SHM.replace("65536k", "1048576k")),
        lambda m: m.write(QUOTA, "1600000 100000\n").given("--threads", 16),
        lambda m: m.remove("proc", "sys"),
        # Fewer cores than the machine that runs the test.
        lambda m: m.write("proc/self/status", "Cpus_allowed_list:\t0\n"),
        lambda m: m.set(INGOT_CUDA_LIBRARY=STAND_IN_CUDA, STAND_IN_CARDS=""),
    ],
)
def test_healthy_machines_draw_no_finding(cli, machine, plant):
    assert plant(machine).json(cli, "doctor", "--no-self-test")["findings"] == []


def test_a_laptops_own_graphics_are_only_a_note(cli, machine):
    machine.plug("0000:00:02.0", "8086:46a6", 0x030000, "i915")
    (finding,) = machine.json(cli, "doctor", "--no-self-test")["findings"]
    assert finding["severity"] == "note" and "intel-opencl-icd" in finding["fix"]


def test_this_machine_passes(cli):
    report = as_json(cli("doctor", "--json"))
    assert {"cpu", "opencl:0"} <= {test["device"] for test in report["self_tests"]}
    if report["unusable"] or any(device["kind"] != "cpu" for device in report["devices"]):
        pytest.skip("this machine has a card, which may not be healthy")
    # Only what is true of this machine's limits and settings may be said of it.
    shm = os.statvfs("/dev/shm") if os.path.isdir("/dev/shm") else None
    excuses = {
        "small-shm": shm and shm.f_blocks * shm.f_frsize < 128 << 20,
        "quota-below-threads": report["devices"][0].get("quota_cores", 0) % 1,
        "quota-below-one-core": report["devices"][0].get("quota_cores", 1) < 1,
        "quota-below-openmp": "OMP_NUM_THREADS" in os.environ,
        "instruction-set-capped": "INGOT_CPU_ISA" in os.environ,
    }
    warnings = [finding for finding in report["findings"] if finding["severity"] != "note"]
    assert [warning for warning in warnings if not excuses.get(warning["id"])] == []


@pytest.mark.parametrize(
    ("size", "wanted"), [("67108864", 64 << 20), ("64m", 64 << 20), ("2G", 2 << 30), ("50%", None)]
)
def test_a_sandbox_may_give_the_size_of_shm_in_any_unit(cli, machine, size, wanted):
    machine.write("proc/mounts", DOCKER_SHM.replace("65536k", size))
    assert machine.json(cli, "doctor", "--no-self-test")["system"].get("shm_bytes") == wanted


def test_half_a_core_in_cgroups_of_version_1_is_not_mended_by_fewer_threads(cli, machine):
    machine.write("proc/self/cgroup", "4:cpu,cpuacct:/docker/abc\n")
    machine.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n")
    machine.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n")
    findings = found(machine.json(cli, "doctor", "--no-self-test"))
    assert "0.5 cores" in findings["quota-below-one-core"]["problem"]
    assert "quota-below-threads" not in findings


def test_one_fault_of_two_cards_is_one_finding(cli, machine):
    machine.h100(90, 90).set(STAND_IN_INIT=802)
    (finding,) = machine.json(cli, "doctor", "--no-self-test")["findings"]
    assert finding["about"] == [FIRST_CARD, SECOND_CARD]


def test_a_sandbox_without_a_bus_is_still_explained(cli, machine):
    machine.h100().remove("sys/bus").set(CUDA_VISIBLE_DEVICES="-1")
    assert list(found(machine.json(cli, "doctor", "--no-self-test"))) == ["all-cards-hidden"]
    machine.remove("proc/driver", "dev").set(CUDA_VISIBLE_DEVICES=None, STAND_IN_DRIVER=11080)
    assert "supports CUDA 11.8" in machine.run(cli, "doctor", "--no-self-test")


def test_the_copy_in_use_comes_before_those_that_it_shadows(cli, machine):
    libcuda(machine.h100(), ("first", RELEASE), ("second", "535.104.05"))
    library = machine.json(cli, "doctor", "--no-self-test")["libraries"][0]
    assert library["path"] == f"{machine.root}/first/libcuda.so.1"
    assert library["shadowed"][0] == f"{machine.root}/second/libcuda.so.1"
    text = machine.run(cli, "doctor", "--no-self-test")
    assert re.search(r"from\s+\S+/first/libcuda.so.1\s+shadows\s+\S+/second/libcuda.so.1", text)


@pytest.mark.parametrize(
    ("release", "rule"), [(None, "library-missing"), ("11.11.3.6", "library-unusable")]
)
def test_a_library_is_absent_or_of_another_major_version(cli, machine, release, rule):
    searching(machine.h100(), "CUBLASLT").set(PATH="/none", HOME=machine.root)
    machine.set(CUDA_HOME=None, CUDA_PATH=None, CONDA_PREFIX=None)
    machine.before_start = hiding(list(Path("/usr/local").glob("cuda*")))
    if release:
        machine.install("usr/lib", "libcublasLt.so.11", release, None)
    report = machine.json(cli, "doctor", "--no-self-test")
    paths = [copy["path"] for copy in report["libraries"][3]["copies"]]
    assert (f"{machine.root}/usr/lib/libcublasLt.so.11" in paths) == bool(release)
    if len(paths) > bool(release):
        pytest.skip("this machine has a real cuBLASLt")
    assert list(found(report)) == [rule] and wheels("cuda") in found(report)[rule]["fix"]


@pytest.mark.parametrize(
    ("settings", "rule", "words"),
    [
        ({"STAND_IN_FAULT": "cuDevicePrimaryCtxRetain:crash"}, "self-test-crashed", "signal 6"),
        (
            {
                "STAND_IN_FAULT": "cuLaunchKernelEx:skip",
                "INGOT_TACTIC": "warps",
                "INGOT_CUDNN_LIBRARY": "none",
                "INGOT_CUBLASLT_LIBRARY": "none",
            },
            "self-test-wrong",
            "results wrong in fp32",
        ),
        ({"STAND_IN_CARDS": "90:0"}, "self-test-failed", "out of memory"),
    ],
)
def test_a_failed_self_test_fails_doctor_and_spares_the_others(cli, machine, settings, rule, words):
    report = machine.h100().set(**settings).json(cli, "doctor", status=1)
    assert [test["passed"] for test in report["self_tests"]] == [True, False]
    finding = found(report)[rule]
    assert not report["passed"] and finding["severity"] == "failure"
    assert finding["about"] == ["cuda:0"] and words in finding["problem"]


def test_a_driver_that_hangs_is_given_up(cli, machine):
    machine.h100().set(STAND_IN_FAULT="cuDeviceGetCount:hang")
    findings = found(machine.json(cli, "doctor", "--device", "cuda", "--timeout", 0.5, status=1))
    assert "no answer in 0.5 s" in findings["cuda-does-not-answer"]["problem"]
    assert "--timeout" in findings["self-test-hung"]["fix"]


@pytest.mark.parametrize(
    ("fault", "rule"),
    [("cudnn", "cuda-library-does-not-answer"), ("opencl", "opencl-does-not-answer")],
)
def test_a_library_that_crashes_is_named(cli, machine, fault, rule):
    report = machine.h100().set(STAND_IN_CRASHES=fault).json(cli, "doctor", "--no-self-test")
    assert list(found(report)) == [rule] and report["devices"][1]["device"] == "cuda:0"


def test_a_library_that_does_not_start_is_a_warning(cli, machine):
    machine.h100().set(STAND_IN_REFUSES="cudnn-handle")
    report = machine.json(cli, "doctor", "--device", "cuda")
    assert report["passed"] and "cuDNN" in found(report)["self-test-warned"]["problem"]


def test_a_device_that_is_asked_for_must_exist(cli, machine):
    assert "found no NVIDIA driver" in machine.run(cli, "doctor", "--device", "cuda", status=1)


def wide_model(folder, shape):
    inputs, outputs = [value("x", shape)], [value("y", shape)]
    return save_model(
        folder / "wide.onnx", [helper.make_node("Relu", ["x"], ["y"])], inputs, outputs
    )


def try_model(cli, machine, model, *arguments):
    report = machine.json(cli, "doctor", model, "--no-self-test", *arguments)
    return report["models"], found(report)


def test_a_model_that_fits_needs_what_inspect_says(cli, machine, tmp_path):
    model = classifier_model(tmp_path)
    (tried,), findings = try_model(cli, machine, model)
    report = as_json(cli("inspect", model, "--json"))
    assert tried["fits"] and tried["fallbacks"] == [] and findings == {}
    assert tried["needed_bytes"] == report["weight_bytes"] + report["run_bytes"]
    assert tried["free_bytes"] == 96 << 30


def test_a_model_that_does_not_fit(cli, machine, tmp_path):
    model = wide_model(tmp_path, ["batch", "length"])
    assert "--shape" in try_model(cli, machine, model)[1]["model-size-unknown"]["fix"]
    machine.write("sys/fs/cgroup/user.slice/memory.max", f"{64 << 20}\n")
    (tried,), findings = try_model(cli, machine, model, "--shape", f"x=32x{1 << 20}")
    assert not tried["fits"] and "64.0 MiB is free" in findings["model-too-large"]["problem"]
    limited = ["--shape", f"x=4x{1 << 20}", "--memory-limit", "17M", "--device", "cuda"]
    (tried,), findings = try_model(cli, machine.h100(), model, *limited)
    assert not tried["fits"] and "batch 2 would fit" in findings["model-out-of-memory"]["problem"]


def test_what_falls_back_is_named(cli, machine, tmp_path):
    nodes = [helper.make_node("Det", ["x"], ["y"], "odd\033[2J{name}")]
    model = save_model(tmp_path / "det.onnx", nodes, [value("x", [2, 3, 3])], [value("y", [2])])
    models, findings = try_model(cli, machine.h100(90, 90), model)
    assert [tried["device"] for tried in models] == ["cpu", "cuda:0"]
    assert "'odd [2J{name}' (Det)" in findings["model-uses-reference-kernels"]["problem"]
    assert findings["model-falls-back"]["about"] == ["cuda:0"]
    assert "(Det: " in findings["model-falls-back"]["problem"]


def test_what_misses_the_tensor_cores_is_named(cli, machine, tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], "kept"),
        helper.make_node("MatMul", ["h", "w"], ["y"], "narrow"),
    ]
    weights = {"w": np.ones((16, 16), np.float32)}
    values = [value("x", [16, 16])], [value("y", [16, 16])]
    model = save_model(tmp_path / "products.onnx", nodes, *values, weights)
    (tried,), findings = try_model(cli, machine.h100(), model, "--device", "cuda")
    assert tried["off_tensor_cores"] == [] and list(findings) == ["model-in-fp32"]
    narrowed = ["--device", "cuda", "--precision", "fp16", "--keep", "fp32:kept"]
    (tried,), findings = try_model(cli, machine, model, *narrowed)
    assert [layer["name"] for layer in tried["off_tensor_cores"]] == ["kept"]
    assert list(findings) == ["model-misses-tensor-cores"]


def test_a_bad_model_or_a_crash_in_it_is_a_finding_and_no_failure(cli, machine, tmp_path):
    (tmp_path / "bad.onnx").write_text("<html>")
    findings = try_model(cli, machine, tmp_path / "bad.onnx")[1]
    assert "bad.onnx" in findings["model-fails"]["problem"]
    machine.h100().set(STAND_IN_FAULT="cuDevicePrimaryCtxRetain:crash")
    findings = try_model(cli, machine, wide_model(tmp_path, [4]))[1]
    assert findings["model-did-not-finish"]["about"] == ["cuda:0"]


def test_a_mistyped_path_is_an_error(cli, tmp_path):
    assert "check the path" in cli("doctor", tmp_path / "absent.onnx", status=1).stderr


@pytest.mark.parametrize("arguments", [["a", "b"], ["--timeout", "0"], ["--precision", "fp7"]])
def test_wrong_usage(cli, arguments):
    assert arguments[-1] in cli("doctor", *arguments, status=2).stderr
