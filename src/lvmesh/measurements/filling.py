"""The early and the atrial wave of the left ventricle's filling."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lvmesh.arrays import Floats, Ints
from lvmesh.measurements.volumes import compute_rate_per_s

ATRIAL_WINDOW_MS = 200.0
"""The atrial wave peaks within this time before ED. It is the upper limit of a normal PR interval."""
MAX_TROUGH_FRACTION = 0.75
"""Two waves are separate if the flow between them falls below this fraction of the smaller peak."""
MIN_PEAK_FRACTION = 0.1
"""Of the largest filling rate. A smaller local maximum is noise."""
MIN_EARLY_FRACTION = 0.2
"""Of the stroke volume. A smaller inflow after ES is not the early wave."""
MAX_FRAME_INTERVAL_MS = 70.0
"""Longer intervals sample the atrial wave fewer than three times."""

type Waves = Literal["separate", "fused", "atrial-not-imaged", "unresolved"]

NOTES: dict[Waves, str] = {
    "fused": "No early or atrial filling rate: the two waves are fused, or one is absent.",
    "atrial-not-imaged": "No atrial filling rate: the frames end before the beat does.",
    "unresolved": f"No early or atrial filling rate: frames are over {MAX_FRAME_INTERVAL_MS:g} ms apart.",
}


@dataclass(frozen=True)
class Filling:
    waves: Waves
    """Any value but `separate` is the reason why rates are None."""
    early_peak_rate_ml_s: float | None = None
    atrial_peak_rate_ml_s: float | None = None
    early_to_atrial_ratio: float | None = None
    time_to_peak_ms: float | None = None
    """From the smallest volume to the early peak."""


def measure_filling(cavity_ml: Floats, times_ms: Floats, cycle_ms: float | None) -> Filling:
    """Separate the waves of the (frame,) `cavity_ml`. `cycle_ms` is None unless the frames cover a beat.

    Diastole runs from the smallest volume to the largest, because a pinned frame could cut a wave off.
    """
    ed_frame, es_frame = int(cavity_ml.argmax()), int(cavity_ml.argmin())
    frame_count, interval_ms = len(cavity_ml), float(np.median(np.diff(times_ms)))
    if interval_ms > MAX_FRAME_INTERVAL_MS:
        return Filling("unresolved")
    if cycle_ms and cycle_ms - np.ptp(times_ms) > 2 * interval_ms:
        cycle_ms = None
    frames = (es_frame + np.arange((ed_frame - es_frame) % frame_count + 1)) % frame_count
    if cycle_ms and _has_volume_gap(cavity_ml, frames):
        cycle_ms = None
    if cycle_ms is None:
        frames = frames[frames >= es_frame]
    flow_ml_s = compute_rate_per_s(cavity_ml, times_ms, cycle_ms)[frames]
    elapsed_ms = (times_ms[frames] - times_ms[es_frame]) % (cycle_ms or np.inf)
    inner = flow_ml_s[1:-1]
    is_peak = (
        (inner > flow_ml_s[:-2]) & (inner >= flow_ml_s[2:]) & (inner > MIN_PEAK_FRACTION * flow_ml_s.max())
    )
    peaks = sorted((np.flatnonzero(is_peak) + 1).tolist(), key=lambda index: -flow_ml_s[index])
    # Without the end of the beat, ED is at least one interval after the last frame.
    end_ms = elapsed_ms[-1] + (0 if cycle_ms else interval_ms)
    late_peaks = [index for index in peaks if end_ms - elapsed_ms[index] <= ATRIAL_WINDOW_MS]

    gained_ml = cavity_ml[frames] - cavity_ml[es_frame]
    min_early_ml = MIN_EARLY_FRACTION * (cavity_ml[ed_frame] - cavity_ml[es_frame])

    def has_trough(early: int, end: int, peak_ml_s: float) -> bool:
        """Whether a wave of at least `min_early_ml` ends between the indices `early` and `end`."""
        trough = early + int(flow_ml_s[early:end].argmin())
        return bool(flow_ml_s[trough] < MAX_TROUGH_FRACTION * peak_ml_s and gained_ml[trough] >= min_early_ml)

    if cycle_ms is None:
        early = next((index for index in peaks if index not in late_peaks), None)
        if early is None or not has_trough(early, len(frames), flow_ml_s[early]):
            return Filling("atrial-not-imaged")
        time_ms = _measure_time_to_peak_ms(flow_ml_s, elapsed_ms, early)
        return Filling("atrial-not-imaged", float(flow_ml_s[early]), time_to_peak_ms=time_ms)

    # At a high heart rate the early peak is among `late_peaks` too, and has no peak before it.
    for atrial in late_peaks:
        if (early := next((index for index in peaks if index < atrial), None)) is None:
            continue
        early_ml_s, atrial_ml_s = float(flow_ml_s[early]), float(flow_ml_s[atrial])
        if has_trough(early, atrial, min(early_ml_s, atrial_ml_s)):
            time_ms = _measure_time_to_peak_ms(flow_ml_s, elapsed_ms, early)
            return Filling("separate", early_ml_s, atrial_ml_s, early_ml_s / atrial_ml_s, time_ms)
    return Filling("fused")


def _has_volume_gap(cavity_ml: Floats, diastole: Ints) -> bool:
    """Whether the volume jumps in `diastole` from the last frame to the first, as if frames were missing.

    In a wave that lasts three intervals or more, no step exceeds the sum of its two neighbours.
    """
    before, jump, after = np.diff(cavity_ml[[-2, -1, 0, 1]])
    largest_step = np.diff(cavity_ml[diastole]).max(initial=0)
    return bool(0 in diastole[1:] and jump > max(abs(before) + abs(after), MIN_PEAK_FRACTION * largest_step))


def _measure_time_to_peak_ms(flow_ml_s: Floats, elapsed_ms: Floats, peak: int) -> float:
    """Return the vertex of the parabola through index `peak` of `flow_ml_s` and its two neighbours."""
    around = slice(peak - 1, peak + 2)
    curvature, slope, _ = np.polyfit(elapsed_ms[around], flow_ml_s[around], 2)
    return float(-slope / (2 * curvature))
