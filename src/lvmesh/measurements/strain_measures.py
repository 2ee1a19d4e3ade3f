"""Strain and twist, computed from the tracked motion."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.rings import ENDO, ENDO_LEVELS
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Floats, Ints
from lvmesh.measurements.cardiac_cycle import CardiacCycle
from lvmesh.measurements.longitudinal import compute_piece_lengths_mm, measure_longitudinal_strain
from lvmesh.measurements.right_strain import measure_right_strain
from lvmesh.measurements.segments import CAP, NAMES, assign_vertex_segments, explain_missing_segments
from lvmesh.measurements.strain import DIRECTIONS, SegmentStrain, Strain, StrainCurve
from lvmesh.measurements.twist import fit_twist
from lvmesh.measurements.vertex_strain import WallLengths
from lvmesh.measurements.wall import RING_LENGTH_FRACTIONS
from lvmesh.tracking import curves
from lvmesh.tracking.values import LongAxis, Motion, TrackedView
from lvmesh.tracking.view_checks import select_motion_views

SIGNS = dict(zip(DIRECTIONS, (-1, 1, -1), strict=True))
RING_TAPER_WEIGHTS = np.interp(ENDO_LEVELS[:-1], [0.7, 0.95], [1, 0])
"""(ring,) weights. Toward the apex, the slices cut the wall obliquely and the contours are less reliable."""
MIN_MEASURED_FRACTION = 0.2
"""Of a segment's wall. With less, its value would be that of the neighbouring level."""


def measure_strain(
    heart: Heart,
    motion: Motion,
    long_axis: LongAxis | None,
    es_frame: int,
    times_ms: Floats | None,
    cycle_ms: float | None,
    right_frames: tuple[int, int] | None = None,
) -> Strain:
    """`cycle_ms` is None unless the frames cover a whole cycle. No checks are run.

    `right_frames` are the right ventricle's ED and ES, by default those of the left.
    """
    ed = motion.ed_frame
    cardiac_cycle = CardiacCycle(len(motion.vertices_mm), ed, es_frame, times_ms, cycle_ms)
    wall = WallLengths.from_motion(motion)
    numbers = assign_vertex_segments(heart.left, ed)
    ring_numbers = numbers[ENDO.grid[:-1]]
    full_weights = (ring_numbers > 0) * (RING_LENGTH_FRACTIONS * RING_TAPER_WEIGHTS)[:, None]
    weights = full_weights * wall.measured * motion.ring_weights[:, None]
    measured, full = (np.bincount(ring_numbers.ravel(), item.ravel()) for item in (weights, full_weights))
    weights *= (measured >= MIN_MEASURED_FRACTION * full)[ring_numbers]
    percent: dict[str, list[Floats | None]] = {
        "circumferential": _compute_segment_strains(wall.around * weights, ring_numbers, ed),
        "radial": _compute_segment_strains(wall.thickness * wall.around[ed] * weights, ring_numbers, ed),
        "longitudinal": [None] * (CAP + 1),
    }
    if views := select_motion_views(long_axis):
        element_segments = _assign_element_segments(views, heart.left, numbers, ed)
        percent["longitudinal"] = _compute_segment_strains(
            compute_piece_lengths_mm(views, ed), element_segments, ed
        )
    # The sign of the twist is undefined unless the anterior and inferior walls are identified.
    twist = fit_twist(heart.left, motion, cardiac_cycle) if heart.placement.sides_known else None
    right = heart.right and measure_right_strain(heart.right, *(right_frames or (ed, es_frame)))

    def find_peak(values: Floats | None) -> float | None:
        return None if values is None else cardiac_cycle.find_systolic_peak(values)

    def build_curve(direction: str, number: int) -> StrainCurve | None:
        values = percent[direction][number]
        return None if values is None else cardiac_cycle.summarise_curve(values, SIGNS[direction])

    def collect_measures(number: int, directions: Sequence[str] = DIRECTIONS) -> dict[str, Any]:
        peaks = {f"{direction}_percent": find_peak(percent[direction][number]) for direction in directions}
        return peaks | {direction: build_curve(direction, number) for direction in directions}

    segments = tuple(
        SegmentStrain(number, name, **collect_measures(number)) for number, name in enumerate(NAMES, 1)
    )
    return replace(
        measure_longitudinal_strain(long_axis, cardiac_cycle),
        **collect_measures(0, ("circumferential", "radial")),
        twist_deg=find_peak(twist.curve_deg) if twist else None,
        right_circumferential_percent=right.percent if right else None,
        twist_curve_deg=tuple(twist.curve_deg.tolist()) if twist else None,
        segments=None if explain_missing_segments(heart.left) else segments,
    )


def _compute_segment_strains(lengths_mm: Floats, numbers: Ints, ed_frame: int) -> list[Floats | None]:
    """Return the (frame,) strain of all (frame, ...) `lengths_mm`, then of each segment; None if empty."""
    membership = numbers.reshape(-1, 1) == np.arange(CAP + 1)
    membership[:, 0] = True
    totals = (lengths_mm.reshape(len(lengths_mm), -1).astype(float) @ membership).T
    return [100 * (total / total[ed_frame] - 1) if total[ed_frame] > 0 else None for total in totals]


def _assign_element_segments(
    views: Sequence[TrackedView], left: Ventricle, numbers: Ints, ed_frame: int
) -> Ints:
    """Return the (element,) segment numbers of the elements that `compute_piece_lengths_mm` measures."""
    mid_wall = np.stack([view.wall_in_heart_mm[ed_frame].mean(axis=0) for view in views])
    midpoints_mm = (mid_wall[:, 1:] + mid_wall[:, :-1]).reshape(-1, 1, 3) / 2
    numbered = np.flatnonzero(numbers)
    return np.asarray(
        numbers[
            numbered[
                curves.compute_norms(midpoints_mm - left.mesh.vertices[ed_frame, numbered]).argmin(axis=1)
            ]
        ]
    )
