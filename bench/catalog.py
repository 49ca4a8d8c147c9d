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
# Classifiers of other families, which show whether the speed on those above is general.
FAMILIES = (
    "resnext50_32x4d",
    "regnet_y_400mf",
    "densenet121",
    "shufflenet_v2_x1_0",
    "convnext_tiny",
    "mobilenet_v3_large",
    "mnasnet1_0",
    "squeezenet1_1",
    "googlenet",
    "vgg11_bn",
)
MODELS_DIR = BUILD_DIR / "models"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a count of 1 or more")
    return int(text)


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


def export_stem(name: str, batch: int) -> str:
    """With no dot, so that each batch size has inputs of its own."""
    return name if batch == 1 else f"{name}-batch{batch}"


def exported(names: Iterable[str], folder: Path = MODELS_DIR, batch: int = 1) -> dict[str, Path]:
    """The models' ONNX files. Missing ones are exported first, in a process of their own."""
    paths = {name: folder / f"{export_stem(name, batch)}.onnx" for name in names}
    missing = [name for name, p in paths.items() if not (p.exists() and inputs_path(p).exists())]
    if missing:
        script = Path(__file__).with_name("export.py")
        command = [sys.executable, str(script), str(folder), "--models", ",".join(missing)]
        subprocess.run([*command, f"--batch={batch}"], stdout=sys.stderr, check=True)
    return paths
