import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from libingot import BUILD_DIR

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# Otherwise gRPC restarts its threads between a fork and its exec, where they can abort the child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Shares the tests among processes. A file's stay together, with its servers and models; so do
    the devices', since the last of them compiles the kernels that the others have used. Those that
    run on a stand-in or a simulator have processes of their own, and give it none."""
    if not config.pluginmanager.hasplugin("xdist"):
        return
    for item in items:
        is_apart = item.path.stem.endswith(("stand_in", "stand_ins", "oclgrind"))
        group = "device" if item.path.parent.name == "device" and not is_apart else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_runtest_setup(item):
    on_cuda = os.environ.get("INGOT_TEST_DEVICE", "").startswith("cuda")
    if item.get_closest_marker("gpu") and not on_cuda:
        pytest.skip("needs an NVIDIA card: `make test-gpu` runs it")


@pytest.fixture(scope="session")
def data():
    """Finds a file under INGOT_TEST_DATA. Unset, the test is skipped; set, the file must exist."""

    def find(relative):
        root = os.environ.get("INGOT_TEST_DATA")
        if not root:
            pytest.skip(f"needs {relative} under INGOT_TEST_DATA")
        path = Path(root) / relative
        assert path.exists(), f"INGOT_TEST_DATA is set, but {path} is missing"
        return path

    return find


@pytest.fixture(scope="session")
def cli():
    """Runs the ingot program and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [BUILD_DIR / "ingot", *map(str, arguments)]
        # Python needs the sanitizer preloaded and its leak check off; the program needs neither.
        inherited = options.get("env", os.environ).items()
        options["env"] = {k: v for k, v in inherited if k not in ("LD_PRELOAD", "ASAN_OPTIONS")}
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == status, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    return run


@pytest.fixture
def _plugin_python(tmp_path_factory, monkeypatch):
    """This Python for `--plugin FILE.py`, with the sanitizer that programs are started without."""
    kept = [
        f"{key}={os.environ[key]}" for key in ("LD_PRELOAD", "ASAN_OPTIONS") if key in os.environ
    ]
    script = tmp_path_factory.mktemp("python") / "python"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(["env", *kept, sys.executable])} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("INGOT_PYTHON", str(script))
