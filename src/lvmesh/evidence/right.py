"""Evidence for a one-surface chamber, from a network or from labels, as a feature model."""

from dataclasses import dataclass

import numpy as np

from lvmesh.adaptation.detection import SurfacePoints
from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.polygons import compute_laplacians, compute_outward_normals
from lvmesh.anatomy.right import ON_SEPTUM, PolygonMesh
from lvmesh.anatomy.rings import RAYS
from lvmesh.anatomy.septum import Epicardium
from lvmesh.arrays import Bools, Floats, Ints, Labels
from lvmesh.evidence.edge_search import build_slice_points, search_edges
from lvmesh.evidence.maps import Evidence, crop_label_evidence
from lvmesh.geometry.stack import RIGHT_VENTRICLE, Stack

_PROFILE_MM = np.array([-4.5, -3, -1.7, -0.7, 0.7, 1.7, 3, 4.5], np.float32)
"""Sample offsets. The range is short, because the opposite side of the cavity may be close."""
SEPTAL_GAP_MM = 2.5
"""Septal corners within this distance of the epicardium are projected onto it."""
UNDETECTED_WEIGHT = 0.05
"""Weight that keeps a corner with no detected edge at its position."""
PRESENCE_EXPONENT = 4
"""Exponent of a slice's presence in its weight, so that adjacent frames outweigh an uncertain slice."""


def build_label_evidence(labels: Labels, stack: Stack, value: int = RIGHT_VENTRICLE) -> Evidence | None:
    """Return the evidence of label `value` in (frame, slice, y, x) `labels`, or None if a frame lacks it."""
    if not all((frame == value).any() for frame in labels):
        return None
    return crop_label_evidence(labels, np.array(stack.pixel_mm), [[value]])


@dataclass(frozen=True, eq=False)
class RightSlices:
    """One-surface evidence, sampled in heart space. A `plane` is a flat index into (frame, slice)."""

    evidence: Evidence
    placement: Placement
    threshold_factor: float = 1.0
    """Factor on the threshold of low-probability slices. The result is at most 0.5."""

    def sample_excess(self, plane: Ints, origins_mm: Floats, directions: Floats, along_mm: Floats) -> Floats:
        """Return the (line, sample) evidence minus its threshold, for (line, 2) origins and directions."""
        axes, shifts = self.placement.axes[:2, :2], self.placement.shifts_mm.astype(np.float32)
        origins, directions = origins_mm @ axes.T + shifts[plane % len(shifts)], directions @ axes.T
        x, y = (origins[:, axis, None] + along_mm * directions[:, axis, None] for axis in range(2))
        threshold = np.minimum(self.threshold_factor * self.evidence.threshold, 0.5).ravel()[plane, None]
        in_view = along_mm < self._compute_exit_distances_mm(origins, directions)[:, None]
        return np.asarray(self.evidence.sample_points(plane[:, None], x, y) * in_view - threshold)

    def _compute_exit_distances_mm(self, origins_mm: Floats, directions: Floats) -> Floats:
        """Return the (line,) distances at which stack-space lines leave the evidence's pixel grid."""
        evidence = self.evidence
        axes, size_mm = evidence.axes.astype(np.float32), evidence.pixel_mm * evidence.inside.shape[:-3:-1]
        middle_mm = evidence.origin_mm + axes @ (size_mm - evidence.pixel_mm) / 2
        positions, steps = (origins_mm - middle_mm.astype(np.float32)) @ axes, directions @ axes
        distances = (size_mm.astype(np.float32) / 2 - positions * np.sign(steps)) / np.maximum(
            np.abs(steps), 1e-6
        )
        return np.asarray(np.minimum(distances[:, 0], distances[:, 1]))

    def detect_edges(self, plane: Ints, polygons_mm: Floats, wall: Epicardium) -> tuple[Floats, Floats]:
        """Return the edge positions for the (plane, corner, 2) `polygons_mm`, and their weights."""
        planes, corners = plane.repeat(RAYS), polygons_mm.reshape(-1, 2)
        normals = compute_outward_normals(polygons_mm).reshape(-1, 2)

        def sample_excess(lines: Ints, profile_mm: Floats) -> tuple[Floats, Floats]:
            return self.sample_excess(planes[lines], corners[lines], normals[lines], profile_mm), profile_mm

        offset_mm, weight = search_edges(sample_excess, len(corners), _PROFILE_MM)
        targets_mm = (corners + (offset_mm * (weight > 0))[:, None] * normals).reshape(polygons_mm.shape)
        # Chords lie inside a curve. This offset gives the polygon the curve's area.
        targets_mm -= compute_laplacians(targets_mm) / 6
        gaps, outward = wall.measure_gaps(targets_mm)
        on_wall = gaps < SEPTAL_GAP_MM * ON_SEPTUM
        targets_mm -= np.where(on_wall, gaps, 0)[..., None] * outward
        return targets_mm, np.where(on_wall, 1, np.maximum(weight.reshape(gaps.shape), UNDETECTED_WEIGHT))


@dataclass(frozen=True, eq=False)
class RightFeatures:
    """Detects edges along the contour normals, and attaches the septal side to the epicardium."""

    slices: RightSlices
    is_detected: Bools
    """(frame, slice) the slices that contain the chamber."""
    wall: Epicardium
    """(frame, slice)"""
    connections: SurfacePoints
    """Eq. 6 with its epicardial ends fixed, which has the form of eq. 2."""

    def detect(self, mesh: PolygonMesh, frames: Ints) -> SurfacePoints:
        z_mm, is_detected = self.slices.placement.slice_z_mm, self.is_detected
        targets, weight = self.slices.detect_edges(
            np.flatnonzero(is_detected), mesh.cut_contours(z_mm)[is_detected], self.wall[is_detected]
        )
        weight *= self.slices.evidence.presence[is_detected] ** PRESENCE_EXPONENT
        points = build_slice_points(mesh, z_mm, is_detected[..., None], targets, weight)
        pairs = zip(vars(points).values(), vars(self.connections).values(), strict=True)
        return SurfacePoints(*map(np.concatenate, pairs))
