"""The frame ranges of the cardiac phases, and the peaks and rates of a curve within them."""

from dataclasses import dataclass

import numpy as np

from lvmesh.arrays import Floats, Ints
from lvmesh.measurements.strain import StrainCurve
from lvmesh.measurements.volumes import compute_rate_per_s

EARLY_DIASTOLE_FRACTION = 0.6
"""The fraction of diastole that precedes the atrial contraction."""


@dataclass(frozen=True, eq=False)
class CardiacCycle:
    frames: int
    ed_frame: int
    es_frame: int
    times_ms: Floats | None
    cycle_ms: float | None
    """None if the frames do not cover a whole cycle."""

    @property
    def systole(self) -> Ints:
        """The frames from ED to ES."""
        return self._list_frames_between(self.ed_frame, self.es_frame)

    @property
    def early_diastole(self) -> Ints:
        diastole = self._list_frames_between(self.es_frame, self.ed_frame)
        return diastole[: 1 + round(EARLY_DIASTOLE_FRACTION * (len(diastole) - 1))]

    def find_systolic_peak(self, values: Floats) -> float:
        return float(values[self.find_systolic_peak_frame(values)])

    def find_systolic_peak_frame(self, values: Floats) -> int:
        """Return the systolic frame in which (frame,) `values` go furthest in their direction at ES.

        The largest magnitude would jump between an early stretch and a later shortening of equal size.
        """
        return int(self.systole[(values[self.systole] * np.sign(values[self.es_frame])).argmax()])

    def summarise_curve(self, percent: Floats, sign: int) -> StrainCurve:
        """Summarise the (frame,) strain `percent`. `sign` is the sign of a healthy wall's strain."""
        peak_frame = int(np.abs(percent).argmax())
        if self.times_ms is None:
            return StrainCurve(tuple(percent.tolist()), peak_frame, None, None, None)
        contraction_rate = sign * compute_rate_per_s(percent / 100, self.times_ms, self.cycle_ms)
        return StrainCurve(
            tuple(percent.tolist()),
            peak_frame,
            self._compute_time_since_ed_ms(peak_frame, self.times_ms),
            sign * float(contraction_rate[self.systole].max()),
            sign * float(contraction_rate[self.early_diastole].min()),
        )

    def _compute_time_since_ed_ms(self, frame: int, times_ms: Floats) -> float:
        elapsed_ms = float(times_ms[frame] - times_ms[self.ed_frame])
        if elapsed_ms >= 0:
            return elapsed_ms
        # Without `cycle_ms`, take the first frame as ED, where a triggered cine starts.
        return elapsed_ms + (self.cycle_ms or float(times_ms[self.ed_frame] - times_ms[0]))

    def _list_frames_between(self, first: int, last: int) -> Ints:
        return (first + np.arange((last - first) % self.frames + 1)) % self.frames
