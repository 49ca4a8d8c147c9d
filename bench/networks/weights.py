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
BRANCH_ENDS = ("output.dense", "o_proj", "mlp.fc2", "attn.proj", "mlp.3")

BatchNorm = nn.BatchNorm2d | nn.BatchNorm3d


def steady_gain(network: nn.Module) -> float:
    """Where nothing normalises, the weights must make up for the half that each ReLU drops."""
    normalized = any(isinstance(layer, BatchNorm | nn.LayerNorm) for layer in network.modules())
    return 1.0 if normalized else math.sqrt(2)


def randomize(module: nn.Module, usual_gain: float = 1.0) -> None:
    for name, layer in module.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d | nn.Linear):
            gain = TRANSFORMER_BRANCH_GAIN if name.endswith(BRANCH_ENDS) else usual_gain
            nn.init.normal_(layer.weight, std=gain / math.sqrt(layer.weight[0].numel()))
            if layer.bias is not None:
                nn.init.normal_(layer.bias, std=0.1)
        elif isinstance(layer, BatchNorm | nn.LayerNorm):
            shift = BATCH_NORM_SHIFT if isinstance(layer, BatchNorm) else 0.0
            nn.init.uniform_(layer.weight, 0.7, 1.3)
            nn.init.normal_(layer.bias, mean=shift, std=0.2)
        elif hasattr(layer, "layer_scale"):  # ConvNeXt's starts at 1e-6, which hides its blocks.
            nn.init.uniform_(layer.layer_scale, 0.3, 0.7)


def calibrate(module: nn.Module, inputs: Sequence[Tensor]) -> None:
    """Sets every BatchNorm's statistics to those of this batch, and leaves the module in eval."""
    module.eval()
    norms = [layer for layer in module.modules() if isinstance(layer, BatchNorm)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        with torch.no_grad():
            module(*inputs)
    module.eval()
