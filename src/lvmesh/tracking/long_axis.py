"""The long-axis views of a study: classify them, select one of each standard plane, and track those."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.anatomy.long_axis_regions import VIEW_NAMES
from lvmesh.anatomy.rings import ENDO, ENDO_LEVELS
from lvmesh.anatomy.structures import LV
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.evidence.long_axis import HeartLocation, locate_heart
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.geometry.timing import compute_duration_ms, is_cyclic, normalise_contraction
from lvmesh.model.long_axis import LongAxisNetworks
from lvmesh.tracking import curves
from lvmesh.tracking.alignment import is_position_confirmed, register_view
from lvmesh.tracking.section import Section
from lvmesh.tracking.timing import match_frames
from lvmesh.tracking.values import LongAxis, TrackedView, select_reference_view
from lvmesh.tracking.view_checks import find_contour_fault
from lvmesh.tracking.view_wall import track_view

MIN_CONFIDENCE = 0.5
"""The network's probability that a plane runs through the mitral valve and the apex."""
_AXIS_LEVELS = (0.1, 0.4)
_MAX_OFF_AXIS = 0.8
"""At those levels from base to apex, in radii of the cavity. Outflow views pass further off."""
_MIN_AREA_CHANGE = 0.03
"""Of the left cavity during the cine, as a fraction of its largest area."""
_OFF_AXIS = "it does not run along the left ventricle through the mitral valve"


@dataclass(frozen=True, eq=False)
class ShortAxis:
    """The segmented stack to which views are registered."""

    cine: Cine
    left: Ventricle
    """With a mesh in every frame of the cine."""
    phases: tuple[int, int]
    """Its ED and ES frames."""

    @classmethod
    def from_ventricle(cls, cine: Cine, left: Ventricle) -> Self | None:
        """Return None unless `left` has a wall in every frame of `cine`, and there are several.

        Views are paired at the largest and smallest cavity. Pinning a frame does not shift them in time.
        """
        if not 1 < len(cine.voxels) == left.has_epicardium.sum():
            return None
        ed, *_, es = np.argsort(-left.region_volumes_ml[0], kind="stable").tolist()
        return cls(cine, left, (ed, es))

    def compute_section(self, view: LongAxisView) -> tuple[Section, float]:
        """Return the plane of `view`, and its distance from the ventricle's axis in radii of the cavity."""
        rings = self.left.mesh.vertices[self.phases[0], ENDO.grid[np.searchsorted(ENDO_LEVELS, _AXIS_LEVELS)]]
        centres = rings.mean(axis=1)
        section = Section.from_view(view, self.left.placement, centres[-1])
        radii_mm = curves.compute_norms(rings - centres[:, None]).mean(axis=1)
        return section, float(np.max(np.abs(section.compute_distances_mm(centres)) / radii_mm))


def track_views(
    views: Sequence[LongAxisView],
    networks: LongAxisNetworks,
    threads: int = 1,
    stack: ShortAxis | None = None,
) -> LongAxis:
    """Return the best of `views` for each standard plane, and a note for each of the others."""
    misplaced = [stack is not None and _is_misplaced(view, stack) for view in views]
    views = [
        _infer_timing(replace(view, is_registered=False) if is_misplaced else view)
        for view, is_misplaced in zip(views, misplaced, strict=True)
    ]
    networks.locator.load_session()
    networks.boundary.load_session()
    # With two threads for three views, one core would be idle during the last view.
    with ThreadPoolExecutor(max(threads, len(VIEW_NAMES)) if threads > 1 else 1) as pool:
        outcomes = list(pool.map(lambda view: _classify_view(view, networks, stack), views))
        located = {source: found for source, found in enumerate(outcomes) if not isinstance(found, str)}
        reasons = {source: reason for source, reason in enumerate(outcomes) if isinstance(reason, str)}

        def track_best_view(name: str) -> TrackedView | None:
            """Return the first view that passes its checks, with cines first, or else the first of all."""
            # Of parallel planes, that through the axis has the largest cavity.
            sources = [source for source, location in located.items() if location.name == name]
            sources.sort(key=lambda source: -(located[source].confidence ** 2) * located[source].cavity_mm2)
            sources.sort(key=lambda source: len(views[source].voxels) < MIN_SERIES_FRAMES)
            reasons.update(dict.fromkeys(sources, f"another {name} view shows the ventricle better"))
            best = None
            for source in sources:
                tracked = track_view(source, views[source], located[source], networks)
                if tracked is None:
                    reasons[source] = "no left ventricle was outlined in it"
                elif not tracked.area_change >= _MIN_AREA_CHANGE:
                    reasons[source] = "the heart does not beat in it"
                elif find_contour_fault(tracked, LV.name):
                    best = best or tracked
                else:
                    best = tracked
                    break
            if best:
                del reasons[best.source]
            return best

        selected = sorted(filter(None, pool.map(track_best_view, VIEW_NAMES)), key=lambda view: view.source)
    notes = tuple(
        f"The long-axis view {_identify_view(views[source], source)} is not used: {reasons[source]}."
        for source in sorted(reasons)
    )
    notes += tuple(
        f"The {view.name} view is not where its header places it among the slices, so it is measured alone."
        for view in selected
        if misplaced[view.source]
    )
    return pair_views(selected, views, stack, notes)


def pair_views(
    selected: Sequence[TrackedView],
    views: Sequence[LongAxisView],
    stack: ShortAxis | None,
    notes: tuple[str, ...],
) -> LongAxis:
    """Register the `selected` of `views` to `stack`, and match their frames to the reference frames."""
    if not selected:
        return LongAxis((), stack.phases if stack else (0, 0), notes)
    if stack:
        phases, reference = stack.phases, normalise_contraction(stack.left.region_volumes_ml[0])
        selected = [_register_view(tracked, views[tracked.source], stack) for tracked in selected]
    else:
        longest = select_reference_view(selected)
        phases, reference = (longest.ed_frame, longest.es_frame), longest.contraction
    timed = (replace(view, frames=match_frames(reference, phases, view.contraction)) for view in selected)
    return LongAxis(tuple(timed), phases, notes)


def has_long_axis_planes(cine: Cine, networks: LongAxisNetworks) -> bool:
    """Whether any slice of `cine` is a standard long-axis plane."""
    planes = (LongAxisView(frames, cine.stack.pixel_mm, np.eye(4)) for frames in cine.voxels.swapaxes(0, 1))
    return any(isinstance(_classify_view(plane, networks, None), HeartLocation) for plane in planes)


def _classify_view(
    view: LongAxisView, networks: LongAxisNetworks, stack: ShortAxis | None
) -> HeartLocation | str:
    """Return where the heart is in `view`, or the reason why it cannot be used."""
    if len(view.voxels) < 2:
        return "it has only one frame"
    if stack and view.is_registered and not stack.compute_section(view)[1] <= _MAX_OFF_AXIS:
        return _OFF_AXIS
    location = locate_heart(view, networks)
    if location is None:
        return "it shows no left ventricle beside a left atrium"
    return location if location.confidence >= MIN_CONFIDENCE else _OFF_AXIS


def _register_view(tracked: TrackedView, view: LongAxisView, stack: ShortAxis) -> TrackedView:
    if not view.is_registered:
        return tracked
    return register_view(tracked, view, stack.compute_section(view)[0], stack.cine, stack.left, stack.phases)


def _infer_timing(view: LongAxisView) -> LongAxisView:
    """Decide from the images whether the frames cover a whole cycle, if the header does not say."""
    if view.whole_cycle is not None or len(view.voxels) < MIN_SERIES_FRAMES or not is_cyclic(view):
        return view
    duration_ms = None if view.times_ms is None else compute_duration_ms(view.times_ms)
    return replace(view, whole_cycle=True, cycle_ms=view.cycle_ms or duration_ms)


def _is_misplaced(view: LongAxisView, stack: ShortAxis) -> bool:
    """Whether the images refute an off-axis position. A volume file names no frame of reference."""
    if view.series is not None or not view.is_registered:
        return False
    return stack.compute_section(view)[1] > _MAX_OFF_AXIS and not is_position_confirmed(view, stack.cine)


def _identify_view(view: LongAxisView, source: int) -> str:
    return f"number {source + 1}" + ("" if view.series is None else f", in series {view.series},")
