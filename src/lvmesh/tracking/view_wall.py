"""One long-axis view from its images to its contours, with the left wall's tissue tracked along them."""

from dataclasses import replace

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.anatomy.long_axis_regions import (
    AORTIC_ROOT,
    LEFT_ATRIUM,
    LEFT_CAVITY,
    MYOCARDIUM,
    REGION_NAMES,
    THREE_CHAMBER,
)
from lvmesh.anatomy.polygons import compute_polygon_areas
from lvmesh.arrays import Floats
from lvmesh.evidence.long_axis import HeartLocation, RegionMaps, predict_regions
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.geometry.timing import compute_frame_steps, extract_frame_signal, normalise_contraction
from lvmesh.model.long_axis import LongAxisNetworks
from lvmesh.tracking.outlines import move_ends, trace_outlines
from lvmesh.tracking.ribbon import Ribbons, build_stiffness, track_ribbons
from lvmesh.tracking.values import POINT_COUNT, ContourEvidence, TrackedView

_ITERATION_COUNT = 2
_STRETCH_COST, _SHEAR_COST, _OFFSET_COST, _RIPPLE_COST, _HINGE_COST = 60.0, 60.0, 10.0, 10.0, 10.0


def track_view(
    source: int, view: LongAxisView, location: HeartLocation, networks: LongAxisNetworks
) -> TrackedView | None:
    """Return the contours of `view`, unregistered and in its own frames, or None without a left wall."""
    window, cyclic = location.window, view.whole_cycle is True
    maps = predict_regions(view, location, networks)
    outlines = trace_outlines(maps, location.name, cyclic=cyclic)
    if not {LEFT_CAVITY, MYOCARDIUM} <= outlines.keys():
        return None
    wall_mm = window.pixel_mm * np.stack([outlines[LEFT_CAVITY].points, outlines[MYOCARDIUM].points], axis=1)
    contraction = normalise_contraction(_measure_cavity(wall_mm[:, 0]))
    match = np.ones((len(wall_mm), POINT_COUNT), np.float32)
    if len(wall_mm) >= MIN_SERIES_FRAMES:
        wall_mm, match = _track_wall(maps, wall_mm, int(contraction.argmin()), cyclic=cyclic)
        # The wall's ends have followed its tissue, and the contours that share those hinges move with them.
        for side, region in enumerate(
            (LEFT_ATRIUM, AORTIC_ROOT if location.name == THREE_CHAMBER else LEFT_ATRIUM)
        ):
            if outline := outlines.get(region):
                ends = outline.points[:, [0, -1]]
                ends[:, side] = wall_mm[:, 0, -side] / window.pixel_mm
                outlines[region] = replace(outline, points=move_ends(outline.points, ends))

    def to_view(points_mm: Floats) -> Floats:
        return np.asarray(points_mm @ window.axes.T + window.origin_mm, np.float32)

    half_size_mm = np.subtract(view.voxels.shape[:0:-1], 1) * view.pixel_mm / 2
    chambers_mm, evidence = {}, {}
    for region, outline in outlines.items():
        contour_mm = to_view(window.pixel_mm * outline.points)
        if region not in (LEFT_CAVITY, MYOCARDIUM):
            chambers_mm[REGION_NAMES[region]] = contour_mm
        evidence[REGION_NAMES[region]] = ContourEvidence(
            float(maps.uncertainties[region]),
            outline.jitter_pixels * window.pixel_mm,
            float((np.abs(contour_mm - half_size_mm) - half_size_mm).max()),
        )
    aorta, cavity = (maps.probabilities[:, region].sum() for region in (AORTIC_ROOT, LEFT_CAVITY))
    return TrackedView(
        source,
        location.name,
        None,
        None,
        np.arange(len(wall_mm), dtype=float),
        to_view(wall_mm),
        match,
        contraction,
        chambers_mm,
        evidence,
        times_ms=view.times_ms,
        cycle_ms=view.cycle_ms if cyclic else None,
        largest_step=_measure_largest_step(view),
        aortic_fraction=float(aorta / cavity),
    )


def _measure_largest_step(view: LongAxisView) -> float | None:
    if view.series is not None or len(view.voxels) < MIN_SERIES_FRAMES:
        return None
    return float(compute_frame_steps(extract_frame_signal(view.voxels)).max())


def _measure_cavity(endocardium_mm: Floats) -> Floats:
    return np.abs(compute_polygon_areas(endocardium_mm))


def _track_wall(maps: RegionMaps, wall_mm: Floats, ed_frame: int, *, cyclic: bool) -> tuple[Floats, Floats]:
    """Return (frame, surface, point, 2) material points on `wall_mm`, and their (frame, point) match."""
    pixel_mm = (maps.window.pixel_mm, maps.window.pixel_mm)
    planes = np.arange(len(wall_mm))[:, None]
    ribbons = Ribbons(
        maps.grey,
        planes,
        pixel_mm,
        wall_mm[:, None].astype(np.float32),
        ed_frame,
        closed=False,
        cyclic=cyclic,
    )
    identity = np.eye(POINT_COUNT)
    bending = np.diff(identity, axis=0).T @ np.diff(identity, axis=0)
    hinges = _HINGE_COST * np.diag(np.isin(np.arange(POINT_COUNT), (0, POINT_COUNT - 1)))
    stiffness = build_stiffness(
        _STRETCH_COST * bending + hinges,
        _SHEAR_COST * identity,
        _OFFSET_COST * identity + _RIPPLE_COST * bending + hinges,
    )
    points_mm, match = track_ribbons(ribbons, stiffness, _ITERATION_COUNT)
    return points_mm[:, 0], match[:, 0]
