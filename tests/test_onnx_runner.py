"""ONNX's own runner on ingot.backend. Every case passes, or is listed with its reason."""

import re
import subprocess
from functools import cache

import onnx.backend.test
import pytest

import ingot
import ingot.backend
from onnx_cases import DATA, UNANSWERED, UNANSWERED_FILE, parse_unanswered

SUITES = {
    "node": "OnnxBackendNodeModelTest",
    "simple": "OnnxBackendSimpleModelTest",
    "pytorch-converted": "OnnxBackendPyTorchConvertedModelTest",
    "pytorch-operator": "OnnxBackendPyTorchOperatorModelTest",
}
CASES = [(suite, case.name) for suite in SUITES for case in sorted((DATA / suite).iterdir())]


@cache
def runner_classes():
    return onnx.backend.test.BackendTest(ingot.backend, __name__).test_cases


@pytest.mark.parametrize(("suite", "name"), CASES)
def test_case(suite, name, capsys):
    def run():
        runner_classes()[SUITES[suite]](f"{name}_cpu").debug()

    verdict, reason = UNANSWERED.get(name, ("passes", ""))
    if verdict == "passes":
        run()
        assert "skipped" not in capsys.readouterr().out  # How the runner hides a refusal.
    elif verdict == "refused":
        with pytest.raises(ingot.UnsupportedError, match=re.escape(reason)):
            run()
    else:
        with pytest.raises((AssertionError, TypeError)):
            run()


def test_the_list_names_only_cases_that_exist():
    assert UNANSWERED.keys() <= {name for _, name in CASES}


def test_the_list_only_shrinks():
    def git(*arguments):
        command = ["git", "-C", UNANSWERED_FILE.parent, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    commits = git("log", "--format=%H", "--", UNANSWERED_FILE.name).split()
    if not commits:
        pytest.skip("needs the project's history")
    for commit in commits:
        earlier = parse_unanswered(git("show", f"{commit}:./{UNANSWERED_FILE.name}"))
        assert UNANSWERED.keys() <= earlier.keys(), f"these passed at {commit}"
