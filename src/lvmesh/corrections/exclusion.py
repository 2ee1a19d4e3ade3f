"""Excluding slices whose images are unreliable."""

from collections.abc import Collection

import numpy as np

from lvmesh.anatomy.heart import Heart
from lvmesh.arrays import Bools, Ints
from lvmesh.corrections.ends import compute_slab_tops_mm, set_apices
from lvmesh.corrections.sections import OUTER, Sections
from lvmesh.corrections.solving import solve_meshes
from lvmesh.errors import InputError

BRIDGE_TOLERANCE_MM = 0.05
"""An excluded contour this close to the interpolation of its neighbours is not solved for again."""


def exclude_slices(
    heart: Heart, indices: Collection[int], frames: Collection[int] | None = None, *, interpolate: bool = True
) -> Heart:
    """Return `heart` with no chamber ending in the slices `indices`, in the mesh `frames` (default: all).

    With `interpolate`, excluded slices inside a chamber get the interpolation of their neighbours' contours.
    A slice is inside if the chamber reaches above it in any frame. Dropping it only from the frames in which
    the base has descended to it would put a step in the volume curve, and raise EF.
    """
    frames = range(len(heart.left.mesh)) if frames is None else frames
    for sections in map(Sections.from_chamber, heart.chambers) if indices else ():
        for index in indices:
            sections.check_indices(0, index)
        excluded, before = np.isin(np.arange(len(sections.z_mm)), list(indices)), sections.copy()
        is_basal = excluded & ~_is_below_cavity(sections, ~excluded)
        for frame in frames:
            if (before.counts[frame] & excluded).any():
                _move_ends(sections, frame, excluded, is_basal)
                if interpolate:
                    sections.interpolate_slices(frame, excluded)
                    _extrapolate_basal_slices(sections, frame, excluded)
            _level_valve(sections, frame, is_basal)
        is_unchanged = np.abs(sections.values - before.values).max(axis=(1, 2)) < BRIDGE_TOLERANCE_MM
        sections.values[is_unchanged] = before.values[is_unchanged]
        heart = solve_meshes(heart, sections)
    return heart


def is_chamber_end(heart: Heart, index: int) -> bool:
    """Return whether slice `index` adds to a volume without being inside that chamber."""
    for sections in map(Sections.from_chamber, heart.chambers):
        has_above = _is_below_cavity(sections, True)[index]
        has_below = sections.has_cavity[:, sections.z_mm > sections.z_mm[index]].any(axis=1)
        if (sections.counts[:, index] & ~(has_above & has_below)).any():
            return True
    return False


def _is_below_cavity(sections: Sections, included: Bools | bool) -> Bools:
    """Return (slice,) whether an `included` slice nearer the base has a cavity in any frame."""
    return sections.z_mm > sections.z_mm[sections.has_cavity.any(axis=0) & included].min(initial=np.inf)


def _extrapolate_basal_slices(sections: Sections, frame: int, excluded: Bools) -> None:
    """Replace in place the contours of the `excluded` slices above the first included cavity of `frame`.

    The slice above them contributes in proportion to its coverage, so the volume is continuous in time.
    """
    step, values = sections.toward_apex, sections.values[frame]
    first = np.flatnonzero(sections.has_cavity[frame] & ~excluded)[::step][0]
    for above in np.flatnonzero((sections.z_mm < sections.z_mm[first]) & ~excluded)[::step][-1:]:
        weight = min(2 * sections.coverage[frame, above], 1)
        for index in range(above + step, first, step):
            fraction = weight * (first - index) / (first - above)
            values[index] = fraction * values[above] + (1 - fraction) * values[first]


def _move_ends(sections: Sections, frame: int, excluded: Bools, is_basal: Bools) -> None:
    """Move the apex of `sections` in place out of the `excluded` slices, and the base out of `is_basal`."""
    included: Ints = np.flatnonzero(sections.has_cavity[frame] & ~excluded)[:: sections.toward_apex]
    if len(included) < (2 if sections.is_radial else 1):
        raise InputError(
            f"Too few slices of the {sections.structure.title} would be left after the exclusions."
        )
    excluded_z_mm = sections.z_mm[sections.counts[frame] & excluded]
    if (sections.counts[frame] & is_basal).any():
        sections.extent_mm[frame, 0] = compute_slab_tops_mm(sections)[included[0]]
    if (excluded_z_mm > sections.z_mm[included[-1]]).any():
        set_apices(sections, frame, int(included[-1]), int(included[-1]))


def _level_valve(sections: Sections, frame: int, excluded: Bools) -> None:
    """Remove the valve's tilt in place if it could label an `excluded` slice above the base."""
    if sections.base_slope[frame].any():
        rise_mm = np.hypot(*sections.base_slope[frame]) * sections.values[frame, :, OUTER].max()
        heights_mm = sections.extent_mm[frame, 0] - sections.z_mm[excluded]
        if ((heights_mm > 0) & (heights_mm < rise_mm)).any():
            sections.base_slope[frame] = 0
