"""Batches of synthetic long-axis images with their labels, made on the training device."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lvmesh.anatomy.long_axis_regions import BACKGROUND
from lvmesh.evidence.long_axis_framing import CLOSE_HEART_PIXELS, CLOSE_SHAPE, WHOLE_SIZE
from lvmesh.training.long_axis.appearance import paint_heart, paint_surroundings
from lvmesh.training.long_axis.deformation import draw_deformation, thicken_wall
from lvmesh.training.long_axis.fields import (
    blur,
    create_grid,
    draw_flag,
    draw_log_uniform,
    draw_uniform,
    encode_labels,
    rotate,
    sample_at,
)
from lvmesh.training.long_axis.flow_artefacts import add_artefacts
from lvmesh.training.long_axis.planes import OTHER_VESSELS, LabelledHeart, draw_planes
from lvmesh.training.long_axis.real_sampler import RealSliceSampler
from lvmesh.training.long_axis.real_slices import RealSlices
from lvmesh.training.long_axis.valves import draw_leaflets, shift_mitral_valve
from lvmesh.training.long_axis.veins import add_veins, remove_veins

_HEART_MM = 135.0
"""A typical adult heart's length, from the atrial roof to the apex."""
_PLANES_PER_HEART = 20_000
_FLOW_SIZE, _FLOW_REACH = 80, 0.8
"""The deformation's grid: its width in pixels, and its half-width in heart lengths."""
_WHOLE_HEART_PIXELS = (21, 64)
_IMAGES_PER_REAL_SLICE = 6


class Batch(NamedTuple):
    images: Tensor
    """(n, 1, y, x)"""
    regions: Tensor
    """(n, region, y, x) fractions of each pixel."""
    views: Tensor
    """(n, view + 1) class probabilities. All are 0 for a real slice, which has only ventricular labels."""
    mm: Tensor
    """(n, 1, 1, 1) pixels in a millimetre."""


class SampleGenerator:
    """Renders noiseless images with PyTorch's default generator, in fixed shapes, without host transfers."""

    def __init__(
        self, hearts: Sequence[LabelledHeart], slices: RealSlices, device: torch.device, seed: int = 0
    ) -> None:
        rng = np.random.default_rng(seed)
        frames, views = zip(*(draw_planes(heart, _PLANES_PER_HEART, rng) for heart in hearts), strict=True)
        shapes = np.array([heart.image.shape for heart in hearts])
        arrays = (
            np.concatenate(frames),
            np.concatenate(views),
            np.concatenate([heart.image.ravel() for heart in hearts], dtype=np.float16),
            np.concatenate([heart.regions.ravel() for heart in hearts]),
            shapes,
            np.cumsum(shapes.prod(axis=1)) - shapes.prod(axis=1),
        )
        self._frames, self._views, self._voxels, self._labels, self._shapes, self._starts = (
            torch.from_numpy(array).to(device) for array in arrays
        )
        self._real = RealSliceSampler(slices, device)

    def render_mixed_views(self, count: int, artefact_fraction: float) -> Batch:
        """Close views, and some real short-axis slices, which show where readers draw in real tissue."""
        real_count = count // _IMAGES_PER_REAL_SLICE if self._real.has_examples else 0
        synthetic = self.render_close_views(count - real_count, artefact_fraction)
        if not real_count:
            return synthetic
        images, regions, mm = self._real.draw_examples(real_count, CLOSE_HEART_PIXELS / _HEART_MM)
        real = Batch(images, regions, torch.zeros_like(self._views[:real_count]), mm)
        return Batch(*(torch.cat(tensors) for tensors in zip(synthetic, real, strict=True)))

    def render_close_views(self, count: int, artefact_fraction: float) -> Batch:
        """Hearts with the apex down, about as the locator frames them, and in either mirroring."""
        planes = self._draw_plane_indices(count)
        pixels = create_grid(CLOSE_SHAPE, planes.device) + 4 * torch.randn(
            count, 2, 1, 1, device=planes.device
        )
        angle = draw_uniform(planes, -0.2, 0.2) + draw_uniform(planes, -0.2, 0.2)
        # An off-axis plane foreshortens the heart, so the locator enlarges it, and finds no true axis.
        is_off_axis = self._views[planes, -1, None, None, None].square()
        angle = angle * (1 + 2 * is_off_axis)
        zoom = draw_log_uniform(planes, 0.8, 1.18) * (1 + is_off_axis * draw_uniform(planes, -0.1, 0.8))
        batch = self._render(planes, rotate(pixels, angle), CLOSE_HEART_PIXELS * zoom)
        return batch._replace(
            images=add_artefacts(
                batch.images, batch.regions, batch.mm, self._real.artefacts, artefact_fraction
            )
        )

    def render_whole_views(self, count: int) -> Batch:
        """Whole fields of view, with the heart at any position, size and rotation."""
        planes = self._draw_plane_indices(count)
        # They are rendered at twice the resolution, as a scan is finer than the locator's input.
        grid = create_grid((2 * WHOLE_SIZE, 2 * WHOLE_SIZE), planes.device)
        shift = WHOLE_SIZE * (0.2 * torch.randn(count, 2, 1, 1, device=planes.device)).clamp(-0.5, 0.5)
        pixels = rotate(grid + shift, draw_uniform(planes, 0, 2 * math.pi))
        batch = self._render(planes, pixels, 2 * draw_log_uniform(planes, *_WHOLE_HEART_PIXELS))
        half_sizes = WHOLE_SIZE * (0.6 + 0.8 * torch.rand(count, 2, 1, 1, device=planes.device))
        images = batch.images * (grid.abs() < half_sizes).all(dim=1, keepdim=True)
        return Batch(
            functional.avg_pool2d(images, 2),
            functional.avg_pool2d(batch.regions, 2),
            batch.views,
            batch.mm / 2,
        )

    def _draw_plane_indices(self, count: int) -> Tensor:
        return torch.randint(len(self._frames), (count,), device=self._frames.device)

    def _render(self, planes: Tensor, pixels: Tensor, heart_pixels: Tensor) -> Batch:
        """`pixels` is (n, 2, y, x) from the heart's centre, and `heart_pixels` the heart's length."""
        x, y = (pixels / heart_pixels).chunk(2, dim=1)
        width = draw_log_uniform(planes, 0.82, 1.2) * (1 - 2 * draw_flag(planes, 0.5))
        points = torch.cat([width * x + draw_uniform(planes, -0.1, 0.1) * y, y], dim=1)
        flow_grid = create_grid((_FLOW_SIZE, _FLOW_SIZE), planes.device) * (2 * _FLOW_REACH / _FLOW_SIZE)
        flow_regions = self._get_regions(self._index(planes, self._locate(planes, flow_grid))[0])
        deformed = points + _FLOW_REACH * sample_at(draw_deformation(flow_regions), points / _FLOW_REACH)

        # A slice is the mean of several layers. Each takes the nearest voxels, at its own sub-voxel offset.
        voxels = self._locate(planes, deformed)
        normal = self._frames[planes, 3, :, None, None] * draw_uniform(planes, 3, 9) / _HEART_MM
        images, regions, is_scanned = torch.zeros_like(x), torch.zeros_like(x), torch.zeros_like(x)
        dither = torch.rand(len(planes), 3, 1, 1, device=planes.device)
        depths = (-0.42, -0.25, -0.08, 0.08, 0.25, 0.42)
        for order, depth in zip((0, 3, 1, 4, 2, 5), depths, strict=True):
            offset = (dither + order / len(depths)) % 1 - 0.5
            index, is_scanned = self._index(planes, voxels + (depth * normal + offset))
            images = images + self._voxels[index] / len(depths)
            regions = regions + self._get_regions(index) / len(depths)

        mm = heart_pixels / _HEART_MM
        regions = torch.softmax(2.5 * (blur(regions, 0.9 * mm) + 1e-4).log(), dim=1)
        images, regions = thicken_wall(images, regions, mm)
        regions, groove, curtain = shift_mitral_valve(regions, mm)
        images, regions = add_veins(images, remove_veins(regions, mm), mm)
        images = paint_heart(images, regions, torch.maximum(draw_leaflets(regions, mm), 0.7 * curtain), y, mm)
        images = paint_surroundings(
            images, regions, groove, is_scanned.float(), self._real.draw_chests(points, _HEART_MM), mm
        )
        regions[:, BACKGROUND] += regions[:, OTHER_VESSELS]
        return Batch(images, regions[:, :OTHER_VESSELS], self._views[planes], mm)

    def _locate(self, planes: Tensor, points: Tensor) -> Tensor:
        """Return (n, 3, y, x) voxel coordinates of (n, 2, y, x) points that are in heart lengths."""
        centre, x_axis, y_axis, _ = self._frames[planes][..., None, None].unbind(dim=1)
        return centre + points[:, :1] * x_axis + points[:, 1:] * y_axis

    def _index(self, planes: Tensor, voxels: Tensor) -> tuple[Tensor, Tensor]:
        """Return (n, 1, y, x) flat indices of the nearest voxels, and whether each is inside its volume."""
        heart = planes // _PLANES_PER_HEART
        shape, nearest = self._shapes[heart][..., None, None], voxels.round().long()
        is_inside = ((nearest >= 0) & (nearest < shape)).all(dim=1, keepdim=True)
        i, j, k = nearest.chunk(3, dim=1)
        index = (i * shape[:, 1:2] + j) * shape[:, 2:] + k
        return self._starts[heart][:, None, None, None] + index * is_inside, is_inside

    def _get_regions(self, index: Tensor) -> Tensor:
        return encode_labels(self._labels[index], OTHER_VESSELS + 1)
