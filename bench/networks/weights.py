"""Random weights that behave like trained ones.

The libraries' own initialisation would hide faults: biases are zero, scales are one, and the signal
dies away or attention is uniform, so that the output hardly depends on the input.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

# Keeps BatchNorm's outputs mostly on the linear side of the activation. With a mean of zero, a deep
# random network is chaotic and multiplies rounding errors at every layer.
BATCH_NORM_SHIFT = 0.5
# Branches are weaker than the residual path, or all tokens would soon collapse into one.
TRANSFORMER_BRANCH_GAIN = 0.5


def randomize(module: nn.Module) -> None:
    for name, layer in module.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            ends_branch = name.endswith(("output.dense", "o_proj", "mlp.fc2"))
            gain = TRANSFORMER_BRANCH_GAIN if ends_branch else 1.0
            nn.init.normal_(layer.weight, std=gain / math.sqrt(layer.weight[0].numel()))
            if layer.bias is not None:
                nn.init.normal_(layer.bias, std=0.1)
        elif isinstance(layer, nn.BatchNorm2d | nn.LayerNorm):
            shift = BATCH_NORM_SHIFT if isinstance(layer, nn.BatchNorm2d) else 0.0
            nn.init.uniform_(layer.weight, 0.7, 1.3)
            nn.init.normal_(layer.bias, mean=shift, std=0.2)


def calibrate(module: nn.Module, inputs: Sequence[Tensor]) -> None:
    """Sets every BatchNorm's statistics to those of this batch, and leaves the module in eval."""
    module.eval()
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        with torch.no_grad():
            module(*inputs)
    module.eval()
