"""torchvision's networks, with seeded weights that are scaled on the photo."""

# Modules are untyped where PyTorch is absent, and calling one is untyped where it is present.
# mypy: allow-subclassing-any

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision import models, ops
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from export import LEAST_SENSITIVITY
from networks import weights
from real import samples
from real.network import Network

BATCH = {0: "batch"}
PICTURES = {0: "batch", 2: "height", 3: "width"}
FRAMES, FRAME_SIZE = 16, 112
DETECTOR_SIZE = 320  # The shorter side, to which the graph itself resizes the picture.
COCO_CLASSES = 91
LEAST_PROPOSALS = 500
FEWEST_BOXES, MOST_BOXES = 10, 40
# A share of the score, far more than rounding moves it, so that right engines agree on the order.
LEAST_SCORE_GAP = 0.005


class OneOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *tensors: Tensor) -> tuple[Tensor]:
        result = self.model(*tensors)
        return (result["out"] if isinstance(result, dict) else result,)


class Detections(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *tensors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        found = self.model(list(tensors))[0]
        return found["boxes"], found["labels"], found["scores"]


def variations(picture: Tensor) -> Tensor:
    """A batch of inputs like this one, for BatchNorm's statistics."""
    return torch.cat([picture, picture.flip(1, -1), -picture.flip(-2), picture.roll(1, 1) * 0.7])


def seeded(model: nn.Module, sample: Any, axes: dict[int, str], output: dict[int, str]) -> Network:
    module, batch = OneOutput(model), variations(torch.from_numpy(sample))
    weights.randomize(module)
    weights.calibrate(module, [batch])
    network = Network(module, {"input": sample}, {"input": axes}, {"logits": output})
    (first,), (second,) = network.run(network.inputs), network.run({"input": batch[1:2].numpy()})
    sensitivity = np.abs(first - second).max() / np.abs(first).max()
    if not sensitivity >= LEAST_SENSITIVITY:
        raise RuntimeError(f"another input changes the output by only {sensitivity:.1e}")
    return network


def deeplabv3() -> Network:
    model = models.segmentation.deeplabv3_resnet50(weights_backbone=None)
    return seeded(model, samples.normalized_photo(224, 336), PICTURES, PICTURES)


def swin_t() -> Network:
    model = models.swin_t()
    for name, parameter in model.named_parameters():
        if name.endswith("relative_position_bias_table"):
            nn.init.normal_(parameter)
    return seeded(model, samples.normalized_photo(224, 224), BATCH, BATCH)


def r3d_18() -> Network:
    """The clip pans across the photo."""
    wide = samples.normalized_photo(FRAME_SIZE, FRAME_SIZE + 4 * FRAMES)
    clip = np.stack([wide[..., 4 * t : 4 * t + FRAME_SIZE] for t in range(FRAMES)], axis=2)
    return seeded(models.video.r3d_18(), clip, {0: "batch", 2: "frames"}, BATCH)


def standardize(layer: Any, features: Tensor, deviation: float) -> None:
    """Gives each of the layer's outputs a mean of zero and this deviation, on these features."""
    outputs = layer(features).transpose(0, 1).flatten(1)
    gain = deviation / outputs.std(1)
    layer.bias.sub_(outputs.mean(1)).mul_(gain)
    layer.weight.mul_(gain.view(-1, *[1] * (layer.weight.dim() - 1)))


def frozen_backbone(pictures: Tensor) -> nn.Module:
    """With FrozenBatchNorm2d, as the trained detector has."""
    live, frozen = (
        resnet_fpn_backbone(backbone_name="resnet50", weights=None, norm_layer=norm)
        for norm in (nn.BatchNorm2d, ops.FrozenBatchNorm2d)
    )
    weights.randomize(live)
    weights.calibrate(live.body, [pictures])
    frozen.load_state_dict(live.state_dict())
    backbone: nn.Module = frozen
    return backbone


def draw_classifier(classes: Any, features: Tensor, threshold: float) -> None:
    """Draws weights until the few scores that pass the threshold are well apart."""
    gaps = np.zeros(1)
    while gaps.min() < LEAST_SCORE_GAP:
        weights.randomize(classes)
        standardize(classes, features, 3.0)
        while True:
            scores = classes(features).softmax(1)[:, 1:]
            contenders = scores[scores > threshold * (1 - LEAST_SCORE_GAP)].tolist()
            if len(contenders) <= MOST_BOXES:
                break
            classes.bias[0] += 0.25  # The background.
        gaps = np.diff(np.log(sorted([threshold, *contenders])))


def scale_heads(model: Any, picture: Tensor) -> None:
    """Makes the heads propose and score boxes as a trained detector's would."""
    images, _ = model.transform([picture])
    features = model.backbone(images.tensors)
    rpn, heads = model.rpn.head, model.roi_heads
    hidden = torch.cat([rpn.conv(level).flatten(2) for level in features.values()], 2)[..., None]
    standardize(rpn.cls_logits, hidden, 2.0)
    standardize(rpn.bbox_pred, hidden, 0.3)
    proposals, _ = model.rpn(images, features)
    if len(proposals[0]) < LEAST_PROPOSALS:
        raise RuntimeError(f"the detector keeps only {len(proposals[0])} proposals")
    hidden = heads.box_head(heads.box_roi_pool(features, proposals, images.image_sizes))
    standardize(heads.box_predictor.bbox_pred, hidden, 1.0)
    draw_classifier(heads.box_predictor.cls_score, hidden, heads.score_thresh)


def faster_rcnn() -> Network:
    # A power of two, since the graph would round another resizing factor differently from PyTorch.
    picture = samples.photo(256, 384)
    resized = torch.from_numpy(samples.normalized_photo(DETECTOR_SIZE, DETECTOR_SIZE * 3 // 2))
    backbone = frozen_backbone(variations(resized))
    model = models.detection.FasterRCNN(backbone, COCO_CLASSES, min_size=DETECTOR_SIZE).eval()
    weights.randomize(model.rpn)
    weights.randomize(model.roi_heads)
    with torch.no_grad():
        scale_heads(model, torch.from_numpy(picture))
    outputs = {name: {0: "detections"} for name in ("boxes", "labels", "scores")}
    axes = {"image": {1: "height", 2: "width"}}
    network = Network(Detections(model).eval(), {"image": picture}, axes, outputs)
    found = len(network.run(network.inputs)[0])
    if found < FEWEST_BOXES:
        raise RuntimeError(f"the detector finds only {found} boxes")
    return network


MAKERS: dict[str, Callable[[], Network]] = {
    make.__name__: make for make in (faster_rcnn, deeplabv3, swin_t, r3d_18)
}
