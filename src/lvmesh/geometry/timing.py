"""Estimating the timing of the cardiac cycle from the images."""

import numpy as np

from lvmesh.arrays import Floats, Voxels
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.long_axis import LongAxisView

FILLING_THRESHOLDS = (0.25, 0.7)
"""A cavity counts as empty below, and as full above, these fractions of its range."""
MIN_SIGNAL_TO_NOISE = 4.0
"""A principal component counts as motion if it exceeds the median singular value by this factor."""
STEP_LIMIT_OFFSET, STEP_LIMIT_FRAMES = 0.33, 5.5
"""The limit is 0.6 in 20 frames, where real cines reach 0.5."""


def extract_frame_signal(voxels: Voxels) -> Floats:
    """Return (frame, sample) subsampled grey values of (frame, ..., y, x) `voxels`, less their mean."""
    step = max(1, max(voxels.shape[-2:]) // 48)
    coarse = voxels[..., ::step, ::step].reshape(len(voxels), -1).astype(float)
    return np.asarray(coarse - coarse.mean(axis=0))


def compute_frame_steps(signal: Floats) -> Floats:
    """Return (frame - 1,) steps in two principal components of `signal` over their diameter; 0 for noise."""
    components, singular_values, _ = np.linalg.svd(signal, full_matrices=False)
    is_motion = singular_values[:2] > MIN_SIGNAL_TO_NOISE * np.median(singular_values)
    path = components[:, :2] * singular_values[:2] * is_motion
    distances = np.linalg.norm(path[:, None] - path, axis=2)
    return np.asarray(distances.diagonal(1) / (distances.max() or 1))


def compute_step_limit(frame_count: int) -> float:
    """Return the largest of `compute_frame_steps` that frames in time order may have."""
    return STEP_LIMIT_OFFSET + STEP_LIMIT_FRAMES / frame_count


def compute_frame_distances(voxels: Voxels) -> Floats:
    """Return (frame, frame) Euclidean distances between subsampled (frame, ..., y, x) `voxels`."""
    coarse = extract_frame_signal(voxels)
    products = coarse @ coarse.T
    return np.asarray(
        np.sqrt(np.maximum(products.diagonal()[:, None] + products.diagonal() - 2 * products, 0))
    )


def find_medoid_frame(cine: Cine) -> int:
    """Return the index of the medoid frame of `cine`, which is usually in diastole."""
    if len(cine.voxels) == 2:
        return int(cine.voxels.mean(axis=(1, 2, 3)).argmax())  # The frame with more blood is brighter.
    return int(compute_frame_distances(cine.voxels).sum(axis=1).argmin())


def is_cyclic(cine: Cine | LongAxisView) -> bool:
    """Return whether the first frame follows the last, by the header or else by image similarity."""
    if cine.whole_cycle is not None:
        return cine.whole_cycle
    if len(cine.voxels) < 4:
        return False
    distances = compute_frame_distances(cine.voxels)
    # Noise adds to every distance, so a discontinuity must exceed the range of the other steps.
    steps = np.square(distances.diagonal(1))
    return bool(distances[0, -1] ** 2 <= steps.max() + 0.3 * np.ptp(steps))


def compute_duration_ms(times_ms: Floats) -> float:
    """Return the length of the cycle that (frame,) `times_ms` cover, including the step after the last."""
    return float(np.ptp(times_ms)) * len(times_ms) / (len(times_ms) - 1)


def count_beats(filling: Floats) -> int:
    """Return how often a cavity empties, given its (frame,) `filling` from 0 to 1 as a closed cycle."""
    empty, full = FILLING_THRESHOLDS
    is_full = filling[(filling < empty) | (filling > full)] > full
    return int(np.count_nonzero(is_full != np.roll(is_full, 1))) // 2


def find_missing_phase(filling: Floats) -> tuple[int, float, str] | None:
    """Return the frame, threshold and cause if the (frame,) `filling` of an open cycle may lack ED or ES.

    It must start full, and get past the early filling.
    """
    empty, full = FILLING_THRESHOLDS
    if filling[0] < full:
        return 0, full, "it does not begin at end-diastole, so the EDV may be too low"
    if filling[-1] < empty:
        return len(filling) - 1, empty, "it ends in systole, so the ESV may be too high"
    return None


def normalise_contraction(cavity: Floats) -> Floats:
    """Return (frame,) `cavity` sizes rescaled to 0 at the largest and 1 at the smallest."""
    return np.asarray((cavity.max() - cavity) / max(float(np.ptp(cavity)), 1e-6))
