"""Making a reslice of a fat-suppressed whole-heart volume look like a cine image.

Grey values are in units of the blood's. `mm` is (n, 1, 1, 1): the number of pixels in a millimetre.
"""

import math

import torch
from torch import Tensor

from lvmesh.anatomy.long_axis_regions import (
    LEFT_CAVITY,
    MYOCARDIUM,
    RIGHT_CAVITY,
)
from lvmesh.training.long_axis.fields import (
    blur,
    compute_weighted_mean,
    create_grid,
    draw_flag,
    draw_log_uniform,
    draw_noise,
    draw_uniform,
    rotate,
)
from lvmesh.training.long_axis.planes import OTHER_VESSELS


def paint_heart(images: Tensor, regions: Tensor, valves: Tensor, depth: Tensor, mm: Tensor) -> Tensor:
    """Vary the contrast, and add trabeculae, flow artefacts and valve leaflets.

    `valves` is the opacity of their leaflets. `depth` runs from -0.5 at the atrial roof to 0.5 at the apex.
    """
    wall = regions[:, MYOCARDIUM, None]
    blood = regions[:, 1:].sum(dim=1, keepdim=True) - wall
    muscle = draw_log_uniform(images, 0.1, 0.55)
    # Cines have darker muscle, and flatter blood, than these volumes.
    knee = draw_uniform(images, 0.5, 0.72)
    steep = muscle * (images / 0.4).clamp(max=1) + (1 - muscle) * torch.sigmoid((images - knee) * 11)
    images = images.lerp(steep + 0.4 * (images - 1).clamp(min=0), draw_uniform(images, -0.2, 1.4).clamp(0, 1))
    texture = 1 + draw_uniform(images, 0, 0.2) * draw_noise(images, 30)
    images = images.lerp(muscle * texture, wall * draw_uniform(images, -0.4, 1.6).clamp(0, 1))
    images = images.lerp(torch.ones_like(images), blood * draw_uniform(images, -0.8, 0.8).clamp(min=0))

    cavities = regions[:, LEFT_CAVITY, None] + regions[:, RIGHT_CAVITY, None]
    near_wall = blur(1 - blood, 4 * mm).clamp(max=0.3)
    level = (
        draw_noise(images, 45) + 0.7 * draw_noise(images, 10) + 6 * near_wall - draw_uniform(images, 2.2, 5)
    )
    images = images.lerp(muscle, cavities * torch.sigmoid(4 * level) * draw_uniform(images, 0.3, 0.9))

    gains = 1 + 0.1 * torch.randn_like(regions[..., :1, :1])
    chamber_gain = blur((regions * gains).sum(dim=1, keepdim=True), 6 * mm)
    swirls = draw_noise(images, 28) * draw_noise(images, 5).abs() * draw_uniform(images, 0, 0.17)
    jets = torch.sigmoid(3 * (draw_noise(images, 14) - 2.3)) * draw_uniform(images, -0.7, 0.4)
    # Fast flow through the plane leaves patches of fine ripples.
    ripples = draw_noise(images, 60) * torch.sigmoid(3 * draw_noise(images, 6) - 3)
    swirls = swirls + ripples * draw_uniform(images, -0.3, 0.45).clamp(min=0) + 0.07 * draw_noise(images, 11)
    # A wall or a vessel that enters part of the slice darkens a patch of blood, with a sharp border.
    partial_volume = torch.sigmoid(9 * (draw_noise(images, 9) - draw_uniform(images, 0.9, 2)))
    partial_volume = partial_volume * draw_uniform(images, -0.25, 0.45).clamp(min=0)
    images = images * (1 + blood * (chamber_gain - 1 + swirls + jets - partial_volume)).clamp(min=0.1)
    # Blood that stays in the plane saturates, so it darkens toward the apex, in streaks along the flow.
    streaks = draw_noise(images, 30, row_cell_count=7) * draw_uniform(images, 0, 0.09) + 0.05 * draw_noise(
        images, 6
    )
    saturation = torch.sigmoid(9 * (depth + streaks + draw_uniform(images, -0.25, 0.25)))
    darker = torch.minimum(
        images, images.lerp(muscle, saturation * draw_uniform(images, -0.4, 0.6).clamp(min=0))
    )
    images = images.lerp(darker * (1 + 0.7 * streaks), blood)
    return images.lerp(muscle, valves * blood)


def paint_surroundings(
    images: Tensor, regions: Tensor, groove: Tensor, is_scanned: Tensor, chests: Tensor, mm: Tensor
) -> Tensor:
    """Put the heart into `chests`, with bright fat or fluid around it.

    `groove` is always fat. `is_scanned` is 1 within the whole-heart volume's field of view.
    """
    labelled = regions[:, 1:].sum(dim=1, keepdim=True)
    heart = labelled - regions[:, OTHER_VESSELS, None]
    # Thin walls are not labelled, so they are the pixels next to blood.
    thin_wall = blur(labelled - regions[:, MYOCARDIUM, None], mm * draw_uniform(images, 1.0, 2.6))
    outside = (1 - labelled) * (1 - 5 * thin_wall).clamp(0, 1)
    proximity = blur(heart, mm * draw_uniform(images, 4, 11))

    kept = (
        blur(labelled, 12 * mm) * (0.6 * draw_noise(images, 6)).exp() / draw_log_uniform(images, 0.004, 0.8)
    )
    kept = (3 * kept - 2).clamp(0, 1) * (2 * blur(is_scanned, 3 * mm) - 1).clamp(min=0)
    lungs = torch.sigmoid(5 * (draw_noise(images, 4) - draw_uniform(images, 0, 2.5)))
    images = images.lerp(chests, outside * (1 - kept)) * (
        1 - 0.9 * outside * lungs * (4 * proximity).clamp(max=1)
    )

    images = _paint_organ(images, heart, outside, mm)

    # Fat fills the grooves first, where the proximity is highest.
    rim = (
        proximity
        + 0.11 * draw_noise(images, 7) * (8 * proximity).clamp(max=1)
        - draw_uniform(images, 0.05, 0.5)
    )
    lobes = (
        draw_noise(images, 9)
        + 0.4 * draw_noise(images, 22)
        + 2 * blur(heart, 20 * mm)
        - draw_uniform(images, 1, 4)
    )
    fat = torch.maximum((30 * rim).clamp(0, 1), (6 * lobes).clamp(0, 1)) * draw_flag(images, 0.9)
    fat = torch.maximum(fat, (3 * blur(groove, 2 * mm)).clamp(max=1)) * outside
    vessels = torch.sigmoid(5 * (draw_noise(images, 40) - 1.9))
    pericardium = torch.exp(-((rim - draw_uniform(images, 0.04, 0.15)) / 0.02).square()) * draw_flag(
        images, 0.5
    )
    brightness = draw_log_uniform(images, 0.6, 1.9) * (0.15 * draw_noise(images, 12)).exp()
    # Where the fat is thin, it shares its slice with coronary vessels and muscle, and is mottled grey.
    mottling = torch.sigmoid(2 * draw_noise(images, 26) + draw_uniform(images, -3, 3))
    brightness = brightness * (1 - 0.75 * mottling * (3 * proximity - 0.5).clamp(0, 1))
    images = images.lerp(brightness * (1 - 0.7 * torch.maximum(vessels, pericardium)), fat)
    # Fat and water cancel in pixels that hold both, which draws a black line between them.
    mixed = blur(fat, (0.9 * mm).clamp(min=0.5))
    return images * (1 - draw_uniform(images, 0, 1.3).clamp(max=0.95) * (4 * mixed * (1 - mixed)).square())


def _paint_organ(images: Tensor, heart: Tensor, outside: Tensor, mm: Tensor) -> Tensor:
    """Rest the heart on a liver, a full stomach or an effusion, which can be as bright as blood."""
    grid = create_grid((images.shape[2], images.shape[3]), images.device)
    offsets_mm = (grid - compute_weighted_mean(grid, heart)) / mm
    across_mm, along_mm = rotate(offsets_mm, draw_uniform(images, 0, 2 * math.pi)).chunk(2, dim=1)
    dome_mm = along_mm - draw_uniform(images, 5, 45) - across_mm.square() / draw_log_uniform(images, 30, 250)
    organ = torch.sigmoid((dome_mm + 5 * draw_noise(images, 5)) / draw_uniform(images, 0.5, 2))
    tissue = (
        draw_uniform(images, 0.25, 1.2) * (0.1 * draw_noise(images, 8) + 0.05 * draw_noise(images, 35)).exp()
    )
    vessels = torch.sigmoid(5 * (draw_noise(images, 22) - draw_uniform(images, 1.3, 3)))
    return images.lerp(
        tissue.lerp(torch.ones_like(tissue), vessels), organ * outside * draw_flag(images, 0.3)
    )


def simulate_scanner(images: Tensor, mm: Tensor) -> Tensor:
    """Add coil shading, banding, signal voids, ghosts, the resolution, noise and the display window."""
    images = (
        images * (draw_uniform(images, 0, 0.35) * draw_noise(images, 2) + 0.06 * draw_noise(images, 6)).exp()
    )
    bands = torch.exp(-((draw_noise(images, 3) - 1) / 0.06).square())
    images = images * (1 - bands * draw_flag(images, 0.15) * draw_uniform(images, 0.3, 0.9))
    metal_voids = torch.sigmoid(8 * (draw_noise(images, 12) - 2.2))
    images = images * (1 - metal_voids * draw_flag(images, 0.1))
    ghosts = images.roll(17, dims=2).lerp(images.roll(23, dims=3), draw_flag(images, 0.5))
    images = images + ghosts * draw_noise(images, 16) * draw_uniform(images, -0.2, 0.12).clamp(min=0)
    noise = torch.randn_like(images.expand(-1, 2, -1, -1)) * mm * draw_log_uniform(images, 0.01, 0.14)
    noise = noise + draw_flow_ghosts(images, mm)
    images = blur(torch.hypot(images + noise[:, :1], noise[:, 1:]), mm * draw_log_uniform(images, 0.35, 1.5))
    images = images + draw_uniform(images, -0.8, 1.2).clamp(min=0) * (images - blur(images, 1.2))
    return torch.minimum(images.clamp(min=0), draw_uniform(images, 1.0, 2.4)) ** draw_log_uniform(
        images, 0.65, 1.4
    )


def draw_flow_ghosts(images: Tensor, mm: Tensor) -> Tensor:
    """Return the (n, 2, y, x) complex signal that pulsatile flow spreads along the phase-encoding axis.

    It forms a band as wide as its vessel, with speckle from turbulence and periodic copies of the vessel.
    """
    points_mm = create_grid((images.shape[2], images.shape[3]), images.device) / mm
    across_mm, along_mm = rotate(points_mm, draw_uniform(images, 0, 2 * math.pi)).chunk(2, dim=1)
    across = (across_mm - draw_uniform(images, 0, 55)) / draw_uniform(images, 7, 18)
    band = torch.sigmoid(6 * (1 - across.abs())) * torch.sigmoid(2 * draw_noise(images, 5) + 1)
    sigma = (mm * draw_log_uniform(images, 0.6, 1.8)).clamp(min=0.3)
    # Blurring divides the standard deviation of white noise by this factor.
    speckle = blur(torch.randn_like(images.expand(-1, 2, -1, -1)), sigma) * 2 * math.sqrt(math.pi) * sigma
    copies = torch.cos(2 * math.pi * along_mm / draw_uniform(images, 20, 70) + 2 * across.square())
    signal = speckle * draw_uniform(images, 0.05, 0.4) + copies * draw_uniform(images, -0.2, 0.25).clamp(
        min=0
    )
    return signal * band * draw_flag(images, 0.5)
