"""The valves of a synthetic image: their leaflets, and the end of the muscle at the mitral annulus.

`regions` is (n, region, y, x), and `mm` is (n, 1, 1, 1): the number of pixels in a millimetre.
"""

from typing import NamedTuple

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
    rotate,
)

_VALVES = ((LEFT_CAVITY, LEFT_ATRIUM), (RIGHT_CAVITY, RIGHT_ATRIUM), (AORTIC_ROOT, LEFT_CAVITY))
"""The regions downstream and upstream of each valve."""


class _ValveCoordinates(NamedTuple):
    """Each pixel's position from a valve's centre, in pixels."""

    across: Tensor
    along: Tensor
    """Positive downstream."""
    half_width: Tensor
    exists: Tensor


def shift_mitral_valve(regions: Tensor, mm: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Move the mitral hinges toward the apex, and turn the muscle above them into the groove's fat.

    The volumes' labels always meet at the narrowest part of the blood, with muscle up to there. In a cine
    that part can lie in the atrium, so the networks must go by the muscle's end and the leaflets instead.
    Return the new regions, the groove, and the fibrous wall between the atrium and the outflow tract.
    """
    across, along, half_width, exists = _locate_valve(regions, LEFT_CAVITY, LEFT_ATRIUM)
    cavity, wall, right_atrium = (regions[:, at, None] for at in (LEFT_CAVITY, MYOCARDIUM, RIGHT_ATRIUM))
    side = (across / (half_width + 1e-3)).clamp(-1, 1)
    # The septum has no groove, so the hinge beside the right atrium stays.
    is_septal = (right_atrium.sum(dim=(2, 3), keepdim=True) / (20 * mm).square()).clamp(max=1)
    mobility = 1 - is_septal * (1 + side * compute_weighted_mean(across, right_atrium).sign()) / 2
    shift_mm = (draw_uniform(mm, 1, 6) + side * draw_uniform(mm, -2.5, 2.5)).clamp(min=0) * mobility
    shift_mm = shift_mm * draw_flag(mm, 0.45) * exists
    beyond = across.abs() - half_width

    def select_above(level: Tensor, reach: Tensor) -> Tensor:
        is_near = torch.sigmoid(2 * (reach - beyond)) * (along > -12 * mm)
        return torch.sigmoid(3 * (level - along)) * is_near * shift_mm.clamp(max=1)

    near_wall = (6 * blur(wall, 4 * mm)).clamp(max=1)
    atrium = cavity * select_above(shift_mm * mm, 8 * mm * near_wall)
    groove = wall * select_above(shift_mm * mm + draw_uniform(mm, -0.6, 0.2) * beyond.clamp(min=0), 16 * mm)
    curtain = (
        torch.exp(-(beyond / (1.3 * mm)).square()) * (1 - near_wall) * select_above(shift_mm * mm, 3 * mm)
    )
    regions = regions.clone()
    for source, target, moved in ((LEFT_CAVITY, LEFT_ATRIUM, atrium), (MYOCARDIUM, BACKGROUND, groove)):
        regions[:, source, None] -= moved
        regions[:, target, None] += moved
    return regions, groove, curtain * cavity


def draw_leaflets(regions: Tensor, mm: Tensor) -> Tensor:
    """Return the opacity of two leaflets on each valve: closed, half open as in diastasis, or wide open."""
    opacity = torch.zeros_like(regions[:, :1])
    for downstream, upstream in _VALVES:
        across, along, half_width, exists = _locate_valve(regions, downstream, upstream)
        side = across.sign()
        opening = draw_uniform(mm, -0.6, 1.2).clamp(0, 1)
        angle = draw_uniform(mm, -0.15, 0.5) + opening * (1.05 + side * draw_uniform(mm, -0.35, 0.35))
        inward, outward = rotate(torch.cat([half_width - across.abs(), along], dim=1), -angle).chunk(2, dim=1)
        # One leaflet is longer than the other, and both are curved.
        length = half_width * torch.lerp(1 / angle.cos().clamp(min=0.8), draw_uniform(mm, 0.6, 1.1), opening)
        length = length * (1 + side * opening * draw_uniform(mm, -0.5, 0.5)) + 1e-3
        nearest = torch.minimum(inward.clamp(min=0), length)
        sag = nearest * (1 - nearest / length) * draw_uniform(mm, -0.6, 0.4)
        distance = torch.hypot(inward - nearest, outward - sag)
        line = torch.exp(-(distance / (mm * draw_uniform(mm, 0.7, 1.7))).square())
        opacity = torch.maximum(opacity, line * exists * draw_uniform(mm, -0.15, 1.1).clamp(0, 0.9))
    return opacity * (0.8 + 0.3 * draw_noise(regions, 20)).clamp(0, 1)


def _locate_valve(regions: Tensor, downstream: int, upstream: int) -> _ValveCoordinates:
    grid = create_grid((regions.shape[2], regions.shape[3]), regions.device)
    first, second = (blur(regions[:, region, None], 1.0) for region in (downstream, upstream))
    border = first * second
    points = grid - compute_weighted_mean(grid, border)
    flow = compute_weighted_mean(points, border * (first - second), border)
    across, along = rotate(points, torch.atan2(flow[:, :1], flow[:, 1:])).chunk(2, dim=1)
    half_width = (3 * compute_weighted_mean(across.square(), border)).sqrt()
    return _ValveCoordinates(across, along, half_width, border.sum(dim=(2, 3), keepdim=True) > 2)
