"""A rotated, optionally mirrored crop of the slices: the input grid of the boundary network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from lvmesh.arrays import Floats, Ints, Voxels
from lvmesh.geometry.window import compute_cubic_weights


@dataclass(frozen=True, eq=False)
class View:
    """A grid of square pixels in the plane of the slices."""

    centre_mm: Floats
    """(2,) in stack space."""
    axes: Floats
    """(2, 2) orthogonal; its columns are the view's x and y in stack space."""
    pixel_mm: float
    shape: tuple[int, int]
    """(y, x)"""

    @property
    def origin_mm(self) -> Floats:
        """(2,) the first pixel's centre in stack space."""
        return np.asarray(self.centre_mm - self.axes @ (np.array(self.shape[::-1]) - 1) * self.pixel_mm / 2)

    @cached_property
    def points_mm(self) -> Floats:
        """(pixel, 2) every pixel's centre in stack space, row by row."""
        pixels = np.indices(self.shape)[::-1].reshape(2, -1).T
        return np.asarray(self.origin_mm + pixels * self.pixel_mm @ self.axes.T)

    def transform_to_pixels(self, other: View) -> View:
        """Return this view in the pixel coordinates of `other` instead of stack space."""
        centre = (self.centre_mm - other.origin_mm) @ other.axes / other.pixel_mm
        return View(centre, other.axes.T @ self.axes, self.pixel_mm / other.pixel_mm, self.shape)


class Resampler:
    """Resamples slices onto a view by cubic interpolation, with a wider kernel when downsampling."""

    def __init__(self, view: View, shape: tuple[int, ...], pixel_mm: tuple[float, float]) -> None:
        """`shape` (y, x) and `pixel_mm` (x, y) are those of the slices."""
        (x, x_weights), (y, y_weights) = (
            _compute_taps(
                view.points_mm[:, axis] / pixel_mm[axis], view.pixel_mm / pixel_mm[axis], shape[1 - axis]
            )
            for axis in range(2)
        )
        self._shape = view.shape
        self._box = np.s_[:, y.min() : y.max() + 1, x.min() : x.max() + 1]
        width, height = np.ptp(x) + 1, np.ptp(y) + 1
        sources = _combine_taps(np.add, (y - y.min()) * width, x - x.min())
        weights = _combine_taps(np.multiply, y_weights, x_weights)
        starts = np.arange(len(weights) + 1, dtype=np.int32) * weights[0].size
        self._matrix = sparse.csr_array(
            (weights.ravel(), sources.ravel(), starts), (len(weights), width * height)
        )

    def __call__(self, volume: Voxels, floor: float = 0.0) -> Floats:
        """Return (slice, y, x) `volume` minus `floor` as (slice, *view.shape), zero outside the image."""
        cropped = np.subtract(volume[self._box].transpose(1, 2, 0), floor, dtype=np.float32, order="C")
        return np.ascontiguousarray((self._matrix @ cropped.reshape(-1, len(volume))).T).reshape(
            -1, *self._shape
        )


def _combine_taps(operation: np.ufunc, y_values: Voxels, x_values: Voxels) -> Voxels:
    """Return (point, y tap, x tap) `operation` of (tap, point) arrays, whose long last axis is fast."""
    combined = np.empty((x_values.shape[1], len(y_values), len(x_values)), x_values.dtype)
    operation(y_values[:, None], x_values, out=combined.transpose(1, 2, 0))
    return combined


def _compute_taps(positions: Floats, step: float, count: int) -> tuple[Ints, Floats]:
    """Return (tap, point) source pixel indices and weights for `positions` along one axis."""
    width = max(1.0, step)
    taps = np.arange(1, int(np.ceil(4 * width)) + 1, dtype=np.int32)
    source = np.floor(positions - 2 * width).astype(np.int32) + taps[:, None]
    weights = compute_cubic_weights((np.abs(positions - source) / width).astype(np.float32))
    weights /= weights.sum(axis=0)
    return source.clip(0, count - 1), weights * ((source >= 0) & (source < count))
