"""Replacing one contour, and propagating the change to the neighbouring frames."""

import numpy as np

from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.mesh import MIN_RADIUS_MM
from lvmesh.anatomy.rings import RAY_DIRECTIONS
from lvmesh.anatomy.septum import Epicardium
from lvmesh.arrays import Floats
from lvmesh.corrections.beat import Beat
from lvmesh.corrections.right import count_folds, move_out_of_wall
from lvmesh.corrections.sections import CENTRE, INNER, OUTER, Sections
from lvmesh.corrections.solving import compute_min_wall_mm, solve_meshes
from lvmesh.corrections.tracing import compute_centroid, compute_outline_radii

STEP_FRACTIONS = (1, 0.85, 0.7, 0.5, 0.25)
RECENTRING_FRACTION = 0.3
"""The rays are recentred if the outline's minimum radius falls below this fraction of its mean."""


def replace_contour(
    heart: Heart,
    sections: Sections,
    surface: str,
    position: tuple[int, int],
    outline_mm: Floats,
    beat: Beat,
) -> Heart:
    """Return `heart` with `sections`, and the (corner, 2) `outline_mm` at `position` (frame, slice)."""
    frame, index = position
    values = sections.values[:, index]
    weights = beat.compute_contour_weights(frame, len(values)) * sections.counts[:, index]
    moved = np.flatnonzero(weights)
    if not sections.is_radial:
        wall = Epicardium.from_slices(heart.left)[
            (weights > 0)[:, None] & (np.arange(len(sections.z_mm)) == index)
        ]
        change_mm = weights[moved, None] * (outline_mm.ravel() - values[frame])
        values[moved] = _apply_without_folding(values[moved], change_mm, wall)
    else:
        values += weights[:, None] * (
            _build_radial_section(sections, surface, frame, index, outline_mm) - values[frame]
        )
        values[moved] = _enforce_min_wall(sections, surface, index)[moved]
    return solve_meshes(heart, sections)


def _apply_without_folding(values: Floats, change_mm: Floats, wall: Epicardium) -> Floats:
    """Apply as much of `change_mm` to the (frame, value) polygons `values` as adds no self-intersection."""
    start, change_mm = (array.reshape(len(values), -1, 2) for array in (values, change_mm))
    corners, pending = start.copy(), np.arange(len(start))
    allowed = np.nan_to_num(count_folds(start), posinf=0)
    for fraction in STEP_FRACTIONS:
        trial_corners = move_out_of_wall(wall[pending], start[pending] + fraction * change_mm[pending])
        is_valid = count_folds(trial_corners) <= allowed[pending]
        corners[pending[is_valid]], pending = trial_corners[is_valid], pending[~is_valid]
        if not len(pending):
            break
    return corners.reshape(values.shape)


def _build_radial_section(
    sections: Sections, surface: str, frame: int, index: int, outline_mm: Floats
) -> Floats:
    values = sections.values[frame, index].copy()
    edited, other = (INNER, OUTER) if surface == "endocardium" else (OUTER, INNER)
    values[edited] = compute_outline_radii(outline_mm, values[CENTRE])
    if values[edited].min() > RECENTRING_FRACTION * values[edited].mean():
        return np.asarray(values)
    centre = compute_centroid(outline_mm)
    other_radii = compute_outline_radii(values[CENTRE] + values[other, None] * RAY_DIRECTIONS, centre)
    wall_mm = float(np.median(sections.values[frame, index, OUTER] - sections.values[frame, index, INNER]))
    values[CENTRE], values[edited] = centre, compute_outline_radii(outline_mm, centre)
    if other_radii.min() > 0:
        values[other] = other_radii
    else:
        # The new centre lies outside the other contour, so that is moved too.
        values[other] = values[edited] + (wall_mm if surface == "endocardium" else -wall_mm)
    return np.asarray(values)


def _enforce_min_wall(sections: Sections, surface: str, index: int) -> Floats:
    """Return the (frame, value) sections of slice `index`, with the other surface kept clear of `surface`."""
    values, min_mm = sections.values[:, index].copy(), compute_min_wall_mm(sections)[:, index, None]
    if surface == "endocardium":
        values[:, OUTER] = np.maximum(values[:, OUTER], values[:, INNER] + min_mm)
    else:
        values[:, INNER] = np.minimum(values[:, INNER], values[:, OUTER] - min_mm).clip(MIN_RADIUS_MM)
    return values
