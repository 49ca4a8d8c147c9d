"""YOLOv5s in the layout of release 7: a 6x6 stem, C3 stages, SPPF, and decoding in the graph."""

# Modules are untyped where PyTorch is absent, and calling one is untyped where it is present.
# mypy: allow-subclassing-any, no-warn-return-any

import torch
from torch import Tensor, nn

CLASSES = 80
# Width and height in pixels of the three anchors at each stride.
ANCHORS = {
    8: [(10, 13), (16, 30), (33, 23)],
    16: [(30, 61), (62, 45), (59, 119)],
    32: [(116, 90), (156, 198), (373, 326)],
}


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs, eps=1e-3),
        nn.SiLU(),
    )


class Bottleneck(nn.Module):
    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(channels, channels), conv(channels, channels, 3))
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x) if self.residual else self.body(x)


class C3(nn.Module):
    """Half the channels go through bottlenecks, and half go around them."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = True) -> None:
        super().__init__()
        half = outputs // 2
        blocks = [Bottleneck(half, residual) for _ in range(depth)]
        self.through = nn.Sequential(conv(inputs, half), *blocks)
        self.around = conv(inputs, half)
        self.join = conv(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.through(x), self.around(x)], 1))


class SPPF(nn.Module):
    """A pyramid of three chained 5x5 max pools."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = conv(channels, channels // 2)
        self.pool = nn.MaxPool2d(5, stride=1, padding=2)
        self.join = conv(channels * 2, channels)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.reduce(x)]
        for _ in range(3):
            levels.append(self.pool(levels[-1]))
        return self.join(torch.cat(levels, 1))


class Head(nn.Module):
    """One stride's predictions, as rows of centre, size, objectness and class scores."""

    def __init__(self, channels: int, stride: int, picture_size: int | None) -> None:
        super().__init__()
        self.stride = stride
        self.predict = nn.Conv2d(channels, 3 * (5 + CLASSES), 1)
        self.anchors = torch.tensor(ANCHORS[stride], dtype=torch.float32).view(1, 3, 1, 1, 2)
        # As in the usual exports, a fixed size makes the grids constants.
        cells = picture_size // stride if picture_size else None
        self.fixed_grids = self.grids(cells, cells) if cells else None

    def grids(self, rows: int, columns: int) -> tuple[Tensor, Tensor]:
        """Each prediction's cell offset and anchor."""
        ys = torch.arange(rows, dtype=torch.float32)
        xs = torch.arange(columns, dtype=torch.float32)
        y, x = torch.meshgrid(ys, xs, indexing="ij")
        shape = (1, 3, rows, columns, 2)
        return torch.stack([x, y], 2).expand(shape) - 0.5, self.anchors.expand(shape).contiguous()

    def forward(self, x: Tensor) -> Tensor:
        raw = self.predict(x)
        batch, _, rows, columns = raw.shape
        offsets, anchors = self.fixed_grids or self.grids(rows, columns)
        raw = raw.view(batch, 3, 5 + CLASSES, rows, columns).permute(0, 1, 3, 4, 2).contiguous()
        centre, size, scores = raw.sigmoid().split([2, 2, 1 + CLASSES], 4)
        centre = (centre * 2 + offsets) * self.stride
        size = (size * 2) ** 2 * anchors
        return torch.cat([centre, size, scores], 4).view(batch, 3 * rows * columns, 5 + CLASSES)


class YoloV5s(nn.Module):
    """`picture_size` is None for a network that takes any multiple of 32."""

    def __init__(self, picture_size: int | None) -> None:
        super().__init__()
        self.stage8 = nn.Sequential(
            conv(3, 32, 6, 2), conv(32, 64, 3, 2), C3(64, 64), conv(64, 128, 3, 2), C3(128, 128, 2)
        )
        self.stage16 = nn.Sequential(conv(128, 256, 3, 2), C3(256, 256, 3))
        self.stage32 = nn.Sequential(conv(256, 512, 3, 2), C3(512, 512), SPPF(512), conv(512, 256))
        self.upsample = nn.Upsample(scale_factor=2, mode="nearest")
        self.merge16 = nn.Sequential(C3(512, 256, residual=False), conv(256, 128))
        self.out8 = C3(256, 128, residual=False)
        self.down8 = conv(128, 128, 3, 2)
        self.out16 = C3(256, 256, residual=False)
        self.down16 = conv(256, 256, 3, 2)
        self.out32 = C3(512, 512, residual=False)
        self.heads = nn.ModuleList(Head(16 * stride, stride, picture_size) for stride in ANCHORS)

    def forward(self, images: Tensor) -> Tensor:
        x8 = self.stage8(images)
        x16 = self.stage16(x8)
        x32 = self.stage32(x16)
        x16 = self.merge16(torch.cat([self.upsample(x32), x16], 1))
        x8 = self.out8(torch.cat([self.upsample(x16), x8], 1))
        x16 = self.out16(torch.cat([self.down8(x8), x16], 1))
        x32 = self.out32(torch.cat([self.down16(x16), x32], 1))
        return torch.cat([head(x) for head, x in zip(self.heads, (x8, x16, x32), strict=True)], 1)
