"""A canonical order of a scan's axes, defined by its grey values and independent of the stored order."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lvmesh.arrays import Floats
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.content import find_varying_pixels
from lvmesh.geometry.stack import Stack


@dataclass(frozen=True, eq=False)
class StandardOrder:
    """The axis order in which the first moments of the grey values are positive, and larger in x than y."""

    stack: Stack
    """The geometry as stored."""
    reversed_axes: tuple[bool, ...]
    """Whether each of the stored slice, y and x axes is reversed."""
    transposed: bool
    """Whether x and y are swapped after the reversals."""

    @classmethod
    def from_cine(cls, cine: Cine) -> Self:
        volume = cine.voxels.max(axis=0)
        is_content = find_varying_pixels(volume)
        volume = volume[:, is_content.any(axis=1)][:, :, is_content.any(axis=0)]
        slice_moment, y_moment, x_moment = (
            volume.sum(axis=tuple({0, 1, 2} - {axis}), dtype=float) @ np.linspace(-1, 1, volume.shape[axis])
            for axis in range(3)
        )
        return cls(cine.stack, (slice_moment < 0, y_moment < 0, x_moment < 0), abs(y_moment) > abs(x_moment))

    @property
    def to_stored(self) -> Floats:
        """(4, 4) from the standard order's stack space to that of the scan as stored."""
        stack, is_reversed = self.stack, np.array(self.reversed_axes[::-1])
        far_corner_mm = [*np.subtract(stack.shape[:0:-1], 1) * stack.pixel_mm, stack.slice_mm[-1]]
        matrix = np.diag([*np.where(is_reversed, -1.0, 1.0), 1])
        matrix[:3, 3] = far_corner_mm * is_reversed
        return matrix[:, [1, 0, 2, 3]] if self.transposed else matrix

    def reorder_cine(self, cine: Cine) -> Cine:
        """Return `cine` in the standard order, without copying its voxels."""
        voxels = np.flip(cine.voxels, tuple(1 + np.flatnonzero(self.reversed_axes)))
        voxels = voxels.mT if self.transposed else voxels
        (x_mm, y_mm), z = self.stack.pixel_mm, self.stack.slice_mm
        stack = replace(
            self.stack,
            shape=voxels.shape[1:],
            pixel_mm=(y_mm, x_mm) if self.transposed else (x_mm, y_mm),
            slice_mm=z[-1] - z[::-1] if self.reversed_axes[0] else z,
            to_patient=self.stack.to_patient @ self.to_stored,
        )
        return replace(cine, voxels=voxels, stack=stack)

    def restore_slice_order[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """Put the slices of (frame, slice, ...) `values` in their stored order, in place, and return them."""
        for frame in values if self.reversed_axes[0] else ():
            frame[:] = frame[::-1]
        return values
