"""Starts ingot-video, which auditwheel moves beside the libraries that it needs.

It replaces auditwheel's own script, which fails where the environment's path has a space, and after
`pip install --user` or `--target`.
"""

import os
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "ingot_runtime.scripts", "ingot-video")
    if not os.environ.get("INGOT_PYTHON"):
        os.environ["INGOT_PYTHON"] = sys.executable
    os.execv(program, sys.argv)
