"""Fitting the models that predict the error of an EF."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from lvmesh.anatomy.structures import LV
from lvmesh.arrays import Floats
from lvmesh.model.calibration import ErrorModel, IntervalScore
from lvmesh.quality.ef_uncertainty import FEATURE_NAMES
from lvmesh.training.basal_fit import balance_sources
from lvmesh.training.scan import LabelledScan

COVERAGE = 0.9
REVIEW_FRACTION = 0.15
"""Of the studies of the source with the largest expected errors."""
MIN_STUDY_COUNT = 20
"""With fewer studies, a 90 % quantile is too uncertain to use."""


@dataclass(frozen=True, eq=False)
class ErrorSample:
    """One ventricle of one study that the network was not trained on."""

    scan: LabelledScan
    features: Mapping[str, float]
    error: float
    """Our EF minus that of the labels, in points."""
    edge_support: float | None = None
    """That of the frame with the weakest edges."""


def fit_error_models(samples: Mapping[str, Sequence[ErrorSample]]) -> dict[str, ErrorModel]:
    """Return a model for each structure that has enough `samples`. Both are keyed by structure name.

    The interval covers the source that agrees least, which stands for another lab. Where that source has no
    labels of a structure, the left ventricle's additional error there is added, as an independent one.
    """
    weights = {name: _fit_weights(items) for name, items in samples.items() if len(items) >= MIN_STUDY_COUNT}
    if LV.name not in weights:
        return {}
    quantiles = {name: _compute_source_quantiles(samples[name], weights[name]) for name in weights}
    left_points = {source: factor * mean for source, (factor, _, mean) in quantiles[LV.name].items()}
    models = {}
    for name, by_source in quantiles.items():
        factor, threshold, mean = np.max(list(by_source.values()), axis=0).tolist()
        shared = [points for source, points in left_points.items() if source in by_source]
        added_squared = max(left_points.values()) ** 2 - max(shared) ** 2 if shared else 0.0
        models[name] = ErrorModel(
            dict(zip(FEATURE_NAMES, weights[name].round(4).tolist(), strict=True)),
            round(math.sqrt(factor**2 + added_squared / mean**2), 4),
            round(threshold, 4),
            _fit_edge_limit(samples[name]),
        )
    return models


def score_error_models(samples: Mapping[str, Sequence[ErrorSample]]) -> tuple[IntervalScore, ...]:
    """Score each study by the models that are fitted to all other patients."""
    rows = defaultdict(list)
    for group in dict.fromkeys(sample.scan.group for items in samples.values() for sample in items):
        others = {
            name: [item for item in items if item.scan.group != group] for name, items in samples.items()
        }
        for name, model in fit_error_models(others).items():
            for sample in samples[name]:
                if sample.scan.group == group:
                    expected = model.estimate_error(sample.features)
                    rows[name, sample.scan.source].append(
                        (
                            abs(sample.error),
                            model.interval_factor * expected,
                            expected > model.review_threshold,
                        )
                    )
    scores = []
    for (name, _), values in sorted(rows.items()):
        errors, half_widths, is_reviewed = np.transpose(values)
        means = 2 * half_widths.mean(), errors.mean(), np.average(errors, weights=1 + 1e-9 - is_reviewed)
        width, error, remaining_error = np.round(means, 2).tolist()
        counts = len(errors), int((errors <= half_widths).sum())
        scores.append(IntervalScore(name, *counts, width, int(is_reviewed.sum()), error, remaining_error))
    return tuple(scores)


def _stack_features(samples: Sequence[ErrorSample]) -> Floats:
    return np.array([[sample.features[name] for name in FEATURE_NAMES] for sample in samples])


def _fit_edge_limit(samples: Sequence[ErrorSample]) -> float | None:
    """Return the edge support that is three standard deviations below the mean."""
    values = [sample.edge_support for sample in samples if sample.edge_support is not None]
    return round(float(np.mean(values) - 3 * np.std(values)), 4) if values else None


def _fit_weights(samples: Sequence[ErrorSample]) -> Floats:
    """Regress the absolute error on the features, with weights that cannot be negative."""
    scale = np.sqrt(balance_sources([sample.scan for sample in samples]))
    errors = np.abs([sample.error for sample in samples])
    return np.asarray(nnls(_stack_features(samples) * scale[:, None], errors * scale)[0])


def _compute_source_quantiles(
    samples: Sequence[ErrorSample], weights: Floats
) -> dict[str, tuple[float, float, float]]:
    """Return each source's factor, review threshold and mean expected error. Small ones are pooled."""
    expected = (_stack_features(samples) @ weights).clip(1e-6)
    ratios = np.abs([sample.error for sample in samples]) / expected
    sources = np.array([sample.scan.source for sample in samples])
    masks = {str(source): sources == source for source in np.unique(sources)}
    masks = {source: mask for source, mask in masks.items() if mask.sum() >= MIN_STUDY_COUNT}
    return {
        source: (
            # The default method underestimates a high quantile of few samples.
            float(np.quantile(ratios[mask], COVERAGE, method="median_unbiased")),
            float(np.quantile(expected[mask], 1 - REVIEW_FRACTION)),
            float(expected[mask].mean()),
        )
        for source, mask in (masks or {"": np.ones(len(samples), bool)}).items()
    }
