"""Each benchmark network, with its inputs and the axes that may vary."""

# Modules are untyped where PyTorch is absent, and calling one is untyped where it is present.
# mypy: allow-subclassing-any, no-warn-return-any

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torchvision
import transformers
from torch import Tensor, nn

from networks import weights
from networks.yolov5 import YoloV5s

TOKENS = 128
PADDING_TOKENS = 16
CALIBRATION_BATCH = 8
PICTURE_AXES = {0: "batch", 2: "height", 3: "width"}


@dataclass(frozen=True)
class Network:
    module: nn.Module
    sample: Callable[[int], dict[str, Tensor]]  # Random inputs for a batch size.
    output: str
    input_axes: dict[int, str]  # What a dynamic export leaves variable, in every input.
    output_axes: dict[int, str]


def pictures(name: str, size: int, batch: int) -> dict[str, Tensor]:
    """Noise at every scale, as in a photo. White noise would pool to one value for all inputs."""
    cells = [2**octave for octave in range(1, size.bit_length())] + [size]
    layers = [
        nn.functional.interpolate(torch.randn(batch, 3, n, n), size=size, mode="bilinear")
        * (0.5 + torch.rand(batch, 1, 1, 1))
        for n in cells
    ]
    total = torch.stack(layers).sum(0)
    return {name: total / total.std()}


def sentences(vocabulary: int, batch: int) -> dict[str, Tensor]:
    position = torch.arange(TOKENS).repeat(batch, 1)
    mask = (position < TOKENS - PADDING_TOKENS).long()
    return {
        "input_ids": torch.randint(1, vocabulary, (batch, TOKENS)) * mask,
        "attention_mask": mask,
        "token_type_ids": (position >= TOKENS // 2) * mask,
    }


class TextEncoder(nn.Module):
    def __init__(self, config: transformers.BertConfig) -> None:
        super().__init__()
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        return self.bert(
            input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
        ).last_hidden_state


class VisionTransformer(nn.Module):
    def __init__(self, config: transformers.ViTConfig) -> None:
        super().__init__()
        self.model = transformers.ViTForImageClassification(config)

    def forward(self, pixel_values: Tensor) -> Tensor:
        return self.model(pixel_values=pixel_values).logits


def classifier(name: str) -> Network:
    module = torchvision.models.get_model(name)
    return Network(module, partial(pictures, "input", 224), "logits", PICTURE_AXES, {0: "batch"})


def detector(dynamic: bool) -> Network:
    module, sample = YoloV5s(None if dynamic else 640), partial(pictures, "images", 640)
    return Network(module, sample, "output0", PICTURE_AXES, {0: "batch", 1: "anchors"})


def text_encoder(layers: int, width: int) -> Network:
    config = transformers.BertConfig(
        num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width
    )
    axes = {0: "batch", 1: "sequence"}
    sample = partial(sentences, config.vocab_size)
    return Network(TextEncoder(config), sample, "last_hidden_state", axes, axes)


def vision_transformer(layers: int, width: int) -> Network:
    config = transformers.ViTConfig(
        num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width
    )
    config.num_labels = 1000
    sample = partial(pictures, "pixel_values", 224)
    return Network(VisionTransformer(config), sample, "logits", {0: "batch"}, {0: "batch"})


def seed_weights(network: Network) -> Network:
    weights.randomize(network.module, weights.steady_gain(network.module))
    weights.calibrate(network.module, list(network.sample(CALIBRATION_BATCH).values()))
    return network


def build(name: str, dynamic: bool) -> Network:
    """The same name always gives the same weights, and the same samples after them."""
    torch.manual_seed(0)
    makers: dict[str, Callable[[], Network]] = {
        "yolov5s": partial(detector, dynamic),
        "bert_base": partial(text_encoder, layers=12, width=768),
        "minilm_l6": partial(text_encoder, layers=6, width=384),
        "vit_b16": partial(vision_transformer, layers=12, width=768),
    }
    return seed_weights(makers[name]() if name in makers else classifier(name))
