"""Shortening along the heart, from long-axis contours: strain, and the excursion of each annulus."""

from collections.abc import Sequence

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.anatomy.structures import RV
from lvmesh.arrays import Floats
from lvmesh.measurements.cardiac_cycle import CardiacCycle
from lvmesh.measurements.strain import Strain
from lvmesh.tracking import curves
from lvmesh.tracking.values import APEX, LongAxis, TrackedView
from lvmesh.tracking.view_checks import select_views

_TRABECULATED_POINTS = APEX // 3
"""The apical third of the right free wall, which is measured as a straight line."""


def measure_longitudinal_strain(long_axis: LongAxis | None, cardiac_cycle: CardiacCycle) -> Strain:
    """Return the part of `Strain` that the views give. `cardiac_cycle` describes their reference frames."""
    right_percent = None
    if right := _select_right_view(long_axis):
        lengths_mm = right.to_reference_frames(_compute_free_wall_lengths_mm(right))
        right_percent = cardiac_cycle.find_systolic_peak(
            _compute_percent(lengths_mm[:, None], cardiac_cycle.ed_frame)
        )
    if not (views := select_views(long_axis)):
        return Strain(right_longitudinal_percent=right_percent)
    percent = _compute_percent(
        compute_piece_lengths_mm(views, cardiac_cycle.ed_frame), cardiac_cycle.ed_frame
    )
    hinges = [(view.to_reference_frames(view.hinges_mm["mitral"]), view) for view in views]
    excursion_mm = np.mean(
        [
            _compute_excursion_mm(
                np.nanmean(points, axis=1), view.wall_mm[view.ed_frame, 0, APEX], cardiac_cycle.ed_frame
            )
            for points, view in hinges
        ],
        axis=0,
    )
    has_curves = is_cine(views)
    return Strain(
        longitudinal_percent=cardiac_cycle.find_systolic_peak(percent),
        mapse_mm=cardiac_cycle.find_systolic_peak(excursion_mm),
        right_longitudinal_percent=right_percent,
        longitudinal=cardiac_cycle.summarise_curve(percent, -1) if has_curves else None,
        mapse_curve_mm=tuple(excursion_mm.tolist()) if has_curves else None,
    )


def measure_tapse_mm(long_axis: LongAxis | None) -> float | None:
    """Return how far the lateral tricuspid hinge moves toward the right ventricle's apex, from ED to ES."""
    if (view := _select_right_view(long_axis)) is None:
        return None
    contour_mm = view.chambers_mm[RV.name]
    excursion_mm = _compute_excursion_mm(contour_mm[:, -1], contour_mm[view.ed_frame, APEX], view.ed_frame)
    return CardiacCycle(len(contour_mm), view.ed_frame, view.es_frame, None, None).find_systolic_peak(
        excursion_mm
    )


def compute_piece_lengths_mm(views: Sequence[TrackedView], ed_frame: int) -> Floats:
    """Return (reference frame, piece) lengths between neighbouring mid-wall points, view after view."""
    walls = np.stack([view.to_reference_frames(view.wall_mm) for view in views], axis=1)
    outer, depths_mm = walls[:, :, 1], walls[:, :, 0] - walls[:, :, 1]
    # Where opposite walls meet at the apex, the endocardial contour leaves its tissue. So no point counts as
    # thickening more than the wall typically does.
    thickening = (thickness_mm := curves.compute_norms(depths_mm) + 0.1) / thickness_mm[ed_frame]
    scales = np.minimum(np.median(thickening, axis=-1, keepdims=True) / thickening, 1)
    mid_wall = curves.compute_mid_wall(outer + scales[..., None] * depths_mm, outer, ed_frame, closed=False)
    return curves.compute_norms(np.diff(mid_wall, axis=2)).reshape(len(walls), -1)


def is_cine(views: Sequence[TrackedView]) -> bool:
    """Whether `views` and their reference frames all resolve the beat, as a curve needs."""
    return all(view.is_cine and len(view.frames) >= MIN_SERIES_FRAMES for view in views)


def _select_right_view(long_axis: LongAxis | None) -> TrackedView | None:
    return next((view for view in select_views(long_axis, RV.name) if "tricuspid" in view.hinges_mm), None)


def _compute_free_wall_lengths_mm(view: TrackedView) -> Floats:
    """Return (frame,) lengths of the right free wall, from its hinge to the tissue at its ED apex.

    Trabeculae close the cavity's apex in systole, so that tissue is taken to move as the left epicardium's.
    """
    contour_mm, left_apex_mm = view.chambers_mm[RV.name], view.wall_mm[:, 1, APEX]
    apex_mm = contour_mm[view.ed_frame, APEX] + left_apex_mm - left_apex_mm[view.ed_frame]
    wall_mm = np.hstack([apex_mm[:, None], contour_mm[:, APEX + _TRABECULATED_POINTS :]])
    return np.asarray(curves.compute_norms(np.diff(wall_mm, axis=1)).sum(axis=1))


def _compute_percent(piece_lengths_mm: Floats, ed_frame: int) -> Floats:
    totals_mm = piece_lengths_mm.sum(axis=1, dtype=float)
    return np.asarray(100 * (totals_mm / totals_mm[ed_frame] - 1))


def _compute_excursion_mm(path_mm: Floats, apex_mm: Floats, ed_frame: int) -> Floats:
    """Return (frame,) how far a (frame, 2) path has moved from ED, along the line to `apex_mm`."""
    axis = apex_mm - path_mm[ed_frame]
    return np.asarray((path_mm - path_mm[ed_frame]) @ axis / np.linalg.norm(axis), float)
