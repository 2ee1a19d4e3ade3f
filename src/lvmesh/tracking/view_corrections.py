"""How a person corrects a long-axis view: by moving a hinge, or by drawing an atrium.

A correction is made in one of the view's own frames. Other frames follow as far as the chamber is equally
contracted in them, so ED and ES are corrected separately. `fixed_frames` hold earlier corrections, and stay.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from lvmesh.anatomy.long_axis_regions import ATRIA
from lvmesh.anatomy.polygons import compute_polygon_areas, find_crossing_sides
from lvmesh.arrays import Floats
from lvmesh.errors import InputError
from lvmesh.geometry.timing import normalise_contraction
from lvmesh.tracking.outlines import cut_arcs, move_ends, resample_evenly
from lvmesh.tracking.values import LongAxis, TrackedView

MAX_HINGE_MOVE_MM = 40.0
_PLATEAU = 0.15
"""A frame this close to no or to full contraction counts as ED or ES."""
_FADE_FRACTION = 0.25
"""Of the beat."""
_MIN_DRAWN_AREA_MM2 = 25.0
_LOOP_POINTS = 400


def move_hinge(
    long_axis: LongAxis,
    view_index: int,
    side: int,
    frame: int,
    point_mm: Sequence[float],
    valve: str = "mitral",
    fixed_frames: Collection[int] = (),
) -> LongAxis:
    """Move one hinge to `point_mm` in the view's mm. The contours that end there stretch to it."""
    view = _get_view(long_axis, view_index, frame)
    regions = view.get_hinge_ends(valve, side)
    if not regions:
        raise InputError(
            f"The {view.name} view has no {valve} hinge {side}; its valves are {', '.join(view.hinges_mm)}."
        )
    move_mm = np.asarray(point_mm, float) - view.hinges_mm[valve][frame, side]
    if not np.linalg.norm(move_mm) <= MAX_HINGE_MOVE_MM:
        raise InputError(f"A hinge can be moved by at most {MAX_HINGE_MOVE_MM:g} mm at a time.")
    moves_mm = np.zeros((len(view.wall_mm), 2, 2))
    moves_mm[:, side] = _weigh_frames(view.contraction, frame, fixed_frames)[:, None] * move_mm
    contours = {
        region: move_ends(points, points[:, [0, -1]] + moves_mm)
        for region, points in view.contours_mm.items()
        if (region.replace("myocardium", "left_ventricle") in regions)
    }
    # A hinge vouches for its ventricle. An atrium's outline is mostly elsewhere.
    ventricles = [region for region in regions if region not in ATRIA]
    corrected = _replace_contours(long_axis, view, contours, ventricles)
    return replace(corrected, corrected=long_axis.corrected or valve != "tricuspid")


def redraw_contour(
    long_axis: LongAxis,
    view_index: int,
    frame: int,
    structure: str,
    points_mm: Sequence[Sequence[float]],
    fixed_frames: Collection[int] = (),
) -> LongAxis:
    """Replace an atrium's contour by the polygon `points_mm`. The contour still ends at its hinges."""
    view = _get_view(long_axis, view_index, frame)
    if structure not in ATRIA or structure not in view.chambers_mm:
        atria = ", ".join(name for name in ATRIA if name in view.chambers_mm) or "none"
        raise InputError(f"The {view.name} view has no contour {structure} to draw; it has {atria}.")
    contour, polygon = view.chambers_mm[structure], np.array(points_mm, float).reshape(-1, 2)
    areas_mm2 = compute_polygon_areas(contour)
    if len(polygon) < 3 or not abs(compute_polygon_areas(polygon)) >= _MIN_DRAWN_AREA_MM2:
        raise InputError(f"A drawn atrium must enclose at least {_MIN_DRAWN_AREA_MM2:g} mm².")
    polygon = polygon[:: int(np.copysign(1, compute_polygon_areas(polygon) * areas_mm2[frame]))]
    loop = resample_evenly(np.vstack([polygon, polygon[:1]]), _LOOP_POINTS)[:-1]
    hinges = contour[frame, [0, -1]]
    drawn = cut_arcs({0: loop}, hinges[None], is_ventricle=False)[0]
    is_beside_valve = (
        np.linalg.norm(loop - hinges[:, None], axis=-1).min(axis=1).max() < MAX_HINGE_MOVE_MM / 2
    )
    if (
        not is_beside_valve
        or find_crossing_sides(drawn[None]).any()
        or compute_polygon_areas(drawn) * areas_mm2[frame] <= 0
    ):
        raise InputError(
            "A drawn atrium must run from one hinge of its valve to the other without crossing itself."
        )
    emptying = normalise_contraction(np.abs(areas_mm2))
    weights = _weigh_frames(emptying, frame, fixed_frames)
    if _PLATEAU < emptying[frame] < 1 - _PLATEAU:
        # An atrium passes through each middle size up to four times in a beat, and the fault is in one pass.
        lags = (np.arange(len(weights)) - frame) / len(weights)
        weights *= (1 - np.abs(lags - lags.round()) / _FADE_FRACTION).clip(0)
    moved = (contour + weights[:, None, None] * (drawn - contour[frame])).astype(np.float32)
    return _replace_contours(long_axis, view, {structure: moved}, [structure])


def _get_view(long_axis: LongAxis, index: int, frame: int) -> TrackedView:
    if not 0 <= index < len(long_axis.views):
        raise InputError(f"There is no view {index}: the result has {len(long_axis.views)} long-axis views.")
    view = long_axis.views[index]
    if not 0 <= frame < len(view.wall_mm):
        raise InputError(f"There is no frame {frame}: the {view.name} view has 0 to {len(view.wall_mm) - 1}.")
    return view


def _weigh_frames(contraction: Floats, frame: int, fixed_frames: Collection[int]) -> Floats:
    """Return (frame,) how far each frame follows a correction of `frame`, from 0 to 1."""
    states = ((contraction - _PLATEAU) / (1 - 2 * _PLATEAU)).clip(0, 1)
    fixed = [index for index in fixed_frames if index != frame]
    knots = np.unique([0, 1, states[frame], *states[fixed]])
    weights = np.interp(states, knots, knots == states[frame])
    weights[fixed] = 0
    return np.asarray(weights)


def _replace_contours(
    long_axis: LongAxis, view: TrackedView, contours: dict[str, Floats], confirmed: Sequence[str]
) -> LongAxis:
    """The network's uncertainty no longer counts for the `confirmed` regions. A cut by the border does."""
    chambers_mm = view.contours_mm | contours
    wall_mm = np.stack([chambers_mm.pop("left_ventricle"), chambers_mm.pop("myocardium")], axis=1)
    evidence = {
        region: replace(values, uncertainty=0.0, jitter_mm=0.0) if region in confirmed else values
        for region, values in view.evidence.items()
    }
    corrected = replace(view, wall_mm=wall_mm, chambers_mm=chambers_mm, evidence=evidence)
    return replace(long_axis, views=tuple(corrected if other is view else other for other in long_axis.views))
