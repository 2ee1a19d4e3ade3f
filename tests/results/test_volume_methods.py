"""The headline volumes have one definition, whatever the views and the options for speed."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from support.releases import extract_fixture
from support.results import get_small_phantom
from support.studies import replace_voxels
from support.synthetic_results import make_viewed_result, make_viewed_study

import lvmesh
from lvmesh import Options
from lvmesh.corrections.ends import find_end_slices
from lvmesh.results.corrections import EditedLabels


def list_volumes(measures):
    return measures.edv_ml, measures.esv_ml, measures.ef_percent


@pytest.mark.parametrize("option", ["no_long_axis", "no_strain"])
def test_speed_options_change_no_volume(option):
    default = make_viewed_result()
    result = lvmesh.segment(make_viewed_study(), options=Options(**{option: True}))
    measured = result.measurements
    assert measured.frames == default.measurements.frames and np.array_equal(result.labels, default.labels)
    assert measured.volume_method == default.measurements.volume_method == "short-axis"
    assert measured.valve_plane == (default.measurements.valve_plane if option == "no_strain" else None)
    assert any("views are not used" in note for note in measured.notes) == (option == "no_long_axis")


def test_valve_plane_option_makes_the_bounded_volumes_the_headline(tmp_path):
    default = make_viewed_result().measurements
    bounded = lvmesh.load(
        make_viewed_result("valve-plane").save(tmp_path, outputs=[]).scan.directory
    ).measurements
    assert bounded.volume_method == "valve-plane" and bounded.short_axis_ef_percent == default.ef_percent
    assert list_volumes(bounded) == list_volumes(bounded.valve_plane) == list_volumes(default.valve_plane)
    assert bounded.edv_ml != default.edv_ml


def test_valve_plane_option_without_views_is_marked_for_review():
    measured = lvmesh.segment(get_small_phantom().cine, options=Options(volumes="valve-plane")).measurements
    assert (measured.volume_method, measured.valve_plane) == ("short-axis", None)
    assert any("valve" in finding.code for finding in measured.quality.doubts)


def test_views_beside_a_stack_of_two_frames_are_used():
    study = make_viewed_study()
    result = lvmesh.segment(replace(study, cine=replace_voxels(study.cine, study.cine.voxels[[0, 3]])))
    assert result.measurements.valve_plane and result.measurements.left_atrium


def test_fit_uses_the_views_of_its_image():
    # Labels that the valve has already cut would be cut twice.
    segmented = make_viewed_result()
    fitted = lvmesh.fit(
        replace_voxels(segmented.cine, segmented.labels), image=make_viewed_study()
    ).measurements
    assert fitted.volume_method == "short-axis"
    assert fitted.valve_plane.edv_ml == pytest.approx(segmented.measurements.valve_plane.edv_ml, rel=0.03)


def test_rerun_over_reviewed_contours_refuses_another_method(tmp_path):
    make_viewed_result().correct(ed_base=3).save(tmp_path, outputs=[])
    with pytest.raises(lvmesh.OutputError, match="volumes=short-axis, not valve-plane"):
        make_viewed_result("valve-plane").save(tmp_path, outputs=[])


@pytest.mark.parametrize("name", ["long-axis", "hinge"])
def test_released_result_keeps_its_valve_plane_volumes(tmp_path, name):
    stored = lvmesh.load(extract_fixture(f"release-0.3/{name}", tmp_path))
    replayed = stored.from_automatic(stored.scan, stored.automatic, stored.steps)
    # Only a replay, as in an undo, moves the hinges with the current code.
    for result, tolerance in ((stored, 0), (stored.correct(weight_kg=70), 1e-3), (replayed, 0.02)):
        assert result.measurements.volume_method == "valve-plane"
        assert list_volumes(result.measurements) == pytest.approx(
            list_volumes(stored.measurements), abs=tolerance
        )
        assert result.measurements.valve_plane.edv_ml == result.measurements.edv_ml


def test_valve_plane_volumes_survive_the_erasure_of_other_frames():
    before = make_viewed_result()
    erased = sorted(set(before.frame_numbers).difference(*before.state.phases.values()))[:2]
    places = tuple((frame, index) for frame in erased for index in range(before.labels.shape[1]))
    after = before.correct(EditedLabels(places, np.zeros((len(places), *before.labels.shape[2:]), np.uint8)))
    assert len(after.frame_numbers) == len(before.frame_numbers) - 2
    assert after.measurements.valve_plane == before.measurements.valve_plane


def test_single_remaining_frame_has_no_valve_plane_volumes():
    before = make_viewed_result("valve-plane")
    places = tuple(product(before.frame_numbers[1:], range(before.labels.shape[1])))
    after = before.correct(EditedLabels(places, np.zeros((len(places), *before.labels.shape[2:]), np.uint8)))
    assert after.measurements.cavity_ml and after.measurements.valve_plane is None


def test_views_given_to_a_fit_without_an_image_get_a_note():
    phantom = get_small_phantom()
    result = lvmesh.fit(
        replace_voxels(phantom.cine, phantom.labels[:1]), options=Options(long_axis=("view.nii",))
    )
    assert any("views are not used" in note for note in result.measurements.notes)


def test_pinned_frame_pairs_the_views_alike_as_an_option_and_as_a_correction():
    frame = make_viewed_result().measurements.es_frame - 1
    corrected = make_viewed_result().correct(es_frame=frame).measurements
    pinned = lvmesh.segment(make_viewed_study(), options=Options(es_frame=frame)).measurements
    assert pinned.valve_plane.esv_ml == pytest.approx(corrected.valve_plane.esv_ml, rel=0.01)
    assert pinned.strain.longitudinal_percent == pytest.approx(corrected.strain.longitudinal_percent, abs=0.1)


def test_base_that_overrules_the_valve_leaves_a_note():
    result = make_viewed_result()
    base, apex = find_end_slices(result.heart, "left", result.measurements.es_frame)
    measured = result.correct(es_base=base + 2 * int(np.sign(apex - base))).measurements
    assert measured.valve_plane is None and any("no valve-plane volumes" in note for note in measured.notes)
