"""The part of the scan that a result stores: the geometry, and a crop around the heart."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from lvmesh.anatomy.heart import Heart
from lvmesh.arrays import Voxels
from lvmesh.readers import LongAxisStudy, Study
from lvmesh.readers.grid import copy_header_geometry

MARGIN_MM = 25.0
"""Added around the ventricles, to include a wall that the contours missed."""
MIN_SIDE_MM = 140.0
MIN_SIDE_TO_HEART_RATIO = 1.45
"""Slightly larger than the square that the report's images show."""
_EMPTY_BOX = slice(0), slice(0)


@dataclass(frozen=True, eq=False)
class CroppedScan:
    study: Study
    """Its voxels are the background value, broadcast to the full shape."""
    corner: tuple[int, int]
    """(y, x) index of the crop's first pixel."""
    crop: Voxels
    """(frame, slice, y, x)"""


@dataclass(frozen=True, eq=False)
class Scan:
    study: Study
    box: tuple[slice, slice]
    """(y, x) ranges of the pixels that are stored. After loading, all others hold the background value."""
    directory: Path | None = None
    """The resolved result directory that holds this scan. It may have the full image and the DICOM UIDs."""

    @classmethod
    def from_heart(cls, study: Study, heart: Heart) -> Self:
        if not heart.chambers:
            return cls(study, _EMPTY_BOX)
        points = [
            chamber.surface_outlines_mm[chamber.structure.surfaces[-1]][chamber.crosses].reshape(-1, 2)
            for chamber in heart.chambers
        ]
        limits = np.array([[axis.min(), axis.max()] for axis in np.concatenate(points).T], float)
        width_mm, stack = np.ptp(limits, axis=1).max(), study.cine.stack
        side_mm = max(MIN_SIDE_MM, width_mm + 2 * MARGIN_MM, width_mm * MIN_SIDE_TO_HEART_RATIO)
        edges = (limits.mean(axis=1)[:, None] + [-side_mm / 2, side_mm / 2]) / np.c_[list(stack.pixel_mm)]
        x, y = (slice(max(int(low), 0), max(int(high), 0) + 2) for low, high in edges)
        return cls(study, (y, x))

    @classmethod
    def from_cropped(cls, cropped: CroppedScan | LongAxisStudy, directory: Path) -> Self:
        if isinstance(cropped, LongAxisStudy):
            return cls(cropped, _EMPTY_BOX, directory.resolve())
        cine, (top, left), crop = cropped.study.cine, cropped.corner, cropped.crop
        box = slice(top, top + crop.shape[2]), slice(left, left + crop.shape[3])
        # Pages of `np.zeros` use no memory until they are written.
        voxels, background = np.zeros(cine.voxels.shape, cine.voxels.dtype), cine.voxels.flat[0]
        if background:
            voxels.fill(background)
        voxels[:, :, *box] = crop
        return cls(replace(cropped.study, cine=replace(cine, voxels=voxels)), box, directory.resolve())

    def to_cropped(self) -> CroppedScan | LongAxisStudy:
        """Long-axis views are stored whole."""
        if isinstance(self.study, LongAxisStudy):
            return self.study
        study, voxels = self.study, self.study.cine.voxels
        crop = voxels[:, :, *self.box]
        background = np.broadcast_to(np.array(crop.min(initial=0), voxels.dtype), voxels.shape)
        grid = replace(
            study.grid, nifti=None if study.grid.nifti is None else copy_header_geometry(study.grid.nifti)
        )
        geometry = replace(study, cine=replace(study.cine, voxels=background), grid=grid)
        return CroppedScan(geometry, (self.box[0].start, self.box[1].start), _narrow_to_int16(crop))


def _narrow_to_int16(voxels: Voxels) -> Voxels:
    """Convert `voxels` if that is lossless. Converters often widen a scanner's 16 bits to floats."""
    if voxels.itemsize <= 2:
        return voxels
    with np.errstate(invalid="ignore"):
        narrowed = voxels.astype(np.int16)
    return narrowed if np.array_equal(narrowed, voxels) else voxels
