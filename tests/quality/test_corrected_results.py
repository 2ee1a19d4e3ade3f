"""Findings follow the corrections, and survive saving."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support.check_contexts import list_codes
from support.results import get_basal_slice, get_small_phantom, get_small_result, replace_base_choices

import lvmesh
from lvmesh.anatomy.base_choices import BaseChoices
from lvmesh.measurements.findings import BaseAnswer, QualityFinding
from lvmesh.model.calibration import ErrorModel
from lvmesh.results import Result, load
from lvmesh.results.corrections import DrawnContour, EditedLabels


@pytest.fixture(scope="module")
def uncertain_result():
    """The left ventricle's basal slice at ES is uncertain."""
    result = get_small_result()
    ed, es = get_basal_slice(result, "ed"), get_basal_slice(result, "es")
    choices = BaseChoices(
        ((ed, es), (ed, es + 1)), np.array([0.6, 0.4]), np.zeros((2, result.labels.shape[1]))
    )
    return replace_base_choices(result, choices)


def erase_labels(result, frame, slice_index, values):
    plane = result.labels[frame, slice_index]
    return result.correct(
        EditedLabels(((frame, slice_index),), np.where(np.isin(plane, values), 0, plane)[None])
    )


def test_only_an_edit_of_the_same_structure_resolves_its_basal_finding(uncertain_result):
    (finding,) = (item for item in uncertain_result.measurements.quality.doubts if item.answers)
    assert (uncertain_result.labels[finding.frame, finding.slice] == 3).any()
    right_edited, left_edited = (
        erase_labels(uncertain_result, finding.frame, finding.slice, values) for values in ([3], [1, 2])
    )
    assert finding.code in list_codes(right_edited.measurements)
    assert finding.code not in list_codes(left_edited.measurements)


def test_basal_finding_quotes_the_corrected_ejection_fraction(uncertain_result):
    corrected = uncertain_result.correct(ed_base=get_basal_slice(uncertain_result, "ed") + 1).measurements
    (finding,) = (item for item in corrected.quality.doubts if item.answers)
    assert finding.answers[0].ef_percent == pytest.approx(corrected.ef_percent)
    assert corrected.ef_percent < uncertain_result.measurements.ef_percent - 2


def test_finding_caused_by_a_correction_survives_saving_and_goes_with_undo(tmp_path):
    result = get_small_result()
    result.save(tmp_path, outputs=[])
    apex = get_basal_slice(result, "es") + 2
    expected = result.correct(es_apex=apex).measurements.quality
    truncated = load(tmp_path).correct(es_apex=apex)
    assert truncated.measurements.quality == expected
    assert {"contours_off_evidence", "wall_not_conserved"} <= set(list_codes(truncated.measurements))
    assert truncated.undo().measurements.quality == result.measurements.quality


def test_right_ventricle_drawn_around_the_left_is_reported():
    result = get_small_result()
    frame, index = result.measurements.ed_frame, get_basal_slice(result, "ed") + 3
    epicardium_mm = result.ventricle.compute_outlines_mm()[1][frame, index]
    points_mm = epicardium_mm + 0.4 * (epicardium_mm - epicardium_mm.mean(axis=0))
    drawn = result.correct(
        DrawnContour(frame, index, "right_endocardium", tuple(map(tuple, points_mm.tolist())))
    )
    assert "encircles_left_ventricle" in list_codes(drawn.measurements.right_ventricle)


def test_labels_of_another_heart_are_reported():
    phantom = get_small_phantom()
    labels = replace(phantom.cine, voxels=phantom.labels)
    other_image = replace(phantom.cine, voxels=np.roll(phantom.cine.voxels, 8, axis=2))
    assert "labels_off_image" not in list_codes(lvmesh.fit(labels, image=phantom.cine).measurements)
    assert "labels_off_image" in list_codes(lvmesh.fit(labels, image=other_image).measurements)


def test_recorded_warnings_stay_until_their_own_correction():
    result = get_small_result()
    measurements = result.measurements
    recorded = [
        QualityFinding(code, "left_ventricle", kind, text, "Look.", index, frame)
        for code, kind, text, index, frame in [
            ("recorded_warning", "base", "ED", 1, measurements.ed_frame),
            ("recorded_warning", "base", "ES", 2, measurements.es_frame),
            ("slice_out_of_phase", "input", "late", 5, None),
            ("recorded_warning", "wall", "unclear", 5, None),
        ]
    ]
    result = Result.from_automatic(result.scan, replace(result.automatic, recorded_findings=tuple(recorded)))
    corrected = result.correct(ed_base=get_basal_slice(result, "ed") + 1, exclude_slices=[5])
    assert {item.text for item in recorded} & set(corrected.measurements.quality.reasons) == {"ES", "unclear"}


def test_label_mismatch_of_a_fit_survives_an_unrelated_correction():
    phantom = get_small_phantom()
    labels = phantom.labels.copy()
    index = get_basal_slice(get_small_result(), "ed") + 3
    rows, columns = np.nonzero(labels[0, index] == 1)
    labels[
        0, index - 1 : index + 2, rows.min() + 6 : rows.max() - 6, columns.min() + 6 : columns.max() - 6
    ] = 0
    result = lvmesh.fit(replace(phantom.cine, voxels=labels))
    corrected = result.correct(es_base=get_basal_slice(result, "es") + 1)
    for item in (result, corrected):
        (finding,) = (
            entry for entry in item.measurements.quality.doubts if entry.code == "labels_not_followed"
        )
        assert finding.frame == 0


def test_recorded_answers_are_dropped_once_the_basal_slice_changes():
    result = get_small_result()
    base, frame = get_basal_slice(result, "ed"), result.measurements.ed_frame
    answers = BaseAnswer(base, None), BaseAnswer(base - 1, None)
    recorded = QualityFinding(
        "basal_slice_uncertain", "left_ventricle", "base", "?", "Look.", base - 1, frame, answers=answers
    )
    result = Result.from_automatic(
        result.scan, replace(result.automatic, bases={}, recorded_findings=(recorded,))
    )
    assert result.measurements.quality.doubts[-1] == recorded
    corrected = result.correct(exclude_slices=range(base + 1))
    assert corrected.measurements.quality.doubts[-1] == replace(
        recorded, answers=(), text=f"The base was uncertain at slice {recorded.slice}."
    )


def test_stored_error_model_gives_both_intervals_after_loading_and_correcting(tmp_path):
    result, model = get_small_result(), ErrorModel({"constant": 3.0}, 2.0, 4.0)
    evidence = result.automatic.evidence
    chambers = {name: replace(item, error_model=model) for name, item in evidence.chambers.items()}
    result = Result.from_automatic(
        result.scan, replace(result.automatic, evidence=replace(evidence, chambers=chambers))
    )
    result.save(tmp_path, outputs=[])
    corrected = load(tmp_path).correct(es_base=get_basal_slice(result, "es") + 1)
    row = corrected.to_row()
    for prefix in ("", "rv_"):
        bounds = [
            row[f"{prefix}ef_interval_{end}_percent"] - row[f"{prefix}ef_percent"] for end in ("low", "high")
        ]
        assert bounds == pytest.approx([-6, 6], abs=0.001)
    assert re.search(r"EF \d+ % \(\d+ to \d+ %\)", corrected.measurements.summary())
