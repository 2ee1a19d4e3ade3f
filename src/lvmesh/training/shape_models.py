"""Learning the parts of a model that need no network: the shapes, the motion and the `profile` features."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.anatomy.right import RIGHT, PolygonChamber
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Progress
from lvmesh.errors import InputError
from lvmesh.geometry.stack import MYOCARDIUM
from lvmesh.model.file import Model, TrainingRecord
from lvmesh.model.shape import ShapeModel
from lvmesh.training.appearance import Observation, learn_appearance, observe_frame
from lvmesh.training.correspondence import (
    adapt_right_template,
    adapt_template,
    build_shape_model,
    build_template,
)
from lvmesh.training.motion import TrainingBeat, learn_motion
from lvmesh.training.scan import LabelledScan
from lvmesh.training.settings import Training

FRAMES_PER_SCAN = 4
"""The number of frames of a labelled cine that shape and grey values are learned from."""


@dataclass(frozen=True, eq=False)
class _AdaptedScan:
    scan: LabelledScan
    """With labels only in the frames that have a myocardium."""
    ventricle: Ventricle
    selected_frames: list[int]
    """Indices into the mesh."""
    observations: list[Observation]
    right: PolygonChamber | None


class ShapeTrainer:
    """Caches each scan's adapted template, so that cross-validation adapts it only once."""

    def __init__(self, training: Training, progress: Progress) -> None:
        self._training, self._progress = training, progress
        self._cache: dict[tuple[str, LabelledScan], _AdaptedScan] = {}

    def build_model(self, scans: Sequence[LabelledScan], record: TrainingRecord) -> Model:
        """Return a model without new networks. It learns from the frames that have a myocardium label."""
        parent = self._training.fine_tune
        scans = [scan for scan in scans if (scan.labels == MYOCARDIUM).any()]
        if not scans and parent:
            return replace(parent, record=record)
        if not scans:
            raise InputError("No scan has a myocardium label, which training from scratch needs.")
        template = build_template(_select_wall_frames(scans[0]))
        adapted: list[_AdaptedScan] = []
        for scan in scans:
            if (key := (scans[0].name, scan)) not in self._cache:
                self._cache[key] = _adapt_scan(_select_wall_frames(scan), template)
                self._progress("Adapting the template", len(adapted) + 1, len(scans))
            adapted.append(self._cache[key])
        # Finding the heart without a network is learned from the whole field of view.
        appearance = parent.appearance if parent and not all(scan.whole_field for scan in scans) else None
        observations = [observation for item in adapted for observation in item.observations]
        appearance = appearance or learn_appearance(observations, self._training.seed)
        right_shape = (parent.right_shape if parent else None) or _learn_right_shape(adapted)
        if parent:
            return replace(parent, appearance=appearance, record=record, right_shape=right_shape)
        vertices = [item.ventricle.mesh.vertices[item.selected_frames] for item in adapted]
        shape = build_shape_model(np.concatenate(vertices))
        timing = [
            _build_beat([scan], [adapt_template(template, scan)]) for scan in self._training.time_course
        ]
        if not all(beat.is_series for beat in timing):
            raise InputError(
                f"A time course needs cines of {MIN_SERIES_FRAMES} or more frames, all labelled."
            )
        return Model(
            shape, learn_motion(_group_beats(adapted), timing, shape), appearance, None, record, right_shape
        )


def _select_wall_frames(scan: LabelledScan) -> LabelledScan:
    return replace(scan, labels=scan.labels * (scan.labels == MYOCARDIUM).any(axis=(1, 2, 3), keepdims=True))


def _adapt_scan(scan: LabelledScan, template: ShapeModel) -> _AdaptedScan:
    ventricle, frames = adapt_template(template, scan), scan.labelled_frames
    by_volume = np.argsort(ventricle.region_volumes_ml[0])
    selected = sorted(
        set(by_volume[np.linspace(0, len(frames) - 1, FRAMES_PER_SCAN).round().astype(int)].tolist())
    )
    observations = [
        observe_frame(
            scan.cine, frames[index], Ventricle(ventricle.mesh.select_frames([index]), ventricle.placement)
        )
        for index in selected
    ]
    return _AdaptedScan(scan, ventricle, selected, observations, adapt_right_template(scan, ventricle))


def _learn_right_shape(adapted: Sequence[_AdaptedScan]) -> ShapeModel | None:
    shapes = [item.right.mesh.vertices[item.selected_frames] for item in adapted if item.right]
    return build_shape_model(np.concatenate(shapes), RIGHT) if shapes else None


def _group_beats(adapted: Sequence[_AdaptedScan]) -> list[TrainingBeat]:
    """A scan with several labelled frames is one beat, and so are a patient's single frames on one grid."""
    groups = defaultdict(list)
    for item in adapted:
        scan = item.scan
        grid = scan.cine.stack.shape, item.ventricle.placement.base_first
        groups[scan.name if len(scan.labelled_frames) > 1 else (scan.patient, grid)].append(
            (scan, item.ventricle)
        )
    return [_build_beat(*zip(*members, strict=True)) for members in groups.values()]


def _build_beat(scans: Sequence[LabelledScan], ventricles: Sequence[Ventricle]) -> TrainingBeat:
    # Each mesh is oriented by its own septum. Keep its position in the stack, but not that rotation.
    axes, vertices = ventricles[0].placement.axes, []
    for ventricle in ventricles:
        centre = ventricle.mesh.vertices.mean(axis=(0, 1))
        vertices.append(ventricle.mesh.vertices - centre + centre @ ventricle.placement.axes.T @ axes)
    cavity_ml = np.concatenate([ventricle.region_volumes_ml[0] for ventricle in ventricles])
    is_series = len(scans) == 1 and len(cavity_ml) == len(scans[0].labels) >= MIN_SERIES_FRAMES
    return TrainingBeat(np.concatenate(vertices), cavity_ml, is_series)
