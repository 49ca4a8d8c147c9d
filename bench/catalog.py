"""The benchmark models' names and files. Importing this does not need PyTorch."""

import argparse
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from libingot import BUILD_DIR

MODELS = (
    "resnet50",
    "resnet18",
    "mobilenet_v2",
    "efficientnet_b0",
    "yolov5s",
    "bert_base",
    "minilm_l6",
    "vit_b16",
)
MODELS_DIR = BUILD_DIR / "models"


def add_models_option(parser: argparse.ArgumentParser, known: Sequence[str] = MODELS) -> None:
    def names(text: str) -> list[str]:
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"no model '{name}'; choose from {everything}")
        return text.split(",")

    everything = ",".join(known)
    parser.add_argument(
        "--models", type=names, default=everything, metavar="A,B", help="default: %(default)s"
    )


def inputs_path(model: Path) -> Path:
    """NAME.inputs.npz, for NAME.onnx and for every file made from it."""
    return model.with_name(model.name.split(".")[0] + ".inputs.npz")


def exported(names: Iterable[str], folder: Path = MODELS_DIR) -> dict[str, Path]:
    """The models' ONNX files. Missing ones are exported first, in a process of their own."""
    paths = {name: folder / f"{name}.onnx" for name in names}
    missing = [name for name, p in paths.items() if not (p.exists() and inputs_path(p).exists())]
    if missing:
        script = Path(__file__).with_name("export.py")
        command = [sys.executable, str(script), str(folder), "--models", ",".join(missing)]
        subprocess.run(command, stdout=sys.stderr, check=True)
    return paths
