"""A pytest plug-in that keeps the small models and configurations which the tests make, as seeds
under INGOT_FUZZ_SEEDS."""

import hashlib
import os
import time
from pathlib import Path

import libingot

LARGEST, LONGEST_SECONDS = 6000, 0.02
SEEDS = Path(os.environ["INGOT_FUZZ_SEEDS"])
load, write_bytes, write_text = libingot.Engine.__init__, Path.write_bytes, Path.write_text


def keep(parser, contents):
    if len(contents) <= LARGEST:
        (SEEDS / parser).mkdir(parents=True, exist_ok=True)
        write_bytes(SEEDS / parser / hashlib.sha1(contents).hexdigest(), contents)


def load_and_keep(self, model, **options):
    start = time.thread_time()
    try:
        load(self, model, **options)
    finally:
        if isinstance(model, bytes) and time.thread_time() - start < LONGEST_SECONDS:
            keep("onnx", model)


def keeping_configs(write):
    def write_and_keep(path, contents, *arguments, **options):
        written = write(path, contents, *arguments, **options)
        if path.suffix == ".pbtxt":
            keep("config", path.read_bytes())
        return written

    return write_and_keep


libingot.Engine.__init__ = load_and_keep
Path.write_bytes, Path.write_text = keeping_configs(write_bytes), keeping_configs(write_text)
