"""The voxel grid of a volume file, and its mapping to a cine's axes and slices."""

from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from lvmesh.arrays import Floats, Ints, Voxels
from lvmesh.geometry.stack import Stack

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Header

MAX_GRID_ERROR = 0.2
"""The largest distance from a slice to its uniform grid position, as a fraction of the smallest gap."""
GEOMETRY_FIELDS = (
    "pixdim", "xyzt_units", "toffset", "qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d",
    "qoffset_x", "qoffset_y", "qoffset_z", "srow_x", "srow_y", "srow_z",
)  # fmt: skip
"""The only fields copied from an input's header, whose text fields could identify the patient."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The grid on which labels are written. A file's axes are (i, j, k), with i fastest on disk."""

    shape: tuple[int, ...]
    """(i, j, k)"""
    affine: Floats
    """(4, 4) from (i, j, k) to RAS in mm, as in the header."""
    axes: tuple[int, int, int] = (0, 1, 2)
    """Which of i, j and k are the cine's x, y and slice."""
    slice_mm: Floats | None = None
    """The cine's slice positions, if they are uneven and the grid therefore has more slices."""
    nifti: Nifti1Header | None = None
    """The input's NIfTI header, whose geometry is copied to the label file."""

    @classmethod
    def from_stack(cls, stack: Stack) -> Grid:
        """Return the coarsest uniform (x, y, slice) grid with a slice near each slice of `stack`."""
        z = stack.slice_mm
        for slices in count(len(z)):
            step = z[-1] / (slices - 1)
            if np.abs(z - step * np.rint(z / step)).max() <= MAX_GRID_ERROR * np.diff(z).min():
                break
        affine = stack.to_patient * [*stack.pixel_mm, step, 1]
        return cls((stack.shape[2], stack.shape[1], slices), affine, slice_mm=z if slices > len(z) else None)

    def to_file(self, voxels: Voxels) -> Voxels:
        """Return (frame, slice, y, x) `voxels` as (frame, k, j, i)."""
        if self.slice_mm is not None:
            voxels = voxels[
                :, _find_nearest_indices(self.slice_mm, targets=self._get_uniform_positions_mm(self.slice_mm))
            ]
        return voxels.transpose(np.argsort(self._axis_order).tolist())

    def to_cine(self, voxels: Voxels) -> Voxels:
        """Return (frame, k, j, i) `voxels` as (frame, slice, y, x)."""
        voxels = voxels.transpose(self._axis_order)
        if self.slice_mm is not None:
            voxels = voxels[
                :, _find_nearest_indices(self._get_uniform_positions_mm(self.slice_mm), targets=self.slice_mm)
            ]
        return voxels

    @property
    def _axis_order(self) -> list[int]:
        return [0, *(3 - axis for axis in reversed(self.axes))]

    def _get_uniform_positions_mm(self, slice_mm: Floats) -> Floats:
        return np.linspace(0, slice_mm[-1], self.shape[self.axes[2]])


def copy_header_geometry(source: Nifti1Header) -> Nifti1Header:
    """Return a new header with only the data shape and the `GEOMETRY_FIELDS` of `source`."""
    header = type(source)()
    header.set_data_shape(source.get_data_shape())
    for name in GEOMETRY_FIELDS:
        header[name] = source[name]
    return header


def _find_nearest_indices(positions: Floats, *, targets: Floats) -> Ints:
    nearest: Ints = np.abs(targets[:, None] - positions).argmin(axis=1)
    return nearest
