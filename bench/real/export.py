"""Writes the real models as NAME.EXPORTER.onnx and NAME.inputs.npz, skipping those that exist.

From bench/: python -m real.export [FOLDER] [--models A,B] [--exporter legacy]
"""

import argparse
import logging
import os
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from accuracy import distance
from catalog import MODELS_DIR, add_models_option, inputs_path
from files import atomic_path
from real import samples
from real.catalog import (
    EXPORTERS,
    MODELS,
    PUBLISHED,
    TOLERANCE,
    is_complete,
    model_path,
    repository_file,
)


def save_inputs(path: Path, inputs: dict[str, Any]) -> None:
    with atomic_path(inputs_path(path)) as scratch:
        np.savez(scratch, **inputs)


def fetch(name: str, path: Path) -> None:
    if name == "piper":
        save_inputs(path, samples.voice_inputs())
    else:
        save_inputs(path, samples.encoded_sentences(name, samples.SENTENCES))
    with atomic_path(path) as scratch:
        shutil.copyfile(repository_file(name, str(MODELS[name].published_file)), scratch)


def export(name: str, exporter: str, path: Path) -> None:
    """An export counts only if ONNX Runtime gets PyTorch's result from it."""
    import onnxruntime
    import torch

    from real import seeded, trained

    torch.manual_seed(0)
    network = (seeded.MAKERS | trained.MAKERS)[name]()
    want = network.run(network.inputs)
    save_inputs(path, network.inputs)
    with atomic_path(path) as scratch:
        network.export(scratch, exporter)
        error = distance(onnxruntime.InferenceSession(scratch).run(None, network.inputs), want)
        if not error <= TOLERANCE:
            raise RuntimeError(f"{path.name} is {error:.1e} from PyTorch in ONNX Runtime")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=MODELS_DIR)
    add_models_option(parser, list(MODELS))
    parser.add_argument("--exporter", choices=[*EXPORTERS, PUBLISHED], help="default: all")
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    warnings.simplefilter("ignore")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    for name in options.models:
        for exporter in MODELS[name].exporters:
            path = model_path(name, exporter, options.folder)
            if options.exporter not in (None, exporter) or is_complete(path):
                continue
            print(f"Writing {path}", flush=True)
            if exporter == PUBLISHED:
                fetch(name, path)
            else:
                export(name, exporter, path)


if __name__ == "__main__":
    main()
