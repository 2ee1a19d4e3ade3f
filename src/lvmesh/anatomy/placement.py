"""The transform between heart space and a stack."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmesh.arrays import Floats, Ints
from lvmesh.geometry.stack import Stack


def compute_in_plane_axes(septum_rad: float, handedness: int) -> Floats:
    """Return a (2, 2) matrix whose columns point to the septum and the inferior wall, in stack space."""
    cos, sin = np.cos(septum_rad), np.sin(septum_rad)
    return np.array([[cos, -sin * handedness], [sin, cos * handedness]])


@dataclass(frozen=True, eq=False)
class Placement:
    """Heart space is stack space rotated toward the septum and the apex, without the slice shifts."""

    stack: Stack
    base_first: bool
    septum_rad: float
    """Direction from the cavity to mid-septum in stack space, from x toward y."""
    shifts_mm: Floats
    """(slice, 2) in-plane displacement of each slice's anatomy, in stack space. Zero mean."""
    is_septum_detected: bool = True
    """False if the septum was not detected, and `septum_rad` is a default."""
    detected_handedness: int = 0
    """`handedness` as estimated from the image, or 0 if unknown."""

    @property
    def handedness(self) -> int:
        """1 if the inferior wall follows the septum as y follows x in stack space, else −1.

        A valid header orientation takes precedence over `detected_handedness`.
        """
        to_patient = self.stack.to_patient
        if self.stack.oriented:
            return 1 if (np.linalg.det(to_patient[:3, :3]) > 0) == self.base_first else -1
        # Scanners show short-axis slices as seen from the apex, whichever way the stack runs.
        return self.detected_handedness or (1 if np.linalg.det(to_patient[:2, :2]) < 0 else -1)

    @property
    def sides_known(self) -> bool:
        """Whether the header or the image distinguishes the anterior wall from the inferior."""
        return self.stack.oriented or self.detected_handedness != 0

    @cached_property
    def axes(self) -> Floats:
        """(3, 3) orthogonal; its columns are heart space's axes in stack space."""
        axes = np.diag([1, 1, 1 if self.base_first else -1]).astype(np.float32)
        axes[:2, :2] = compute_in_plane_axes(self.septum_rad, self.handedness)
        return axes

    @property
    def slice_z_mm(self) -> Floats:
        """(slice,) heights of the slices in heart space, in the stack's order."""
        return np.asarray(self.stack.slice_mm * self.axes[2, 2])

    @property
    def order(self) -> Ints:
        """(slice,) the stack's slices from base to apex."""
        return np.argsort(self.slice_z_mm)

    @property
    def edges_z_mm(self) -> Floats:
        """(slice + 1,) heights of the slabs' edges in heart space, from base to apex."""
        return np.sort(self.stack.slab_edges_mm * float(self.axes[2, 2]))

    def compute_coverage(self, base_mm: Floats) -> Floats:
        """Return the (frame, slice) fraction of each slab that lies below the (frame,) heights `base_mm`."""
        edges = self.stack.slab_edges_mm * self.axes[2, 2]
        apical_edge = np.maximum(edges[:-1], edges[1:])
        return np.asarray(((apical_edge - base_mm[:, None]) / self.stack.slab_mm).clip(0, 1))

    def to_slices(self, points_mm: Floats) -> Floats:
        """Transform (frame, slice, n, 2) `points_mm` from heart space to stack space."""
        return np.asarray(points_mm @ self.axes[:2, :2].T + self.shifts_mm[:, None].astype(points_mm.dtype))

    def from_slices(self, points_mm: Floats) -> Floats:
        """Transform (..., slice, n, 2) `points_mm` from stack space to heart space."""
        return np.asarray((points_mm - self.shifts_mm[:, None]) @ self.axes[:2, :2])

    def to_patient(self, points_mm: Floats) -> Floats:
        """Transform (..., 3) `points_mm` from heart space to the scan's RAS coordinates."""
        return self.stack.transform_to_patient(points_mm @ self.axes.T)

    @property
    def mirrored(self) -> bool:
        """Whether the transform to patient space reverses triangle winding, as a placeholder header can."""
        return bool(np.linalg.det(self.stack.to_patient[:3, :3] @ self.axes) < 0)
