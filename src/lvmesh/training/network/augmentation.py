"""Random views of the training slices, as other scanners, protocols and patients would give them.

Lengths are in pixels of `compute_view_pixel_mm`. Every operation has a fixed shape and stays on the device.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from lvmesh.evidence.views import INSIDE_ENDO, INSIDE_EPI, INSIDE_RV, Framing
from lvmesh.model.networks import HEADS
from lvmesh.training.network.slice_bank import SliceBank

_CAVITY_RADIUS = 23.0
_HALF_VIEW = 48.0
_POSED_ROTATION_RAD = 0.4


@dataclass(frozen=True, eq=False)
class Batch:
    slices: Tensor
    """(batch, 3, y, x)"""
    masks: Tensor
    """(batch, head × map, y, x) soft targets of the middle slice."""
    indices: Tensor
    """(batch,) the middle slices' indices in the bank."""
    is_mirrored: Tensor
    """(batch,)"""


@dataclass(frozen=True)
class Augmentation:
    """What differs between the locator's and the boundary network's training."""

    framing: Framing
    scale_range: tuple[float, float]
    max_offset: float
    any_rotation_probability: float
    mirror_probability: float


class Augmenter:
    def __init__(self, bank: SliceBank, augmentation: Augmentation, batch_size: int) -> None:
        self._bank, self._augmentation, self._count = bank, augmentation, batch_size
        self._shape, self._zoom = augmentation.framing.shape, augmentation.framing.zoom
        self._device = bank.images.device

    def sample_batch(self) -> Batch:
        bank, count = self._bank, self._count
        triplets = bank.sample_triplets(count)
        middle = triplets[:, 1]
        is_mirrored = self._sample_uniform(0, 1, count) < self._augmentation.mirror_probability
        points = self._sample_points(is_mirrored)
        # The neighbours are acquired in other breath-holds.
        shifts = self._sample_uniform(-1, 1, count, 3, 1, 2) * self._sample_strength(0.3, 1, 8)
        shifts[:, 1] = 0
        slices = self._resample(
            bank.images[triplets.flatten(), None], (points[:, None] + shifts[:, :, None]).flatten(0, 1)
        )
        slices, masks = slices.view(count, 3, *self._shape), self._resample(bank.masks[middle], points) / 255
        # Where a cropped volume has no data, another patient's surroundings are shown half of the time.
        slices = torch.where(slices > 0, slices, slices.roll(1, 0) * self._sample_strength(0.5, 0.8, 1))
        slices = self._add_jets(slices, points, bank.levels[triplets])
        slices = self._add_acquisition_artefacts(self._vary_contrast(self._vary_tissues(slices, masks)))
        # At the end of a stack the missing neighbour is an exact copy.
        slices = torch.where((triplets == middle[:, None])[:, :, None, None], slices[:, 1:2], slices)
        return Batch(slices, masks, middle, is_mirrored)

    def _sample_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape or (self._count, 1, 1, 1), device=self._device)

    def _sample_strength(self, probability: float, low: float, high: float) -> Tensor:
        """Return (batch, 1, 1, 1) values that are uniform with `probability`, and otherwise zero."""
        return self._sample_uniform(low, high) * (self._sample_uniform(0, 1) < probability)

    def _sample_field(self, channels: int, cells: int) -> Tensor:
        """Return (batch, channels, y, x) smooth noise of unit amplitude, from a grid `cells` wide."""
        coarse = torch.randn((self._count, channels, cells, cells), device=self._device)
        down, across = (_build_upsampling(cells, size, self._device) for size in self._shape)
        return down @ coarse @ across.T

    def _sample_points(self, is_mirrored: Tensor) -> Tensor:
        """Return (batch, y, x, 2) positions about the ventricle's centre: rotated, scaled, warped."""
        count, augmentation = self._count, self._augmentation
        any_rotation = self._sample_uniform(0, 1, count) < augmentation.any_rotation_probability
        angle = self._sample_uniform(-1, 1, count) * (_POSED_ROTATION_RAD + math.pi * any_rotation)
        rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(count, 2, 2)
        low, high = map(math.log, augmentation.scale_range)
        log_scale = self._sample_uniform(low, high, count, 1, 1) + self._sample_uniform(
            -0.07, 0.07, count, 2, 1
        )
        linear = rotation * log_scale.exp()
        linear[:, :, 1] *= 1 - 2 * is_mirrored[:, None].float()
        across, down = (
            (torch.arange(size, device=self._device) - (size - 1) / 2 - centre) / self._zoom
            for size, centre in zip(self._shape[::-1], augmentation.framing.ventricle_at, strict=True)
        )
        plane = torch.stack(torch.meshgrid(across, down, indexing="xy"))
        warp = self._sample_field(2, 5) * self._sample_strength(0.45, 0, 0.035 * _HALF_VIEW)
        offset = self._sample_uniform(-augmentation.max_offset, augmentation.max_offset, count, 2, 1)
        points = linear @ (plane + warp).flatten(2) + offset
        # A lens over the heart's centre thins the wall, or thickens it until the cavity nearly closes.
        lens = (-points.square().sum(dim=1, keepdim=True) / _CAVITY_RADIUS**2).clamp(min=-30).exp()
        points = points * (1 + lens * self._sample_strength(0.2, -0.4, 0.55)[:, 0])
        return points.transpose(1, 2).reshape(count, *self._shape, 2)

    def _resample(self, images: Tensor, points: Tensor) -> Tensor:
        stored = self._bank.framing
        grid = [
            (points[..., axis] * stored.zoom + stored.ventricle_at[axis]) * (2 / stored.shape[1 - axis])
            for axis in range(2)
        ]
        return functional.grid_sample(images.float(), torch.stack(grid, dim=-1), align_corners=False)

    def _add_jets(self, slices: Tensor, points: Tensor, levels: Tensor) -> Tensor:
        """Fast flow darkens blood near the valves. In the atrium it can resemble a thick wall."""
        levels = levels[..., None, None]
        squares = (points - self._sample_uniform(-8, 8, self._count, 1, 1, 2)).square()
        radius = (squares[..., 0] + squares[..., 1]).sqrt()[:, None] + 2.5 * self._sample_field(1, 9)
        inner = self._sample_uniform(-6, 14)
        ring = ((radius - inner) / 1.5).sigmoid() * (
            (inner + self._sample_uniform(8, 16) - radius) / 2
        ).sigmoid()
        ring *= (2 * self._sample_field(1, 6) + 2).sigmoid() * self._sample_strength(0.25, 0.5, 1)
        patches = (4 * self._sample_field(3, 14) - 2).sigmoid() * (
            (0.8 * _CAVITY_RADIUS - radius) / 2
        ).sigmoid()
        darkening = torch.maximum(
            ring * (levels < 0), patches * (levels <= 0) * self._sample_strength(0.25, 0.3, 0.9)
        )
        return slices - darkening * (slices - 0.22).clamp(min=0)

    def _vary_tissues(self, slices: Tensor, masks: Tensor) -> Tensor:
        """Add contrast agent or scar to the wall, and flow artefacts to the blood."""
        regions = torch.unflatten(masks, 1, (len(HEADS), -1)).amax(dim=1)
        endo, epi, right = (regions[:, index] for index in (INSIDE_ENDO, INSIDE_EPI, INSIDE_RV))
        # Labelled edges must not be painted into the image, so the regions are blurred well past them.
        tissues = torch.stack([(epi - endo).clamp(min=0), endo + right], dim=1)
        wall, blood = _blur_images(tissues, 2.0 * self._zoom).chunk(2, dim=1)
        enhancement = wall * self._sample_field(1, 6).sigmoid() * self._sample_strength(0.15, 0, 0.8)
        flow = blood * (self._sample_field(1, 12) - 0.3).clamp(0, 1.2)
        middle = slices[:, 1:2]
        middle += enhancement * (1 - middle).clamp(min=0)
        middle *= 1 + flow * self._sample_strength(0.2, -0.55, 0.35)
        return slices

    def _vary_contrast(self, slices: Tensor) -> Tensor:
        """Add coil shading, saturation, and a nonlinear grey scale."""
        slices = slices * (self._sample_field(1, 3) * self._sample_strength(0.65, 0, 0.38)).exp()
        slices = torch.minimum(slices.clamp(min=1e-4), 4 - self._sample_strength(0.25, 2.2, 3.1))
        # On a CPU this is several times faster than `pow` with a tensor exponent.
        slices = (slices.log() * self._sample_strength(0.75, -0.6, 0.5).exp()).exp()
        ripple = torch.sin(slices * self._sample_uniform(3, 7) + self._sample_uniform(0, 6.3))
        return slices + ripple * self._sample_strength(0.35, 0, 0.12)

    def _add_acquisition_artefacts(self, slices: Tensor) -> Tensor:
        """Add ghosts, dark bands, noise of three grain sizes, and a softer or sharper reconstruction."""
        for shift in ((31, 12), (-14, -37)):
            slices = slices + slices.roll(shift, (2, 3)) * self._sample_strength(0.08, -0.15, 0.2)
        band = (1 - (self._sample_field(1, 2) * 8).square()).clamp(min=0)
        slices = slices * (1 - band * self._sample_strength(0.08, 0.2, 0.8))
        noise = torch.randn_like(slices[:, :1]) * self._sample_strength(0.35, 0, 0.35).square()
        for cells in (56, 96):
            noise += self._sample_field(1, cells) * self._sample_strength(0.15, 0, 0.48).square()
        slices = (slices + torch.cat([noise.flip(2), noise, noise.flip(3)], dim=1)).abs()
        blurred = _blur_images(slices, self._sample_uniform(0.7, 1.7) * self._zoom)
        return torch.lerp(slices, blurred, self._sample_strength(0.5, -0.8, 1.0))


@cache
def _build_upsampling(cells: int, size: int, device: torch.device) -> Tensor:
    """Return the (size, cells) matrix of cubic interpolation."""
    return functional.interpolate(torch.eye(cells)[None, None], (size, cells), mode="bicubic")[0, 0].to(
        device
    )


def _blur_images(images: Tensor, sigma: Tensor | float) -> Tensor:
    axes = (torch.arange(size, device=images.device) for size in images.shape[-2:])
    down, across = (
        (-((axis[:, None] - axis) ** 2) / (2 * sigma**2)).clamp(min=-30).softmax(dim=-1) for axis in axes
    )
    return down @ images @ across.mT
