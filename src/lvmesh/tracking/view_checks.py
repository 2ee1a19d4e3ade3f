"""Whether a view's contour of a structure can be measured. Measures and quality findings share the answer."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lvmesh.anatomy.long_axis_regions import ATRIA
from lvmesh.anatomy.polygons import compute_polygon_areas
from lvmesh.geometry.timing import compute_step_limit, find_missing_phase
from lvmesh.tracking.values import LongAxis, TrackedView

MAX_UNCERTAINTY = 0.35
MAX_JITTER_MM = 5.0
MAX_OUTSIDE_MM = 0.0
MIN_ATRIAL_FILLING = -0.05
"""An atrium's change in area from ED to ES, as a fraction. It fills while its ventricle empties."""
VENTRICLE_LENGTH_RANGE_MM = (35.0, 150.0)
"""From a newborn's to a severely dilated one, at ED."""
MIN_CHECKED_AREA_CHANGE = 0.15
"""Of the left cavity. In a weaker heart, the noise of the contours could pass for a faulty cycle."""


@dataclass(frozen=True)
class Fault:
    code: str
    text: str
    value: float | None = None
    limit: float | None = None
    unit: str = ""
    frame: int | None = None
    """The reference frame, for a fault in one phase."""
    remedy: str | None = None
    """For a fault of the input, which no correction of the contours can remove."""


def find_contour_fault(view: TrackedView, region: str) -> Fault | None:
    """Return the first check that the contour of `region` fails in `view`."""
    return next(_check_contour(view, region), None)


def select_views(long_axis: LongAxis | None, region: str = "left_ventricle") -> list[TrackedView]:
    """Return the views whose contour of `region` passes its checks."""
    return [view for view in (long_axis.views if long_axis else ()) if not find_contour_fault(view, region)]


def select_registered_views(long_axis: LongAxis | None, region: str = "left_ventricle") -> list[TrackedView]:
    return [view for view in select_views(long_axis, region) if view.to_heart is not None]


def select_motion_views(long_axis: LongAxis | None) -> list[TrackedView]:
    """Return the views that give the motion along the axis: registered cines that pass their checks."""
    return [view for view in select_registered_views(long_axis) if view.is_cine]


def _check_input(view: TrackedView) -> Iterator[Fault]:
    """Yield the faults that invalidate every region of `view`."""
    length_mm = float(view.ventricle_lengths_mm[view.ed_frame])
    if (limit_mm := float(np.clip(length_mm, *VENTRICLE_LENGTH_RANGE_MM))) != length_mm:
        text = f"The left ventricle is {length_mm:.0f} mm long in the {view.name} view, which no heart is."
        remedy = "Correct the view's pixel size, in its header or, without a stack, with --spacing."
        yield Fault("size_implausible", text, length_mm, limit_mm, "mm", remedy=remedy)
    filling = 1 - view.contraction
    if len(filling) <= 2 or view.area_change < MIN_CHECKED_AREA_CHANGE:
        return
    remedy = "Supply exactly one heartbeat in time order, or only ED and ES."
    if (beat_count := view.beat_count) > 1:
        text = f"The cavity empties {beat_count} times in the {view.name} view."
        yield Fault("cycle_repeated", text, beat_count, 1, remedy=remedy)
    if not view.is_in_time_order:
        text = f"The frames of the {view.name} view seem to be out of time order."
        yield Fault("frame_order", text, view.largest_step, compute_step_limit(len(filling)), remedy=remedy)
    is_open = view.cycle_ms is None and abs(filling[-1] - filling[0]) > np.abs(np.diff(filling)).max()
    if is_open and (missing := find_missing_phase(filling)):
        frame, limit, cause = missing
        text = f"The {view.name} view is only part of a heartbeat: {cause}."
        yield Fault("cycle_incomplete", text, float(filling[frame]), limit, remedy=remedy)


def _check_contour(view: TrackedView, region: str) -> Iterator[Fault]:
    yield from _check_input(view)
    coverage_remedy = "Supply a view that shows the whole chamber."
    subject = f"{region.replace('_', ' ')} in the {view.name} view"
    if region not in view.contours_mm:
        yield Fault("contour_not_found", f"The {subject} was not found.", remedy=coverage_remedy)
        return
    if evidence := view.evidence.get(region):
        if evidence.outside_mm > MAX_OUTSIDE_MM:
            text = f"The image's border cuts the {subject}."
            yield Fault(
                "contour_outside_view",
                text,
                evidence.outside_mm,
                MAX_OUTSIDE_MM,
                "mm",
                remedy=coverage_remedy,
            )
        if evidence.uncertainty > MAX_UNCERTAINTY:
            text = f"The outline of the {subject} is unclear."
            yield Fault("contour_uncertain", text, 100 * evidence.uncertainty, 100 * MAX_UNCERTAINTY, "%")
        if evidence.jitter_mm > MAX_JITTER_MM:
            text = f"The outline of the {subject} jumps between frames."
            yield Fault("contour_unsteady", text, evidence.jitter_mm, MAX_JITTER_MM, "mm")
    if region in ATRIA:
        at_ed, at_es = np.abs(compute_polygon_areas(view.chambers_mm[region][[view.ed_frame, view.es_frame]]))
        if not at_es >= (1 + MIN_ATRIAL_FILLING) * at_ed:
            text = f"The {subject} shrinks while the ventricle empties."
            yield Fault(
                "atrium_out_of_phase", text, float(100 * (at_es / at_ed - 1)), 100 * MIN_ATRIAL_FILLING, "%"
            )
