"""Real flow artefacts: extracted from the basal slices of short-axis cines, and added to synthetic atria.

An artefact lasts a few frames, so it remains when the median over half a beat is subtracted from a frame.
So do the edges of fast walls, which resemble ghosts.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.anatomy.long_axis_regions import LEFT_ATRIUM, LEFT_CAVITY, MYOCARDIUM, RIGHT_ATRIUM
from lvmesh.arrays import Floats
from lvmesh.training.long_axis.fields import (
    compute_weighted_mean,
    create_grid,
    draw_flag,
    draw_log_uniform,
    draw_uniform,
    rotate,
    sample_at,
)
from lvmesh.training.scan import LabelledScan

PATCH_SIZE, _PATCH_PIXEL_MM = 128, 1.4
_PATCHES_PER_SCAN, _BASAL_SLICE_COUNT = 10, 4
_MAX_AMPLITUDE = 0.6
"""In units of the blood's grey value. The vessel that causes an artefact is often far brighter."""
_DETAIL_SIGMA_MM, _ENERGY_SIGMA_MM = 4.0, 16.0
"""Of the high-pass filter, and of the local mean of its squared output. A patch is centred on the peak."""
_MAX_DISTANCE_MM = 80.0
"""From the left cavity's centre to a patch's."""


def extract_artefacts(scan: LabelledScan) -> Iterator[Floats]:
    """Yield (PATCH_SIZE, PATCH_SIZE) patches in units of the blood's grey value. Only a cine has any."""
    is_cavity, pixel_mm = scan.labels == LEFT_CAVITY, np.array(scan.cine.stack.pixel_mm[::-1])
    if len(is_cavity) < MIN_SERIES_FRAMES or not is_cavity.any():
        return
    _, slice_indices, *position = np.nonzero(is_cavity)
    # A ventricle is widest near its base.
    is_base_first = slice_indices.mean() < (slice_indices.min() + slice_indices.max()) / 2
    voxels = scan.cine.voxels[:, :: 1 if is_base_first else -1][:, :_BASAL_SLICE_COUNT].astype(np.float32)
    voxels /= max(float(np.median(scan.cine.voxels[is_cavity]) - scan.cine.voxels.min()), 1e-9)
    half_beat = (len(voxels) - 1) // 4 * 2 + 1
    residuals = voxels - ndimage.median_filter(voxels, half_beat, mode="wrap", axes=(0,))
    residuals = residuals.clip(-_MAX_AMPLITUDE, _MAX_AMPLITUDE).reshape(-1, *voxels.shape[2:])
    detail = residuals - ndimage.gaussian_filter(residuals, _DETAIL_SIGMA_MM / pixel_mm, axes=(1, 2))
    energies = ndimage.gaussian_filter(np.square(detail), _ENERGY_SIGMA_MM / pixel_mm, axes=(1, 2))
    offsets_mm = (np.indices(voxels.shape[2:]).T - np.mean(position, axis=1)) * pixel_mm
    energies *= np.linalg.norm(offsets_mm, axis=-1).T < _MAX_DISTANCE_MM
    step = _PATCH_PIXEL_MM / pixel_mm
    for index in np.argsort(-energies.max(axis=(1, 2)))[:_PATCHES_PER_SCAN]:
        offset = np.unravel_index(energies[index].argmax(), voxels.shape[2:]) - step * PATCH_SIZE / 2
        yield ndimage.affine_transform(residuals[index], step, offset, (PATCH_SIZE,) * 2, mode="reflect")


def add_artefacts(images: Tensor, regions: Tensor, mm: Tensor, patches: Tensor, fraction: float) -> Tensor:
    """Add one of the (patch, y, x) `patches` near the atria of a random `fraction` of `images`."""
    if not len(patches):
        return images
    grid = create_grid((images.shape[2], images.shape[3]), images.device)
    atria = regions[:, LEFT_ATRIUM, None] + 0.5 * regions[:, RIGHT_ATRIUM, None]
    points_mm = (grid - compute_weighted_mean(grid, atria)) / mm
    points_mm = points_mm + 15 * torch.randn_like(points_mm[..., :1, :1])
    points_mm = rotate(points_mm, draw_uniform(mm, 0, 2 * math.pi)) * draw_log_uniform(mm, 0.75, 1.5)
    selected = patches[torch.randint(len(patches), (len(images),), device=images.device), None]
    artefacts = sample_at(selected.float(), points_mm / (PATCH_SIZE * _PATCH_PIXEL_MM / 2), "reflection")
    # Turbulence stays in the blood, and ghosts cross the walls.
    blood = regions[:, LEFT_CAVITY:].sum(dim=1, keepdim=True) - regions[:, MYOCARDIUM, None]
    weights = blood.lerp(torch.ones_like(blood), draw_uniform(mm, 0, 1))
    gains = draw_uniform(mm, 0.4, 1.2) * (1 - 2 * draw_flag(mm, 0.5)) * draw_flag(mm, fraction)
    return (images + gains * weights * artefacts).clamp(min=0)
