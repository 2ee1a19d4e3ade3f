"""Fitting a model's `Calibration` to the predictions of networks that were trained without each patient."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from lvmesh.anatomy.structures import LV, RV
from lvmesh.arrays import Progress
from lvmesh.cores import count_available_cores
from lvmesh.errors import NoVentricleError
from lvmesh.geometry.stack import CAVITY
from lvmesh.localisation.from_network import run_networks
from lvmesh.measurements.volumes import compute_ejection_fraction_percent
from lvmesh.model.calibration import Calibration
from lvmesh.model.file import Model
from lvmesh.model.networks import HEADS, Networks
from lvmesh.options import Options
from lvmesh.pipeline import segment
from lvmesh.quality.contours import measure_edge_support
from lvmesh.quality.ef_uncertainty import compute_ef_error_features
from lvmesh.results.check_context import build_check_context
from lvmesh.training.basal_fit import BasalSample, build_basal_sample, fit_basal_weights
from lvmesh.training.error_fit import ErrorSample, fit_error_models, score_error_models
from lvmesh.training.scan import LabelledScan
from lvmesh.training.studies import group_by_study, join_scans

NEUTRAL_BASAL_WEIGHTS = {f"{head}_log_odds": 1 / len(HEADS) for head in HEADS}
"""The prior where there is no starting model's: the heads' mean log-odds, taken as they are."""


@dataclass(frozen=True, eq=False)
class Fold:
    networks: Networks
    scans: Sequence[LabelledScan]
    """Those that `networks` were trained without."""


def split_groups(scans: Sequence[LabelledScan], fold_count: int) -> list[set[str]]:
    """Return the groups that each fold leaves out. Every source is spread evenly over the folds."""
    groups = list(dict.fromkeys(group for _, group in sorted({(scan.source, scan.group) for scan in scans})))
    fold_count = min(fold_count, len(groups)) if len(groups) > 1 else 0
    return [set(groups[index::fold_count]) for index in range(fold_count)]


def calibrate_model(model: Model, folds: Sequence[Fold], progress: Progress) -> Calibration:
    """Fit the basal weights, then the error models. Those of `model` are kept where data are too few."""
    assert model.networks
    prior = model.calibration or Calibration({}, {})
    studies = [(fold.networks, study) for fold in folds for study in _extract_phases(fold.scans)]
    basal_samples = defaultdict[str, list[BasalSample]](list)
    for done, (networks, study) in enumerate(studies, 1):
        with suppress(NoVentricleError):
            for name, sample in _collect_basal_samples(networks, study):
                basal_samples[name].append(sample)
        progress("Fitting the basal decision", done, len(studies))

    conventions = model.networks.boundary.metadata["conventions"]

    def fit_structure(convention: str, name: str) -> dict[str, float]:
        samples = [item for item in basal_samples[name] if convention == "default" or item.scan.follows_acdc]
        return fit_basal_weights(
            samples,
            prior.basal_weights.get(convention, {}).get(name, NEUTRAL_BASAL_WEIGHTS),
            conventions[convention],
        )

    basal_weights = {
        convention: {structure.name: fit_structure(convention, structure.name) for structure in (LV, RV)}
        for convention in conventions
    }
    error_samples = defaultdict[str, list[ErrorSample]](list)
    studies = [(networks, study) for networks, study in studies if len(study.labels) == 2]
    for done, (networks, study) in enumerate(studies, 1):
        fold_model = replace(model, networks=networks, calibration=Calibration(basal_weights, {}))
        with suppress(NoVentricleError):
            for name, error_sample in collect_error_samples(fold_model, study).items():
                error_samples[name].append(error_sample)
        progress("Fitting the EF interval", done, len(studies))
    return Calibration(
        basal_weights, prior.ef_errors | fit_error_models(error_samples), score_error_models(error_samples)
    )


def collect_error_samples(model: Model, study: LabelledScan) -> Mapping[str, ErrorSample]:
    """Segment a `study` of ED and ES, and compare the EF of each ventricle that both frames have labelled."""
    result = segment(study.cine, model=model, options=Options(ed_frame=0, es_frame=1))
    context = build_check_context(result.cine, result.automatic, result.state, result.measurements, None, ())
    samples = {}
    for item in context.chambers:
        cavity_value = item.chamber.structure.regions[0].value
        volumes = (study.labels == cavity_value).sum(axis=(2, 3)) @ study.cine.stack.slab_mm
        if volumes.all() and (features := compute_ef_error_features(context, item)):
            measured, expected = (
                compute_ejection_fraction_percent(*pair) for pair in (item.get_counted_volumes_ml(), volumes)
            )
            support = measure_edge_support(context, item)
            samples[item.name] = ErrorSample(
                study, features, float(measured - expected), float(support[0].min()) if support else None
            )
    return samples


def _extract_phases(scans: Sequence[LabelledScan]) -> Iterator[LabelledScan]:
    """Yield each study, reduced to its labelled frames with the largest and the smallest cavity."""
    for study in map(join_scans, group_by_study(scans)):
        by_volume = sorted(
            study.labelled_frames, key=lambda frame: -np.count_nonzero(study.labels[frame] == CAVITY)
        )
        frames = list(dict.fromkeys([by_volume[0], by_volume[-1]]))
        cine = replace(study.cine, voxels=study.cine.voxels[frames], times_ms=None, phases=())
        rough_right = None if study.rough_right is None else study.rough_right[frames]
        yield replace(study, cine=cine, labels=study.labels[frames], rough_right=rough_right)


def _collect_basal_samples(networks: Networks, study: LabelledScan) -> Iterator[tuple[str, BasalSample]]:
    output = run_networks(study.cine, networks, count_available_cores())
    for structure, evidence in ((LV, output.evidence), (RV, output.right)):
        is_labelled = (study.labels == structure.regions[0].value).any(axis=(2, 3))
        if structure is RV and study.rough_right is not None:
            is_labelled = (study.rough_right == 1).any(axis=(2, 3))
        if is_labelled.any(axis=1).all() and (sample := build_basal_sample(study, evidence, is_labelled)):
            yield structure.name, sample
