"""Detecting and describing uneven slice positions."""

import numpy as np

from lvmesh.arrays import Floats
from lvmesh.formatting import format_indices

SPACING_TOLERANCE = 0.1
"""The largest variation of the gaps in an even stack, as a fraction of their median."""


def is_evenly_spaced(positions_mm: Floats) -> bool:
    """Return whether the gaps between sorted (slice,) `positions_mm` agree within `SPACING_TOLERANCE`."""
    gaps = np.diff(positions_mm)
    return len(gaps) == 0 or bool(np.ptp(gaps) <= SPACING_TOLERANCE * np.median(gaps))


def list_spacing_concerns(positions_mm: Floats) -> list[str]:
    """Return the review reason for sorted (slice,) `positions_mm` that are uneven, or an empty list."""
    if is_evenly_spaced(positions_mm):
        return []
    gaps = np.diff(positions_mm)
    steps = gaps / gaps.min()
    skipped = np.rint(steps) - 1
    if np.abs(steps - np.rint(steps)).max() <= SPACING_TOLERANCE and skipped.any():
        missing_count = int(skipped.sum())
        subject = "A slice is" if missing_count == 1 else f"{missing_count} slices are"
        cause = f"{subject} missing after {format_indices('slice', np.flatnonzero(skipped).tolist())}"
    else:
        cause = f"The slices are unevenly spaced, {gaps.min():.1f} to {gaps.max():.1f} mm apart"
    return [f"{cause}; volumes use the true positions."]
