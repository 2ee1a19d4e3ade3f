"""Separating the image content of a (slice, y, x) volume from padding and outliers."""

import numpy as np

from lvmesh.arrays import Bools, Voxels


def find_varying_pixels(volume: Voxels) -> Bools:
    """Return (y, x) the pixels of `volume` that differ between slices, unlike padding. All, if none does."""
    varies = volume.max(axis=0) > volume.min(axis=0)
    return np.asarray(varies if varies.any() else ~varies)


def find_blank_slices(voxels: Voxels) -> Bools:
    """Return (..., slice) whether each slice of (..., slice, y, x) `voxels` has a single value."""
    middle_rows = voxels[..., voxels.shape[-2] // 2, :]
    is_blank = np.asarray(middle_rows.max(axis=-1) == middle_rows.min(axis=-1))
    candidates = voxels[is_blank]
    is_blank[is_blank] = candidates.max(axis=(-2, -1)) == candidates.min(axis=(-2, -1))
    return is_blank


def estimate_grey_range(volume: Voxels) -> tuple[float, float]:
    """Return the grey value of air in (slice, y, x) `volume`, and an upper limit for non-outliers."""
    non_blank = ~find_blank_slices(volume)
    volume = volume[non_blank] if non_blank.any() else volume
    values = volume.reshape(len(volume), -1).compress(find_varying_pixels(volume).ravel(), axis=1)
    # Sorting is vectorised, and so is faster than the partition in `np.percentile`.
    ordered = np.sort(values.astype(np.float32), axis=None)
    air, bright = (
        float(np.quantile(ordered[int(rank) : int(rank) + 2], rank % 1))
        for rank in (0.005 * (ordered.size - 1), 0.998 * (ordered.size - 1))
    )
    return air, air + 3 * (bright - air)
