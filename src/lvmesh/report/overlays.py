"""The player's vector data: contours, curves and the mesh. scene.js decodes it."""

from base64 import b64encode

import numpy as np

from lvmesh.anatomy.structures import STRUCTURES
from lvmesh.arrays import Floats
from lvmesh.measurements.catalogue import MEASURES
from lvmesh.measurements.measurements import Measurements
from lvmesh.report.charts import build_charts
from lvmesh.report.contours import (
    collect_slice_contours_mm,
    collect_view_contours_mm,
    compute_counted_percent,
)
from lvmesh.report.view_model import ReportViewModel
from lvmesh.tracking.values import TrackedView

STEPS_PER_MM = 32
"""Coordinates are quantised to int16, which gives a range of ±1024 mm."""
ABSENT = -32768
CUT_HALF_LENGTH_MM = 50


def build_overlays(view_model: ReportViewModel, played_frames: list[int]) -> dict[str, object]:
    """Contours, tracked points and charts for `played_frames`, which index the reference cine."""
    mesh_indices = _find_mesh_indices(view_model, played_frames)
    contours_mm = collect_slice_contours_mm(view_model)
    return {
        "meshFrames": [view_model.frame_numbers[index] for index in mesh_indices],
        "phases": [
            {"key": phase, "frame": frame, "pinned": view_model.is_pinned(phase)}
            for phase, frame in view_model.phases.items()
        ],
        "excluded": list(view_model.excluded_slices),
        "chambers": [
            {
                "abbreviation": chamber.structure.abbreviation.upper(),
                "countedPercent": compute_counted_percent(chamber)[mesh_indices].astype(int).tolist(),
                "contours": [
                    {"kind": surface, "points": pack_points(contours_mm[surface][mesh_indices])}
                    for surface in chamber.structure.surfaces
                ],
            }
            for chamber in view_model.chambers
        ],
        "tracked": pack_points(view_model.motion.points_mm[mesh_indices]) if view_model.motion else None,
        "muscles": _build_muscle_edges(view_model, played_frames),
        "caliper": _build_caliper(view_model.measurements),
        "viewOverlays": [_build_view_overlay(view_model, view) for view in view_model.tracked_views],
        "charts": build_charts(view_model),
    }


def build_mesh_data(view_model: ReportViewModel, played_frames: list[int]) -> dict[str, object] | None:
    """Every second ring of each surface, centred on the origin. Subsampling halves the payload."""
    if view_model.heart is None:
        return None
    mesh_indices = _find_mesh_indices(view_model, played_frames)
    grids = {
        surface.name: chamber.mesh.vertices[mesh_indices][:, surface.grid[::2]]
        for chamber in view_model.chambers
        for surface in chamber.mesh.template.surfaces
    }
    is_contoured = {
        name: mask[mesh_indices].any(axis=1)[:, None, None, None]
        for chamber in view_model.chambers
        for name, mask in chamber.surface_masks.items()
    }
    points_mm = np.concatenate([grid.reshape(-1, 3) for grid in grids.values()])
    centre_mm = (points_mm.min(axis=0) + points_mm.max(axis=0)) / 2
    return {
        "surfaces": [
            {"surface": name, "points": pack_points(np.where(is_contoured[name], grid - centre_mm, np.nan))}
            for name, grid in grids.items()
        ],
        "radiusMm": float(np.linalg.norm(points_mm - centre_mm, axis=1).max()),
        "showsSeptumLabel": bool(
            view_model.heart.placement.is_septum_detected and not view_model.heart.others
        ),
    }


def _find_mesh_indices(view_model: ReportViewModel, played_frames: list[int]) -> list[int]:
    return [index for index, number in enumerate(view_model.frame_numbers) if number in played_frames]


def _build_muscle_edges(view_model: ReportViewModel, played_frames: list[int]) -> dict[str, object]:
    """By "frame,slice", the papillary muscles' borders as pairs of points."""
    if not (view_model.muscles and view_model.cine):
        return {}
    planes, edges_px = view_model.muscles.list_edges_px()
    edges_mm = edges_px * view_model.cine.stack.pixel_mm
    return {
        f"{frame},{index}": pack_points(edges_mm[(planes == (frame, index)).all(axis=1)].reshape(-1, 2))
        for frame, index in np.unique(planes, axis=0).tolist()
        if frame in played_frames
    }


def _build_caliper(measurements: Measurements) -> dict[str, object] | None:
    """The line along which the maximum wall thickness was measured."""
    if (location := measurements.wall_thickness_max_location) is None:
        return None
    text = MEASURES["wall_thickness_max_mm"].format_quantity(measurements.wall_thickness_max_mm)
    return {"frame": location.frame, "slice": location.slice, "points": location.endpoints_mm, "text": text}


def _build_view_overlay(view_model: ReportViewModel, view: TrackedView) -> dict[str, object]:
    """The lines of one long-axis view, in its own frames."""
    editable_kinds = {name for name, structure in STRUCTURES.items() if structure.view == "long_axis"}
    slice_lines = None
    if view_model.heart and view.to_heart is not None:
        slice_lines = pack_points(_compute_slice_lines_mm(view, view_model.heart.placement.slice_z_mm))
    return {
        "sliceLines": slice_lines,
        "contours": [
            {"kind": kind, "points": pack_points(points_mm), "editable": kind in editable_kinds}
            for kind, points_mm in collect_view_contours_mm(view).items()
        ],
        "valves": [
            {
                "valve": valve,
                "points": pack_points(hinges_mm),
                "sides": np.flatnonzero(np.isfinite(hinges_mm[0, :, 0])).tolist(),
            }
            for valve, hinges_mm in view.hinges_mm.items()
        ],
    }


def _compute_slice_lines_mm(view: TrackedView, slice_z_mm: Floats) -> Floats:
    """(slice, end, 2) the lines along which the short-axis slices cross the view."""
    assert view.to_heart is not None
    middle_mm, downward = view.wall_mm.mean(axis=(0, 1, 2)), view.to_heart[2, :2]
    along_mm = (slice_z_mm - view.to_heart_space(middle_mm)[2])[:, None] * downward / (downward @ downward)
    across_mm = CUT_HALF_LENGTH_MM * np.array([-downward[1], downward[0]]) / np.linalg.norm(downward)
    return np.asarray((middle_mm + along_mm)[:, None] + [across_mm, -across_mm])


def pack_points(points_mm: Floats) -> dict[str, object]:
    steps = np.where(
        np.isnan(points_mm), ABSENT, np.rint(points_mm * STEPS_PER_MM).clip(ABSENT + 1, -ABSENT - 1)
    )
    return {"shape": points_mm.shape, "data": b64encode(steps.astype("<i2").tobytes()).decode()}
