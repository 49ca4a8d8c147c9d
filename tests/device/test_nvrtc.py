"""Compiles the CUDA form of the kernels that the suite has used. conftest.py runs it last."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import nvrtc
import pytest
from driver_support import (
    GPU_SOURCES,
    dumped_sources,
    kernel,
    kernel_texts,
    run_small_tests,
    unused_texts,
)


@pytest.fixture(scope="module")
def sources():
    dumps = os.environ["INGOT_DUMP_KERNELS"]
    if unused_texts(dumped_sources(dumps)):  # Only a part of the suite has run.
        run_small_tests(dumps)
    return dumped_sources(dumps)


def assert_all_compile(sources, architectures):
    jobs = [(source, architecture) for source in sources for architecture in architectures]
    assert jobs
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        logs = [log for log in pool.map(lambda job: nvrtc.rejection(*job), jobs) if log]
    assert not logs, f"{len(logs)} of {len(jobs)} failed:\n" + "\n".join(sorted(set(logs)))[:8000]


def test_every_text_is_in_some_kernel(sources):
    assert not unused_texts(sources)


def test_every_kernel_compiles_for_the_oldest_and_the_newest(sources):
    oldest, *_, newest = nvrtc.architectures()
    assert oldest == 75
    assert_all_compile(sources, [oldest, newest])


def test_a_kernel_of_each_text_compiles_for_those_between(sources):
    by_size = sorted(sources, key=len)
    chosen = {next((s for s in by_size if text in s), None) for text in kernel_texts().values()}
    assert_all_compile(chosen - {None}, nvrtc.architectures()[1:-1])


def test_a_word_that_only_opencl_has_is_rejected():
    assert nvrtc.rejection(kernel("x[THREAD] = 1;"), 75) is None
    assert "get_local_id" in nvrtc.rejection(kernel("x[get_local_id(0)] = 1;"), 75)


def test_the_preludes_define_the_same_words():
    def words(path):
        found = re.findall(
            r"^(?:#define (\w+)|typedef .* (\w+);|FUNCTION \w+ (\w+))", path.read_text(), re.M
        )
        return {"".join(groups) for groups in found}

    built_into_one = {"make_float4", "INFINITY", "NAN"}
    assert words(nvrtc.PRELUDE) ^ words(GPU_SOURCES / "opencl/opencl_prelude.gpu") == built_into_one
