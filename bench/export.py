"""Exports the benchmark models as NAME.onnx and NAME.inputs.npz, skipping those that exist."""

import argparse
import logging
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from catalog import (
    FAMILIES,
    MODELS,
    MODELS_DIR,
    add_models_option,
    export_stem,
    inputs_path,
    positive,
)
from files import atomic_path
from networks import zoo

LEGACY_OPSET = 17
# How far the outputs for two inputs must differ, over the largest output: 40 times the tolerance of
# the accuracy check, which would otherwise pass an engine that ignored its input.
LEAST_SENSITIVITY = 0.02


def check_depends_on_input(network: zoo.Network, inputs: dict[str, torch.Tensor]) -> None:
    first = network.module(*(batch[:1] for batch in inputs.values()))
    second = network.module(*network.sample(1).values())
    sensitivity = float((first - second).abs().max() / first.abs().max())
    if not sensitivity >= LEAST_SENSITIVITY:
        raise RuntimeError(f"another input changes the output by only {sensitivity:.1e}")


def exporter_options(
    network: zoo.Network, names: list[str], exporter: str, dynamic: bool
) -> dict[str, Any]:
    if exporter == "legacy":
        axes = dict.fromkeys(names, network.input_axes) | {network.output: network.output_axes}
        return {
            "dynamo": False,
            "opset_version": LEGACY_OPSET,
            "dynamic_axes": axes if dynamic else None,
        }
    return {
        "dynamo": True,
        "external_data": False,
        "dynamic_shapes": tuple(network.input_axes for _ in names) if dynamic else None,
    }


def export(network: zoo.Network, path: Path, exporter: str, dynamic: bool, batch: int = 1) -> None:
    inputs = network.sample(batch)
    with torch.no_grad():
        check_depends_on_input(network, inputs)
    arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in inputs.items()}
    with atomic_path(inputs_path(path)) as scratch:
        np.savez(scratch, **arrays)
    # torch.export takes an axis of length 1 for a fixed one.
    example = network.sample(2) if dynamic else inputs
    with atomic_path(path) as scratch, torch.no_grad():
        torch.onnx.export(
            network.module,
            tuple(example.values()),
            str(scratch),
            input_names=list(inputs),
            output_names=[network.output],
            verbose=False,
            **exporter_options(network, list(inputs), exporter, dynamic),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=MODELS_DIR)
    add_models_option(parser, [*MODELS, *FAMILIES])
    parser.set_defaults(models=",".join(MODELS))
    parser.add_argument(
        "--batch",
        type=positive,
        default=1,
        metavar="N",
        help="take N samples at once; above 1, write NAME-batchN.onnx",
    )
    parser.add_argument(
        "--exporter",
        choices=["dynamo", "legacy"],
        default="dynamo",
        help="PyTorch's default exporter, or its older TorchScript one (default: %(default)s)",
    )
    parser.add_argument(
        "--dynamic",
        action="store_true",
        help="leave batch, size and length variable, and write NAME.EXPORTER.onnx",
    )
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # The exporter may import ONNX Runtime.
    warnings.simplefilter("ignore")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    for name in options.models:
        stem = export_stem(name, options.batch)
        if options.dynamic:
            stem += f".{options.exporter}"
        path = options.folder / f"{stem}.onnx"
        if not (path.exists() and inputs_path(path).exists()):
            print(f"Exporting {path}", flush=True)
            network = zoo.build(name, options.dynamic)
            export(network, path, options.exporter, options.dynamic, options.batch)


if __name__ == "__main__":
    main()
