"""Finding the papillary muscles: a small classifier of the grey values on a polar grid in each cavity.

Its inputs are relative to the slice's own blood and wall, and so do not depend on the scanner's scale. Each
frame is classified alone: nothing ties the muscles' volume in one frame to that in another.
"""

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from lvmesh.anatomy.contours import RAY_STEP
from lvmesh.anatomy.rings import RAY_ANGLES, RAY_DIRECTIONS, RAYS
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats, Ints, Voxels
from lvmesh.geometry.sampling import interpolate_bilinear

WEIGHTS_PATH = Path(__file__).with_name("papillary_weights.json")
"""Fitted by `models/papillary.py` to the outlines of Sunnybrook's training patients."""
RADIUS_FRACTIONS = np.linspace(0.16, 1.06, 16, dtype=np.float32)
"""The grid's rings, as fractions of the endocardial radius on each ray."""
BLOOD_RING_COUNT, BLOOD_QUANTILE = 11, 0.75
MIN_CONTRAST_FRACTION = 0.5
"""Of the frame's median contrast. A cavity that has almost closed shows no pure blood."""
SHADING_SIGMAS, SHADING_SHARPNESS = (5.0, 4.0), 5.0
"""The local blood level is a mean over these (ring, ray) widths, weighted by exp(-sharpness × darkness)."""
CONTEXT_SIGMAS = ((1.2, 1.0), (3.0, 2.5), (1.5, 7.0))
DARKNESS_RANGE = (-0.3, 1.3)
DARKNESS_FEATURE_COUNT = 3 * (1 + len(CONTEXT_SIGMAS))
"""Each scale, in the slice and its two neighbours."""
FEATURE_COUNT = DARKNESS_FEATURE_COUNT + 6
"""The others are the cavity's size, the relative wall thickness, radius, level and two angular terms."""
TYPICAL_RADIUS_MM = 22.0


def find_muscle_pixels(voxels: Voxels, frames: Ints, left: Ventricle, excluded: Collection[int]) -> Ints:
    """Return the (pixel, 4) cine frame, slice, y and x of the muscles inside `left`.

    `left` has one mesh for each of the `frames` of `voxels`. `excluded` slices follow their neighbours.
    """
    planes = np.argwhere(find_counted_planes(left))
    log_odds = compute_log_odds(compute_features(voxels, frames, left, excluded), _read_weights())
    has_muscle = (log_odds > 0).any(axis=(1, 2))
    pixels = _rasterise_log_odds(log_odds[has_muscle], planes[has_muscle], left)
    pixels[:, 0] = frames[pixels[:, 0]]
    return pixels


def find_counted_planes(left: Ventricle) -> Bools:
    """Return (mesh frame, slice) whether the slice adds to the cavity's volume."""
    return np.asarray((left.coverage > 0) & (left.placement.slice_z_mm < left.mesh.extent_mm[:, 1:2]))


def locate_grid_px(left: Ventricle, planes: Ints) -> tuple[Floats, Floats]:
    """Return the (plane, ring + 1, ray) x and y of the grid, then the mid-wall, in (plane, 2) `planes`."""
    contours, pixel_mm = left.contours[*planes.T], np.array(left.placement.stack.pixel_mm, np.float32)
    centres, directions = _locate_centres_mm(left, planes), RAY_DIRECTIONS @ left.placement.axes[:2, :2].T
    endo_mm, epi_mm = contours.endo_mm[:, None], contours.epi_mm[:, None]
    radii_mm = np.hstack([RADIUS_FRACTIONS[:, None] * endo_mm, (endo_mm + epi_mm) / 2])
    x, y = (
        (centres[:, axis, None, None] + radii_mm * directions[:, axis]) / pixel_mm[axis] for axis in (0, 1)
    )
    return x, y


def compute_features(voxels: Voxels, frames: Ints, left: Ventricle, excluded: Collection[int] = ()) -> Floats:
    """Return the (plane, feature, ring, ray) inputs of the classifier, in the counted planes of `left`."""
    planes = np.argwhere(find_counted_planes(left))
    frame, index = planes.T
    flat_index = frames[frame] * voxels.shape[1] + index
    grey = interpolate_bilinear(voxels, flat_index[:, None, None], *locate_grid_px(left, planes))
    is_usable = ~np.isin(index, list(excluded)) & (np.ptp(grey, axis=(1, 2)) > 0)
    basal, apical = _find_neighbours(frame, is_usable)[:: 1 if left.placement.base_first else -1]
    darkness = _compute_darkness(grey.astype(np.float32, copy=False), frame)
    darkness[~is_usable] = (darkness[basal[~is_usable]] + darkness[apical[~is_usable]]) / 2

    features = np.empty((len(planes), FEATURE_COUNT, *darkness.shape[1:]), np.float32)
    scales = np.stack([darkness, *(_blur_grid(darkness, sigmas) for sigmas in CONTEXT_SIGMAS)], axis=1)
    for start, source in enumerate((np.arange(len(planes)), basal, apical)):
        features[:, start:DARKNESS_FEATURE_COUNT:3] = scales[source]
    endo_mm, epi_mm = (
        radii[frame, index].mean(axis=-1) for radii in (left.contours.endo_mm, left.contours.epi_mm)
    )
    features[:, -6] = np.log(endo_mm.clip(5) / TYPICAL_RADIUS_MM)[:, None, None] / 2
    features[:, -5] = (0.7 - endo_mm / epi_mm)[:, None, None]
    base_mm, apex_mm, _ = left.mesh.extent_mm[frame].T
    level = ((left.placement.slice_z_mm[index] - base_mm) / (apex_mm - base_mm)).clip(0, 1)
    features[:, -4], features[:, -3] = RADIUS_FRACTIONS[:, None] - 0.6, level[:, None, None] - 0.5
    # Cosines do not depend on which side is anterior, which a scan may not show.
    features[:, -2:] = np.cos([[RAY_ANGLES], [2 * RAY_ANGLES]]) * left.placement.is_septum_detected
    return features


def compute_log_odds(features: Floats, weights: Mapping[str, Floats]) -> Floats:
    """Return (plane, ring, ray) log-odds of muscle from one hidden layer. It also runs on PyTorch tensors."""
    hidden = weights["hidden"] @ features.reshape(*features.shape[:2], -1) + weights["hidden_bias"][:, None]
    log_odds: Floats = weights["output"] @ hidden.clip(0) + weights["output_bias"]
    return log_odds.reshape(len(features), *features.shape[2:])


@cache
def _read_weights() -> dict[str, Floats]:
    document = msgspec.json.decode(WEIGHTS_PATH.read_bytes())
    return {name: np.array(values, np.float32) for name, values in document.items()}


def _compute_darkness(grey: Floats, frame: Ints) -> Floats:
    """Return (plane, ring, ray) values that are 0 in blood and 1 in the wall, corrected for coil shading."""
    wall = np.median(grey[:, -1], axis=-1)
    contrast = np.quantile(grey[:, :BLOOD_RING_COUNT], BLOOD_QUANTILE, axis=(1, 2)) - wall
    for is_in_frame in frame == np.unique(frame)[:, None]:
        floor = max(MIN_CONTRAST_FRACTION * np.median(contrast[is_in_frame]), 1e-20)
        contrast[is_in_frame] = contrast[is_in_frame].clip(floor)
    darkness = (1 - (grey[:, :-1] - wall[:, None, None]) / contrast[:, None, None]).clip(*DARKNESS_RANGE)
    weight = np.exp(-SHADING_SHARPNESS * darkness)
    blood = _blur_grid(weight * darkness, SHADING_SIGMAS) / _blur_grid(weight, SHADING_SIGMAS)
    return np.asarray(((darkness - blood) / (1 - blood).clip(0.4)).clip(*DARKNESS_RANGE))


def _blur_grid(values: Floats, sigmas: tuple[float, float]) -> Floats:
    """Apply a Gaussian of `sigmas` rings and rays to (plane, ring, ray) `values`."""
    ring_lags, ray_lags = (np.subtract.outer(*[np.arange(n, dtype=np.float32)] * 2) for n in values.shape[1:])
    lags = ring_lags, (ray_lags + RAYS // 2) % RAYS - RAYS // 2
    # The lower bound avoids subnormal numbers, with which a matrix product is many times slower.
    rings, rays = (
        np.exp((-0.5 * (lag / sigma) ** 2).clip(-20)) for lag, sigma in zip(lags, sigmas, strict=True)
    )
    return np.asarray(rings / rings.sum(axis=1, keepdims=True) @ values @ (rays / rays.sum(axis=0)))


def _find_neighbours(frame: Ints, is_usable: Bools) -> tuple[Ints, Ints]:
    """Return each plane's nearest usable plane of its `frame`, before it and after it, or else itself."""
    own, usable = np.arange(len(frame)), np.flatnonzero(is_usable)
    padded_frames, padded = np.r_[frame[usable], -1], np.r_[usable, 0]
    positions = np.searchsorted(usable, own) - 1, np.searchsorted(usable, own, side="right")
    before, after = (np.where(padded_frames[item] == frame, padded[item], own) for item in positions)
    is_end = ~is_usable & ((before == own) | (after == own))
    return np.where(is_end, before + after - own, before), np.where(is_end, before + after - own, after)


def _locate_centres_mm(left: Ventricle, planes: Ints) -> Floats:
    return np.asarray(left.placement.to_slices(left.contours.centre_mm[:, :, None])[*planes.T, 0])


def locate_pixels(left: Ventricle, pixels: Ints) -> tuple[Floats, Floats, Floats]:
    """Return the fractional ray, the radius and the endocardial radius in mm of (pixel, 4) `pixels`."""
    points_mm = (pixels[:, :1:-1] * left.placement.stack.pixel_mm).astype(np.float32)
    x, y = ((points_mm - _locate_centres_mm(left, pixels[:, :2])) @ left.placement.axes[:2, :2]).T
    ray = np.arctan2(y, x) % np.float32(2 * np.pi) * np.float32(1 / RAY_STEP)
    lower, radii_mm = ray.astype(np.intp), left.contours.endo_mm
    first_mm, second_mm = (radii_mm[*pixels.T[:2], (lower + step) % RAYS] for step in (0, 1))
    return ray, np.sqrt(x * x + y * y), first_mm + (ray - lower) * (second_mm - first_mm)


def _rasterise_log_odds(log_odds: Floats, planes: Ints, left: Ventricle) -> Ints:
    """Return the (pixel, 4) mesh frame, slice, y and x in the cavity where `log_odds` is positive."""
    shape = (len(planes), *left.placement.stack.shape[1:])
    # Only pixels near a positive grid point are tested, which are a small part of the cavity.
    plane, ring, ray = np.nonzero(log_odds > 0)
    x, y = (np.rint(values[plane, ring, ray]).astype(np.intp) for values in locate_grid_px(left, planes))
    reach = int(np.ceil(RAY_STEP / 2 * left.contours.endo_mm.max() / min(left.placement.stack.pixel_mm)))
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1, 1)
    is_near = np.zeros(shape, bool)
    is_near[plane, (y + dy).clip(0, shape[1] - 1), (x + dx).clip(0, shape[2] - 1)] = True
    plane, y, x = np.unravel_index(np.flatnonzero(is_near), shape)
    pixels = np.column_stack([planes[plane], y, x])
    rays, radius_mm, endo_mm = locate_pixels(left, pixels)
    rings = (radius_mm / endo_mm.clip(1e-3) - RADIUS_FRACTIONS[0]) / np.diff(RADIUS_FRACTIONS[:2])
    periodic = np.concatenate([log_odds, log_odds[..., :1]], axis=-1)
    return np.asarray(
        pixels[(radius_mm < endo_mm) & (interpolate_bilinear(periodic, plane, rays, rings) > 0)]
    )
