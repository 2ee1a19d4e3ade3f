"""The mitral and the tricuspid plane: their checks, and how they bound the ventricles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lvmesh.anatomy.chamber import Chamber
from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.long_axis_regions import THREE_CHAMBER
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Floats
from lvmesh.tracking.bounds import bound_left_mesh, bound_right_mesh
from lvmesh.tracking.values import LongAxis, TrackedView
from lvmesh.tracking.view_checks import Fault, select_registered_views

VALVE_OF = {"left_ventricle": "mitral", "right_ventricle": "tricuspid"}
_LEVELLING_WEIGHT_MM2 = 10.0
"""Keeps the plane level in a direction that no view spans."""
MAX_CENTRES_APART_MM = 8.0
"""Between views. The annulus is a saddle about 6 mm high."""
MAX_TILT_DEG = 30.0
_MIN_SLICE_MM = 8.0
"""Thinner slices do not make the base any sharper."""
MAX_UNSCANNED_MM = 4.0
"""Volumes are sums over slices, so what lies above the first is lost from them."""
_MIN_DESCENT_FRACTION, _DESCENT_ERROR_MM = 0.6, 1.5
"""A ventricle empties as its valve descends, so most of the excursion lies between its ED and ES."""


def select_valve_views(long_axis: LongAxis | None, chamber: Chamber) -> list[TrackedView]:
    """Return the registered views that show the inflow valve of `chamber` and pass their checks."""
    name = chamber.structure.name
    return [view for view in select_registered_views(long_axis, name) if VALVE_OF.get(name) in view.hinges_mm]


def compute_hinges_mm(views: Sequence[TrackedView], valve: str) -> Floats:
    """Return (reference frame, view, side, 3) hinges in heart space. One that does not count is NaN."""
    hinges_mm = np.stack(
        [view.to_heart_space(view.to_reference_frames(view.hinges_mm[valve])) for view in views], 1
    )
    if len(views) > 1:
        # The hinge beside the aorta is the peak of the saddle-shaped annulus, and lies above its plane.
        hinges_mm[:, [view.name == THREE_CHAMBER for view in views], 1] = np.nan
    return hinges_mm


def fit_valve_plane(hinges_mm: Floats, centre_mm: Floats) -> tuple[Floats, Floats]:
    """Return the (frame,) height of the hinges' plane over (frame, 2) points, and its (frame, 2) slope."""
    points = hinges_mm[:, np.isfinite(hinges_mm[0, ..., 0])]
    middle = points.mean(axis=1)
    spread = points - middle[:, None]
    moments = spread[..., :2].swapaxes(1, 2) @ spread
    slope = np.linalg.solve(moments[..., :2] + _LEVELLING_WEIGHT_MM2 * np.eye(2), moments[..., 2:])[..., 0]
    return middle[:, 2] + ((centre_mm - middle[:, :2]) * slope).sum(axis=1), slope


def compute_valve_plane(long_axis: LongAxis, chamber: Chamber) -> tuple[Floats, Floats]:
    """Return the (frame,) height and the (frame, 2) slope of the inflow valve of `chamber`."""
    hinges_mm = compute_hinges_mm(select_valve_views(long_axis, chamber), VALVE_OF[chamber.structure.name])
    if isinstance(chamber, Ventricle):
        return fit_valve_plane(hinges_mm, chamber.mesh.rows.centre_mm[:, 0])
    return fit_valve_plane(hinges_mm, hinges_mm[..., :2].mean(axis=(1, 2)))


def find_valve_fault(long_axis: LongAxis | None, chamber: Chamber) -> Fault | None:
    """Return the first reason why the valve that the views show cannot bound the short-axis `chamber`."""
    if long_axis is None or not select_valve_views(long_axis, chamber):
        return None
    return next(_check_valve(long_axis, chamber), None)


def bound_heart(heart: Heart, long_axis: LongAxis | None) -> Heart | None:
    """Return the ventricles of `heart` that a valve bounds. Without the left one, return None."""

    def is_bounded(chamber: Chamber) -> bool:
        return bool(select_valve_views(long_axis, chamber)) and not find_valve_fault(long_axis, chamber)

    if long_axis is None or not is_bounded(heart.left):
        return None
    left, right = heart.left, heart.right
    base_mm, slope = compute_valve_plane(long_axis, left)
    mesh = bound_left_mesh(left, select_valve_views(long_axis, left), base_mm)
    bounded = Heart(replace(left, mesh=mesh, base_slope=slope))
    if right is None or not is_bounded(right):
        return bounded
    return bounded.replace_chambers(
        replace(right, mesh=bound_right_mesh(right.mesh, compute_valve_plane(long_axis, right)[0]))
    )


def _check_valve(long_axis: LongAxis, chamber: Chamber) -> Iterator[Fault]:
    valve, phases = VALVE_OF[chamber.structure.name], list(long_axis.phases)
    path_mm, slopes = compute_valve_plane(long_axis, chamber)
    heights_mm, slope = path_mm[phases], slopes[phases]
    hinges_mm = compute_hinges_mm(select_valve_views(long_axis, chamber), valve)[phases]
    centres_mm = np.nanmean(
        hinges_mm[..., 2] - (hinges_mm[..., :2] * slope[:, None, None]).sum(axis=-1), axis=-1
    )
    apart_mm = float(np.ptp(centres_mm, axis=1).max())
    if not apart_mm <= MAX_CENTRES_APART_MM:
        text = f"The long-axis views place the {valve} valve {apart_mm:.0f} mm apart."
        yield Fault("valve_views_disagree", text, apart_mm, MAX_CENTRES_APART_MM, "mm")
    tilt_deg = float(np.degrees(np.arctan(np.hypot(*slope.T).max())))
    if valve == "mitral" and tilt_deg > MAX_TILT_DEG:
        text = f"The long-axis views tilt the mitral valve by {tilt_deg:.0f}° against the slices."
        yield Fault("valve_tilted", text, tilt_deg, MAX_TILT_DEG, "°")
    edges_mm = chamber.placement.edges_z_mm
    unscanned_mm = float(edges_mm[0] - heights_mm.min())
    if unscanned_mm > MAX_UNSCANNED_MM:
        text = f"The {valve} valve lies {unscanned_mm:.0f} mm above the first slice."
        yield Fault("valve_above_stack", text, unscanned_mm, MAX_UNSCANNED_MM, "mm")
    # The views are paired with the left ventricle's ED and ES, but the right one is measured at its own.
    volumes_ml, excursion_mm = chamber.region_volumes_ml[0], float(np.ptp(path_mm))
    descent_mm = float(path_mm[volumes_ml.argmin()] - path_mm[volumes_ml.argmax()])
    min_descent_mm = _MIN_DESCENT_FRACTION * excursion_mm - _DESCENT_ERROR_MM
    if valve == "tricuspid" and descent_mm < min_descent_mm:
        text = (
            f"The tricuspid valve moves by {excursion_mm:.0f} mm, but descends by only {descent_mm:.0f} mm"
            " from the right ventricle's largest volume in the slices to its smallest."
        )
        yield Fault("valve_out_of_phase", text, descent_mm, min_descent_mm, "mm")
    if valve == "mitral" and long_axis.corrected:
        return
    limit_mm = max(float(np.median(np.diff(edges_mm))), _MIN_SLICE_MM)
    for name, frame, height_mm in zip(("ED", "ES"), phases, heights_mm.tolist(), strict=True):
        below_mm = height_mm - float(chamber.mesh.extent_mm[frame, 0])
        if abs(below_mm) > limit_mm:
            text = (
                f"At {name} the long-axis views put the {valve} valve {abs(below_mm):.0f} mm"
                f" {'below' if below_mm > 0 else 'above'} the base that the slices show."
            )
            yield Fault("valve_contradicts_base", text, abs(below_mm), limit_mm, "mm", frame)
