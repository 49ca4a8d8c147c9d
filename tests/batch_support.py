"""What the tests of `ingot batch` share, on one machine and on a cluster."""

import json
import os
import subprocess

import numpy as np
from PIL import Image

from libingot import BUILD_DIR
from serving import server_environment


def write_photos(folder, count):
    """Small seeded JPEGs, each of its own colour, a thousand to a folder."""
    random = np.random.default_rng(count)
    for i in range(count):
        (folder / str(i // 1000)).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 64, (32, 40, 3)) + random.integers(0, 192, 3)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / str(i // 1000) / f"{i}.jpg")


def read_results(path):
    """The entries by name, each of which must come once."""
    entries = [json.loads(line) for line in path.read_bytes().splitlines()]
    by_name = {
        os.fsdecode(bytes.fromhex(e["file_hex"])) if "file_hex" in e else e["file"]: e
        for e in entries
    }
    assert len(by_name) == len(entries)
    return by_name


def start_batch(*arguments, **options):
    command = [BUILD_DIR / "ingot", "batch", *map(str, arguments)]
    return subprocess.Popen(command, env=server_environment(), **options)
