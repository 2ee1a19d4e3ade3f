"""Learning M(t): from labelled series, from many patients' ED and ES, or from both."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.arrays import Floats
from lvmesh.geometry.similarity import Similarity
from lvmesh.model.learning import compute_principal_components
from lvmesh.model.motion import ES_PHASE, PHASES, MotionModel, compute_cycle_phases, resample_cycle
from lvmesh.model.shape import ShapeModel

MOTION_MODES = 6
MIN_EMPTYING_FRACTION = 0.02
"""Frames whose cavity volumes differ by a smaller fraction are treated as one phase."""
_STORED = np.arange(PHASES) / PHASES


@dataclass(frozen=True, eq=False)
class TrainingBeat:
    """One patient's meshes at two or more phases, in one heart space."""

    vertices: Floats
    """(frame, vertex, 3)"""
    cavity_ml: Floats
    is_series: bool
    """Whether the frames are a whole cine, in order."""

    def compute_displacements(self, shape: ShapeModel) -> Floats:
        """(frame, vertex, 3) from ED, in the pose of the model's mean."""
        ed = self.vertices[self.cavity_ml.argmax()]
        return np.asarray((self.vertices - ed) @ Similarity.from_points(ed, shape.mean).linear.T)

    def compute_course(self) -> Floats:
        """Return the (PHASES,) fraction of the stroke volume that has been ejected."""
        emptied = (self.cavity_ml.max() - self.cavity_ml) / np.ptp(self.cavity_ml)
        return resample_cycle(emptied, compute_cycle_phases(self.cavity_ml), _STORED)


def learn_motion(
    beats: Sequence[TrainingBeat], timing: Sequence[TrainingBeat], shape: ShapeModel
) -> MotionModel | None:
    """`timing` are further series, which give only the time course."""
    beats = [beat for beat in beats if np.ptp(beat.cavity_ml) > MIN_EMPTYING_FRACTION * beat.cavity_ml.max()]
    if not beats:
        return None
    series = [beat for beat in beats if beat.is_series and len(beat.vertices) >= MIN_SERIES_FRAMES]
    course = (1 - np.cos(np.interp(_STORED, [0, ES_PHASE, 1], [0, np.pi, 2 * np.pi]))) / 2
    if series or timing:
        course = np.mean([beat.compute_course() for beat in (*series, *timing)], axis=0)
    at_es = np.stack([beat.compute_displacements(shape)[beat.cavity_ml.argmin()] for beat in beats])
    displacements = course[:, None, None] * at_es.mean(axis=0)
    if series:
        # Keep a labelled cine's residual from the time course, such as one wall moving late.
        cycles = [
            resample_cycle(b.compute_displacements(shape), compute_cycle_phases(b.cavity_ml), _STORED)
            for b in series
        ]
        mean = np.mean(cycles, axis=0)
        displacements += mean - course[:, None, None] * mean[round(ES_PHASE * PHASES)]
    modes, deviations = compute_principal_components(at_es - at_es.mean(axis=0), MOTION_MODES)
    return MotionModel(
        displacements.astype(np.float32), course.astype(np.float32), modes * deviations[:, None, None]
    )
