"""Checks of the long-axis views and of the valve planes.

A fault that only concerns the longitudinal measures has the kind `tracking`, and goes to `strain.quality`.
"""

from collections.abc import Iterator

import numpy as np

from lvmesh.anatomy.chamber import find_nearest_frames
from lvmesh.anatomy.long_axis_regions import ATRIA, FOUR_CHAMBER, THREE_CHAMBER
from lvmesh.anatomy.structures import LA, LV, RA, RV
from lvmesh.measurements.area_length import compute_atrial_lengths_mm, select_volume_views
from lvmesh.measurements.findings import QualityFinding
from lvmesh.quality.context import CheckContext
from lvmesh.quality.tracking import TRACKING_REMEDY
from lvmesh.tracking.alignment import MIN_CORRELATION
from lvmesh.tracking.values import MIN_MATCH, LongAxis, TrackedView
from lvmesh.tracking.valve import find_valve_fault, select_valve_views
from lvmesh.tracking.view_checks import find_contour_fault, select_views

MAX_LENGTH_RATIO = 1.4
"""Of the left atrium's lengths in the four- and the two-chamber view."""
MAX_VENTRICULAR_LENGTH_RATIO = 1.25
"""Every standard view runs through the mitral valve and the apex."""
MAX_AORTIC_FRACTION = 0.06
"""Beyond it, four-chamber planes of the training hearts cut a quarter less of the left atrium."""
_HINGE_REMEDY = "Check the view with `lvmesh review`, and move its hinges."
_ATRIUM_REMEDY = "Check the view with `lvmesh review`, and draw the atrium where it is largest and smallest."


def check_views(context: CheckContext) -> Iterator[QualityFinding]:
    if context.long_axis:
        yield from find_view_findings(context.long_axis, has_stack=True)


def check_valve_planes(context: CheckContext) -> Iterator[QualityFinding]:
    """A valve that contradicts a ventricle's base questions its volumes. Other faults only cost a measure."""
    long_axis = context.long_axis
    if context.requests_valve_plane and not context.uses_valve_plane:
        text = "Valve-plane volumes were requested, but the volumes are those of the short axis."
        remedy = (
            _HINGE_REMEDY if long_axis and long_axis.views else "Supply a long-axis cine with --long-axis."
        )
        yield QualityFinding("valve_plane_unavailable", LV.name, "base", text, remedy)
    mesh_frames = find_nearest_frames(range(len(context.cine.voxels)), context.frame_numbers)
    for item in context.chambers:
        if (
            long_axis is None
            or (fault := find_valve_fault(long_axis, item.chamber.select_frames(mesh_frames))) is None
        ):
            continue
        view = long_axis.views.index(select_valve_views(long_axis, item.chamber)[-1])
        kind, remedy, index = "tracking", _HINGE_REMEDY, None
        if fault.code == "valve_above_stack":
            kind, remedy = (
                "coverage",
                "Supply the basal slices, or move the hinges if the valve is misplaced.",
            )
        elif fault.code == "valve_out_of_phase":
            kind, remedy = "measures", "Check the ventricle's contours and its base at ED and ES."
        elif fault.frame is not None:
            phase = "ed" if fault.frame == long_axis.phases[0] else "es"
            if phase in item.chosen_bases:
                continue
            kind, remedy = "base", "Compare the view with the slice, then choose the base or move the hinges."
            index = next(iter(item.list_cavity_slices(mesh_frames[fault.frame]).tolist()), None)
        yield QualityFinding(
            fault.code, item.name, kind, fault.text, remedy, index, fault.frame, view, fault.value,
            fault.limit, fault.unit,
        )  # fmt: skip


def find_view_findings(long_axis: LongAxis, *, has_stack: bool) -> Iterator[QualityFinding]:
    """Without a stack, the left ventricle's volumes rest on the views, so its faults go to the top level."""
    for index, view in enumerate(long_axis.views):
        chambers = (LA.name, RV.name, RA.name) if view.name == FOUR_CHAMBER else (LA.name,)
        for name in (LV.name, *(chambers if long_axis.has_chambers else ())):
            is_used = name != LA.name or _is_atrial_view(long_axis, view)
            if is_used and (fault := find_contour_fault(view, name)):
                kind = "shape" if name in ATRIA or (name == LV.name and not has_stack) else "tracking"
                remedy = fault.remedy or (_ATRIUM_REMEDY if name in ATRIA else _HINGE_REMEDY)
                text = f"{fault.text} The {name.replace('_', ' ')} is not measured there."
                yield QualityFinding(
                    fault.code, name, kind, text, remedy, view=index, value=fault.value, limit=fault.limit,
                    unit=fault.unit,
                )  # fmt: skip
        if view in select_views(long_axis) and view.match.mean() < MIN_MATCH:
            yield QualityFinding(
                "tracking_poor_match", LV.name, "tracking",
                f"The wall is poorly tracked in the {view.name} view.", TRACKING_REMEDY,
                view=index, value=float(view.match.mean()), limit=MIN_MATCH,
            )  # fmt: skip
        if view.slice_correlation is not None and view.to_heart is None:
            yield from _report_mismatch(view, index)
    yield from _check_ventricular_lengths(long_axis, "tracking" if has_stack else "measures")
    yield from _check_atrial_lengths(long_axis)
    yield from _check_four_chamber_plane(long_axis)


def _is_atrial_view(long_axis: LongAxis, view: TrackedView) -> bool:
    """The three-chamber view only measures the left atrium if no other view does."""
    return view.name != THREE_CHAMBER or select_volume_views(long_axis, LA) in ([], [view])


def _report_mismatch(view: TrackedView, index: int) -> Iterator[QualityFinding]:
    """One finding for each section that takes numbers from `view`."""
    for name in (LV.name, *(name for name in ATRIA if name in view.chambers_mm)):
        yield QualityFinding(
            "view_does_not_match_slices", name, "input" if name in ATRIA else "tracking",
            f"The {view.name} view does not show what the slices show where they cross it.",
            "Check that it belongs to this examination. It is measured, but does not place the valve.",
            view=index, value=view.slice_correlation, limit=MIN_CORRELATION,
        )  # fmt: skip


def _check_ventricular_lengths(long_axis: LongAxis, kind: str) -> Iterator[QualityFinding]:
    lengths_mm = {view: float(view.ventricle_lengths_mm[view.ed_frame]) for view in select_views(long_axis)}
    views = sorted(lengths_mm, key=lengths_mm.__getitem__)
    if views and (ratio := lengths_mm[views[-1]] / lengths_mm[views[0]]) > MAX_VENTRICULAR_LENGTH_RATIO:
        yield QualityFinding(
            "ventricular_lengths_disagree", LV.name, kind,
            f"The left ventricle is {lengths_mm[views[0]]:.0f} mm long in the {views[0].name} view and"
            f" {lengths_mm[views[-1]]:.0f} mm in the {views[-1].name} view.",
            "Check the hinges and pixel sizes. If a view misses the apex, segment the study without it.",
            view=long_axis.views.index(views[0]), value=ratio, limit=MAX_VENTRICULAR_LENGTH_RATIO,
        )  # fmt: skip


def _check_atrial_lengths(long_axis: LongAxis) -> Iterator[QualityFinding]:
    views = select_volume_views(long_axis, LA)
    lengths_mm = [float(compute_atrial_lengths_mm(view.chambers_mm[LA.name]).max()) for view in views]
    if len(views) == 2 and (ratio := max(lengths_mm) / min(lengths_mm)) > MAX_LENGTH_RATIO:
        yield QualityFinding(
            "atrial_lengths_disagree", LA.name, "measures",
            f"The left atrium is {lengths_mm[0]:.0f} mm long in the four-chamber view and"
            f" {lengths_mm[1]:.0f} mm in the two-chamber view, so one of them may foreshorten it.",
            _ATRIUM_REMEDY, view=long_axis.views.index(views[int(np.argmin(lengths_mm))]), value=ratio,
            limit=MAX_LENGTH_RATIO,
        )  # fmt: skip


def _check_four_chamber_plane(long_axis: LongAxis) -> Iterator[QualityFinding]:
    for atrium in (LA, RA):
        for view in select_volume_views(long_axis, atrium):
            if view.name == FOUR_CHAMBER and view.aortic_fraction > MAX_AORTIC_FRACTION:
                yield QualityFinding(
                    "view_through_aorta", atrium.name, "input",
                    "The four-chamber view cuts the aortic root, so it passes in front of the atria's"
                    " centres, and their volumes may be too small.",
                    "Supply a four-chamber view that lies further back, if the study has one.",
                    view=long_axis.views.index(view), value=100 * view.aortic_fraction,
                    limit=100 * MAX_AORTIC_FRACTION, unit="%",
                )  # fmt: skip
