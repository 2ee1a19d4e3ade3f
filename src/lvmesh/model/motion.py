"""The motion model M(t): how a ventricle departs from its end-diastolic shape over a heartbeat."""

from dataclasses import dataclass

import numpy as np

from lvmesh.arrays import Floats
from lvmesh.geometry.similarity import Similarity
from lvmesh.model.shape import ShapeModel

PHASES = 24
ES_PHASE = 0.375
"""Every heartbeat is stretched so that end-systole falls here."""


def compute_cycle_phases(cavity: Floats) -> Floats:
    """Return (frame,) phases in [0, 1): 0 at the maximum of `cavity`, and `ES_PHASE` at its minimum."""
    count = len(cavity)
    since_ed = (np.arange(count) - cavity.argmax()) % count
    es = max(float(since_ed[cavity.argmin()]), 0.5)
    return np.asarray(np.interp(since_ed, [0, es, count], [0, ES_PHASE, 1]))


def resample_cycle(values: Floats, phases: Floats, target_phases: Floats) -> Floats:
    """Interpolate the (phase, ...) `values` of a closed cycle at other phases."""
    weights = np.stack(
        [np.interp(target_phases, phases, one, period=1) for one in np.eye(len(phases))], axis=1
    )
    return np.tensordot(weights.astype(np.float32), values, 1)


@dataclass(frozen=True, eq=False)
class MotionModel:
    """Displacements are in the pose of the shape model's mean."""

    displacements: Floats
    """(PHASES, vertex, 3) from ED, at evenly spaced phases."""
    course: Floats
    """(PHASES,) 0 at ED and 1 at ES."""
    modes: Floats
    """(mode, vertex, 3) how patients' displacements at ES vary, each one standard deviation long."""

    def predict_series(
        self, shape: ShapeModel, ed: Floats, phases: Floats, observed: Floats | None = None
    ) -> Floats:
        """M(t): (frame, vertex, 3) for a patient's (vertex, 3) ED mesh, at any number of phases.

        Its strength and modes are fitted to the `observed` vertices, and are the average without them.
        """
        stored = np.arange(PHASES) / PHASES
        to_patient = Similarity.from_points(shape.mean, ed).linear
        moves = resample_cycle(self.displacements, stored, phases) @ to_patient.T
        if observed is None:
            return np.asarray(ed + moves)
        course, modes = resample_cycle(self.course, stored, phases), self.modes @ to_patient.T
        observed_moves = observed - ed
        # Slices show motion within them far better than motion across them.
        within = moves[..., :2]
        strength = float(np.vdot(within, observed_moves[..., :2])) / max(float(np.vdot(within, within)), 1e-6)
        residual = np.tensordot(course, observed_moves - strength * moves, 1) / max(
            float(course @ course), 1e-6
        )
        weights = np.tensordot(modes[..., :2], residual[:, :2], 2) / np.square(modes).sum(axis=(1, 2))
        return np.asarray(ed + strength * moves + course[:, None, None] * np.tensordot(weights, modes, 1))
