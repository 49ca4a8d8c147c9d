"""A PyTorch network with what its export needs, and the export by either exporter."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from engines import Arrays
from export import LEGACY_OPSET

Axes = dict[str, dict[int, str]]  # For each tensor's name, its variable axes and their names.


@dataclass(frozen=True)
class Network:
    module: nn.Module  # Takes the inputs in order, and returns a tuple of the outputs.
    inputs: Arrays
    input_axes: Axes
    output_axes: Axes  # Names every output, in order.
    example: Arrays | None = None  # What to trace with, if not the inputs.

    def run(self, inputs: Arrays) -> list[Any]:
        with torch.no_grad():
            return [y.numpy() for y in self.module(*map(torch.from_numpy, inputs.values()))]

    def traced_inputs(self, exporter: str) -> tuple[Tensor, ...]:
        tensors = []
        for name, array in (self.example or self.inputs).items():
            tensor = torch.from_numpy(array)
            # torch.export takes an axis of length 1 for a fixed one.
            if exporter == "dynamo" and 0 in self.input_axes[name] and len(tensor) == 1:
                tensor = torch.cat([tensor, tensor])
            tensors.append(tensor)
        return tuple(tensors)

    def export(self, path: Path, exporter: str) -> None:
        options: dict[str, Any]
        if exporter == "legacy":
            axes = self.input_axes | self.output_axes
            options = {"dynamo": False, "opset_version": LEGACY_OPSET, "dynamic_axes": axes}
        else:  # One entry, since every module takes its inputs as *args.
            shapes = (tuple(self.input_axes[name] for name in self.inputs),)
            options = {"dynamo": True, "external_data": False, "dynamic_shapes": shapes}
        with torch.no_grad():
            torch.onnx.export(
                self.module.eval(),
                self.traced_inputs(exporter),
                str(path),
                input_names=list(self.inputs),
                output_names=list(self.output_axes),
                verbose=False,
                **options,
            )
