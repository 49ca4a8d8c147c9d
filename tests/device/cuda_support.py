"""Runs tests on the stand-in for CUDA (tests/c/stand_in_cuda), which needs a process of its own."""

import hashlib
import json
import re
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from driver_support import ROOT, environment

from libingot import BUILD_DIR

STAND_IN_CUDA = BUILD_DIR / "libstand_in_cuda.so"


def wheel_file(wheel, name):
    return next(Path(file.locate()) for file in metadata.files(wheel) if file.name == name)


def wheels(extra):
    """The wheels of an extra in pyproject.toml, as words for pip."""
    listed = re.search(rf"^{extra} = (.*)", (ROOT / "pyproject.toml").read_text(), re.MULTILINE)
    return shlex.join(json.loads(listed[1]))


def stand_in_settings(**settings):
    """The variables that put a process on the stand-in, with `settings` added."""
    sources = sorted((ROOT / "tests/c/stand_in_cuda").iterdir())
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
    return {
        "INGOT_CUDA_LIBRARY": STAND_IN_CUDA,
        "INGOT_NVRTC_LIBRARY": STAND_IN_CUDA,
        "INGOT_NVML_LIBRARY": STAND_IN_CUDA,
        "INGOT_CUDNN_LIBRARY": "none",
        "INGOT_CUBLASLT_LIBRARY": "none",
        "INGOT_CACHE_DIR": BUILD_DIR / f"cache/stand-in-{version}",
        "INGOT_TEST_DEVICE": "cuda:0",
        "CUDA_VISIBLE_DEVICES": None,
        **settings,
    }


def pytest_on_stand_in(*arguments, **settings):
    """Runs pytest there, and checks that it passes."""
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "--capture=sys", "-pno:cacheprovider", *arguments],
        cwd=ROOT,
        env=environment(**stand_in_settings(**settings)),
        capture_output=True,
        text=True,
        timeout=3000,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[:8000]
