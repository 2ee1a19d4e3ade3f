"""Checks of the tracked motion. Findings of kind `tracking` go to `strain.quality`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lvmesh.anatomy.structures import LV, RV
from lvmesh.formatting import format_indices, format_number
from lvmesh.measurements.cardiac_cycle import CardiacCycle
from lvmesh.measurements.findings import QualityFinding
from lvmesh.measurements.right_strain import measure_right_strain
from lvmesh.measurements.strain import Strain
from lvmesh.measurements.twist import fit_twist
from lvmesh.quality.context import MIN_SLICE_COUNT, CheckContext
from lvmesh.tracking.field import compute_wall_volume_mm3
from lvmesh.tracking.values import MIN_MATCH

MAX_VOLUME_CHANGE = 0.08
MAX_IN_PLANE_GROWTH = 0.45
"""Without long-axis views, the wall appears to grow by as much as it shortens along the axis."""
MAX_TWIST_CHANGE_DEG, MAX_RIGHT_CHANGE_POINTS = 1.5, 5.0
"""Without any one slice. Each is a quarter of the measure's mean in Sunnybrook's training patients."""
WITHHELD_FIELDS = {
    "tracking_too_few_slices": ("circumferential_percent", "circumferential", "radial_percent", "radial"),
    "tracking_volume_change": ("radial_percent", "radial"),
    "twist_uncertain": ("twist_deg", "twist_curve_deg"),
    "right_strain_uncertain": ("right_circumferential_percent",),
}
"""By finding code, the fields of `Strain` that are then None."""

TRACKING_REMEDY = (
    "Play the tracked points in the report. If they slip, correct the contours or do not use the strain."
)


def check_tracked_slice_count(context: CheckContext) -> Iterator[QualityFinding]:
    if context.motion and (count := len(context.motion.slice_indices)) < MIN_SLICE_COUNT:
        yield QualityFinding(
            "tracking_too_few_slices", LV.name, "tracking",
            f"Global short-axis strain is not reported: only {count} of the slices could be tracked.",
            "Use the segments that have a value.", value=count, limit=MIN_SLICE_COUNT,
        )  # fmt: skip


def check_tracking_match(context: CheckContext) -> Iterator[QualityFinding]:
    if (motion := context.motion) is None:
        return
    match = motion.match.mean(axis=0)
    if poor_slices := np.flatnonzero(match < MIN_MATCH).tolist():
        worst = min(poor_slices, key=match.__getitem__)
        yield QualityFinding(
            "tracking_poor_match", LV.name, "tracking",
            f"The wall is poorly tracked in {format_indices('slice', poor_slices)}:"
            " its appearance changes too much during the beat. Strain is interpolated there.",
            "Check the contours there.",
            slice=worst, frame=int(motion.match[:, worst].argmin()), value=float(match[worst]),
            limit=MIN_MATCH,
        )  # fmt: skip


def check_tracked_volume(context: CheckContext) -> Iterator[QualityFinding]:
    """Muscle is incompressible."""
    if (motion := context.motion) is None or len(motion.slice_indices) < MIN_SLICE_COUNT:
        return
    frames = [phase.frame for phase in context.left.phases]
    ed_mm3, es_mm3 = compute_wall_volume_mm3(motion.vertices_mm[frames], motion.ring_weights).tolist()
    change, max_change = (
        es_mm3 / ed_mm3 - 1,
        MAX_VOLUME_CHANGE if motion.through_plane else MAX_IN_PLANE_GROWTH,
    )
    if not -MAX_VOLUME_CHANGE <= change <= max_change:
        yield QualityFinding(
            "tracking_volume_change", LV.name, "tracking",
            f"The tracked wall {'gains' if change > 0 else 'loses'} {abs(100 * change):.0f} % of its"
            " volume from ED to ES. Radial strain is not reported.",
            TRACKING_REMEDY, frame=frames[1], value=change,
            limit=max_change if change > 0 else -MAX_VOLUME_CHANGE,
        )  # fmt: skip


def check_twist(context: CheckContext) -> Iterator[QualityFinding]:
    if (motion := context.motion) is None or not context.heart.placement.sides_known:
        return
    ed, es = (phase.frame for phase in context.left.phases)
    if twist := fit_twist(
        context.heart.left, motion, CardiacCycle(len(motion.vertices_mm), ed, es, None, None)
    ):
        yield from _check_slice_influence(
            "twist_uncertain", LV.name, "Twist", twist.changes_deg, MAX_TWIST_CHANGE_DEG, "°"
        )


def check_right_strain(context: CheckContext) -> Iterator[QualityFinding]:
    if context.motion is None or (right := context.heart.right) is None:
        return
    phases = next(item.phases for item in context.chambers if item.chamber is right)
    if strain := measure_right_strain(right, phases[0].mesh_frame, phases[1].mesh_frame):
        yield from _check_slice_influence(
            "right_strain_uncertain", RV.name, "The right ventricle's circumferential strain",
            strain.changes_percent, MAX_RIGHT_CHANGE_POINTS, "points",
        )  # fmt: skip


def withhold_strain(strain: Strain) -> Strain:
    """Return `strain` without the values that the findings in its `quality` say are not reported."""
    codes = {finding.code for finding in strain.quality.doubts}
    if "tracking_volume_change" in codes and strain.segments:
        segments = (replace(item, radial_percent=None, radial=None) for item in strain.segments)
        strain = replace(strain, segments=tuple(segments))
    withheld: dict[str, Any] = {name: None for code in codes for name in WITHHELD_FIELDS.get(code, ())}
    return replace(strain, **withheld)


def _check_slice_influence(
    code: str, structure: str, title: str, changes: Mapping[int, float], limit: float, unit: str
) -> Iterator[QualityFinding]:
    """`changes` are those in a measure if each slice in turn is left out."""
    index = max(changes, key=lambda index: abs(changes[index]))
    if (change := abs(changes[index])) > limit:
        quantity = f"{format_number(change, 1)} {unit}".replace(" °", "°")
        yield QualityFinding(
            code, structure, "tracking",
            f"{title} is not reported: it changes by {quantity} without slice {index}.",
            "Check that slice's contours, or exclude it if its images are faulty.",
            slice=index, value=change, limit=limit, unit=unit,
        )  # fmt: skip
