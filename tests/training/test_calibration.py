from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

from lvmesh.localisation.base import FEATURE_NAMES
from lvmesh.quality.ef_uncertainty import FEATURE_NAMES as ERROR_FEATURE_NAMES
from lvmesh.training.basal_fit import BasalSample, fit_basal_weights
from lvmesh.training.cross_validation import split_groups
from lvmesh.training.error_fit import ErrorSample, fit_error_models, score_error_models


def create_scan(index, source="a"):
    return SimpleNamespace(group=f"{source}{index}", source=source)


def simulate_basal_samples(weights, count):
    random = np.random.default_rng(0)
    features = random.normal(size=(count, 8, len(weights)))
    return [
        BasalSample(create_scan(index), choices, random.choice(8, p=softmax(choices @ weights)))
        for index, choices in enumerate(features)
    ]


def simulate_error_samples(source, scale, count=400):
    """The mean absolute error is `scale` × (1 + `basal_change`), and no other feature matters."""
    random = np.random.default_rng(list(source.encode()))
    samples = []
    for index, (basal, *others) in enumerate(random.uniform(0, 4, (count, 4))):
        features = dict(zip(ERROR_FEATURE_NAMES, (1, basal, *others), strict=True))
        error, edge_support = random.laplace(0, scale * (1 + basal)), random.normal(0.8, 0.05)
        samples.append(ErrorSample(create_scan(index, source), features, error, edge_support))
    return samples


def compute_coverage(model, samples):
    expected = [model.estimate_error(sample.features) for sample in samples]
    return np.mean(np.abs([sample.error for sample in samples]) <= model.interval_factor * np.array(expected))


def test_basal_weights_are_recovered_from_simulated_choices():
    weights = np.array([0.3, 0.9, 0.5, 0.0, -1.0])
    fitted = fit_basal_weights(simulate_basal_samples(weights, 500), {}, (0.25, 0.75))
    assert list(fitted.values()) == pytest.approx(weights, abs=0.2)


def test_few_samples_keep_basal_weights_near_the_prior():
    prior = dict.fromkeys(FEATURE_NAMES, 0.5) | {"squared_descent_cm2": -0.5}
    assert fit_basal_weights([], prior, (0.5, 0.5)) == prior
    samples = simulate_basal_samples(np.zeros(len(prior)), 500)
    few, many = (fit_basal_weights(samples[:count], prior, (0.5, 0.5)) for count in (2, 500))
    assert few["acdc_log_odds"] > 0.25 and abs(many["acdc_log_odds"]) < 0.1


def test_the_interval_covers_the_source_that_agrees_least():
    near, far = simulate_error_samples("near", 0.5), simulate_error_samples("far", 1.5)
    model = fit_error_models({"left_ventricle": near + far})["left_ventricle"]
    assert compute_coverage(model, simulate_error_samples("unseen", 1.5)) == pytest.approx(0.9, abs=0.04)
    assert compute_coverage(model, near) > 0.98
    assert model.weights["basal_change"] > 4 * model.weights["head_difference"]


def test_a_structure_with_one_source_is_widened_like_the_left_ventricle():
    near, far = simulate_error_samples("near", 0.5), simulate_error_samples("far", 1.5)
    models = fit_error_models({"left_ventricle": near + far, "right_ventricle": near})
    assert compute_coverage(models["right_ventricle"], far) == pytest.approx(0.9, abs=0.04)


def test_cross_validated_scores_describe_each_source():
    samples = simulate_error_samples("near", 0.5, 60) + simulate_error_samples("far", 1.5, 60)
    far, near = score_error_models({"left_ventricle": samples})
    assert far.study_count == near.study_count == 60
    assert 51 <= far.covered_count <= 56 < near.covered_count
    assert far.mean_error == pytest.approx(np.abs([item.error for item in samples[60:]]).mean(), abs=0.01)
    assert 0 < far.review_count < 15 and far.mean_error_without_review < far.mean_error
    assert f"covers {far.covered_count} at" in far.describe()


def test_edge_limit_is_three_deviations_below_the_mean():
    model = fit_error_models({"left_ventricle": simulate_error_samples("a", 1)})["left_ventricle"]
    assert model.min_edge_support == pytest.approx(0.65, abs=0.02)


def test_too_few_studies_give_no_error_model():
    assert fit_error_models({"left_ventricle": simulate_error_samples("a", 1, count=19)}) == {}


def test_folds_partition_the_groups_and_balance_the_sources():
    scans = [create_scan(index // 2, source) for source in "ab" for index in range(12)]
    folds = split_groups(scans, 3)
    assert sorted(group for fold in folds for group in fold) == sorted({scan.group for scan in scans})
    assert all(sorted(group[0] for group in fold) == list("aabb") for fold in folds)
    assert split_groups(scans[:2], 3) == split_groups(scans, 0) == []
