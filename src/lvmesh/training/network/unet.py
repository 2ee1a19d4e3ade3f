"""A residual U-Net that computes at half resolution and outputs maps at full resolution."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

SUBPIXEL_COUNT = 4
"""Output channels of the last convolution per map: one for each pixel of a 2 × 2 block."""


def _create_convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def _add_upsampled(coarse: Tensor, fine: Tensor) -> Tensor:
    """Return `fine` plus `coarse` at twice its size. ONNX Runtime adds rows far faster than it resizes."""
    batch, channels, height, width = coarse.shape
    row_size = 2 * width * channels  # With -1 instead, the exporter spends seconds on symbolic divisions.
    rows = torch.cat([coarse, coarse], dim=1).permute(0, 2, 3, 1).reshape(batch, height, 1, row_size)
    total = fine.permute(0, 2, 3, 1).reshape(batch, height, 2, row_size) + rows
    return total.reshape(batch, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = _create_convolution(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(self.convolution(features) + features)


class UNet(nn.Module):
    """Maps (batch, input_count, y, x) images to (batch, map_count, y, x) and (batch, number_count) logits.

    `y` and `x` must be multiples of 2 ** len(channels). There are no layers at full resolution, where
    memory bandwidth would limit the speed.
    """

    def __init__(
        self, channels: tuple[int, ...], map_count: int = 3, number_count: int = 6, input_count: int = 3
    ) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            nn.Sequential(
                _create_convolution(inputs, outputs, 4 if depth == 0 else 3, 2),
                nn.ReLU(inplace=True),
                *(_Residual(outputs) for _ in range(1 if depth < 2 else 2)),
            )
            for depth, (inputs, outputs) in enumerate(pairwise((input_count, *channels)))
        )
        # Ventricle or atrium is one decision per image, so every pixel receives the same pooled features.
        self.summary = nn.Sequential(nn.Linear(channels[-1], channels[-1]), nn.ReLU())
        self.numbers = nn.Linear(channels[-1], number_count)
        self.context = nn.Linear(channels[-1], channels[-1])
        self.narrow = nn.ModuleList(_create_convolution(a, b, 1) for a, b in pairwise(channels[::-1]))
        self.decoder = nn.ModuleList(_Residual(width) for width in channels[-2::-1])
        self.maps = nn.Conv2d(channels[0], map_count * SUBPIXEL_COUNT, 3, padding=1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps, numbers = self.compute_subpixel_logits(images)
        return functional.pixel_shuffle(maps, 2), numbers

    def compute_subpixel_logits(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """As `forward`, but the maps are (batch, map_count × SUBPIXEL_COUNT, y / 2, x / 2)."""
        features = functional.instance_norm(images)
        skips = []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        summary = self.summary(skips.pop().mean(dim=(2, 3)))
        features = features + self.context(summary)[:, :, None, None]
        for narrow, stage in zip(self.narrow, self.decoder, strict=True):
            features = stage(_add_upsampled(narrow(features), skips.pop()))
        return self.maps(features), self.numbers(summary)
