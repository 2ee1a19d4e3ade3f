from dataclasses import replace

import numpy as np
import pytest
from support.check_contexts import build_context, update_chamber
from support.shapes import build_tube, build_ventricle

from lvmesh.anatomy.base_choices import BaseChoices
from lvmesh.anatomy.heart import Heart
from lvmesh.geometry.cine import Cine
from lvmesh.model.calibration import ErrorModel
from lvmesh.quality.basal_sensitivity import check_basal_slice, compute_ef_range_percent
from lvmesh.quality.ef_uncertainty import check_ef_uncertainty, measure_ef_uncertainty
from lvmesh.quality.evidence import ChamberEvidence


def build_uncertain_context(probability, es_base_mm=-5.0):
    """Two cylinders. With `probability`, slice 0 does not count at ES."""
    ed, es = (
        replace(build_tube(*radii), extent_mm=np.array([[base_mm, 90, 96]]))
        for radii, base_mm in (((25, 33), -5.0), ((20, 31), es_base_mm))
    )
    ventricle = build_ventricle(ed, es)
    stack = ventricle.placement.stack
    context = build_context(Heart(ventricle), Cine(np.zeros((2, *stack.shape)), stack))
    choices = BaseChoices(
        ((0, 0), (0, 1)), np.array([1 - probability, probability]), np.full((2, 11), 1200.0)
    )
    return update_chamber(replace(context, image=None), base_choices=choices)


def test_probable_alternative_is_reported_with_both_ejection_fractions():
    context = build_uncertain_context(0.4)
    (finding,) = check_basal_slice(context)
    expected = "Slice 0 at ES may be atrium or outflow tract. It is counted; without it EF is 43 %, not 36 %."
    assert finding.text == expected
    assert (finding.slice, finding.frame, finding.value) == (0, 1, 0.4)
    assert [answer.slice for answer in finding.answers] == [0, 1]
    expected_range = [answer.ef_percent for answer in finding.answers]
    assert compute_ef_range_percent(context, context.left) == pytest.approx(expected_range)


def test_first_answer_is_the_current_basal_slice():
    context = build_uncertain_context(0.4, es_base_mm=5.0)
    (finding,) = check_basal_slice(context)
    assert [answer.slice for answer in finding.answers] == [1, 0]
    assert finding.answers[0].ef_percent == pytest.approx(context.measurements.ef_percent)


def edit_disputed_slice(context):
    is_edited = context.left.is_edited.copy()
    is_edited[1, 0] = True
    return update_chamber(context, is_edited=is_edited)


@pytest.mark.parametrize(
    ("probability", "resolve"),
    [
        (0.03, lambda context: context),
        (0.4, lambda context: update_chamber(context, chosen_bases={"es": 0})),
        (0.4, edit_disputed_slice),
        (0.4, lambda context: replace(context, is_excluded=np.arange(11) == 1)),
        (0.4, lambda context: replace(context, uses_valve_plane=True)),
    ],
    ids=["improbable", "chosen", "edited", "excluded", "valve-bounded"],
)
def test_improbable_or_resolved_alternative_gives_no_finding_and_no_range(probability, resolve):
    context = resolve(build_uncertain_context(probability))
    assert not list(check_basal_slice(context))
    assert np.ptp(compute_ef_range_percent(context, context.left)) < 1e-6


def test_choice_at_ed_leaves_finding_at_es():
    assert list(check_basal_slice(update_chamber(build_uncertain_context(0.4), chosen_bases={"ed": 0})))


def add_error_model(context, head_areas_mm2=None, variance_mm2=None, **weights):
    evidence = ChamberEvidence(
        head_areas_mm2=head_areas_mm2, variance_mm2=variance_mm2, error_model=ErrorModel(weights, 2.0, 4.0)
    )
    return update_chamber(context, evidence=evidence)


def test_interval_is_proportional_to_expected_error_and_narrows_after_a_choice():
    context = add_error_model(build_uncertain_context(0.4), constant=2, basal_change=1)
    ef_percent, fields = context.measurements.ef_percent, measure_ef_uncertainty(context, context.left)
    expected = 2 + 0.4 * np.ptp(fields["ef_range_percent"])
    assert fields["ef_expected_error_points"] == pytest.approx(expected)
    assert fields["ef_interval_percent"] == pytest.approx(
        (ef_percent - 2 * expected, ef_percent + 2 * expected)
    )
    chosen = update_chamber(context, chosen_bases={"es": 0})
    assert measure_ef_uncertainty(chosen, chosen.left)["ef_expected_error_points"] == pytest.approx(2)


def test_head_difference_is_in_ef_points():
    areas_mm2 = np.broadcast_to(np.array([[100.0, 100], [40, 45]])[:, None], (2, 11, 2))
    context = add_error_model(build_uncertain_context(0), areas_mm2, head_difference=1)
    assert measure_ef_uncertainty(context, context.left)["ef_expected_error_points"] == pytest.approx(5)


def test_map_variance_is_that_of_the_included_slices_at_es_in_percent_of_edv():
    variance_mm2 = np.array([[500.0] * 11, [100.0] * 11])
    context = add_error_model(build_uncertain_context(0), variance_mm2=variance_mm2, map_variance=1)
    context = replace(context, is_excluded=np.arange(11) == 4)
    error = measure_ef_uncertainty(context, context.left)["ef_expected_error_points"]
    assert error == pytest.approx(100 * 10 / context.measurements.edv_ml)


def test_wall_ratio_is_the_wall_volume_divided_by_edv():
    context = add_error_model(build_uncertain_context(0), wall_ratio=1)
    error = measure_ef_uncertainty(context, context.left)["ef_expected_error_points"]
    assert error == pytest.approx(context.measurements.mass_g / 1.05 / context.measurements.edv_ml, rel=0.01)


@pytest.mark.parametrize(
    ("probability", "error", "resolve", "expected"),
    [
        (0.45, 3, None, []),
        (0.2, 5, None, ["basal_slice_uncertain"]),
        (0.01, 5, None, ["ef_uncertain"]),
        (0.2, 5, edit_disputed_slice, []),
    ],
)
def test_expected_error_alone_decides_the_review(probability, error, resolve, expected):
    context = add_error_model(build_uncertain_context(probability), constant=error)
    context = resolve(context) if resolve else context
    findings = [*check_basal_slice(context), *check_ef_uncertainty(context)]
    assert [(item.code, item.value, item.limit) for item in findings] == [(code, 5, 4) for code in expected]


def test_question_recorded_by_an_earlier_version_stays_below_the_probability_limit():
    (recorded,) = check_basal_slice(build_uncertain_context(0.4))
    context = build_uncertain_context(0.25)
    assert not list(check_basal_slice(context))
    assert list(check_basal_slice(replace(context, recorded_findings=(recorded,))))
