"""Random views of real short-axis slices, made on the training device."""

import math

import torch
from torch import Tensor

from lvmesh.anatomy.long_axis_regions import LEFT_CAVITY, REGION_NAMES, RIGHT_CAVITY
from lvmesh.evidence.long_axis_framing import CLOSE_SHAPE
from lvmesh.training.long_axis.fields import (
    compute_weighted_mean,
    create_grid,
    draw_log_uniform,
    draw_noise,
    draw_uniform,
    encode_labels,
    rotate,
    sample_at,
)
from lvmesh.training.long_axis.real_slices import SLICE_PIXEL_MM, SLICE_SIZE, RealSlices

_HALF_WIDTH_MM = SLICE_SIZE * SLICE_PIXEL_MM / 2
_MIN_BLOOD_GREY = 60
"""Of 255. It scales a slice that has hardly any cavity."""


class RealSliceSampler:
    def __init__(self, slices: RealSlices, device: torch.device) -> None:
        self._chests, self._images, self._labels, self.artefacts = (
            torch.from_numpy(array).to(device) for array in slices
        )
        self.has_examples = len(slices.images) > 0

    def draw_chests(self, points: Tensor, heart_mm: float) -> Tensor:
        """Return backgrounds at (n, 2, y, x) `points`, which are in units of `heart_mm`."""
        chests = self._chests[torch.randint(len(self._chests), (len(points),), device=points.device), None]
        scale = draw_log_uniform(points, 0.65, 1.2) * heart_mm / _HALF_WIDTH_MM
        shifted = points + 0.12 * torch.randn_like(points[..., :1, :1])
        sampled = sample_at(
            chests.float(), rotate(shifted, draw_uniform(points, 0, 2 * math.pi)) * scale, "zeros"
        )
        return sampled * draw_log_uniform(points, 0.9, 2.2) / 255

    def draw_examples(self, count: int, typical_mm: float) -> tuple[Tensor, Tensor, Tensor]:
        """Return the `images`, `regions` and `mm` of a `Batch`, at about `typical_mm` pixels in a millimetre.

        They are stretched along y and warped, so that their walls curve like those of a long-axis view.
        """
        indices = torch.randint(len(self._images), (count,), device=self._images.device)
        mm = typical_mm * draw_log_uniform(indices, 0.7, 1.15)
        x, y = (create_grid(CLOSE_SHAPE, indices.device) / mm).chunk(2, dim=1)
        points_mm = torch.cat([x, (y - draw_uniform(mm, -10, 35)) / draw_log_uniform(mm, 1, 1.7)], dim=1)
        points_mm = rotate(points_mm + 3 * draw_noise(x, 4, 2), draw_uniform(mm, 0, 2 * math.pi))
        points = points_mm / _HALF_WIDTH_MM
        images = sample_at(self._images[indices, None].float(), points, "zeros")
        regions = sample_at(encode_labels(self._labels[indices, None], len(REGION_NAMES)), points)
        blood = regions[:, LEFT_CAVITY, None] + regions[:, RIGHT_CAVITY, None]
        return images / compute_weighted_mean(images, blood).clamp(min=_MIN_BLOOD_GREY), regions, mm
