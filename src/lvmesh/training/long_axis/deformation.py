"""Turning a child's static heart into any phase of any heart, by inflating and deflating its regions."""

import torch
from torch import Tensor

from lvmesh.anatomy.long_axis_regions import (
    AORTIC_ROOT,
    BACKGROUND,
    LEFT_ATRIUM,
    LEFT_CAVITY,
    MYOCARDIUM,
    RIGHT_ATRIUM,
    RIGHT_CAVITY,
)
from lvmesh.training.long_axis.fields import (
    blur,
    compute_weighted_mean,
    create_grid,
    draw_flag,
    draw_noise,
    draw_uniform,
    sample_at,
)

_STEP_COUNT = 4
_SIGMAS = (0.9, 1.8, 3.6, 7.2, 14.4)
"""In pixels. Gaussians in octaves, weighted by variance, sum to Poisson's Green's function."""
_LOG_AREA_CHANGES = {
    # Region: range between patients, change from diastole to systole, and spatial standard deviation.
    LEFT_CAVITY: (-0.25, 0.45, -1.3, 0.2),
    MYOCARDIUM: (-0.45, 0.45, 0.4, 0.3),
    RIGHT_CAVITY: (-0.5, 0.55, -0.7, 0.25),
    LEFT_ATRIUM: (-0.6, 0.65, 0.5, 0.2),
    RIGHT_ATRIUM: (-0.6, 0.4, 0.4, 0.2),
    AORTIC_ROOT: (-0.2, 0.4, 0.0, 0.0),
}


def draw_deformation(regions: Tensor) -> Tensor:
    """Return (n, 2, size, size) displacements from the deformed plane to the original one.

    `regions` is (n, region, size, size), with the apex down. Coordinates run from -1 to 1 across it. The
    flow has its sources and sinks in the regions and conserves area elsewhere, so a wall thickens as its
    cavity empties.
    """
    size = regions.shape[-1]
    grid = create_grid((size, size), regions.device) * (2 / size)
    contraction = draw_uniform(regions, -0.25, 1.1).clamp(0, 1)
    strength = draw_uniform(regions, 0.3, 1.6).clamp(max=1)
    noise = draw_noise(regions, 7, regions.shape[1])
    rates = torch.zeros_like(regions)
    for region, (low, high, systolic, deviation) in _LOG_AREA_CHANGES.items():
        rates[:, region, None] = strength * (
            draw_uniform(regions, low, high) + systolic * contraction + deviation * noise[:, region, None]
        )
    hypertrophy = draw_flag(regions, 0.15) * (0.5 + 0.4 * noise[:, :1]).clamp(0, 1)
    rates[:, MYOCARDIUM, None] += hypertrophy
    rates[:, LEFT_CAVITY, None] -= 0.4 * hypertrophy
    # Adults have more fat in the grooves between the atria and the ventricles.
    ventricles, atria = regions[:, LEFT_CAVITY:LEFT_ATRIUM], regions[:, LEFT_ATRIUM:AORTIC_ROOT]
    grooves = blur(ventricles.sum(dim=1, keepdim=True), 2.5) * blur(atria.sum(dim=1, keepdim=True), 2.5)
    rates[:, BACKGROUND, None] = (15 * grooves).clamp(max=1) * draw_uniform(regions, -0.5, 1.3).clamp(min=0)
    sources = (rates * regions).sum(dim=1, keepdim=True) / _STEP_COUNT

    displacement = _deepen_right_groove(regions, grid)
    for _ in range(_STEP_COUNT):
        density = sample_at(sources, grid + displacement)
        potential = torch.stack([0.7 * sigma**2 * blur(density, sigma) for sigma in _SIGMAS]).sum(dim=0)
        step = torch.cat(torch.gradient(potential, dim=(3, 2)), dim=1) * (2 / size)
        displacement = step + sample_at(displacement, grid + step)

    # The valve plane descends while the apex and the atrial roof stay.
    descent = strength * (draw_uniform(regions, -0.05, 0.03) + draw_uniform(regions, 0, 0.09) * contraction)
    step = strength * (0.032 * draw_noise(regions, 5, 2) + 0.012 * draw_noise(regions, 12, 2))
    step[:, 1:] -= descent * torch.exp(-((grid[:, 1:] + 0.15) / 0.4).square())
    return step + sample_at(displacement, grid + step)


def _deepen_right_groove(regions: Tensor, grid: Tensor) -> Tensor:
    """Return displacements that move the lateral tricuspid hinge inward, so the ventricle bulges past it."""
    border = blur(regions[:, RIGHT_CAVITY, None], 1.0) * blur(regions[:, RIGHT_ATRIUM, None], 1.0)
    left_centre = compute_weighted_mean(grid, regions[:, LEFT_ATRIUM, None] + regions[:, MYOCARDIUM, None])
    side = (compute_weighted_mean(grid, border) - left_centre)[:, :1].sign()
    hinge = compute_weighted_mean(grid, border.square() * (12 * side * (grid - left_centre)[:, :1]).exp())
    move = torch.cat([-side * draw_uniform(regions, 0, 0.11), draw_uniform(regions, -0.03, 0.07)], dim=1)
    has_valve = border.sum(dim=(2, 3), keepdim=True) > 1
    squares = (grid - hinge - move).square().sum(dim=1, keepdim=True)
    return -move * has_valve * draw_flag(regions, 0.5) * torch.exp(-squares / (2 * 0.08**2))


def thicken_wall(images: Tensor, regions: Tensor, mm: Tensor) -> tuple[Tensor, Tensor]:
    """Grow the myocardium into the cavity in half of the images, as when trabeculae merge in systole.

    `mm` is (n, 1, 1, 1): the number of pixels in a millimetre.
    """
    cavity = regions[:, LEFT_CAVITY, None]
    blood = cavity + regions[:, LEFT_ATRIUM, None] + regions[:, AORTIC_ROOT, None]
    valve_proximity = blur(blood - cavity, 7 * mm)
    level = draw_uniform(images, 0.6, 0.9) + 0.04 * draw_noise(images, 9) - 1.2 * valve_proximity
    is_outer = (0.5 + 12 * (level - blur(blood, draw_uniform(images, 3.5, 7) * mm))).clamp(0, 1)
    grown = cavity * is_outer * draw_flag(images, 0.5)
    regions = regions.clone()
    regions[:, LEFT_CAVITY, None] -= grown
    regions[:, MYOCARDIUM, None] += grown
    wall = regions[:, MYOCARDIUM, None] - grown
    muscle = (images * wall).sum(dim=(2, 3), keepdim=True) / (wall.sum(dim=(2, 3), keepdim=True) + 1e-3)
    return images.lerp(muscle, grown), regions
