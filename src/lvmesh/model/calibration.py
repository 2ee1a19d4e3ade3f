"""The weights that `train` fits on cross-validated predictions, and stores in the model file."""

from collections.abc import Mapping

import msgspec


class ErrorModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Predicts how far one ventricle's EF is from an expert's, in EF points."""

    weights: dict[str, float]
    """By feature name. The expected absolute error is the weighted sum of the features."""
    interval_factor: float
    """The half-width of the 90 % interval, divided by the expected error."""
    review_threshold: float
    """A larger expected error asks for review."""
    min_edge_support: float | None = None
    """A frame with weaker edges, from 0 to 1, asks for review. How sharp they are depends on the network."""

    def estimate_error(self, features: Mapping[str, float]) -> float:
        return sum(weight * features[name] for name, weight in self.weights.items())


class IntervalScore(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The scores of one source's studies, each by error models that were fitted without it, in EF points.

    The source has no name, since a directory's name can be a patient's.
    """

    structure: str
    study_count: int
    covered_count: int
    mean_width: float
    review_count: int
    mean_error: float
    """Absolute, of all studies."""
    mean_error_without_review: float

    def describe(self) -> str:
        title = self.structure.replace("_", " ")
        return (
            f"Cross-validated on a source's {self.study_count} studies, the {title}'s"
            f" EF interval covers {self.covered_count} at a mean width of {self.mean_width:.0f} points."
            f" The mean absolute error is {self.mean_error:.1f}, and {self.mean_error_without_review:.1f}"
            f" without the {self.review_count} for review."
        )


class Calibration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    basal_weights: dict[str, dict[str, dict[str, float]]]
    """Log-odds per unit of each feature, by convention, structure name and feature name."""
    ef_errors: dict[str, ErrorModel]
    """By structure name. Without one, the structure's EF has no interval."""
    scores: tuple[IntervalScore, ...] = ()
