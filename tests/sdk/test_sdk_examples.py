"""The examples in the docstrings and examples/. Those with PyTorch are with its tests."""

import subprocess
import sys

import pytest

from sdk_support import ROOT, docstring_examples, run_docstring, write_example_files

DOCSTRINGS = docstring_examples(with_torch=False)


@pytest.fixture(autouse=True)
def example_files(tmp_path, monkeypatch):
    write_example_files(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_docstrings_are_found():
    assert "ingot._engine.load" in DOCSTRINGS


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_docstrings(name):
    run_docstring(DOCSTRINGS[name])


def test_detect_objects(tmp_path):
    script = ROOT / "examples" / "detect_objects.py"
    command = [sys.executable, script, "detector.onnx", "coco.txt", "street.jpg", "cat.jpg"]
    assert subprocess.check_output(command, text=True).count("0.900  person") == 2
    assert (tmp_path / "cat.boxes.jpg").is_file()
