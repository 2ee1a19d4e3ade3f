"""Twist, from a line through the rotations of all tracked slices."""

from typing import NamedTuple

import numpy as np

from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Floats
from lvmesh.measurements.cardiac_cycle import CardiacCycle
from lvmesh.tracking.field import AS_COMPLEX
from lvmesh.tracking.values import Motion

MIN_SLICE_COUNT = 3
MIN_SPAN_FRACTION = 1 / 3
"""Of the cavity's length. Twist is not extrapolated from slices that span less."""
THIRDS_DISTANCE = 2 / 3
"""Between the centres of the basal and the apical third, as a fraction of the cavity's length."""
OUTFLOW_SLICE_WEIGHT = 0.3
"""A slice that the outflow tract enters has only part of a ring to track."""


class Twist(NamedTuple):
    curve_deg: Floats
    """(frame,) apical minus basal rotation, positive counter-clockwise as seen from the apex."""
    changes_deg: dict[int, float]
    """By slice, the change in the systolic peak if that slice is left out."""


def fit_twist(left: Ventricle, motion: Motion, cardiac_cycle: CardiacCycle) -> Twist | None:
    """Return None if the tracked slices are too few or too close together."""
    indices, (base_mm, apex_mm, _) = motion.slice_indices, left.mesh.extent_mm[motion.ed_frame]
    levels = (left.placement.slice_z_mm[indices] - base_mm) / (apex_mm - base_mm)
    if len(indices) < MIN_SLICE_COUNT or np.ptp(levels) < MIN_SPAN_FRACTION:
        return None
    radii = left.placement.from_slices(motion.points_mm)[:, indices] @ AS_COMPLEX
    radii -= radii.mean(axis=-1, keepdims=True)
    rotations_deg = np.angle(radii * radii[motion.ed_frame].conj(), deg=True).mean(axis=-1)
    # An error of 1 mm rotates a small ring more than a large one.
    weights = np.abs(radii[motion.ed_frame]).mean(axis=-1) ** 2
    weights *= np.where(motion.is_outflow_slice[indices], OUTFLOW_SLICE_WEIGHT, 1)

    def fit_curve_deg(weights: Floats) -> Floats:
        return np.asarray(THIRDS_DISTANCE * np.polyfit(levels, rotations_deg.T, 1, w=np.sqrt(weights))[0])

    curve_deg = fit_curve_deg(weights)
    peak_frame = cardiac_cycle.find_systolic_peak_frame(curve_deg)
    changes_deg = {
        index: float((fit_curve_deg(weights * (indices != index)) - curve_deg)[peak_frame])
        for index in indices.tolist()
    }
    return Twist(curve_deg, changes_deg)
