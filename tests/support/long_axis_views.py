"""Long-axis contours made of half ellipses, whose measures have closed forms."""

from dataclasses import replace

import numpy as np

from lvmesh.phantom.anatomy import compute_contraction
from lvmesh.tracking.timing import match_frames
from lvmesh.tracking.values import POINT_COUNT, ContourEvidence, LongAxis, TrackedView

DESCENT_MM, APEX_Y_MM, ROOF_Y_MM = 12.0, 170.0, 40.0
VALVE_Y_MM, RADIUS_MM = 80.0, 20.0
"""At ED. Each radius is `NARROWING` times as large at ES."""
NARROWING = 0.8
CLEAR = ContourEvidence(uncertainty=0.03, jitter_mm=0.5, outside_mm=-20.0)


def create_half_ellipse(squeeze, centre_x_mm, radius_mm, tip_y_mm):
    angles, squeeze = np.linspace(0, np.pi, POINT_COUNT), squeeze[:, None]
    valve_y_mm = VALVE_Y_MM + DESCENT_MM * squeeze
    x = centre_x_mm + radius_mm * (1 - (1 - NARROWING) * squeeze) * np.cos(angles)
    return np.stack([x, valve_y_mm + (tip_y_mm - valve_y_mm) * np.sin(angles)], axis=-1).astype(np.float32)


def create_view(name="four-chamber", frame_count=20, *, first_frame=0, source=0):
    squeeze = np.roll(compute_contraction(frame_count), first_frame)
    endocardium = create_half_ellipse(squeeze, 120, RADIUS_MM, APEX_Y_MM)
    epicardium = create_half_ellipse(squeeze, 120, RADIUS_MM + 8, APEX_Y_MM + 6)
    chambers = {"left_atrium": create_half_ellipse(squeeze, 120, RADIUS_MM, ROOF_Y_MM)}
    if name == "four-chamber":
        chambers["right_ventricle"] = create_half_ellipse(squeeze, 70, RADIUS_MM, APEX_Y_MM - 10)
        chambers["right_atrium"] = create_half_ellipse(squeeze, 70, RADIUS_MM, ROOF_Y_MM)
    elif name == "three-chamber":
        chambers["left_atrium"] = create_half_ellipse(squeeze, 128, 12, ROOF_Y_MM)
        chambers["aortic_root"] = create_half_ellipse(squeeze, 106, 6, ROOF_Y_MM)
    return TrackedView(
        source,
        name,
        None,
        None,
        np.arange(frame_count, dtype=float),
        np.stack([endocardium, epicardium], axis=1),
        np.ones((frame_count, POINT_COUNT), np.float32),
        squeeze,
        chambers,
        dict.fromkeys(["left_ventricle", *chambers], CLEAR),
    )


def create_long_axis(*views):
    """The first of `views` gives the reference frames."""
    phases = views[0].ed_frame, views[0].es_frame
    timed = (
        replace(view, frames=match_frames(views[0].contraction, phases, view.contraction)) for view in views
    )
    return LongAxis(tuple(timed), phases)


def replace_evidence(view, region, **values):
    return replace(view, evidence=view.evidence | {region: replace(CLEAR, **values)})


def scale_view(view, factor):
    chambers_mm = {name: factor * points for name, points in view.chambers_mm.items()}
    return replace(view, wall_mm=factor * view.wall_mm, chambers_mm=chambers_mm)
