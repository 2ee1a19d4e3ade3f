"""Per-pixel boundary evidence, from a network or from labels, as a feature model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lvmesh.adaptation.detection import SurfacePoints
from lvmesh.anatomy.contours import RAY_STEP
from lvmesh.anatomy.mesh import Mesh
from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.rings import RAY_DIRECTIONS, RAYS
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats, Ints, Labels, Voxels
from lvmesh.evidence.edge_search import build_slice_points, search_edges
from lvmesh.geometry.sampling import interpolate_bilinear

_HALF_PROFILE_MM = np.array([0.6, 1.5, 3, 5, 8, 12, 17], np.float32)
PROFILE_MM = np.r_[-_HALF_PROFILE_MM[::-1], np.float32(0), _HALF_PROFILE_MM]
"""Sample offsets: dense near the mesh for precision, and sparse far from it for capture range."""
PRESENCE_EXPONENT = 8
"""Exponent of a slice's presence in its weight. Uncertain slices have noisy contours too."""
_EITHER_SIDE_MM = np.array([-1, 1], np.float32)
SHARP_EDGE_CONTRAST = 0.33
"""An edge across which the evidence decreases by less than this gets a reduced weight."""
MIN_SHARPNESS_WEIGHT = 0.09
"""Lower bound of that weight. The outflow tract's edge is always blurred, and the mesh would drift."""
SUPPORT_MM = 2.0
_CHORD_GAIN = float(np.sqrt(RAY_STEP / np.sin(RAY_STEP)))
"""Radius factor that gives an inscribed polygon the area of its circle."""


@dataclass(frozen=True, eq=False)
class Evidence:
    inside: Floats
    """(frame, slice, surface, y, x) probability that a pixel lies inside each surface."""
    slice_probabilities: Floats | None
    """(frame, slice, surface) slice-level probability that the slice intersects each surface."""
    origin_mm: Floats
    """(2,) position of the first pixel in stack space."""
    pixel_mm: Floats
    """(2,)"""
    axes: Floats = field(default_factory=lambda: np.eye(2))
    """(2, 2) orthogonal; its columns are the pixels' x and y in stack space."""
    head_log_odds: Floats | None = None
    """(frame, slice, head) each output head's log-odds that the slice has a cavity."""
    head_areas_mm2: Floats | None = None
    """(frame, slice, head) each output head's area of the cavity."""
    is_interpolated: Bools | None = None
    """(frame, slice) whether the maps are the mean of the two adjacent frames', which blurs their edges."""

    @cached_property
    def peak(self) -> Floats:
        return np.asarray(self.inside.max(axis=(-2, -1)))

    @cached_property
    def presence(self) -> Floats:
        """(frame, slice, surface) the peak probability, which `slice_probabilities` can lower but not raise.

        The slice-level probability alone tends to extend the ventricle by one slice.
        """
        return (
            self.peak
            if self.slice_probabilities is None
            else np.minimum(self.peak, (self.peak + self.slice_probabilities) / 2)
        )

    @cached_property
    def threshold(self) -> Floats:
        """(frame, slice, surface) half the peak: uncertainty lowers a region's values, not its size."""
        return np.asarray(np.maximum(self.peak, 0.2) / 2)

    @cached_property
    def regions(self) -> tuple[Floats, Floats]:
        """(frame, slice, surface) areas in mm² and (frame, slice, surface, 2) centres in stack space."""
        within = (self.inside > self.threshold[..., None, None]).view(np.uint8)
        counts = [within.sum(axis=axis, dtype=np.uint16) for axis in (-2, -1)]
        areas = counts[0].sum(axis=-1) * self.pixel_mm.prod()
        reach = (1.7 * np.sqrt(areas / np.pi))[..., None] / self.pixel_mm + 1
        centres = [
            _compute_robust_centroid(count, reach[..., axis, None]) for axis, count in enumerate(counts)
        ]
        return areas, self.origin_mm + self.pixel_mm * np.stack(centres, axis=-1) @ self.axes.T

    def compute_variances_mm2(self) -> Floats:
        """(frame, slice) p(1 - p) of the first surface's map, integrated over the slice."""
        pixels = self.inside[:, :, 0].reshape(*self.inside.shape[:2], -1)
        variances = (pixels.sum(axis=-1) - np.vecdot(pixels, pixels)) * self.pixel_mm.prod()
        if self.is_interpolated is not None:
            frames, slices = np.nonzero(self.is_interpolated)
            variances[frames, slices] = (variances[frames - 1, slices] + variances[frames + 1, slices]) / 2
        return np.asarray(variances)

    def sample_points(self, plane: Ints, x_mm: Floats, y_mm: Floats) -> Floats:
        """Sample the evidence at stack-space points. `plane` is a flat index into (frame, slice, surface)."""
        (left, top), ((xx, xy), (yx, yy)) = self.origin_mm.tolist(), (self.axes / self.pixel_mm).tolist()
        x_mm, y_mm = x_mm - left, y_mm - top
        return interpolate_bilinear(self.inside, plane, xx * x_mm + yx * y_mm, xy * x_mm + yy * y_mm)


def crop_evidence(
    inside: Voxels,
    pixel_mm: Floats,
    origin_mm: Floats | float = 0.0,
    full_value: int = 1,
    corner: tuple[int, int] = (0, 0),
) -> Evidence:
    """Return the evidence of (frame, slice, surface, y, x) `inside`, cropped to its content and a border.

    `corner` is the (x, y) index of its first pixel in the image, whose own first pixel is at `origin_mm`.
    """
    columns, rows = _find_extent(inside.any(axis=(0, 1, 2)))
    crop = np.pad(inside[..., rows, columns], [(0, 0)] * 3 + [(1, 1)] * 2)
    values = np.divide(crop, full_value, dtype=np.float32, order="C")
    first_pixel = np.add(corner, [columns.start - 1, rows.start - 1])
    return Evidence(values, None, origin_mm + pixel_mm * first_pixel, pixel_mm)


def crop_label_evidence(
    labels: Labels, pixel_mm: Floats, surface_values: Sequence[Sequence[int]]
) -> Evidence:
    """Return the evidence of (frame, slice, y, x) `labels`. Each surface encloses its `surface_values`."""
    columns, rows = _find_extent(labels.max(axis=(0, 1)))
    crop = labels[..., rows, columns]  # Masks of the whole cine would take several times its memory.
    masks = [np.any([crop == value for value in values], axis=0) for values in surface_values]
    return crop_evidence(np.stack(masks, axis=2), pixel_mm, corner=(columns.start, rows.start))


def _find_extent(plane: Voxels) -> tuple[slice, slice]:
    """Return the ranges of columns and of rows that hold the non-zero pixels of (y, x) `plane`."""
    columns, rows = (np.flatnonzero(plane.any(axis=axis)).tolist() for axis in (0, 1))
    return slice(columns[0], columns[-1] + 1), slice(rows[0], rows[-1] + 1)


def _compute_robust_centroid(counts: Ints, reach: Floats) -> Floats:
    """Return the centroid of the (..., pixel) `counts` within `reach` of their median, ignoring outliers."""
    position, total = np.arange(counts.shape[-1]), counts.cumsum(axis=-1)
    median = (2 * total >= total[..., -1:]).argmax(axis=-1)[..., None]
    near = counts * (np.abs(position - median) <= reach)
    return np.asarray(near @ position / near.sum(axis=-1).clip(1))


@dataclass(frozen=True, eq=False)
class EvidenceFeatures:
    """Detects edges in the slices that the mesh intersects. There are no data between slices."""

    evidence: Evidence
    slice_weights: Floats
    """(frame, slice, surface) the evidence's presence, or zero in excluded slices."""
    placement: Placement

    def detect(self, mesh: Mesh, frames: Ints) -> SurfacePoints:
        ventricle, z = Ventricle(mesh, self.placement), self.placement.slice_z_mm
        presence = self.slice_weights[frames]
        cuts = (
            (ventricle.coverage > 0)[..., None]
            & (z[:, None] < mesh.extent_mm[:, None, 1:])
            & (presence > 0.02)
        )
        frame, index, surface = np.nonzero(cuts)
        contours = ventricle.contours
        radii = np.stack([contours.endo_mm, contours.epi_mm], axis=2)[cuts]
        centre = self.placement.to_slices(contours.centre_mm[:, :, None])[frame, index, 0]
        plane = np.ravel_multi_index((frames[frame], index, surface), self.evidence.presence.shape)
        edge_mm, weight = self._search_rays(plane, centre, radii)

        targets = contours.centre_mm[frame, index, None] + (_CHORD_GAIN * edge_mm)[..., None] * RAY_DIRECTIONS
        return build_slice_points(
            mesh, z, cuts, targets, weight * presence[cuts][:, None] ** PRESENCE_EXPONENT
        )

    def measure_support(self, ventricle: Ventricle) -> Floats:
        contours, shape = ventricle.contours, self.evidence.presence.shape
        planes = np.arange(int(np.prod(shape))).reshape(shape)
        falls = []
        for surface, radii in enumerate((contours.endo_mm, contours.epi_mm)):
            sides = (
                contours.compute_points(np.maximum(radii + step, 0)) for step in (-SUPPORT_MM, SUPPORT_MM)
            )
            within, beyond = (
                self.evidence.sample_points(
                    planes[..., surface, None], *np.moveaxis(self.placement.to_slices(side), -1, 0)
                )
                for side in sides
            )
            falls.append((within - beyond).mean(axis=-1).clip(0))
        support = np.where(ventricle.has_cavity, (falls[0] + falls[1]) / 2, falls[1])
        if self.evidence.is_interpolated is not None:
            frames, slices = np.nonzero(self.evidence.is_interpolated)
            support[frames, slices] = np.maximum(support[frames - 1, slices], support[frames + 1, slices])
        return support

    def _search_rays(self, plane: Ints, centre_mm: Floats, radii_mm: Floats) -> tuple[Floats, Floats]:
        """Return the (contour, ray) radii at which the evidence crosses its threshold, and their weights."""
        directions = (RAY_DIRECTIONS @ self.placement.axes[:2, :2].T).astype(np.float32)

        def sample_excess(rays: Ints, profile_mm: Floats) -> tuple[Floats, Floats]:
            contour, ray = np.divmod(rays, RAYS)
            start_mm = radii_mm.reshape(-1, 1)[rays]
            along_mm = np.maximum(start_mm + profile_mm, 0)
            values = self._sample_rays(plane[contour], centre_mm[contour], directions[ray], along_mm)
            return values - self.evidence.threshold.ravel()[plane[contour], None], along_mm - start_mm

        offset_mm, weight = search_edges(sample_excess, radii_mm.size, PROFILE_MM)
        edge_mm = radii_mm + offset_mm.reshape(radii_mm.shape)
        sharpness = self._weigh_sharpness(plane[:, None], centre_mm[:, None], directions, edge_mm)
        return edge_mm, weight.reshape(radii_mm.shape) * sharpness

    def _weigh_sharpness(
        self, plane: Ints, centre_mm: Floats, directions: Floats, radii_mm: Floats
    ) -> Floats:
        """Return the weights of the edges at `radii_mm`: 1 for a sharp edge, less for a blurred one."""
        within, beyond = np.moveaxis(
            self._sample_rays(plane, centre_mm, directions, radii_mm[..., None] + _EITHER_SIDE_MM), -1, 0
        )
        return np.asarray(
            np.square(np.square((within - beyond).clip(0) / SHARP_EDGE_CONTRAST)).clip(
                MIN_SHARPNESS_WEIGHT, 1
            )
        )

    def _sample_rays(self, plane: Ints, centre_mm: Floats, directions: Floats, along_mm: Floats) -> Floats:
        x, y = (centre_mm[..., axis, None] + along_mm * directions[..., axis, None] for axis in range(2))
        return self.evidence.sample_points(plane[..., None], x, y)
