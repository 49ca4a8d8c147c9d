"""Replays the inputs that a parser must go on handling, such as what fuzzing finds. Each has a line
in findings/expected.txt: its path, and a part of what the harness must print."""

import os
import subprocess

import pytest
from fuzzing import FINDINGS, PARSERS, furnish

from libingot import BUILD_DIR

EXPECTED = dict(
    line.split(None, 1) for line in (FINDINGS / "expected.txt").read_text().splitlines()
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz")
    furnish(path)
    return path


def replay(parser, path, folder):
    environment = {k: v for k, v in os.environ.items() if k not in ("LD_PRELOAD", "ASAN_OPTIONS")}
    command = [BUILD_DIR / f"tests/fuzz/fuzz_{parser}", path]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="replace")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_finding_stays_mended(name, folder):
    assert EXPECTED[name] in replay(name.split("/")[0], FINDINGS / name, folder)


def test_each_finding_has_an_expectation():
    assert {str(path.relative_to(FINDINGS)) for path in FINDINGS.glob("*/*")} == set(EXPECTED)


SUCCESSES = {
    "onnx": "ran",
    "engine": "ran",
    "npy": "read float32 scalar",
    "cache": "ran",
    "config": "ready",
    "http": "HTTP/1.1 200 OK",
    "grpc": "grpc-status: 0",
}


@pytest.mark.parametrize("parser", PARSERS)
def test_a_harness_takes_a_sound_input_all_the_way(parser, folder):
    (folder / "seed").write_bytes(next(iter(PARSERS[parser][0](folder))))
    assert SUCCESSES[parser] in replay(parser, "seed", folder).splitlines()
