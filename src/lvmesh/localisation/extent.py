"""The first and last slices of a ventricle, from its presence in each slice."""

import numpy as np

from lvmesh.arrays import Bools, Floats, Ints

GAP_COST = 1.3
"""The weight of an empty slice, relative to an occupied one. A region beyond a gap is atrium or vessel."""
LABEL_GAP_COST = 0.01
FRAGMENT_FRACTION = 0.12
SMOOTHING = 0.07
"""The standard deviation of the temporal smoothing, as a fraction of the cine's length."""
UNDECIDED = (0.3, 0.7)
_NEARLY_HALF = 0.49
"""Partial counting never moves the base past a slice's centre, so the labels follow the decision."""


def find_best_run(scores: Floats) -> tuple[Ints, Ints]:
    """Return the first and last index of the run of (..., slice) `scores` with the largest sum."""
    count = scores.shape[-1]
    total = np.cumsum(scores, axis=-1)
    sums = total[..., None, :] - (total - scores)[..., :, None]
    sums = np.where(np.triu(np.ones((count, count), bool)), sums, -np.inf)
    first, last = np.divmod(sums.reshape(*scores.shape[:-1], -1).argmax(axis=-1), count)
    return first, last


def score_slices(presence: Floats, ignored: Bools | bool = False, gap_cost: float = GAP_COST) -> Floats:
    """Return each slice's score for `find_best_run`. An `ignored` slice is bridged, but never ends a run."""
    return np.where(ignored, -1e-3, np.where(presence > 0.5, 1, gap_cost) * (presence - 0.5) - 1e-6)


def remove_fragments(presence: Floats, areas_mm2: Floats) -> Floats:
    """Zero the (frame, slice, surface) `presence` of small regions above the base. The base is first."""
    sections = areas_mm2[..., 1]
    largest_below = np.maximum.accumulate((sections * (presence[..., 0] > 0.5))[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(presence * (sections > FRAGMENT_FRACTION * largest_below)[..., None])


def find_end_slices(presence: Floats, ignored: Bools, gap_cost: float) -> tuple[Ints, Ints]:
    """Return the cavity's (frame,) first slice, and the (frame, surface) last slices."""
    first, last = find_best_run(score_slices(presence[..., 0], ignored, gap_cost))
    past = np.arange(presence.shape[1]) - last[:, None]
    onward = (score_slices(presence[..., 1], ignored, gap_cost) * (past > 0)).cumsum(axis=1)
    return first, np.stack([last, np.where(past >= 0, onward, -np.inf).argmax(axis=1)], axis=1)


def locate_base_mm(probabilities: Floats, first: Ints, edges_mm: Floats) -> Floats:
    """Return (frame,) tops of the `first` slices' slabs, given (frame, slice) probabilities of ventricle.

    A slice whose probability lies within `UNDECIDED` counts in part, which lowers the expected error of EF.
    """
    fractions = np.pad(np.interp(probabilities, UNDECIDED, [0, 1]), ((0, 0), (1, 0)))
    frame = np.arange(len(probabilities))
    gained_above = np.minimum(fractions[frame, first], _NEARLY_HALF)
    lost_of_first = np.minimum(1 - fractions[frame, first + 1], _NEARLY_HALF)
    return np.asarray(np.interp(first - gained_above + lost_of_first, np.arange(len(edges_mm)), edges_mm))


def smooth_labelled_base_mm(
    stepped_mm: Floats, first: Ints, z_mm: Floats, fixed: list[int], smoothing_matrix: Floats
) -> Floats:
    """Return a (frame,) smooth base that changes no slice's labels, and is unchanged in `fixed` frames."""
    above = np.r_[2 * z_mm[0] - z_mm[1], z_mm][first]
    base = stepped_mm
    for _ in range(3):
        base = (smoothing_matrix @ base).clip(above + 0.01, z_mm[first] - 0.01)
        base[fixed] = stepped_mm[fixed]
    return base


def build_time_smoother(frames: int, *, cyclic: bool) -> Floats:
    """(frame, frame) Gaussian weights."""
    apart = np.abs(np.arange(frames)[:, None] - np.arange(frames))
    weights = np.exp(
        -0.5 * np.square((np.minimum(apart, frames - apart) if cyclic else apart) / (SMOOTHING * frames))
    )
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def remove_spikes(values: Floats, *, cyclic: bool) -> Floats:
    """The median of each frame and its two neighbours, along the first axis."""
    padded = np.pad(values, [(1, 1)] + [(0, 0)] * (values.ndim - 1), "wrap" if cyclic else "reflect")
    return np.asarray(np.median([padded[:-2], values, padded[2:]], axis=0))
