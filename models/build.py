"""Build the held-out and the bundled model: python models/build.py DATA_DIRECTORY

Run it in a git checkout. Both models have one recipe, and the bundled short-axis network learns the
validation patients too.
"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from sources import VALIDATION_PATTERNS, add_right_bases, write_sunnybrook_cine

import lvmesh
from lvmesh.arrays import Progress
from lvmesh.cli.terminal import show_progress
from lvmesh.training.build import Trainer, Training, read_sources
from lvmesh.training.cross_validation import Fold, calibrate_model
from lvmesh.training.dataset import Selection
from lvmesh.training.long_axis.recipe import LongAxisTraining, train_long_axis

ROOT = Path(__file__).resolve().parents[1]
HELD_OUT_PATH, BUNDLED_PATH = ROOT / "models/held-out.lvmesh", ROOT / "src/lvmesh/model/bundled.lvmesh"
WORK_DIRECTORY = ROOT / "build/models"
"""Holds the converted cines and the checkpoints, from which a second run resumes."""
CINE_DIRECTORY, CHECKPOINT_DIRECTORY = WORK_DIRECTORY / "sunnybrook", WORK_DIRECTORY / "checkpoints"
SHORT_AXIS_COMMIT, SHORT_AXIS_STEPS, SHORT_AXIS_RATE = "63251e0", 5400, 0.25
"""Release 0.3.0."""
LONG_AXIS_COMMIT, LONG_AXIS_STEPS = "1471956", 7000
"""Its long-axis networks had 24,000 steps from random weights, without the validation hearts."""


def build_models(data_directory: Path, progress: Progress) -> None:
    write_cines(data_directory)
    # Long-axis training runs differ, and little can validate them. So both models get the validated networks.
    long_axis_model = build_long_axis(data_directory, progress)
    for path, model in build_short_axis(data_directory, progress).items():
        copy_long_axis(long_axis_model, model).save(path)


def write_cines(data_directory: Path) -> None:
    CINE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for patient_directory in sorted(data_directory.glob("sunnybrook/SC-*")):
        write_sunnybrook_cine(patient_directory, CINE_DIRECTORY)


def build_long_axis(data_directory: Path, progress: Progress) -> lvmesh.Model:
    sources = [data_directory / "acdc", CINE_DIRECTORY]
    scans = read_sources(sources, Training(), Selection(exclude=VALIDATION_PATTERNS), progress)
    training = LongAxisTraining(
        data_directory / "hvsmr",
        CHECKPOINT_DIRECTORY,
        VALIDATION_PATTERNS,
        LONG_AXIS_STEPS,
        fine_tune=True,
        artefact_fractions=(0.5, 0.3),
    )
    return train_long_axis(load_committed_model(LONG_AXIS_COMMIT, HELD_OUT_PATH), scans, training, progress)


def build_short_axis(data_directory: Path, progress: Progress) -> dict[Path, lvmesh.Model]:
    """Return both models by path, without long-axis networks."""
    training = Training(
        steps=SHORT_AXIS_STEPS,
        rate=SHORT_AXIS_RATE,
        acdc_dataset=data_directory / "acdc",
        whole_hearts=data_directory / "hvsmr",
        checkpoints=CHECKPOINT_DIRECTORY,
        description="ACDC, Sunnybrook and HVSMR-2.0",
    )
    held_out, folds = train_successor(
        HELD_OUT_PATH,
        replace(training, description=f"{training.description}, without the validation patients"),
        Selection(exclude=VALIDATION_PATTERNS),
        progress,
    )
    bundled, _ = train_successor(BUNDLED_PATH, replace(training, folds=0), Selection(), progress)
    # The validation patients are one more fold, and the only ACDC patients that no starting model has seen.
    validation_scans = read_sources(CINE_DIRECTORY, training, Selection(only=VALIDATION_PATTERNS), progress)
    folds.append(Fold(held_out.networks, add_right_bases(validation_scans)))
    calibration = calibrate_model(bundled, folds, progress)
    return {HELD_OUT_PATH: held_out, BUNDLED_PATH: replace(bundled, calibration=calibration)}


def train_successor(
    path: Path, training: Training, selection: Selection, progress: Progress
) -> tuple[lvmesh.Model, list[Fold]]:
    """Fine-tune the model that the release has at `path`. Return it and its folds."""
    trainer = Trainer(replace(training, fine_tune=load_committed_model(SHORT_AXIS_COMMIT, path)), progress)
    model = trainer.build(add_right_bases(read_sources(CINE_DIRECTORY, training, selection, progress)))
    return model, trainer.folds


def load_committed_model(commit: str, path: Path) -> lvmesh.Model:
    copy_path = WORK_DIRECTORY / commit / path.name
    copy_path.parent.mkdir(parents=True, exist_ok=True)
    revision = f"{commit}:{path.relative_to(ROOT).as_posix()}"
    copy_path.write_bytes(subprocess.check_output(["git", "show", revision], cwd=ROOT))
    return lvmesh.load_model(copy_path)


def copy_long_axis(source: lvmesh.Model, model: lvmesh.Model) -> lvmesh.Model:
    """Return `model` with the long-axis networks of `source`, and their recipe."""
    recipe = model.record.recipe | {"long_axis": source.record.recipe["long_axis"]}
    return replace(model, long_axis=source.long_axis, record=replace(model.record, recipe=recipe))


if __name__ == "__main__":
    with show_progress() as report_progress:
        build_models(Path(sys.argv[1]), report_progress)
