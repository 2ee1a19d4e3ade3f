"""Pairs of closed contours in a plane, as radii along rays from a shared centre."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lvmesh.anatomy.rings import RAY_ANGLES, RAY_DIRECTIONS, RAYS
from lvmesh.arrays import Floats

RAY_STEP = 2 * np.pi / RAYS


@dataclass(frozen=True, eq=False)
class Contours:
    centre_mm: Floats
    """(..., 2)"""
    endo_mm: Floats
    """(..., ray); zero where there is no cavity."""
    epi_mm: Floats
    """(..., ray)"""

    def __getitem__(self, index: Any) -> Contours:
        return Contours(self.centre_mm[index], self.endo_mm[index], self.epi_mm[index])

    def compute_points(self, radii_mm: Floats) -> Floats:
        """Return the (..., ray, 2) corners of the polygons with (..., ray) `radii_mm`."""
        # By axis, because NumPy is slow on a last axis of 2.
        x, y = (self.centre_mm[..., axis, None] + radii_mm * RAY_DIRECTIONS[:, axis] for axis in range(2))
        return np.stack([x, y], axis=-1)


def compute_area_mm2(radii_mm: Floats) -> Floats:
    """Return the (...) areas of the polygons with (..., ray) `radii_mm`."""
    return np.asarray(
        np.sin(RAY_STEP) / 2 * (radii_mm * np.roll(radii_mm, 1, axis=-1)).sum(axis=-1, dtype=float)
    )


def compute_perimeter_mm(radii_mm: Floats) -> Floats:
    """Return the (...) perimeters of the polygons with (..., ray) `radii_mm`."""
    sides = np.diff(
        radii_mm[..., None] * RAY_DIRECTIONS, axis=-2, prepend=radii_mm[..., -1:, None] * RAY_DIRECTIONS[-1]
    )
    return np.asarray(np.linalg.norm(sides, axis=-1).sum(axis=-1))


def resample_radii(rings: Floats, centre_mm: Floats) -> Floats:
    """Return the (..., ray) radii of the (..., ray, 2) polygons `rings` about (..., 2) `centre_mm`."""
    x, y = (rings[..., axis] - centre_mm[..., axis, None] for axis in range(2))
    cos, sin = RAY_DIRECTIONS.T
    drift = np.arctan2(y * cos - x * sin, x * cos + y * sin).reshape(-1, RAYS).clip(-1.5, 1.5)
    radii = np.sqrt(x * x + y * y).reshape(-1, RAYS)
    # One `np.interp` call serves all rings: each is unwrapped over two turns, on its own interval.
    unwrapped_angles = np.maximum.accumulate(
        np.tile(drift, 2) + np.r_[RAY_ANGLES, RAY_ANGLES + 2 * np.pi], axis=1
    )
    start = 8 * np.pi * np.arange(len(radii))[:, None]
    query_angles = start + np.where(np.pi > RAY_ANGLES, RAY_ANGLES + 2 * np.pi, RAY_ANGLES)
    interpolated = np.interp(query_angles, (start + unwrapped_angles).ravel(), np.tile(radii, 2).ravel())
    return np.asarray(interpolated, rings.dtype).reshape(x.shape)
