"""Overlap and distances between (slice, y, x) label images, and from a mesh to one."""

import numpy as np
from contourpy import contour_generator
from scipy import ndimage
from scipy.spatial import KDTree

from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats, Labels
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, Stack

MISSING_DISTANCE_MM = 50.0
"""The distance assigned to a missing structure, so that a failed case counts in the means."""


def compute_dice(predicted: Bools, reference: Bools) -> float:
    """Return the Dice coefficient of two masks, or 0 if both are empty."""
    return (
        2
        * int(np.count_nonzero(predicted & reference))
        / max(int(np.count_nonzero(predicted) + np.count_nonzero(reference)), 1)
    )


def get_regions(labels: Labels) -> tuple[Bools, Bools]:
    """Return the masks that the endocardium and the epicardium enclose in `labels`."""
    return labels == CAVITY, (labels == CAVITY) | (labels == MYOCARDIUM)


def _get_labelled_regions(reference: Labels) -> tuple[Bools, ...]:
    """Return `get_regions`, without the epicardial one if `reference` has no myocardium label."""
    return get_regions(reference)[: 2 if (reference == MYOCARDIUM).any() else 1]


def compute_contour_distance_mm(predicted: Labels, reference: Labels, stack: Stack) -> float:
    """Return the mean symmetric in-plane distance over common slices, averaged over labelled surfaces."""
    by_surface = []
    for predicted_region, reference_region in zip(
        get_regions(predicted), _get_labelled_regions(reference), strict=False
    ):
        common_slices = np.flatnonzero(predicted_region.any(axis=(1, 2)) & reference_region.any(axis=(1, 2)))
        pairs = [
            _compute_nearest_distances(
                _sample_contour_mm(predicted_region[k], stack), _sample_contour_mm(reference_region[k], stack)
            )
            for k in common_slices
        ]
        means_mm = [float(a.mean() + b.mean()) / 2 for a, b in pairs]
        by_surface.append(np.mean(means_mm or [MISSING_DISTANCE_MM]))
    return float(np.mean(by_surface))


def compute_hausdorff_mm(predicted: Bools, reference: Bools, stack: Stack) -> float:
    """Return the 3D Hausdorff distance between the surface voxel centres of two masks."""
    if not predicted.any() or not reference.any():
        return MISSING_DISTANCE_MM
    return float(
        max(
            distances.max()
            for distances in _compute_nearest_distances(
                _find_surface_points_mm(predicted, stack), _find_surface_points_mm(reference, stack)
            )
        )
    )


def compute_vertex_distances_mm(ventricle: Ventricle, frame: int, reference: Labels) -> Floats:
    """Return the paper's measure: (vertex,) distances to the nearest surface voxel of `reference`."""
    placement = ventricle.placement
    stack, vertices = placement.stack, ventricle.mesh.vertices[frame] @ placement.axes.T
    for axis in range(2):
        vertices[:, axis] += np.interp(vertices[:, 2], stack.slice_mm, placement.shifts_mm[:, axis])
    pairs = zip(ventricle.mesh.template.surfaces, _get_labelled_regions(reference), strict=False)
    return np.concatenate(
        [KDTree(_find_surface_points_mm(region, stack)).query(vertices[s.vertices])[0] for s, region in pairs]
    )


def compute_centroid_mm(mask: Bools, stack: Stack) -> Floats:
    return np.asarray(_to_points_mm(mask, stack).mean(axis=0))


def _compute_nearest_distances(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    # Each tree is queried once, so balancing it would cost more than it saves.
    tree_a, tree_b = (KDTree(points, balanced_tree=False, compact_nodes=False) for points in (a, b))
    return np.asarray(tree_b.query(a)[0]), np.asarray(tree_a.query(b)[0])


def _sample_contour_mm(mask: Bools, stack: Stack) -> Floats:
    """Return (point, 2) samples of the 0.5 contour of a (y, x) `mask`, four for each segment."""
    box = _find_box(mask)
    lines = [np.asarray(line) for line in contour_generator(z=np.pad(mask[box], 1)).lines(0.5)]
    steps = np.linspace(0, 1, 4, endpoint=False)[:, None, None]
    points = np.concatenate([(line[:-1] + steps * np.diff(line, axis=0)).reshape(-1, 2) for line in lines])
    return np.asarray((points + np.array([box[1].start, box[0].start])) * stack.pixel_mm)


def _find_surface_points_mm(mask: Bools, stack: Stack) -> Floats:
    box = _find_box(mask)
    shell = np.zeros_like(mask)
    shell[box] = mask[box] & ~ndimage.binary_erosion(mask[box])
    return _to_points_mm(shell, stack)


def _find_box(mask: Bools) -> tuple[slice, ...]:
    """Return the bounding box of a `mask` that is not empty, several times faster than `find_objects`."""
    return tuple(
        slice(axis.min(), axis.max() + 1) for axis in np.unravel_index(np.flatnonzero(mask), mask.shape)
    )


def _to_points_mm(mask: Bools, stack: Stack) -> Floats:
    index, y, x = np.unravel_index(np.flatnonzero(mask), mask.shape)
    return np.column_stack([x * stack.pixel_mm[0], y * stack.pixel_mm[1], stack.slice_mm[index]])
