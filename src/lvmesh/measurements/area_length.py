"""Volumes by the area-length method, V = 8 A₁ A₂ / (3π L). docs/measures.md defines each measure."""

from collections.abc import Sequence

import numpy as np

from lvmesh.anatomy.long_axis_regions import FOUR_CHAMBER, THREE_CHAMBER, TWO_CHAMBER
from lvmesh.anatomy.polygons import compute_cross_product, compute_lengths, compute_polygon_areas
from lvmesh.anatomy.structures import LA, LV, RA, Structure
from lvmesh.arrays import Floats
from lvmesh.geometry.timing import normalise_contraction
from lvmesh.measurements.long_axis_measures import AreaLengthMeasures, AtrialMeasures, Method
from lvmesh.measurements.volumes import compute_ejection_fraction_percent
from lvmesh.tracking.timing import match_frames
from lvmesh.tracking.values import LongAxis, TrackedView, interpolate_frames
from lvmesh.tracking.view_checks import select_views


def select_volume_views(long_axis: LongAxis, structure: Structure) -> list[TrackedView]:
    """Return the usable four- and two-chamber views, in that order, or else the three-chamber view."""
    views = {view.name: view for view in select_views(long_axis, structure.name)}
    return [views[name] for name in (FOUR_CHAMBER, TWO_CHAMBER) if name in views] or [
        view for name, view in views.items() if name == THREE_CHAMBER
    ]


def measure_area_length(long_axis: LongAxis) -> AreaLengthMeasures | None:
    """L runs from the mitral centre to the furthest point of the endocardium. The longer of two is taken."""
    if not (views := select_volume_views(long_axis, LV)):
        return None
    areas_mm2, lengths_mm = [], []
    for view in views:
        phases = [view.ed_frame, view.es_frame]
        areas_mm2.append(np.abs(compute_polygon_areas(view.polygons_mm[LV.name][phases])))
        lengths_mm.append(view.ventricle_lengths_mm[phases])
    edv_ml, esv_ml = _compute_volumes_ml(areas_mm2, np.max(lengths_mm, axis=0)).tolist()
    ef_percent = compute_ejection_fraction_percent(edv_ml, esv_ml)
    return AreaLengthMeasures(edv_ml, esv_ml, edv_ml - esv_ml, ef_percent, _name_method(views))


def measure_atrium(
    long_axis: LongAxis, atrium: Structure, body_surface_m2: float | None
) -> AtrialMeasures | None:
    """Return None if no view cuts `atrium`. L is the mean of the views' lengths.

    With the shorter length, lowering the roof in that view would cut L by more than A, and raise the volume.
    """
    is_cut = any(atrium is LA or view.name == FOUR_CHAMBER for view in long_axis.views)
    if not (is_cut and long_axis.has_chambers):
        return None
    if not (views := select_volume_views(long_axis, atrium)):
        return AtrialMeasures()
    contours = [view.chambers_mm[atrium.name] for view in views]
    areas_mm2 = [np.abs(compute_polygon_areas(contour)) for contour in contours]
    lengths_mm = [compute_atrial_lengths_mm(contour) for contour in contours]
    # The views are paired at their own largest and smallest atrium, as readers pair them.
    reference = next((index for index, view in enumerate(views) if not view.is_cine), 0)
    emptying = [normalise_contraction(area) for area in areas_mm2]
    phases = int(emptying[reference].argmin()), int(emptying[reference].argmax())
    frames = [match_frames(emptying[reference], phases, curve) for curve in emptying]
    frames[reference] = np.arange(len(emptying[reference]), dtype=float)
    volumes_ml = _compute_volumes_ml(
        list(map(interpolate_frames, areas_mm2, frames, strict=True)),
        np.stack(list(map(interpolate_frames, lengths_mm, frames, strict=True))).mean(axis=0),
    )
    max_ml, min_ml = float(volumes_ml.max()), float(volumes_ml.min())
    perimeters_mm = [compute_lengths(np.diff(contour, axis=1)).sum(axis=1) for contour in contours]
    stretches = [
        mm[area.argmax()] / mm[area.argmin()] for mm, area in zip(perimeters_mm, areas_mm2, strict=True)
    ]
    is_cine, times_ms = views[reference].is_cine, views[reference].times_ms
    return AtrialMeasures(
        max_volume_ml=max_ml,
        min_volume_ml=min_ml,
        ef_percent=compute_ejection_fraction_percent(max_ml, min_ml),
        max_area_cm2=float(areas_mm2[0].max()) / 100,
        reservoir_strain_percent=None if atrium is RA else float(100 * (np.mean(stretches) - 1)),
        max_volume_ml_m2=max_ml / body_surface_m2 if body_surface_m2 else None,
        min_volume_ml_m2=min_ml / body_surface_m2 if body_surface_m2 else None,
        method=_name_method(views),
        volume_curve_ml=tuple(volumes_ml.tolist()) if is_cine else None,
        times_ms=tuple(times_ms.tolist()) if is_cine and times_ms is not None else None,
    )


def compute_atrial_lengths_mm(contour_mm: Floats) -> Floats:
    """Return (frame,) extents along the line from the valve's centre through the atrium's centroid."""
    points = contour_mm - contour_mm[:, [0, -1]].mean(axis=1, keepdims=True)
    starts, ends = points[:, :-1], points[:, 1:]
    triangle_areas = compute_cross_product(starts, ends)
    centroids = (triangle_areas[..., None] * (starts + ends)).sum(axis=1) / triangle_areas.sum(axis=1)[
        :, None
    ]
    # The furthest point, unlike the roof on the axis, does not move with a local dent.
    return np.asarray((points @ centroids[..., None])[..., 0].max(axis=1) / compute_lengths(centroids))


def _compute_volumes_ml(areas_mm2: Sequence[Floats], length_mm: Floats) -> Floats:
    """With one plane, A₁ and A₂ are both its area."""
    return np.asarray(8 * areas_mm2[0] * areas_mm2[-1] / (3 * np.pi * length_mm) / 1000)


def _name_method(views: Sequence[TrackedView]) -> Method:
    return "biplane" if len(views) == 2 else "single-plane"
