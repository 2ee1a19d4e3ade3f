"""Rasterisation of meshes to label images."""

import numpy as np

from lvmesh.anatomy.contours import RAY_STEP
from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.mesh import BASAL_FRACTION, OPEN_WALL_MM, has_wall
from lvmesh.anatomy.polygons import find_pixels_inside
from lvmesh.anatomy.right import ON_SEPTUM, PolygonChamber
from lvmesh.anatomy.rings import RAYS
from lvmesh.anatomy.septum import TOUCHING_MM, Epicardium
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats, Ints, Labels
from lvmesh.geometry.stack import BACKGROUND, CAVITY, MYOCARDIUM

MIN_COMPONENT_FRACTION = 0.02
"""A disconnected component above this fraction of the region is a shifted slice, and is kept."""


def draw_labels(heart: Heart | Ventricle) -> Labels:
    """Return the (frame, slice, y, x) labels of `heart`, sampled at the pixel centres."""
    if isinstance(heart, Ventricle):
        return _draw_left_ventricle(heart)
    labels = _draw_left_ventricle(heart.left)
    for chamber in heart.others:
        _draw_polygon_chamber(labels, chamber, heart.left)
    return labels


def _draw_polygon_chamber(labels: Labels, right: PolygonChamber, left: Ventricle) -> None:
    """Write the label value of `right` into the background pixels of `labels`."""
    gaps, outward = Epicardium.from_slices(left).measure_gaps(right.contours)
    # Septal corners are moved slightly into the wall, so that no background pixel separates the two.
    contours = right.contours - (2 * TOUCHING_MM * (ON_SEPTUM & (gaps < TOUCHING_MM)))[..., None] * outward
    corners_px = right.placement.to_slices(contours)[right.crosses] / right.placement.stack.pixel_mm
    inside = find_pixels_inside(corners_px, np.flatnonzero(right.crosses), right.placement.stack.shape[1:])
    flat = labels.reshape(-1)
    flat[inside[flat[inside] == BACKGROUND]] = right.structure.regions[0].value


def _draw_left_ventricle(ventricle: Ventricle) -> Labels:
    stack = ventricle.placement.stack
    labels = np.zeros((len(ventricle.mesh), *stack.shape), np.uint8)
    endo_px, epi_px = (
        outline_mm / np.array(stack.pixel_mm) for outline_mm in ventricle.compute_outlines_mm()
    )
    at_valve, is_open = _find_valve_slices(ventricle), find_open_rays(ventricle)
    crosses, has_cavity = ventricle.crosses | at_valve, ventricle.has_cavity | at_valve
    for index in np.flatnonzero(crosses.any(axis=0)).tolist():
        frames = np.flatnonzero(crosses[:, index])
        corners = epi_px[frames, index].reshape(-1, 2).T
        low = np.maximum(corners.min(axis=1).astype(int) - 1, 0)
        high = np.minimum(corners.max(axis=1).astype(int) + 3, stack.shape[:0:-1])
        if (high > low).all():
            x, y = (np.arange(low[axis], high[axis]) * stack.pixel_mm[axis] for axis in range(2))
            cavity, wall = (
                _fill_polygons(outline_px[frames, index] - low, (len(y), len(x)))
                for outline_px in (endo_px, epi_px)
            )
            cavity &= has_cavity[frames, index, None, None]
            # A wall thinner than a pixel must still enclose the cavity.
            wall = (wall | _dilate_mask(cavity)) & ~cavity
            if is_open[frames, index].any():
                wall[wall] = ~_find_open_pixels(ventricle, (frames, index), is_open, wall, x, y)
            drawn = cavity * np.uint8(CAVITY) + wall * np.uint8(MYOCARDIUM)
            if at_valve[:, index].any():
                drawn[_find_pixels_above_valve(ventricle, index, x, y)[frames]] = BACKGROUND
            labels[frames, index, low[1] : high[1], low[0] : high[0]] = drawn
    rows = np.flatnonzero(labels.max(axis=(0, 1)).any(axis=1))
    for frame in labels[:, :, rows[0] : rows[-1] + 1] if len(rows) else ():
        _remove_small_components(frame, frame == CAVITY, MYOCARDIUM)
        _remove_small_components(frame, frame != BACKGROUND, BACKGROUND)
    for frame in np.flatnonzero(~ventricle.has_epicardium):
        labels[frame][labels[frame] == MYOCARDIUM] = BACKGROUND
    return labels


def _find_valve_slices(ventricle: Ventricle) -> Bools:
    """Return (frame, slice) whether a tilted valve plane intersects the slice's contours."""
    rim = ventricle.mesh.rows[:, 0]
    valve_mm = ventricle.mesh.extent_mm[:, :1] + ventricle.compute_tilt_mm(rim.compute_points(rim.epi_mm))
    z_mm = ventricle.placement.slice_z_mm
    return np.asarray((z_mm > valve_mm.min(axis=1)[:, None]) & (z_mm < valve_mm.max(axis=1)[:, None]))


def _find_pixels_above_valve(ventricle: Ventricle, index: int, x: Floats, y: Floats) -> Bools:
    """Return (frame, y, x) whether the pixels of slice `index` at `x`, `y` (mm) lie above the valve plane."""
    placement = ventricle.placement
    points_mm = placement.from_slices(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))[[index]]
    valve_mm = ventricle.mesh.extent_mm[:, :1] + ventricle.compute_tilt_mm(points_mm)
    return np.asarray(placement.slice_z_mm[index] < valve_mm).reshape(-1, len(y), len(x))


def _remove_small_components(labels: Labels, region: Bools, surroundings: int) -> None:
    """Set the small disconnected components of `region` in `labels` to the value `surroundings`."""
    component = np.r_[0, np.cumsum(~(region[1:] & region[:-1]).any(axis=(1, 2)))]
    sizes = np.bincount(component, [np.count_nonzero(plane) for plane in region])
    for index in np.flatnonzero(sizes[component] < MIN_COMPONENT_FRACTION * sizes.sum()):
        labels[index][region[index]] = surroundings


def find_open_rays(ventricle: Ventricle) -> Bools:
    """Return (frame, slice, ray) where a C-shaped basal wall is open."""
    contours, extent = ventricle.contours, ventricle.mesh.extent_mm
    level = (ventricle.placement.slice_z_mm - extent[:, :1]) / (extent[:, 1:2] - extent[:, :1])
    wall = contours.epi_mm - contours.endo_mm
    thin = ~has_wall(contours) & (level < BASAL_FRACTION)[..., None]
    # A thin remnant of wall inside the opening would be rasterised as a disconnected component.
    is_narrow = wall < 3 * OPEN_WALL_MM
    for _ in range(2):
        before, after = (np.roll(thin, step, -1) | np.roll(thin, 3 * step, -1) for step in (1, -1))
        thin |= is_narrow & before & after
    return np.asarray(thin)


def _fill_polygons(corners_px: Floats, shape: tuple[int, int]) -> Bools:
    """Return (polygon, y, x) whether each pixel centre is inside (polygon, corner, 2) `corners_px`."""
    mask = np.zeros((len(corners_px), *shape), bool)
    mask.reshape(-1)[find_pixels_inside(corners_px, np.arange(len(corners_px)), shape)] = True
    return mask


def _find_open_pixels(
    ventricle: Ventricle, which: tuple[Ints, int], is_open: Bools, wall: Bools, x: Floats, y: Floats
) -> Bools:
    """Return, for each true pixel of (frame, y, x) `wall`, whether it lies between two open rays.

    `which` holds the frames and the slice of `wall`, and `x` and `y` are its coordinates in mm.
    """
    placement, (frame, row, column) = ventricle.placement, np.nonzero(wall)
    points_mm = (np.column_stack([x[column], y[row]]) - placement.shifts_mm[which[1]]) @ placement.axes[
        :2, :2
    ]
    dx, dy = (points_mm - ventricle.contours.centre_mm[which][frame]).T
    ray = np.floor(np.arctan2(dy, dx) / RAY_STEP).astype(np.intp)
    return np.asarray(is_open[which][frame, ray] & is_open[which][frame, (ray + 1) % RAYS])


def _dilate_mask(mask: Bools) -> Bools:
    """Return the (frame, y, x) `mask` with the pixels that are 4-connected to it."""
    dilated = mask.copy()
    dilated[:, 1:] |= mask[:, :-1]
    dilated[:, :-1] |= mask[:, 1:]
    dilated[:, :, 1:] |= mask[:, :, :-1]
    dilated[:, :, :-1] |= mask[:, :, 1:]
    return dilated
