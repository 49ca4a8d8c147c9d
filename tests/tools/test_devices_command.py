"""`ingot devices`, on this machine and on written ones."""

import contextlib
import csv
import io
import json
import os
import pty
import re
import signal
import subprocess
from datetime import datetime
from pathlib import Path

import pytest
from driver_support import environment
from system_trees import FIRST_CARD, RELEASE, Machine

from cli_support import as_json
from libingot import BUILD_DIR


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "root")


def start(machine, *arguments, stdout):
    settings = {**machine.settings, "LD_PRELOAD": None, "ASAN_OPTIONS": None, "TERM": "xterm"}
    command = [BUILD_DIR / "ingot", "devices", *map(str, arguments)]
    return subprocess.Popen(command, env=environment(**settings), stdout=stdout, text=True)


def test_this_machine_agrees_with_the_kernel(cli):
    cpu, *others = as_json(cli("devices", "--json"))["devices"]
    pages = cpu["memory_bytes"] // os.sysconf("SC_PAGE_SIZE")
    assert pages == pytest.approx(os.sysconf("SC_PHYS_PAGES"), rel=0.01) or (
        "lxcfs" in Path("/proc/mounts").read_text()
    )
    assert 0 <= cpu["utilization"] <= 1 and 0 < cpu["memory_used_bytes"] < cpu["memory_bytes"]
    flags = Path("/proc/cpuinfo").read_text().split()
    assert ("avx2" in cpu["instruction_sets"]) == ("avx2" in flags)
    assert ("bf16" in cpu["precisions"]) == ("avx512_bf16" in flags)
    assert ("int8" in cpu["precisions"]) == bool(
        {"avx512_vnni", "avx_vnni", "asimddp"} & set(flags)
    )
    pocl = next(device for device in others if "pocl" in device["version"].lower())
    assert pocl["kind"] == "cpu" and "fp32" in pocl["precisions"] and pocl["alignment_bytes"] >= 64


def test_a_card_in_each_form(cli, machine):
    machine.h100().write("proc/77/comm", "=1+1\n")
    machine.set(STAND_IN_PROCESS=77, STAND_IN_HELD=256, STAND_IN_CELSIUS=61, STAND_IN_THROTTLE=0x64)
    listed = machine.json(cli, "devices")
    wanted = {
        "device": "cuda:0",
        "kind": "discrete",
        "pci_address": FIRST_CARD,
        "driver_release": RELEASE,
        "memory_bytes": 1 << 30,
        "memory_used_bytes": 256 << 20,
        "compute_capability": 9.0,
        "warp_size": 32,
        "alignment_bytes": 256,
        "temperature_celsius": 61,
        "throttling": ["power-cap", "thermal"],
        "processes": [{"pid": 77, "name": "=1+1", "memory_bytes": 256 << 20}],
    }
    assert {key: listed["devices"][1][key] for key in wanted} == wanted
    assert listed["unusable"] == [] and listed["devices"][0]["memory_used_bytes"] == 32 << 30
    text = machine.run(cli, "devices")
    for words in ["capability 9.0", "warps of 32", "61 C, 100 of 700 W", f"{RELEASE}, CUDA 13.0"]:
        assert words in text
    assert "\033" not in text
    cpu, card = csv.DictReader(io.StringIO(machine.run(cli, "devices", "--csv")))
    assert (cpu["device"], cpu["compute_capability"], card["process_ids"]) == ("cpu", "", "77")
    assert (card["memory_bytes"], card["throttling"]) == (str(1 << 30), "power-cap thermal")


def test_precisions_follow_the_generation(cli, machine):
    cards = machine.h100(52, 60, 61, 70, 75, 80, 120).json(cli, "devices")["devices"][1:]
    assert [(" ".join(c["precisions"]), " ".join(c["tensor_core_precisions"])) for c in cards] == [
        ("fp32", ""),
        ("fp32 fp16", ""),
        ("fp32 int8", ""),
        ("fp32 fp16 int8", "fp16"),
        ("fp32 fp16 int8", "fp16 int8"),
        *[("fp32 tf32 fp16 bf16 int8", "tf32 fp16 bf16 int8")] * 2,
    ]


def test_cards_without_a_working_driver_are_listed_with_the_reason(cli, machine):
    machine.radeon().undriven("nouveau")
    machine.plug("0000:04:00.0", "8086:56a0", 0x030000, None)
    machine.plug("0000:06:00.0", "19e5:d500", 0x120000, "devdrv_device_driver")
    machine.plug("0000:07:00.0", "1e27:0001", 0x120000, None)
    machine.plug("0000:08:00.0", "19e5:1711", 0x030000, "hibmc-drm")
    machine.plug("0000:18:00.1", "10de:1aef", 0x040300, "snd_hda_intel")
    machine.write(
        "usr/share/misc/pci.ids",
        "# A comment\n1002  AMD\n\t7448  Other\n\t\t1002 744c  A board\n# More\n\t744c  Navi 31\n"
        "10de  NVIDIA\n\t1eb8  TU104GL\n1425  Chelsio\n\t2204  Not NVIDIA's\n",
    )
    cards = machine.json(cli, "devices")["unusable"]
    wanted = [
        ("AMD Navi 31", "no OpenCL driver"),
        ("Intel 8086:56a0", "no kernel driver"),
        ("Huawei Ascend 19e5:d500", "no back end"),
        ("Denglin 1e27:0001", "no kernel driver"),
        ("NVIDIA 10de:2204", "nouveau"),
    ]
    for card, (name, reason) in zip(cards, wanted, strict=True):
        assert card["name"] == name and reason in card["reason"] and card["fix"]
    assert "blacklist nouveau" in machine.run(cli, "devices")
    rows = list(csv.DictReader(io.StringIO(machine.run(cli, "devices", "--csv"))))
    assert [row["usable"] for row in rows] == ["true"] + ["false"] * 5
    assert rows[-1]["fix"] == cards[-1]["fix"]


def test_a_radeons_load_comes_from_its_kernel_driver(cli, machine):
    machine.radeon().set(STAND_IN_DEVICES="g", STAND_IN_VENDOR="1002", STAND_IN_BUS=3)
    machine.plug("0000:04:00.0", "1002:744c", 0x030000, "amdgpu")
    folder = "sys/bus/pci/devices/0000:03:00.0"
    machine.write(f"{folder}/gpu_busy_percent", "37\n")
    machine.write(f"{folder}/hwmon/hwmon4/temp1_input", "54000\n")
    machine.write(f"{folder}/hwmon/hwmon4/power1_average", "118000000\n")
    listed = machine.json(cli, "devices")
    card = listed["devices"][1]
    assert (card["utilization"], card["temperature_celsius"], card["power_watts"]) == (
        0.37,
        54,
        118,
    )
    assert card["precisions"] == ["fp32", "fp16"]
    assert [card["pci_address"] for card in listed["unusable"]] == ["0000:04:00.0"]


def test_a_driver_that_crashes_leaves_the_rest_listed(cli, machine):
    listed = machine.h100().set(STAND_IN_FAULT="cuDeviceGetCount:crash").json(cli, "devices")
    assert [device["device"] for device in listed["devices"]] == ["cpu"]
    assert listed["unusable"][0]["name"] == "NVIDIA H100 80GB HBM3"
    assert "crashed" in listed["unusable"][0]["reason"]


def test_watching_appends_rows_when_it_is_not_on_a_terminal(cli, machine):
    machine.h100().given("--watch", "--count", 3, "--interval", 0.01)
    heading, *rows = machine.run(cli, "devices").splitlines()
    assert heading.split()[:3] == ["time", "device", "busy"] and "\033" not in heading
    assert [row.split()[1] for row in rows] == ["cpu", "cuda:0"] * 3 and "100 of 700 W" in rows[1]
    rows = list(csv.DictReader(io.StringIO(machine.run(cli, "devices", "--csv"))))
    assert [row["utilization"] for row in rows[1::2]] == ["0.05"] * 3
    times = [datetime.fromisoformat(row["time"].replace("Z", "+00:00")) for row in rows[::2]]
    assert times == sorted(times) and times[0] < times[-1]


def process_line(ticks):
    return f"77 (a (b) c) R 1 77 77 0 -1 4194304 9 0 0 0 {ticks} 5 0 0 20 0 1 0 8 9999 1000 0\n"


def test_watching_follows_the_cpu(machine):
    machine.write("sys/class/hwmon/hwmon0/name", "nvme\n")
    machine.write("sys/class/hwmon/hwmon0/temp1_input", "90000\n")
    machine.write("sys/class/hwmon/hwmon1/name", "coretemp\n")
    machine.write("sys/class/hwmon/hwmon1/temp1_input", "48000\n")
    machine.write("sys/class/powercap/intel-rapl:0/name", "package-0\n")
    machine.write("sys/class/powercap/intel-rapl:0/energy_uj", "1000000\n")
    machine.write("proc/77/stat", process_line(10))
    changes = {
        "sys/class/powercap/intel-rapl:0/energy_uj": "51000000\n",
        "proc/77/stat": process_line(110),
        "proc/stat": "cpu  160 0 65 820 55 0 0 0 0 0\n",
    }
    seen = {}
    with start(machine, "--json", "--interval", 0.05, stdout=subprocess.PIPE) as watcher:
        try:
            first = json.loads(watcher.stdout.readline())["devices"][0]
            for path, text in changes.items():
                machine.write("next", text)
                os.replace(machine.root / "next", machine.root / path)
            for _ in range(200):
                cpu = json.loads(watcher.stdout.readline())["devices"][0]
                seen |= {key: fact for key, fact in cpu.items() if fact}
                if {"utilization", "power_watts", "processes"} <= seen.keys():
                    break
        finally:
            watcher.send_signal(signal.SIGTERM)
    assert first["processes"] == [] and first["temperature_celsius"] == 48
    assert seen["utilization"] == 0.75 and seen["power_watts"] > 0
    (process,) = seen["processes"]
    assert (process["pid"], process["name"]) == (77, "a (b) c")
    assert process["memory_bytes"] == 1000 * os.sysconf("SC_PAGESIZE")


def test_watching_redraws_a_terminal(machine):
    machine.h100().write("proc/77/comm", "train\033[2J\n").set(STAND_IN_PROCESS=77, STAND_IN_HELD=9)
    ours, theirs = pty.openpty()
    screen = b""
    with start(machine, "-w", "--count", 2, "--interval", 0.01, stdout=theirs) as watcher:
        os.close(theirs)
        with contextlib.suppress(OSError):  # A terminal ends with EIO.
            while piece := os.read(ours, 4096):
                screen += piece
    os.close(ours)
    before, *frames = screen.decode().split("\033[H\033[J")
    assert watcher.returncode == 0 and not before and len(frames) == 2
    assert re.search(r"cuda:0 +77 +9\.0 MiB +- +train \[2J", frames[1])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--json", "--csv"], "not both"),
        (["--interval", "0"], "seconds"),
        (["--count", "0"], "1 or more"),
    ],
)
def test_wrong_usage(cli, arguments, words):
    assert words in cli("devices", *arguments, status=2).stderr
