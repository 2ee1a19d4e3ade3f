"""The right ventricle: a mesh through each slice's crescent, adapted after the left ventricle."""

from collections.abc import Mapping

import numpy as np

from lvmesh.adaptation.detection import SurfacePoints
from lvmesh.adaptation.loop import Prior, Settings, adapt_mesh
from lvmesh.anatomy.base_choices import BaseChoices
from lvmesh.anatomy.mesh import locate_rows
from lvmesh.anatomy.right import FREE_WALL, ON_SEPTUM, RIGHT, SEPTAL_WALL, PolygonChamber, PolygonMesh
from lvmesh.anatomy.rings import ENDO_LEVELS, RAYS
from lvmesh.anatomy.septum import TOUCHING_MM, Epicardium, clear_wall
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats
from lvmesh.evidence.maps import Evidence
from lvmesh.evidence.right import RightFeatures, RightSlices
from lvmesh.localisation.crescents import find_crescents, respace_rings
from lvmesh.localisation.right_extent import find_right_extent
from lvmesh.localisation.series_options import SeriesOptions
from lvmesh.model.shape import ShapeModel

NETWORK_SETTINGS = Settings(alpha=0.01, beta=0.1, gamma=1.0, iterations=1, tolerance_mm=0.04)
LABEL_SETTINGS = Settings(alpha=0.002, beta=0.1, gamma=0.0, iterations=2, tolerance_mm=0.01)
MIN_AREA_MM2 = 8.0
"""A smaller region in the network's output is ignored."""
THRESHOLD_FACTOR = 1.6
"""Raises the threshold in uncertain basal slices, which are often right ventricle only in part."""
MIN_WAIST_FRACTION = 0.5
_MIN_PEAK = 0.2
"""Within the extent, a slice with a lower peak probability is bridged like an excluded one."""
_MIDDLES = [FREE_WALL.stop // 2, (SEPTAL_WALL.start + SEPTAL_WALL.stop) // 2]
_FOLLOWS_WALL_MM = 10.0
"""Between slices, a corner this far from the wall no longer follows its curve."""


def adapt_right(
    evidence: Evidence,
    left: Ventricle,
    shape: ShapeModel | None,
    series_options: SeriesOptions,
    basal_weights: Mapping[str, float] | None = None,
) -> tuple[PolygonChamber | None, BaseChoices | None]:
    """Return the right ventricle in each of `left`'s frames, if `evidence` shows one, and its basal choices.

    Labels need no `basal_weights`. Without a `shape`, as while one is learned, the prior is the initial mesh.
    """
    placement, exact = left.placement, series_options.exact
    areas = evidence.regions[0][..., 0]
    usable = (areas > (0 if exact else MIN_AREA_MM2)) & ~series_options.excluded
    order = placement.order
    presence = evidence.presence[..., 0] * usable
    extent = find_right_extent(evidence, presence[:, order], left, series_options, basal_weights)
    if extent is None:
        return None, None
    extent_mm, within, choices = extent
    if not exact:
        within &= ~_is_dropout(presence[:, order] * within, areas[:, order])
    is_detected = within[:, np.argsort(order)] & usable & (evidence.peak[..., 0] > _MIN_PEAK)
    if not is_detected.any(axis=1).all():
        return None, None

    slices, wall = RightSlices(evidence, placement, THRESHOLD_FACTOR), Epicardium.from_slices(left)
    crescents = np.zeros((*is_detected.shape, RAYS, 2), np.float32)
    rough = find_crescents(slices, is_detected, wall[is_detected])
    crescents[is_detected] = respace_rings(
        slices.detect_edges(np.flatnonzero(is_detected), rough, wall[is_detected])[0]
    )
    settings = LABEL_SETTINGS if exact else NETWORK_SETTINGS
    start, on_wall = build_mesh_from_crescents(crescents, is_detected, extent_mm, left)
    features = RightFeatures(slices, is_detected, wall, _build_connections(start, on_wall, settings.beta))
    prior = Prior(
        shape.project if shape else lambda _: start.vertices,
        np.empty((0, 2), int),
        np.zeros_like(start.vertices) if series_options.series else None,
        series_options.cyclic,
    )
    mesh = adapt_mesh(start, np.arange(len(start)), features, prior, settings)
    return PolygonChamber(clear_wall(mesh, left), placement), choices


def _is_dropout(presence: Floats, areas_mm2: Floats) -> Bools:
    """Return the (frame, slice) mask of faint or very small regions between two confident slices."""
    confident_mm2 = areas_mm2 * (presence > 0.5)
    above, below = (
        np.maximum.accumulate(confident_mm2, axis=1),
        np.maximum.accumulate(confident_mm2[:, ::-1], axis=1),
    )
    return np.asarray(confident_mm2 < MIN_WAIST_FRACTION * np.minimum(above, below[:, ::-1]))


def build_mesh_from_crescents(
    crescents_mm: Floats, is_detected: Bools, extent_mm: Floats, left: Ventricle
) -> tuple[PolygonMesh, Bools]:
    """Return the mesh through the detected (frame, slice, corner, 2) crescents, and its wall corners."""
    z = left.placement.slice_z_mm
    heights = extent_mm[:, :1] + np.diff(extent_mm) * ENDO_LEVELS
    mix = _compute_slice_weights(z, is_detected, heights)
    rings = _interpolate_slices(mix, crescents_mm)
    # Past the last slice, the area falls linearly to the apex.
    last_mm = np.where(is_detected, z, -np.inf).max(axis=1, keepdims=True)
    scale = np.sqrt(
        ((extent_mm[:, 1:] - heights) / (extent_mm[:, 1:] - last_mm)).clip(0, 1), dtype=np.float32
    )
    scale[:, -1] = 0
    middle = rings[:, :, _MIDDLES].mean(axis=2, keepdims=True)
    rings = middle + (rings - middle) * scale[..., None, None]

    # Straight lines between slices would cut through the rounded wall, or stand off it.
    slice_gaps = np.minimum(Epicardium.from_slices(left).measure_gaps(crescents_mm)[0], 3 * _FOLLOWS_WALL_MM)
    target_gaps = _interpolate_slices(mix, slice_gaps)
    middle_gap = target_gaps[:, :, _MIDDLES].mean(axis=2, keepdims=True)
    target_gaps = middle_gap + (target_gaps - middle_gap) * scale[..., None]
    gaps, outward = Epicardium.from_heights(left, heights).measure_gaps(rings)
    has_wall = np.isfinite(gaps)
    follows = (1 - target_gaps / _FOLLOWS_WALL_MM).clip(0, 1) * scale[..., None]
    rings += (np.where(has_wall, target_gaps - gaps, 0) * follows)[..., None] * outward

    mesh = PolygonMesh(extent_mm, rings)
    residuals_mm = (crescents_mm - mesh.cut_contours(z)) * is_detected[..., None, None]
    row = locate_rows(heights, np.tile(z, (len(mesh), 1)))[0]
    borders = (
        np.isin(np.arange(len(ENDO_LEVELS))[:, None] - row[:, None], (0, 1)) & is_detected[:, None]
    ).astype(np.float32)
    borders[:, -1] = 0
    rings = rings + _interpolate_slices(borders / borders.sum(axis=2, keepdims=True).clip(1), residuals_mm)
    return PolygonMesh(extent_mm, rings), has_wall & ON_SEPTUM & (target_gaps < TOUCHING_MM)


def _compute_slice_weights(z_mm: Floats, is_detected: Bools, heights_mm: Floats) -> Floats:
    """(frame, row, slice) weights that interpolate between the detected slices, and repeat the outermost."""
    below = z_mm - heights_mm[..., None]
    distances = [
        np.where(is_detected[:, None] & side, np.abs(below), np.inf) for side in (below <= 0, below > 0)
    ]
    weights = sum(
        (distance == distance.min(axis=2, keepdims=True)) / (distance + 1e-6) for distance in distances
    )
    return np.asarray(weights / np.sum(weights, axis=2, keepdims=True), np.float32)


def _interpolate_slices(weights: Floats, values: Floats) -> Floats:
    """(frame, row, slice) weights and (frame, slice, ...) values to (frame, row, ...)."""
    flat = values.reshape(*values.shape[:2], -1).astype(np.float32)
    return np.asarray(weights @ flat).reshape(*weights.shape[:2], *values.shape[2:])


def _build_connections(start: PolygonMesh, on_wall: Bools, beta: float) -> SurfacePoints:
    """Eq. 6 for the (frame, row, corner) vertices `on_wall`: each keeps its position on the epicardium."""
    frame, row, corner = np.nonzero(on_wall)
    vertex = RIGHT.surfaces[0].grid[row, corner]
    return SurfacePoints(
        frame,
        np.stack([vertex, vertex], axis=1),
        np.tile([1.0, 0.0], (len(frame), 1)),
        start.rings_mm[on_wall],
        np.full(len(frame), beta),
    )
