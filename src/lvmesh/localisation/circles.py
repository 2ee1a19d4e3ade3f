"""Slice shifts and an initial mesh, from one or two circles in each slice."""

import numpy as np

from lvmesh.anatomy.contours import Contours
from lvmesh.anatomy.mesh import Mesh, compute_row_heights
from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.rings import RAYS
from lvmesh.arrays import Bools, Floats


def estimate_slice_shifts(centres_mm: Floats, weights: Floats, slice_mm: Floats) -> Floats:
    """Return the (slice, 2) offsets of `centres_mm` from a straight axis; 0 where `weights` is 0.

    The offsets have zero mean. The axis is fitted robustly, so that one shifted slice does not tilt it.
    """
    is_detected, shifts = weights > 0, np.zeros_like(centres_mm)
    if is_detected.sum() < 3:
        return shifts
    line, centres = (
        np.stack([np.ones(is_detected.sum()), slice_mm[is_detected]], axis=1),
        centres_mm[is_detected],
    )
    robust_weights = weights[is_detected]
    for _ in range(8):
        root = np.sqrt(robust_weights)[:, None]
        off_axis = centres - line @ np.linalg.lstsq(line * root, centres * root)[0]
        robust_weights = weights[is_detected] / np.maximum(np.linalg.norm(off_axis, axis=1), 1.0)
    shifts[is_detected] = off_axis - off_axis.mean(axis=0)
    return shifts


def build_mesh_from_circles(
    placement: Placement, extent_mm: Floats, centres_mm: Floats, areas_mm2: Floats, is_detected: Bools
) -> Mesh:
    """Return a mesh of circular rings. `centres_mm` is (frame, slice, surface, 2), in stack space.

    `areas_mm2` and `is_detected` are (frame, slice, surface). Each surface needs a slice in every frame.
    """
    order = placement.order
    z, heights = placement.slice_z_mm[order], compute_row_heights(extent_mm)
    centres = placement.from_slices(centres_mm)[:, order]
    centres = np.where(is_detected[:, order, :1], centres[:, :, 0], centres[:, :, 1])
    centre = np.empty((*heights.shape, 2), np.float32)
    radii = np.empty((2, *heights.shape, RAYS), np.float32)
    for frame, rows in enumerate(heights):
        for surface in range(2):
            apex = extent_mm[frame, 1 + surface]
            used = is_detected[frame, order, surface] & (z < apex)
            areas = np.interp(rows, np.r_[z[used], apex], np.r_[areas_mm2[frame, order, surface][used], 0])
            radii[surface, frame] = np.sqrt(areas / np.pi)[:, None]
        used = is_detected[frame, order].any(axis=1)
        for axis in range(2):
            centre[frame, :, axis] = np.interp(rows, z[used], centres[frame, used, axis])
    return Mesh.from_rows(extent_mm, Contours(centre, *radii))
