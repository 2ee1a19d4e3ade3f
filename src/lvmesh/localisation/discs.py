"""Candidates for the ventricle without a network: bright discs in dark rings."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from lvmesh.anatomy.rings import RAY_DIRECTIONS
from lvmesh.arrays import Floats, Voxels
from lvmesh.geometry.content import estimate_grey_range
from lvmesh.geometry.sampling import interpolate_bilinear
from lvmesh.geometry.stack import Stack
from lvmesh.geometry.window import Window

IS_VENTRICLE, ENDO_RATIO, EPI_RATIO, RING_LEVEL = range(4)
"""The read-outs of a descriptor: log-odds, logarithms of the true radii over the ring's, and base to apex."""

_PIXEL_MM = 2.0
_RADII_MM = np.geomspace(6, 42, 11)
_RING_COUNTS = np.array([9, 9, 9, 8, 6, 4, 3, 3, 2, 2, 2])
"""The number of candidates of each radius per slice. Small discs are frequent, and very round."""
_DIRECTIONS = RAY_DIRECTIONS[::2]


@dataclass(frozen=True, eq=False)
class Rings:
    centres_mm: Floats
    """(slice, ring, 2) in stack space."""
    radii_mm: Floats
    """(slice, ring)"""
    descriptors: Floats
    """(slice, ring, descriptor) invariant to rotation, mirroring and brightness."""


def find_rings(volume: Voxels, stack: Stack) -> Rings:
    field = Window.from_content(volume, stack.pixel_mm, _PIXEL_MM)
    air, max_grey = estimate_grey_range(volume)
    image = field.resample(volume, stack.pixel_mm, floor=air).clip(0, max_grey - air)
    shown = image[image > 0]
    image /= shown[shown >= shown.mean()].mean() if shown.size else 1
    response = _compute_edge_response(image)
    peaks = np.where(response == ndimage.maximum_filter(response, (1, 1, 5, 5)), response, -1)
    peaks = peaks.reshape(*response.shape[:2], -1)
    best = np.hstack(
        [np.argpartition(-peaks[:, size], count)[:, :count] for size, count in enumerate(_RING_COUNTS)]
    )
    size = np.arange(len(_RING_COUNTS)).repeat(_RING_COUNTS)
    y, x = np.unravel_index(best, response.shape[2:])
    centres_px, radii_mm = np.stack([x, y], axis=-1).astype(float), np.tile(_RADII_MM[size], (len(x), 1))
    strength = peaks[np.arange(len(x))[:, None], size, best].clip(0)
    return Rings(
        field.origin_mm + _PIXEL_MM * centres_px,
        radii_mm,
        _compute_descriptors(image, centres_px, radii_mm, strength),
    )


def _compute_edge_response(image: Floats) -> Floats:
    """Return the (slice, radius, y, x) fraction of each circle along which the image darkens outward."""
    down, across = (ndimage.gaussian_filter(image, (0, 0.9, 0.9), (0, *order)) for order in ((1, 0), (0, 1)))
    # Gradients are normalised, or bright fat would dominate the response.
    strength = np.hypot(down, across) + 0.05 * ndimage.uniform_filter(image, (1, 21, 21)) + 0.005
    size = fft.next_fast_len(image.shape[-1] + 24, real=True)
    offsets = fft.fftfreq(size, 1 / size).astype(np.float32)
    distance = np.hypot(offsets[:, None], offsets)
    radii = (_RADII_MM / _PIXEL_MM).astype(np.float32)[:, None, None]
    ring = np.exp(-0.5 * np.square((distance - radii) / (0.4 + 0.06 * radii)).clip(max=60))
    ring /= ring.sum(axis=(1, 2), keepdims=True) * distance.clip(1)
    spectrum = fft.rfft2(down / strength, (size, size))[:, None] * fft.rfft2(ring * offsets[:, None])
    spectrum += fft.rfft2(across / strength, (size, size))[:, None] * fft.rfft2(ring * offsets)
    return np.asarray(fft.irfft2(spectrum, (size, size))[..., : image.shape[1], : image.shape[2]])


def _compute_descriptors(image: Floats, centres_px: Floats, radii_mm: Floats, strength: Floats) -> Floats:
    """Quantiles around each ring of its grey values and edges, with its size, strength and brightness."""
    radius = radii_mm[..., None]
    along_mm = np.concatenate(
        [radius * [0.2, 0.5, 0.75, 0.9], radius + np.array([0, 2, 4, 6.5, 9, 12, 16, 21, 28])], -1
    )
    x, y = (
        centres_px[..., axis, None, None] + _DIRECTIONS[:, axis] * along_mm[..., None] / _PIXEL_MM
        for axis in range(2)
    )
    slice_indices = np.arange(len(image))[:, None, None, None]
    polar = interpolate_bilinear(image, slice_indices, x, y)
    blood = np.percentile(polar[:, :, :3], 75, axis=(2, 3), keepdims=True) + 0.05
    polar = (polar / blood).clip(0, 1.6)
    rebound = polar[:, :, 7:].max(axis=2, keepdims=True) - polar[:, :, 5:8].min(axis=2, keepdims=True)
    rows = np.concatenate([polar, np.diff(polar[:, :, 2:], axis=2), rebound], axis=2)
    quantiles = np.sort(rows, axis=-1)[..., [1, 6, 12, 17, 22]].reshape(*radii_mm.shape, -1)
    size, bright = np.log(radii_mm / 20), np.log(blood[..., 0, 0])
    global_features = [
        strength,
        strength**2,
        strength * size,
        size,
        size**2,
        bright,
        bright**2,
        np.ones_like(size),
    ]
    return np.concatenate(
        [quantiles, quantiles * size[..., None], np.stack(global_features, axis=-1)],
        axis=-1,
        dtype=np.float32,
    )
