"""The maximum wall thickness: the diameter of the largest circle inside the wall in a short-axis slice."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from lvmesh.anatomy.contours import compute_area_mm2
from lvmesh.anatomy.rings import RAY_DIRECTIONS
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Floats

MIN_CAVITY_FRACTION = 0.4
"""Of the largest cavity area. Smaller slices cut the apical wall obliquely, which inflates its thickness."""
CENTRING_ITERATIONS = 5


@dataclass(frozen=True)
class MaxThickness:
    thickness_mm: float
    slice: int
    ray: int
    endpoints_mm: tuple[tuple[float, float], tuple[float, float]]
    """The circle's diameter in stack space, from the endocardium to the epicardium."""


def find_max_thickness(
    ventricle: Ventricle, mesh_frame: int, excluded_slices: Collection[int] = ()
) -> MaxThickness | None:
    """Search the slices between the cavity's two end slices. Return None if no slice is eligible."""
    contours, placement = ventricle.contours[mesh_frame], ventricle.placement
    cavity_mm2 = compute_area_mm2(contours.endo_mm) * ventricle.has_cavity[mesh_frame]
    slices = [
        index
        for index in np.flatnonzero(cavity_mm2)[1:-1].tolist()
        if cavity_mm2[index] >= MIN_CAVITY_FRACTION * cavity_mm2.max() and index not in excluded_slices
    ]
    if not slices:
        return None
    contours = contours[slices]
    polygons_mm = np.stack(
        [contours.compute_points(contours.endo_mm), contours.compute_points(contours.epi_mm)]
    )
    # Move a centre along each ray until it is equidistant from the endocardium and the epicardium.
    centres_mm = polygons_mm.mean(axis=0)
    for _ in range(CENTRING_ITERATIONS):
        inner_mm, outer_mm = np.linalg.norm(_find_nearest_offsets(centres_mm, polygons_mm), axis=-1)
        centres_mm = centres_mm + (outer_mm - inner_mm)[..., None] / 2 * RAY_DIRECTIONS
    offsets_mm = _find_nearest_offsets(centres_mm, polygons_mm)
    radii_mm = np.linalg.norm(offsets_mm, axis=-1).min(axis=0)

    row, ray = map(int, np.unravel_index(radii_mm.argmax(), radii_mm.shape))
    outward = offsets_mm[1, row, ray] - offsets_mm[0, row, ray]
    half_diameter_mm = radii_mm[row, ray] * outward / np.linalg.norm(outward)
    endpoints_mm = centres_mm[row, ray] + np.outer([-1, 1], half_diameter_mm)
    inner, outer = placement.to_slices(endpoints_mm)[slices[row]].tolist()
    return MaxThickness(2 * float(radii_mm[row, ray]), slices[row], ray, (tuple(inner), tuple(outer)))


def _find_nearest_offsets(points_mm: Floats, polygons_mm: Floats) -> Floats:
    """Return the shortest vectors from (slice, point, 2) points to (surface, slice, corner, 2) polygons."""
    # Complex numbers, because NumPy is slow on a last axis of 2.
    points, corners = (values @ np.array([1, 1j]) for values in (points_mm, polygons_mm))
    edges = (np.roll(corners, -1, axis=2) - corners)[:, :, None]
    to_corners = corners[:, :, None] - points[:, :, None]
    fractions = -(to_corners * edges.conj()).real / (np.square(np.abs(edges)) + 1e-9)
    offsets = to_corners + fractions.clip(0, 1) * edges
    nearest = (np.square(offsets.real) + np.square(offsets.imag)).argmin(axis=-1, keepdims=True)
    shortest = np.take_along_axis(offsets, nearest, axis=-1)
    return np.concatenate([shortest.real, shortest.imag], axis=-1)
