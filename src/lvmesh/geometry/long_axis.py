"""A single-plane cine along the heart's long axis, such as a four-chamber view."""

from dataclasses import dataclass

import numpy as np

from lvmesh.arrays import Floats, Voxels
from lvmesh.errors import InputError
from lvmesh.geometry.affine import is_oblique
from lvmesh.geometry.stack import Stack

MAX_TILT_DEG = 30.0
"""The largest angle from perpendicular to the slices. Stacks are often 10 to 20° off the LV axis."""
NOT_PERPENDICULAR = "not perpendicular to the short-axis slices"


@dataclass(frozen=True, eq=False)
class LongAxisView:
    """*Plane space* is in mm: pixel [y, x] is at (x * pixel_mm[0], y * pixel_mm[1], 0)."""

    voxels: Voxels
    """(frame, y, x), finite, in time order. The frame count may differ from the stack's."""
    pixel_mm: tuple[float, float]
    """(x, y)"""
    to_patient: Floats
    """(4, 4) plane space to the scan's RAS coordinates in mm. Its third column is the unit normal."""
    times_ms: Floats | None = None
    """(frame,) trigger times in this view's own cycle, or None if it has no valid timing."""
    whole_cycle: bool | None = None
    """Whether the first frame follows the last. False for prospective gating, None if unknown."""
    cycle_ms: float | None = None
    series: int | None = None
    """The DICOM series number."""
    is_registered: bool = True
    """False if `to_patient` is a placeholder, or is in other coordinates than the rest of the study."""
    slice_step_mm: float = 1.0
    """The signed step of a volume file's third axis along the normal, which its labels repeat."""

    def __post_init__(self) -> None:
        if self.voxels.ndim != 3 or 0 in self.voxels.shape:
            raise InputError(f"A long-axis view must be (frame, y, x), not {self.voxels.shape}.")
        if self.times_ms is not None and np.shape(self.times_ms) != self.voxels.shape[:1]:
            raise InputError(f"times_ms must hold one time for each of the {len(self.voxels)} frames.")

    def to_stack(self, stack: Stack) -> Floats:
        """Return the (4, 4) transform from plane space to the space of `stack`."""
        return np.linalg.solve(stack.to_patient, self.to_patient)


def build_plane_affine(x_axis: Floats, y_axis: Floats, origin: Floats) -> Floats:
    """Return `LongAxisView.to_patient` from the (3,) axis directions and the first pixel's centre."""
    axes = np.array([x_axis, y_axis, np.cross(x_axis, y_axis)])
    affine = np.eye(4)
    affine[:3] = np.column_stack([*axes / np.linalg.norm(axes, axis=1)[:, None], origin])
    return affine


def find_plane_mismatch(to_patient: Floats, size_mm: Floats, stack: Stack) -> str | None:
    """Return why a plane of (x, y) `size_mm` cannot be a long-axis view of `stack`, or None."""
    to_plane = np.linalg.solve(to_patient, stack.to_patient)
    if abs(to_plane[2, 2]) > np.sin(np.radians(MAX_TILT_DEG)):
        return NOT_PERPENDICULAR
    extent_mm = [stack.shape[2] * stack.pixel_mm[0], stack.shape[1] * stack.pixel_mm[1], stack.slice_mm[-1]]
    corners = (np.indices((2, 2, 2)).reshape(3, -1).T * extent_mm) @ to_plane[:3, :3].T + to_plane[:3, 3]
    if (corners.max(axis=0) < 0).any() or (corners.min(axis=0) > [*size_mm, 0]).any():
        return "outside the short-axis stack"
    return None


def infer_registration(to_patient: Floats, size_mm: Floats, stack: Stack | None) -> bool | None:
    """Return whether a plane and `stack` are in the same coordinates, judged from their headers alone.

    Returns None if both orientations are true and the plane is no long-axis view. An axis-aligned header is
    a placeholder, which is comparable only with another. With no `stack`, a true orientation is sufficient.
    """
    has_orientation = is_oblique(to_patient)
    if stack is None:
        return has_orientation
    mismatch = find_plane_mismatch(to_patient, size_mm, stack)
    if has_orientation and stack.oriented and mismatch == NOT_PERPENDICULAR:
        return None
    return mismatch is None and has_orientation == stack.oriented
