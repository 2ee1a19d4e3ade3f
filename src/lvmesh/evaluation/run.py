"""`evaluate`: scoring a given model, or k-fold or leave-one-out cross-validation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from lvmesh.arrays import Progress, ignore_progress
from lvmesh.errors import InputError, NoVentricleError
from lvmesh.evaluation.ablation import run_ablation
from lvmesh.evaluation.cases import Case, Outcome, score_outcome
from lvmesh.evaluation.predictions import Predictions
from lvmesh.evaluation.summary import Evaluation
from lvmesh.fitting import fit
from lvmesh.geometry.stack import CAVITY
from lvmesh.model.file import Model, load_model
from lvmesh.options import Options
from lvmesh.pipeline import choose_features, segment
from lvmesh.training.build import Trainer, Training
from lvmesh.training.dataset import ScanHandle, Selection, index_dataset, read_dataset
from lvmesh.training.scan import LabelledScan
from lvmesh.training.studies import group_by_study, join_scans

Method = Literal["network", "profile", "labels", "ablation"]
"""`labels` scores `fit` on the reference labels, which is the upper bound of the mesh's accuracy."""


@dataclass(frozen=True)
class CrossValidation:
    folds: int | None = None
    """The number of folds, or None for leave-one-patient-out."""
    training: Training = field(default_factory=lambda: Training(features="profile"))


def evaluate(
    dataset: Path | str,
    model: Path | str | Model | CrossValidation | None = None,
    *,
    method: Method | None = None,
    selection: Selection | None = None,
    predictions: Path | str | None = None,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Score a model (by default the bundled one), or models trained fold by fold, on labelled scans.

    With `predictions`, a directory of labels, contours or results, those are scored, and no model is run.
    """
    if predictions is not None and (model is not None or method is not None):
        raise InputError("Predictions are scored as they are, so they take no model or features.")
    if predictions is None and not isinstance(model, Model | CrossValidation):
        model = load_model(model)
    if isinstance(model, CrossValidation):
        cases = _cross_validate(read_dataset(dataset, selection, progress), model, method, progress)
    elif isinstance(model, Model):
        cases = _score_patients(index_dataset(dataset, selection, progress), model, method, progress)
    else:
        assert predictions is not None
        handles, structures = (
            index_dataset(dataset, selection, progress),
            (selection or Selection()).structures,
        )
        cases = _score_predictions(handles, Predictions(Path(predictions), handles, structures), progress)
    return Evaluation(tuple(sorted(cases, key=lambda case: case.scan)))


def _score_patients(
    handles: Sequence[ScanHandle], model: Model, method: Method | None, progress: Progress
) -> list[Case]:
    """Load one patient at a time, because a data set of cines need not fit in memory."""
    handles_by_patient, cases = defaultdict(list), []
    for handle in handles:
        handles_by_patient[handle.patient].append(handle)
    for count, patient_handles in enumerate(handles_by_patient.values(), 1):
        cases += score_model([handle.load() for handle in patient_handles], model, method)
        progress("Scoring", count, len(handles_by_patient))
    return cases


def score_model(
    scans: Sequence[LabelledScan], model: Model, method: Method | None, progress: Progress = ignore_progress
) -> list[Case]:
    """Score `model` on `scans`. A patient's single frames are segmented together, except in the ablation."""
    trained_on, cases = frozenset(model.record.volume_hashes), []
    studies = [[scan] for scan in scans] if method == "ablation" else group_by_study(scans)
    for count, study in enumerate(studies, 1):
        combined = join_scans(study)
        for outcome in compute_outcomes(combined, model, method):
            for case in score_outcome(combined, outcome, trained_on):
                source = study[case.frame] if len(study) > 1 else None
                cases.append(
                    replace(case, scan=source.name, frame=0, phase=source.phase or case.phase)
                    if source
                    else case
                )
        progress("Scoring", count, len(studies))
    return cases


def compute_outcomes(scan: LabelledScan, model: Model, method: Method | None) -> list[Outcome]:
    """Return the outcome of `method` on `scan`, or of each method of the ablation."""
    if method == "ablation":
        return run_ablation(scan, model)
    name = method if method == "labels" else choose_features(model, method)
    supports_right = name == "labels" or (
        name == "network" and model.networks is not None and model.networks.posed
    )
    predicts_right = supports_right and model.right_shape is not None
    try:
        if name == "labels":
            labels = replace(scan.cine, voxels=scan.labels)
            result = fit(labels, image=scan.cine, model=model, options=Options(cavity_label=CAVITY))
        else:
            result = segment(scan.cine, features=name, model=model, options=Options(no_strain=True))
    except NoVentricleError as error:
        return [
            replace(Outcome.from_failure(name, scan, str(error)), predicts_right_ventricle=predicts_right)
        ]
    heart = result.heart.select_frames([result.frame_numbers.index(frame) for frame in scan.labelled_frames])
    quality = result.measurements.quality
    outcome = Outcome.from_heart(name, heart)
    return [
        replace(
            outcome,
            status=quality.status,
            reason=" ".join(quality.reasons),
            predicts_right_ventricle=predicts_right,
        )
    ]


def _score_predictions(
    handles: Sequence[ScanHandle], predictions: Predictions, progress: Progress
) -> list[Case]:
    cases, predicts_right = [], False
    for count, scan in enumerate(map(ScanHandle.load, handles), 1):
        outcome = predictions.read_outcome(scan)
        predicts_right |= outcome.predicts_right_ventricle
        cases += score_outcome(scan, replace(outcome, predicts_right_ventricle=True), frozenset())
        progress("Scoring", count, len(handles))
    # A tool that segments the right ventricle in any scan is scored on it in all.
    return cases if predicts_right else [case.clear_right_ventricle() for case in cases]


def split_folds(scans: Sequence[LabelledScan], folds: int | None, seed: int) -> list[list[LabelledScan]]:
    """Return the test scans of each fold. A patient's scans, and copies of them, are in one fold."""
    groups = sorted({scan.group for scan in scans})
    count = len(groups) if folds is None else folds
    if not 2 <= count <= len(groups):
        raise InputError(
            f"Cannot make {count} folds of {len(groups)} patients: at least 2, and at most one each."
        )
    folds_by_group = dict(
        zip(groups, np.random.default_rng(seed).permutation(len(groups)) % count, strict=True)
    )
    return [[scan for scan in scans if folds_by_group[scan.group] == fold] for fold in range(count)]


def _cross_validate(
    scans: list[LabelledScan], validation: CrossValidation, method: Method | None, progress: Progress
) -> list[Case]:
    trainer, cases = Trainer(validation.training, progress), []
    for test_scans in split_folds(scans, validation.folds, validation.training.seed):
        cases += score_model(
            test_scans, trainer.build([scan for scan in scans if scan not in test_scans]), method
        )
        progress("Scoring", len({case.scan for case in cases}), len(scans))
    return cases
