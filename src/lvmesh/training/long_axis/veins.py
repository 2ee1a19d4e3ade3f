"""The veins of a synthetic image. Readers draw an atrium across their mouths, and so must the networks.

`regions` is (n, region, y, x), and `mm` is (n, 1, 1, 1): the number of pixels in a millimetre.
"""

import math

import torch
from torch import Tensor

from lvmesh.anatomy.long_axis_regions import (
    ATRIAL_OPENING_FRACTION,
    BACKGROUND,
    LEFT_ATRIUM,
    LEFT_CAVITY,
    RIGHT_ATRIUM,
    RIGHT_CAVITY,
)
from lvmesh.training.long_axis.fields import (
    average_over_disc,
    blur,
    compute_weighted_mean,
    create_grid,
    draw_flag,
    draw_noise,
    draw_uniform,
    rotate,
)
from lvmesh.training.long_axis.planes import OTHER_VESSELS

_VEINS = (
    # Atrium, its ventricle, probability, and range of the angle from the direction away from the ventricle.
    (LEFT_ATRIUM, LEFT_CAVITY, 0.5, (0.0, 1.6)),
    (LEFT_ATRIUM, LEFT_CAVITY, 0.5, (-1.6, 0.0)),
    (RIGHT_ATRIUM, RIGHT_CAVITY, 0.2, (-0.8, 0.8)),
)
_RADIUS_RANGE_MM = (5.0, 12.0)
_MAX_RADIUS_FRACTION = 0.6
"""Of the atrium's radius. A wider vein could not be told from the atrium."""
_LENGTH_RANGE_MM = (8.0, 50.0)
"""Beyond the atrium, up to where the vein leaves the plane."""


def remove_veins(regions: Tensor, mm: Tensor) -> Tensor:
    """Open the left atrium with a disc. A vein can pass for atrium in 3D, and be narrow in the plane."""
    atrium, sigma = regions[:, LEFT_ATRIUM, None], 8 * mm
    # This is the radius of the disc whose blurred peak is as high as the atrium's.
    peak = blur(atrium, sigma).amax(dim=(2, 3), keepdim=True).clamp(max=0.999)
    radius = 0.9 * ATRIAL_OPENING_FRACTION * sigma * (-2 * (1 - peak).log()).sqrt()
    is_core = average_over_disc(atrium + regions[:, LEFT_CAVITY, None], radius) > 0.96
    removed = atrium * (1 - 300 * average_over_disc(is_core.float(), radius + 3 * mm)).clamp(0, 1)
    # An atrium that is narrow throughout stays whole.
    removed = removed * (removed.sum(dim=(2, 3), keepdim=True) < 0.3 * atrium.sum(dim=(2, 3), keepdim=True))
    regions = regions.clone()
    regions[:, LEFT_ATRIUM, None] -= removed
    regions[:, OTHER_VESSELS, None] += removed
    return regions


def add_veins(images: Tensor, regions: Tensor, mm: Tensor) -> tuple[Tensor, Tensor]:
    """Attach veins to the atria. Those of the whole hearts are narrower than adults', and seldom in plane."""
    veins, blood = torch.zeros_like(images), torch.ones_like(images)
    for region, ventricle, probability, angle_range_rad in _VEINS:
        atrium = regions[:, region, None]
        vein = _draw_vein(atrium, regions[:, ventricle, None], draw_uniform(mm, *angle_range_rad), mm)
        others = regions[:, LEFT_CAVITY:OTHER_VESSELS].sum(dim=1, keepdim=True) - atrium
        vein = vein * draw_flag(mm, probability) * (1 - 8 * blur(others, 2 * mm)).clamp(min=0)
        veins, blood = torch.maximum(veins, vein), blood.lerp(compute_weighted_mean(images, atrium), vein)
    outside = regions[:, BACKGROUND, None] + regions[:, OTHER_VESSELS, None]
    wall = (4 * blur(veins, 1.5 * mm)).clamp(max=1) * regions[:, BACKGROUND, None]
    images = images.lerp(images.clamp(max=0.35), wall).lerp(blood, veins * outside)
    added = veins * regions[:, BACKGROUND, None]
    regions = regions.clone()
    regions[:, BACKGROUND, None] -= added
    regions[:, OTHER_VESSELS, None] += added
    return images, regions


def _draw_vein(atrium: Tensor, ventricle: Tensor, angle_rad: Tensor, mm: Tensor) -> Tensor:
    """Return the opacity of a bent tube that starts within `atrium`, and is widest where it leaves it."""
    grid = create_grid((atrium.shape[2], atrium.shape[3]), atrium.device)
    centre = compute_weighted_mean(grid, atrium)
    away = centre - compute_weighted_mean(grid, ventricle)
    points = grid - centre + 1.2 * mm * draw_noise(atrium, 10, 2)
    across, along = rotate(points, torch.atan2(away[:, :1], away[:, 1:]) + angle_rad).chunk(2, dim=1)
    atrial_radius = (atrium.sum(dim=(2, 3), keepdim=True) / math.pi).sqrt()
    radius = torch.minimum(draw_uniform(mm, *_RADIUS_RANGE_MM) * mm, _MAX_RADIUS_FRACTION * atrial_radius)
    # With the largest offset, one of the vein's walls continues that of the atrium.
    across = across - draw_uniform(mm, -0.9, 0.9) * (atrial_radius - radius)
    mouth = 2 * compute_weighted_mean(along.clamp(min=0), atrium * (across.abs() < radius) * (along > 0))
    beyond_mm = ((along - mouth) / mm).clamp(min=0)
    across = across - draw_uniform(mm, -0.012, 0.012) * beyond_mm.square() * mm
    funnel = 1 + draw_uniform(mm, -0.1, 0.35) * (-beyond_mm / 8).exp()
    tip = (1 - (beyond_mm / draw_uniform(mm, *_LENGTH_RANGE_MM)).clamp(max=1) ** 5).sqrt()
    opacity = (radius * funnel * tip - across.abs()) / (draw_uniform(mm, 1, 3) * mm) + 0.5 * tip
    return opacity.clamp(0, 1) * (along > 0) * (radius > mm)
