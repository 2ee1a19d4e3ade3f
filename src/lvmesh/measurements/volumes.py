"""Volumes by summation of slices, the method of clinical software and reference ranges."""

from collections.abc import Sequence

import numpy as np

from lvmesh.arrays import Floats, Labels
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, Stack

MYOCARDIUM_G_PER_ML = 1.05


def count_label_volumes_ml(
    labels: Labels, stack: Stack, values: Sequence[int] = (CAVITY, MYOCARDIUM)
) -> Floats:
    """Return (value, frame) volumes by counting the voxels of (frame, slice, y, x) `labels`."""
    counts = [[[np.count_nonzero(plane == value) for plane in frame] for frame in labels] for value in values]
    return np.asarray(np.array(counts) @ stack.slab_mm * stack.pixel_area_mm2 / 1000)


def compute_ejection_fraction_percent(edv_ml: float, esv_ml: float) -> float:
    return 100 * (edv_ml - esv_ml) / edv_ml


def compute_rate_per_s(values: Floats, times_ms: Floats, cycle_ms: float | None) -> Floats:
    """Return the time derivative of (frame,) `values`, treated as periodic if `cycle_ms` is given."""
    if cycle_ms is None or cycle_ms <= times_ms[-1] - times_ms[0]:
        return np.asarray(np.gradient(values, times_ms / 1000))
    times_ms = np.r_[times_ms[-1] - cycle_ms, times_ms, times_ms[0] + cycle_ms]
    return np.asarray(np.gradient(np.pad(values, 1, "wrap"), times_ms / 1000)[1:-1])


def compute_body_surface_m2(height_cm: float, weight_kg: float) -> float:
    """Mosteller's formula."""
    return float(np.sqrt(height_cm * weight_kg / 3600))
