"""The apices of the left ventricle's surfaces. They lie between slices, and are extrapolated."""

import numpy as np

from lvmesh.anatomy.mesh import MIN_CAP_MM
from lvmesh.arrays import Floats, Ints

CAP_FRACTION = 0.8
"""The apical cap's thickness, as a fraction of the wall's just above it."""
CAP_RANGE_MM = (3.0, 12.0)
REACH_RADII = (0.35, 1.2)
"""A surface closes between these multiples of its last contour's radius past that contour."""
MIN_REACH, MAX_REACH = 0.12, 0.97
"""In slice spacings: a surface ends between its last slice and the next."""


def locate_apices_mm(areas_mm2: Floats, last: Ints, z_mm: Floats, smoothing_matrix: Floats | None) -> Floats:
    """(frame, surface) heights, from (frame, slice, surface) areas and (frame, surface) last slices."""
    area, before = (np.take_along_axis(areas_mm2, k[:, None], 1)[:, 0] for k in (last, (last - 1).clip(0)))
    step_mm, radius_mm = np.diff(z_mm, append=2 * z_mm[-1] - z_mm[-2])[last], np.sqrt(area / np.pi)
    # Toward an ellipsoid's tip, area falls ever faster: a straight line would overshoot about twofold.
    reach_mm = 0.5 * step_mm * area / np.maximum(before - area, 1e-6)
    inner, outer = (z_mm[last] + reach_mm.clip(*(factor * radius_mm for factor in REACH_RADII))).T
    cap_mm = (CAP_FRACTION * _measure_apical_wall_mm(areas_mm2, last[:, 0])).clip(*CAP_RANGE_MM)
    if smoothing_matrix is not None:
        inner, outer, cap_mm = smoothing_matrix @ inner, smoothing_matrix @ outer, smoothing_matrix @ cap_mm

    # Beyond the stack's end, no empty slice limits the apex.
    lowest = z_mm[last] + np.where(last == len(z_mm) - 1, np.inf, MAX_REACH * step_mm)
    highest = z_mm[last] + MIN_REACH * step_mm
    inner = inner.clip(highest[:, 0], lowest[:, 0])
    outer = np.maximum(outer, inner + cap_mm).clip(highest[:, 1], lowest[:, 1])
    # If the cavity's tip and the cap do not both fit, they are scaled down together.
    tip_mm, available_mm = inner - z_mm[last[:, 0]], outer - z_mm[last[:, 0]]
    inner = z_mm[last[:, 0]] + tip_mm * np.minimum(available_mm / (tip_mm + cap_mm), 1)
    return np.stack([inner, np.maximum(outer, inner + MIN_CAP_MM)], axis=1)


def _measure_apical_wall_mm(areas_mm2: Floats, last: Ints) -> Floats:
    """(frame,) the wall's thickness in the two slices above the cavity's last, where it slants less."""
    above = np.take_along_axis(areas_mm2, (last[:, None] - [1, 2]).clip(0)[..., None], 1)
    return np.asarray(np.diff(np.sqrt(above / np.pi)).mean(axis=(1, 2)))
