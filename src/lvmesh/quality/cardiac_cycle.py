"""Checks that the frames are one heartbeat, in order, and synchronous across the slices.

Order and timing are tested on the images, because the mesh is smoothed over slices and frames. Cavity areas
would not do: an infarct makes them akinetic or paradoxical in a sound scan.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.anatomy.structures import LV
from lvmesh.arrays import Floats, Ints
from lvmesh.geometry.timing import (
    compute_frame_steps,
    compute_step_limit,
    count_beats,
    find_missing_phase,
    normalise_contraction,
)
from lvmesh.measurements.findings import QualityFinding
from lvmesh.quality.context import CheckContext
from lvmesh.quality.evidence import select_main_slices
from lvmesh.quality.plausibility import EF_RANGE_PERCENT

MIN_RELATIVE_MOTION = 0.2
"""Of the median slice's motion. Slices of real scans reach 0.3."""
MAX_LAG_FRACTION = 0.14
"""Of the frame count."""
MIN_LAG_GAIN, MIN_LAGGED_CORRELATION = 0.2, 0.5


def check_frame_order(context: CheckContext) -> Iterator[QualityFinding]:
    signals = _select_moving_signals(context)
    frame_count = len(context.cine.voxels)
    if not signals or frame_count < MIN_SERIES_FRAMES:
        return
    limit = compute_step_limit(frame_count)
    # The base passes through an end slice within one or two frames, so those are not tested alone.
    steps: dict[int | None, Floats] = {
        index: compute_frame_steps(signals[index]) for index in list(signals)[1:-1]
    }
    failed_indices = [index for index in steps if steps[index].max() > limit]
    if len(failed_indices) != 1:
        steps[None] = compute_frame_steps(np.concatenate(list(signals.values()), axis=1))
        failed_indices = [None] if steps[None].max() > limit else failed_indices
    for index in failed_indices:
        frame, subject = int(steps[index].argmax()), "frames" if index is None else f"frames of slice {index}"
        yield QualityFinding(
            "frame_order", LV.name, "input",
            f"The {subject} seem to be out of time order: the heart jumps from frame {frame} to {frame + 1}.",
            "Export the cine with its trigger times." if index is None else _format_exclusion_remedy(index),
            slice=index, frame=frame, value=float(steps[index].max()), limit=limit,
        )  # fmt: skip


def check_static_slices(context: CheckContext) -> Iterator[QualityFinding]:
    for index, motion in _compute_relative_motion(context).items():
        if motion < MIN_RELATIVE_MOTION:
            yield QualityFinding(
                "slice_static", LV.name, "input", f"Slice {index} does not beat, while the other slices do.",
                _format_exclusion_remedy(index), slice=index, value=motion, limit=MIN_RELATIVE_MOTION,
            )  # fmt: skip


def check_slice_timing(context: CheckContext) -> Iterator[QualityFinding]:
    """Lags are measured between adjacent slices, across which dyssynchrony and dyskinesia change little."""
    signals, frame_count = _select_moving_signals(context), len(context.cine.voxels)
    if not signals or any(check_frame_order(context)):
        return
    offsets = np.cumsum([0, *(_estimate_lag(first, second) for first, second in pairwise(signals.values()))])
    differences = np.abs(_wrap_lags(offsets[:, None] - offsets, frame_count))
    for index, lag in zip(signals, differences[differences.sum(axis=1).argmin()].tolist(), strict=True):
        if lag >= MAX_LAG_FRACTION * frame_count:
            yield QualityFinding(
                "slice_out_of_phase", LV.name, "input",
                f"Slice {index} is out of phase with the rest, by about {lag} of {frame_count} frames, as"
                " after a wrong ECG trigger.",
                _format_exclusion_remedy(index),
                slice=index, value=lag, limit=MAX_LAG_FRACTION * frame_count, unit="frames",
            )  # fmt: skip


def check_cycle_coverage(context: CheckContext) -> Iterator[QualityFinding]:
    """Two frames, or frames that are named ED and ES, are separate phases and need not be a cycle."""
    cine, signals = context.cine, _select_moving_signals(context)
    cavity_ml = context.left.chamber.region_volumes_ml[0]
    is_series = len(cavity_ml) == len(cine.voxels) > 2 and not {"ed", "es"} <= set(cine.phases)
    is_beating = 100 * np.ptp(cavity_ml) > EF_RANGE_PERCENT[0] * cavity_ml.max()
    if not (signals and is_series and is_beating) or any(check_frame_order(context)):
        return
    filling = 1 - normalise_contraction(cavity_ml)
    remedy = "Export exactly one heartbeat. If the frames include ED and ES, pin them and accept the result."
    if (beat_count := count_beats(filling)) > 1:
        text = (
            f"The cavity empties {beat_count} times: the frames are more than one heartbeat, or out of order."
        )
        yield QualityFinding("cycle_repeated", LV.name, "input", text, remedy, value=beat_count, limit=1)
        return
    # A closed cycle may start anywhere.
    signal = np.concatenate(list(signals.values()), axis=1)
    steps = np.linalg.norm(np.roll(signal, -1, axis=0) - signal, axis=1)
    if steps[-1] <= steps[:-1].max() or not (missing := find_missing_phase(filling)):
        return
    frame, limit, cause = missing
    text = f"The cine is only part of a heartbeat: {cause}."
    yield QualityFinding(
        "cycle_incomplete",
        LV.name,
        "input",
        text,
        remedy,
        frame=frame,
        value=float(filling[frame]),
        limit=limit,
    )


def _format_exclusion_remedy(slice_index: int) -> str:
    return f"Leave it out with --exclude-slices {slice_index}; its contours are then interpolated."


def _compute_relative_motion(context: CheckContext) -> dict[int, float]:
    """For each main slice, its first singular value over their median. Empty if nothing moves."""
    if context.image is None:
        return {}
    cavity_mm2 = context.left.cavity_mm2[context.left.phases[0].mesh_frame]
    slices = np.flatnonzero(select_main_slices(cavity_mm2 * ~context.is_ignored))
    motion = np.linalg.svd(context.image.cell_signals[slices], compute_uv=False)[:, 0]
    median = np.median(motion[motion > 0]) if motion.any() else None
    return {} if median is None else dict(zip(slices.tolist(), (motion / median).tolist(), strict=True))


def _select_moving_signals(context: CheckContext) -> dict[int, Floats]:
    """Return the (frame, cell) signals of the main slices that are not static, by slice index."""
    return {
        index: context.image.cell_signals[index]
        for index, motion in _compute_relative_motion(context).items()
        if context.image and motion >= MIN_RELATIVE_MOTION
    }


def _estimate_lag(first: Floats, second: Floats) -> int:
    """Return the frames by which `second` follows `first`, or 0 unless that lag correlates clearly better."""
    products = np.array([np.vdot(np.roll(first, lag, axis=0), second) for lag in range(len(first))])
    correlations = products / (np.linalg.norm(first) * np.linalg.norm(second))
    is_clear = correlations.max() >= max(MIN_LAGGED_CORRELATION, correlations[0] + MIN_LAG_GAIN)
    return int(correlations.argmax()) if is_clear else 0


def _wrap_lags(lags: Ints, frame_count: int) -> Ints:
    return np.asarray((lags + frame_count // 2) % frame_count - frame_count // 2)
