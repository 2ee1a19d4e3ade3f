"""The arrays that a result stores so that the checks can run again without the scan or the network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lvmesh.adaptation.series import Initialisation
from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.structures import LV
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats
from lvmesh.evidence.maps import Evidence, EvidenceFeatures
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.content import find_blank_slices
from lvmesh.model.calibration import ErrorModel

MAIN_SLICE_FRACTION = 0.4
"""Of the largest section's area. Smaller slices are noisy and add little volume, so checks skip them."""
CELL_GRID = (4, 4, 8)
"""(rings, samples per ring, sectors) of the polar cells in which a slice's motion is sampled."""
BLOCK_SIZE_MM = 5.0
"""Whole images are compared at this resolution, which averages out their noise."""


@dataclass(frozen=True, eq=False)
class ChamberEvidence:
    """What the network or the given labels show of one chamber. Arrays are (cine frame, slice)."""

    cavity_mm2: Floats | None = None
    clipped_mm: Floats | None = None
    """The length of the cavity's outline that lies on the edge of the network's field of view."""
    edge_support: Floats | None = None
    """From 0 to 1: the strength of the edge along the automatic contours; 1 in slices that have none."""
    levels: Floats | None = None
    """The apparent position of each slice, from the base (0) to the apex (1)."""
    head_areas_mm2: Floats | None = None
    """(cine frame, slice, head) the cavity's area according to each output head of the network."""
    variance_mm2: Floats | None = None
    """p(1 - p) of the cavity's probability map, integrated over the slice."""
    error_model: ErrorModel | None = None
    basal: Floats | None = None
    """The probability that each slice is the left ventricle's first, or lies above it."""


@dataclass(frozen=True, eq=False)
class ImageStatistics:
    """Statistics of the whole scan, of which a result stores only a crop."""

    is_blank: Bools
    """(slice,) whether the slice is constant in every frame."""
    dissimilarity: Floats
    """(2, slice, slice) one minus the correlation of the ED images: as acquired, and with shifts removed."""
    cell_signals: Floats
    """(slice, frame, cell) zero-mean intensities in fixed cells inside the epicardium at ED."""


@dataclass(frozen=True, eq=False)
class QualityEvidence:
    chambers: dict[str, ChamberEvidence] = field(default_factory=dict)
    """By structure name."""
    image: ImageStatistics | None = None
    """None for labels that were fitted without an image."""


def select_main_slices(areas_mm2: Floats) -> Bools:
    """Return the (..., slice) mask of the sections that exceed `MAIN_SLICE_FRACTION` of the largest."""
    return np.asarray(areas_mm2 > MAIN_SLICE_FRACTION * areas_mm2.max(axis=-1, keepdims=True))


def collect_evidence(
    heart: Heart,
    frame_numbers: Sequence[int],
    ed_frame: int,
    cine: Cine,
    start: Initialisation,
    other_maps: Mapping[str, Evidence],
    *,
    edge_support: Floats | None = None,
    has_image: bool = True,
    error_models: Mapping[str, ErrorModel] | None = None,
) -> QualityEvidence:
    """`start` holds the left ventricle's maps, if any, and `other_maps` the others' by structure name."""
    maps = {LV.name: start.features.evidence} if isinstance(start.features, EvidenceFeatures) else {}
    chambers = {
        name: summarise_maps(item, frame_numbers, len(cine.voxels))
        for name, item in {**maps, **other_maps}.items()
    }
    left = chambers.get(LV.name, ChamberEvidence())
    if edge_support is not None:
        edge_support = np.where(heart.left.crosses, edge_support, 1)
    chambers[LV.name] = replace(left, edge_support=edge_support, levels=start.levels, basal=start.basal)
    chambers = {
        name: replace(item, error_model=(error_models or {}).get(name)) for name, item in chambers.items()
    }
    mesh_frame = frame_numbers.index(ed_frame)
    return QualityEvidence(
        chambers, compute_image_statistics(cine, heart.left, ed_frame, mesh_frame) if has_image else None
    )


def summarise_maps(maps: Evidence, frame_numbers: Sequence[int], frame_count: int) -> ChamberEvidence:
    """Reduce the cavity's probability maps. Cine frames that are not in `frame_numbers` become NaN."""
    inside = maps.inside[:, :, 0]
    border = np.concatenate([inside[..., [0, -1], :], inside[..., [0, -1]].swapaxes(-1, -2)], axis=-1)
    values = np.full((3, frame_count, inside.shape[1]), np.nan, np.float32)
    values[0, frame_numbers] = maps.regions[0][..., 0] * maps.presence[..., 0].round()
    values[1, frame_numbers] = border.round().sum(axis=(-2, -1)) * maps.pixel_mm.mean()
    values[2, frame_numbers] = maps.compute_variances_mm2()
    return ChamberEvidence(values[0], values[1], head_areas_mm2=maps.head_areas_mm2, variance_mm2=values[2])


def compute_image_statistics(
    cine: Cine, ventricle: Ventricle, ed_frame: int, ed_mesh_frame: int
) -> ImageStatistics:
    images = cine.voxels[ed_frame].astype(np.float32)
    shifts = np.rint(ventricle.placement.shifts_mm / cine.stack.pixel_mm).astype(int)
    aligned = np.array([np.roll(image, -shift, (1, 0)) for image, shift in zip(images, shifts, strict=True)])
    block_size = max(1, min(round(BLOCK_SIZE_MM / cine.stack.pixel_mm[0]), *images.shape[1:]))
    outlines_mm = ventricle.surface_outlines_mm["epicardium"][ed_mesh_frame]
    signals = [_sample_cells(cine, index, outline, block_size) for index, outline in enumerate(outlines_mm)]
    return ImageStatistics(
        find_blank_slices(cine.voxels).all(axis=0),
        np.array([_compute_dissimilarity(stack, block_size) for stack in (images, aligned)], np.float32),
        np.array(signals, np.float32),
    )


def _compute_dissimilarity(images: Floats, block_size: int) -> Floats:
    """(slice, slice) one minus the correlation of block means. A constant image correlates with none."""
    row_count, column_count = (length // block_size for length in images.shape[1:])
    blocks = images[:, : row_count * block_size, : column_count * block_size]
    row_sums = blocks.reshape(len(images), row_count, block_size, -1).sum(axis=2, dtype=float)
    vectors = row_sums.reshape(len(images), -1, block_size) @ np.ones(block_size)
    vectors -= vectors.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors /= np.where(norms > 0, norms, 1)
    return np.asarray((1 - vectors @ vectors.T).round(9))  # Identical images give exactly 0.


def _sample_cells(cine: Cine, slice_index: int, outline_mm: Floats, stride: int) -> Floats:
    """(frame, cell) intensities inside the (ray, 2) outline, in standard deviations of each frame's image."""
    ring_count, sample_count, sector_count = CELL_GRID
    images, centre_mm = cine.voxels[:, slice_index], outline_mm.mean(axis=0)
    fractions = np.linspace(0.1, 1, ring_count * sample_count)[:, None, None]
    pixels = np.rint((centre_mm + fractions * (outline_mm - centre_mm)) / cine.stack.pixel_mm).astype(int)
    x, y = pixels.clip(0, np.array(images.shape[:0:-1]) - 1).transpose(2, 0, 1)
    samples = images[:, y, x].reshape(len(images), ring_count, sample_count, sector_count, -1)
    cells = samples.mean(axis=(2, 4), dtype=float).reshape(len(images), -1)
    # Converters scale each frame separately, and a prospectively gated cine starts with a bright frame.
    scene = images[:, ::stride, ::stride].reshape(len(images), -1).astype(float)
    deviation = scene.std(axis=1, keepdims=True)
    cells = (cells - scene.mean(axis=1, keepdims=True)) / np.where(deviation > 0, deviation, 1)
    return np.asarray((cells - cells.mean(axis=0)).round(9))  # Identical frames give exactly 0.
