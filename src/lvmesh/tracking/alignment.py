"""Registering a long-axis view to the short-axis slices.

A view and a slice share one line. The grey values along those lines must agree, which gives the breath-hold's
shift without any model of the heart's appearance.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.geometry.sampling import interpolate_bilinear
from lvmesh.tracking import curves
from lvmesh.tracking.section import PIXEL_MM, Section
from lvmesh.tracking.values import TrackedView

MIN_CORRELATION = 0.6
_MIN_CROSSING_CORRELATION = 0.5
"""A true position gives about 0.85, and one that is 10 mm off about 0.65."""
_MAX_SHIFT_PIXELS = 12
_MARGIN_MM = 8.0
"""Around the wall. The chest and the liver move differently with the breath."""
_ABOVE_BASE_MM = 15.0
_SLICE_THICKNESS_MM = 8.0


def register_view(
    tracked: TrackedView,
    view: LongAxisView,
    section: Section,
    cine: Cine,
    left: Ventricle,
    phases: tuple[int, int],
) -> TrackedView:
    """Return `tracked` with its transform to heart space, if it matches the slices at their `phases`."""
    u_mm, v_mm, lines, is_counted = _sample_shared_lines(section, cine, left, phases)
    steps_mm = PIXEL_MM * np.arange(-_MAX_SHIFT_PIXELS, _MAX_SHIFT_PIXELS + 1)
    wide_mm = np.r_[u_mm[0] + steps_mm[:_MAX_SHIFT_PIXELS], u_mm, u_mm[-1] + steps_mm[-_MAX_SHIFT_PIXELS:]]
    reach_mm = steps_mm[-1] + _SLICE_THICKNESS_MM
    tall_mm = np.arange(v_mm.min() - reach_mm, v_mm.max() + reach_mm, PIXEL_MM)
    # Each line of the view is as thick as a slice.
    distances_mm = np.abs((v_mm + steps_mm[:, None])[..., None] - tall_mm)
    slab = ((_SLICE_THICKNESS_MM / 2 - distances_mm) / PIXEL_MM + 0.5).clip(0, 1)
    slab = (slab / slab.sum(axis=-1, keepdims=True)).astype(np.float32).reshape(-1, len(tall_mm))
    ends = replace(view, voxels=view.voxels[[tracked.ed_frame, tracked.es_frame]], times_ms=None)
    sampled = slab @ section.sample_view(ends, wide_mm, tall_mm)
    scores = _correlate(lines, sampled.reshape(2, len(steps_mm), len(v_mm), len(wide_mm)), is_counted)

    row, column = np.unravel_index(scores.argmax(), scores.shape)
    is_inside = 0 < row < len(steps_mm) - 1 and 0 < column < len(steps_mm) - 1
    tracked = replace(tracked, slice_correlation=float(scores.max()) if is_inside else 0.0)
    if not (is_inside and scores.max() >= MIN_CORRELATION):
        return tracked
    shift_mm = steps_mm[[column, row]] + PIXEL_MM * np.array(
        [
            _interpolate_peak(scores[row, column - 1 : column + 2]),
            _interpolate_peak(scores[row - 1 : row + 2, column]),
        ]
    )
    section = section.apply_shift(shift_mm)
    to_heart = section.to_heart @ np.linalg.inv(np.vstack([section.to_view, [0, 0, 1]]))
    return replace(tracked, to_heart=to_heart, shift_mm=section.to_view[:, :2] @ shift_mm)


def is_position_confirmed(view: LongAxisView, cine: Cine) -> bool:
    """Whether the time-averaged grey values of `view` and the slices correlate wherever they cross."""
    stack, to_stack = cine.stack, view.to_stack(cine.stack)
    pixels = np.indices(view.voxels.shape[1:])[::-1].reshape(2, -1).T
    points_mm = pixels * view.pixel_mm @ to_stack[:3, :2].T + to_stack[:3, 3]
    distances_mm = np.abs(points_mm[:, 2:] - stack.slice_mm)
    x, y = np.rint(points_mm[:, :2] / stack.pixel_mm).astype(int).T
    is_shared = distances_mm.min(axis=1) < _SLICE_THICKNESS_MM / 2
    is_shared &= (x >= 0) & (x < stack.shape[2]) & (y >= 0) & (y < stack.shape[1])
    if not is_shared.any():
        return False
    first = view.voxels.reshape(len(view.voxels), -1)[:, is_shared].mean(axis=0)
    second = cine.voxels[:, distances_mm[is_shared].argmin(axis=1), y[is_shared], x[is_shared]].mean(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return bool(np.corrcoef(first, second)[0, 1] >= _MIN_CROSSING_CORRELATION)


def _interpolate_peak(scores: Floats) -> float:
    """The offset of a parabola's vertex from the middle of three `scores`, which is the highest."""
    before, middle, after = scores
    return float((after - before) / (2 * (2 * middle - before - after) + 1e-12))


def _sample_shared_lines(
    section: Section, cine: Cine, left: Ventricle, phases: tuple[int, int]
) -> tuple[Floats, Floats, Floats, Bools]:
    """The lines' u and v, their (phase, line, u) grey values in the slices, and which lie in the heart."""
    placement, (base, _, apex) = left.placement, left.mesh.extent_mm[phases[0]]
    z_mm = placement.slice_z_mm
    indices = np.flatnonzero((z_mm > base - _ABOVE_BASE_MM) & (z_mm < apex + _MARGIN_MM))
    contours = left.contours[phases[0], indices]
    reach_mm = contours.epi_mm.max(axis=-1) + _MARGIN_MM
    half_count = int(reach_mm.max() / PIXEL_MM) + 1
    u_mm, v_mm = PIXEL_MM * np.arange(-half_count, half_count + 1.0), section.compute_v_mm(z_mm[indices])
    points = section.to_heart_space(np.stack(np.meshgrid(u_mm, v_mm), axis=-1))[..., :2]
    is_counted = curves.compute_norms(points - contours.centre_mm[:, None]) < reach_mm[:, None]
    pixels = (points @ placement.axes[:2, :2].T + placement.shifts_mm[indices, None]) / cine.stack.pixel_mm
    planes = (np.array(phases)[:, None] * len(z_mm) + indices)[..., None]
    return u_mm, v_mm, interpolate_bilinear(cine.voxels, planes, pixels[..., 0], pixels[..., 1]), is_counted


def _correlate(lines: Floats, sampled: Floats, is_counted: Bools) -> Floats:
    """(v shift, u shift) correlations of (frame, line, u) with (frame, v shift, line, wider u) values."""
    count, width = is_counted.sum() * len(lines), lines.shape[-1]
    centred = ((lines - lines[:, is_counted].mean()) * is_counted).astype(np.float32)
    sampled = sampled - sampled.mean()

    def sum_products(first: Floats, second: Floats) -> Floats:
        """Of (n, u) values times (v shift, n, wider u) ones, at each u shift."""
        return np.asarray(np.einsum("vusu->vs", sliding_window_view(first.T @ second, width, axis=-1)), float)

    mask = is_counted.astype(np.float32)
    covariance = sum_products(
        centred.reshape(-1, width), sampled.swapaxes(0, 1).reshape(sampled.shape[1], -1, sampled.shape[-1])
    )
    variance = sum_products(mask, np.square(sampled).sum(axis=0))
    variance -= np.square(sum_products(mask, sampled.sum(axis=0))) / count
    return np.asarray(covariance / np.sqrt(np.maximum(variance, 0) * np.square(centred).sum() + 1e-12))
