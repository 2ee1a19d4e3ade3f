"""Which images of a cine the network must see. Its outputs for the others are interpolated in time."""

import numpy as np

from lvmesh.arrays import Bools, Floats, Ints, Voxels

MIN_FRAME_COUNT = 20
"""In a cine of fewer frames, the heart moves too far between them, and the network runs on all."""
CONFIDENT_LOG_ODDS = 2.0
MAX_VOLUME_ERROR = 0.01
"""The estimated error of interpolation, as a fraction of the largest volume, above which a frame is run."""


def select_interpolated_frames(frame_count: int) -> Ints:
    """Return the frames that wait for the outputs of their neighbours: every other one, but never an end."""
    return np.arange(1, frame_count - 1 if frame_count >= MIN_FRAME_COUNT else 0, 2)


def find_outlying_images(frames: Ints, voxels: Voxels) -> Bools:
    """Return the (len(frames), slice) images that do not lie between their neighbours, such as a blank one.

    Those differ from the neighbours' mean by more than the neighbours differ. Noise alone does not.
    """
    before, images, after = voxels[..., ::4, ::4][[frames - 1, frames, frames + 1]].astype(np.float32)
    residuals, steps = np.linalg.norm([images - (before + after) / 2, after - before], axis=(-2, -1))
    return np.asarray(residuals > steps)


def select_required_images(frames: Ints, log_odds: Floats, areas_mm2: Floats, slab_mm: Floats) -> Bools:
    """Return the (len(frames), slice) images of interpolated `frames` that the network must see after all.

    Those are the slices that may be a ventricle's first or last, and the ventricles near ED and ES and
    wherever their volume changes unevenly. `log_odds` of a cavity and its `areas_mm2` are
    (frame, slice, ventricle), and are already interpolated at `frames`.
    """
    neighbours = log_odds[[frames - 1, frames + 1]]
    is_inside = (neighbours > CONFIDENT_LOG_ODDS).all(axis=0)
    is_outside = (neighbours < -CONFIDENT_LOG_ODDS).all(axis=0)
    volumes = slab_mm @ (areas_mm2 / (1 + np.exp(-log_odds)))
    extremes = np.concatenate([volumes.argmax(axis=0), volumes.argmin(axis=0)])
    # This is the difference between cubic and linear interpolation. A cine that is no loop only gains images.
    distant = volumes.take([frames - 3, frames + 3], axis=0, mode="wrap").mean(axis=0)
    is_uneven = np.abs(volumes[frames] - distant) / 8 > MAX_VOLUME_ERROR * volumes.max(axis=0)
    is_required = is_uneven.any(axis=1) | (np.abs(frames[:, None] - extremes) <= 1).any(axis=1)
    return np.asarray((~is_outside & (is_required[:, None, None] | ~is_inside)).any(axis=2))
