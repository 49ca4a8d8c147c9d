"""Oclgrind simulates a device, and reports the races and stray accesses that PoCL hides."""

import subprocess

import pytest
from driver_support import (
    adding,
    dumped_sources,
    finish_probe,
    kernel,
    run_small_tests,
    start_probe,
    unused_texts,
)


@pytest.fixture(scope="module")
def under_oclgrind():
    """The settings that its launcher would make, with its library as Ingot's loader."""
    command = ["env", "-u", "LD_PRELOAD", "oclgrind", "--data-races", "--check-api", "env", "-0"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    made = dict(line.split("=", 1) for line in listing.split("\0") if line)
    settings = {name: text for name, text in made.items() if name.startswith("OCLGRIND_")}
    return settings | {
        "INGOT_OPENCL_LIBRARY": made["LD_PRELOAD"],
        "INGOT_TEST_DEVICE": "opencl",
        "INGOT_CACHE_BYTES": 0,
    }


def test_the_small_tests_reach_every_text_and_draw_no_report(under_oclgrind, tmp_path):
    reports = run_small_tests(tmp_path, **under_oclgrind)
    assert not reports, reports[:8000]
    assert not unused_texts(dumped_sources(tmp_path)), "mark a small test of each `oclgrind`"


@pytest.mark.parametrize(
    ("code", "report"),
    [
        (kernel("x[THREAD + 1] = 1;"), "Invalid write"),
        (kernel("SHARED int s[64]; s[THREAD] = THREAD; x[THREAD] = s[63 - THREAD];"), "data race"),
        (kernel("if (THREAD < 9) BARRIER();"), "divergence"),
        ("KERNEL(32) run(OPERAND(x)) {}", "CL_INVALID_WORK_GROUP_SIZE"),
    ],
    ids=["stray access", "race", "missed barrier", "misused API"],
)
def test_a_planted_fault_is_reported(under_oclgrind, code, report):
    assert report in finish_probe(start_probe("open", "opencl", "run", code, **under_oclgrind))[1]


def test_a_sound_kernel_is_not(under_oclgrind):
    run, total = adding(1)
    outcome = finish_probe(start_probe("open", "opencl", *run, **under_oclgrind))
    assert outcome == (["opencl:0", f"compiled {total}"], "")
