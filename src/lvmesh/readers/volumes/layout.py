"""Detecting volume files whose slice and time axes are not stored as their headers state.

Only the heart changes over time, whereas the whole image changes between slices. In real cines, time explains
under 6 % of the variance of a whole image (16 % when it is cropped to the heart), and slices over 27 %.
"""

import numpy as np

from lvmesh.arrays import Floats, Voxels
from lvmesh.errors import InputError, NoShortAxisStackError

COARSE_PIXELS = 32
MAX_TIME_VARIANCE = 0.1
"""The largest fraction of the variance along an axis that identifies it as time without a comparison."""
MAX_COMPARED_TIME_VARIANCE = 0.2
MIN_VARIANCE_RATIO = 2.0
MAX_TIME_STEP = 0.15
"""The largest mean squared difference between two standardised phases of one slice."""
MIN_TIME_SERIES_FRAMES = 8
MAX_TISSUE_VARIANCE = 0.04
"""The median over the brighter pixels. 99 % of real ED and ES pairs have less, and 4 % of adjacent slices."""
MIN_PIXEL_COUNT = 256
MIN_SLICE_COUNT = 4
REMEDY = "store the cine as (x, y, slice, time), or give its DICOM files."


def check_layout(voxels: Voxels) -> None:
    """Raise `InputError`, naming the stored layout, unless `voxels` are (frame, slice, y, x)."""
    frame_count, slice_count = voxels.shape[:2]
    if slice_count < 2 or (images := _standardise_images(voxels)) is None:
        return
    if frame_count == 1:
        if _has_phases_and_slices(images[0]):
            raise InputError(f"The image's third axis holds both slices and cardiac phases: {REMEDY}")
        # The test for few frames is less specific, so it must not reject a stack that can be measured.
        if not MIN_SLICE_COUNT <= slice_count < MIN_TIME_SERIES_FRAMES and is_time_series(voxels[0]):
            raise NoShortAxisStackError(
                f"The image is a cine of a single slice, with {slice_count} frames on its third axis, "
                "and not a short-axis stack."
            )
    if frame_count == 1 or slice_count < MIN_SLICE_COUNT:
        return
    limit = min(MAX_COMPARED_TIME_VARIANCE, _compute_variance(images, 0) / MIN_VARIANCE_RATIO)
    if (
        min(_compute_variance(images.reshape(-1, size, images.shape[2]), 1) for size in voxels.shape[:2])
        >= limit
    ):
        return
    # Phase is the fastest index. The large steps between images are those from one slice to the next.
    steps = _compute_steps(images.reshape(frame_count * slice_count, -1))
    if steps[slice_count - 1 :: slice_count].min() >= steps[frame_count - 1 :: frame_count].min():
        raise InputError(f"The image's axes are (x, y, time, slice): {REMEDY}")
    raise InputError(
        "The image's slices and cardiac phases are interleaved, because phase is the fastest index in the "
        f"file and slice is in its header: {REMEDY}"
    )


def is_time_series(voxels: Voxels) -> bool:
    """Return whether the first axis of (n, y, x) `voxels` is time."""
    if len(voxels) < 2 or (images := _standardise_images(voxels)) is None:
        return False
    if len(images) >= MIN_TIME_SERIES_FRAMES:
        return _compute_variance(images, 0) < MAX_TIME_VARIANCE
    # The heart differs as much between ED and ES as between slices, but the other tissue does not.
    return bool(np.median(images.var(axis=0, ddof=1)[images.mean(axis=0) >= 0]) < MAX_TISSUE_VARIANCE)


def _standardise_images(voxels: Voxels) -> Floats | None:
    """Return (..., pixel) subsamples of (..., y, x) `voxels`, each with zero mean and unit variance.

    Padding and outliers, which would dominate the variance, are removed. Returns None if too little is left.
    """
    step = max(1, max(voxels.shape[-2:]) // COARSE_PIXELS)
    images = np.nan_to_num(voxels[..., ::step, ::step].astype(np.float32), posinf=0, neginf=0)
    images = images.reshape(-1, images[(0,) * (voxels.ndim - 2)].size)
    images = images[:, images.min(axis=0) < images.max(axis=0)]
    if images.shape[1] < MIN_PIXEL_COUNT:
        return None
    images = images.clip(*np.percentile(images[:: 1 + len(images) // 16], [1, 99])).astype(float)
    images -= images.mean(axis=1, keepdims=True)
    deviations = images.std(axis=1, keepdims=True)
    # Many blank images give no evidence of the layout, and the quality checks report them.
    if 4 * np.count_nonzero(deviations == 0) > len(images):
        return None
    return np.asarray(images / np.maximum(deviations, 1e-30)).reshape(*voxels.shape[:-2], -1)


def _compute_variance(images: Floats, axis: int) -> float:
    """Return the fraction of the variance of standardised `images` that lies along `axis`."""
    return float(images.var(axis=axis, ddof=1).mean())


def _compute_steps(images: Floats, lag: int = 1) -> Floats:
    """Return (n - lag,) the mean squared differences between (n, pixel) `images` that are `lag` apart."""
    return np.asarray(np.square(images[lag:] - images[:-lag]).mean(axis=1))


def _has_phases_and_slices(images: Floats) -> bool:
    """Return whether standardised (n, pixel) `images` are the phases of several slices, in either order."""
    count = len(images)
    steps = _compute_steps(images)
    for size in (size for size in range(2, count // 2 + 1) if count % size == 0):
        # If phase is the fastest index, each step to the next slice is larger than its neighbours.
        boundaries = np.arange(size - 1, count - 1, size)
        neighbours = (steps[boundaries - 1] + steps[boundaries + 1]) / 2
        if count // size >= MIN_SLICE_COUNT and _is_time_step(neighbours, steps[boundaries]):
            return True
        if size >= MIN_SLICE_COUNT and _is_time_step(
            np.median(_compute_steps(images, size), keepdims=True), np.median(steps, keepdims=True)
        ):
            return True
    return False


def _is_time_step(steps: Floats, slice_steps: Floats) -> bool:
    """Return whether all `steps` are between phases. A step of zero is a slice that resampling repeated."""
    return bool(np.all((steps > 0) & (steps < np.minimum(MAX_TIME_STEP, slice_steps / MIN_VARIANCE_RATIO))))
