"""`train`: one model from labelled scans."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from lvmesh.arrays import Progress, ignore_progress
from lvmesh.errors import InputError, MissingExtraError, ModelError
from lvmesh.evidence.views import POSED
from lvmesh.model.file import Model, TrainingRecord, load_model
from lvmesh.model.networks import Networks
from lvmesh.training.cross_validation import Fold, calibrate_model, split_groups
from lvmesh.training.dataset import Selection, read_dataset
from lvmesh.training.scan import LabelledScan
from lvmesh.training.settings import Training
from lvmesh.training.shape_models import ShapeTrainer
from lvmesh.training.whole_heart_stacks import read_resliced_hearts
from lvmesh.version import __version__

__all__ = ["Trainer", "Training", "check_training_extra", "read_sources", "train"]

FINE_TUNING_STEPS, FINE_TUNING_RATE = 600, 0.1
FROM_SCRATCH_STEPS, LOCATOR_STEPS = 60_000, 4000

type Dataset = str | PathLike[str]


def train(
    dataset: Dataset | Sequence[Dataset],
    training: Training | None = None,
    *,
    selection: Selection | None = None,
    progress: Progress = ignore_progress,
) -> Model:
    """Return a model trained on one or more directories of labelled scans."""
    training = training or Training()
    return Trainer(training, progress).build(
        read_sources(dataset, training, selection or Selection(), progress)
    )


def read_sources(
    dataset: Dataset | Sequence[Dataset], training: Training, selection: Selection, progress: Progress
) -> list[LabelledScan]:
    """Read each `dataset`, and the further ones that `training` names. Each directory is one source."""
    paths = [dataset] if isinstance(dataset, str | PathLike) else dataset
    sources = [(Path(training.acdc_dataset), True)] if training.acdc_dataset else []
    scans = [
        replace(scan, source=str(path), follows_acdc=follows_acdc)
        for path, follows_acdc in sources + [(Path(path), False) for path in paths]
        for scan in read_dataset(path, selection, progress)
    ]
    if training.whole_hearts:
        scans += read_resliced_hearts(Path(training.whole_hearts), selection, training.seed, progress)
    return scans


def check_training_extra() -> None:
    if not all(map(find_spec, ("torch", "onnx", "onnxscript"))):
        raise MissingExtraError("Training a network", "train")


class Trainer:
    """Builds models from scans, with one set of settings."""

    def __init__(self, training: Training, progress: Progress = ignore_progress) -> None:
        if training.features is None:
            training = replace(training, features="network", fine_tune=training.fine_tune or load_model())
        if training.fine_tune and not (training.features == "network" and training.fine_tune.networks):
            raise ModelError("Fine-tuning needs `network` features, and a model that has them.")
        if training.features == "network":
            check_training_extra()
        self.training, self._progress = training, progress
        self._shape_trainer = ShapeTrainer(training, progress)
        self.folds: list[Fold] = []
        """Those that calibrated the model that was built last."""

    def build(self, scans: Sequence[LabelledScan]) -> Model:
        if not scans:
            raise InputError("There are no scans to train on.")
        model = self._shape_trainer.build_model(scans, self._create_record(scans))
        if self.training.features != "network":
            return model
        with tempfile.TemporaryDirectory() as scratch_directory:
            checkpoints = self.training.checkpoints or Path(scratch_directory)
            checkpoints.mkdir(parents=True, exist_ok=True)
            return self._add_networks(model, scans, checkpoints)

    def _add_networks(self, model: Model, scans: Sequence[LabelledScan], checkpoints: Path) -> Model:
        from lvmesh.training.network.optimisation import Schedule
        from lvmesh.training.network.recipe import NetworkTrainer

        training, start = self.training, model.networks
        steps = training.steps or (FINE_TUNING_STEPS if start else FROM_SCRATCH_STEPS)
        rate = training.rate or (FINE_TUNING_RATE if start else 1.0)
        trainer = NetworkTrainer(scans, start, training.batch_size, checkpoints, self._progress)
        groups, stages = {scan.group for scan in scans}, []
        if start:
            locator = start.locator
        else:
            schedule = Schedule("locator", min(LOCATOR_STEPS, steps), seed=training.seed)
            locator, stages = trainer.train_locator(schedule), [asdict(schedule)]

        def train_networks(name: str, used_groups: set[str], step_count: int) -> Networks:
            schedule = Schedule(name, step_count, rate, training.seed)
            stages.append(asdict(schedule))
            boundary = trainer.train_boundary(used_groups, schedule, start.boundary if start else None)
            return Networks(locator, boundary, POSED.shape[1])

        networks = train_networks("boundary", groups, steps)
        left_out = split_groups(scans, training.folds)
        # Together, the folds take as many steps as the final network.
        self.folds = [
            Fold(
                train_networks(f"fold {number}", groups - tested, -(-steps // len(left_out))),
                [scan for scan in scans if scan.group in tested],
            )
            for number, tested in enumerate(left_out, 1)
        ]
        recipe = {"stages": stages, "batch_size": training.batch_size, "channels": networks.boundary.metadata}
        model = replace(
            model, networks=networks, record=replace(model.record, recipe=model.record.recipe | recipe)
        )
        return replace(model, calibration=calibrate_model(model, self.folds, self._progress))

    def _create_record(self, scans: Sequence[LabelledScan]) -> TrainingRecord:
        training, parent = self.training, self.training.fine_tune
        hashes = {volume for scan in scans for volume in scan.volume_hashes}
        by_source = defaultdict[str, list[LabelledScan]](list)
        for scan in scans:
            by_source[scan.source].append(scan)
        recipe: dict[str, Any] = {
            "features": training.features,
            "seed": training.seed,
            "steps": training.steps,
            "time_course_cines": len(training.time_course),
            # A directory's name can be a patient's, so the sources are only described.
            "data": [
                {
                    "patients": len({scan.patient for scan in members}),
                    "labelled_frames": sum(len(scan.labelled_frames) for scan in members),
                    "follows_acdc": members[0].follows_acdc,
                    "is_resliced": members[0].is_resliced,
                }
                for members in by_source.values()
            ],
            "starting_model": parent and {"version": parent.record.version, "recipe": parent.record.recipe},
        }
        return TrainingRecord(
            version=__version__,
            description=training.description,
            patients=sum(source["patients"] for source in recipe["data"]),
            volume_hashes=tuple(sorted(hashes.union(parent.record.volume_hashes if parent else ()))),
            recipe=recipe,
            fine_tuned_from=parent.sha256 if parent else None,
        )
