"""The settings of `train`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lvmesh.errors import InputError
from lvmesh.model.file import Model
from lvmesh.options import Features
from lvmesh.training.scan import LabelledScan


@dataclass(frozen=True, kw_only=True)
class Training:
    features: Features | None = None
    """What to train. With neither this nor `fine_tune`, the bundled model is fine-tuned."""
    seed: int = 0
    steps: int | None = None
    """Of the boundary network. The default is 600 to fine-tune, and 60,000 from scratch."""
    rate: float | None = None
    """Scales the learning rates. The default is 0.1 to fine-tune, and 1 from scratch."""
    batch_size: int = 16
    folds: int = 3
    """Of the cross-validation that fits the basal decision and the EF interval. 0 keeps `fine_tune`'s."""
    fine_tune: Model | None = None
    """Start from this model's networks, and keep its shape and motion models."""
    checkpoints: Path | None = None
    """The directory in which the networks' training is saved, and from which it resumes."""
    time_course: Sequence[LabelledScan] = ()
    """Labelled cines that are used only for the time course of the motion model."""
    acdc_dataset: Path | str | None = None
    """A further data set, labelled by ACDC's convention. It trains the head for `--convention acdc`."""
    whole_hearts: Path | str | None = None
    """A directory of labelled 3D hearts, which are resliced into further short-axis stacks."""
    description: str = ""

    def __post_init__(self) -> None:
        if self.folds < 0 or self.folds == 1:
            raise InputError(f"folds must be 0, or 2 or more, got {self.folds}.")
