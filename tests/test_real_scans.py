"""Regression tests on real scans. The bundled model was trained on them, so they do not measure accuracy."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from scipy import ndimage
from support.dicom_forms import DICOM_FORMS, write_classic
from support.volume_forms import VOLUME_FORMS

import lvmesh
from lvmesh.evaluation.metrics import compute_dice
from lvmesh.geometry.stack import Stack
from lvmesh.readers import read_study
from lvmesh.training.dataset import Selection, read_dataset


@pytest.fixture(scope="module")
def acdc(shared_data):
    return read_dataset(shared_data / "acdc", Selection(only=["patient001"]))[0]


@pytest.fixture(scope="module")
def heart_failure(dicom_studies):
    return lvmesh.segment(dicom_studies / "SC-HF-I-04")


@pytest.mark.parametrize(("features", "min_dice"), [("network", 0.95), ("profile", 0.88)])
def test_acdc_volume_matches_expert_labels_and_edv(shared_data, acdc, features, min_dice):
    result = lvmesh.segment(shared_data / "acdc/patient001/patient001_frame01.nii.gz", features=features)
    assert compute_dice(result.labels == 1, acdc.labels == 1) > min_dice
    assert result.measurements.edv_ml == pytest.approx(295.5, rel=0.12)
    assert (result.measurements.segments is None) == (features == "profile")


@pytest.mark.parametrize(
    ("form", "tolerance"),
    [
        (lambda v: v.mT, 1e-5),
        (lambda v: v[::-1, ::-1], 1e-5),
        (lambda v: np.pad(v, [(0, 0), (150, 0), (3, 90)]), 0.01),
        (lambda v: v * 1e-4 - 7, 0.01),
    ],
    ids=["transposed", "flipped", "padded", "scaled"],
)
def test_volumes_are_invariant_to_storage_order_padding_and_scale(acdc, form, tolerance):
    cines = [
        lvmesh.Cine.from_array(v.T, spacing_mm=(1.5625, 1.5625, 10))
        for v in (acdc.cine.voxels[0], form(acdc.cine.voxels[0]))
    ]
    expected, actual = (lvmesh.segment(cine).measurements for cine in cines)
    assert (actual.cavity_ml, actual.mass_g) == pytest.approx(
        (expected.cavity_ml, expected.mass_g), rel=tolerance
    )


def test_filling_waves_of_a_real_cine_are_separate(dicom_studies):
    measured = lvmesh.segment(
        dicom_studies / "SC-HF-I-01", options=lvmesh.Options(no_strain=True)
    ).measurements
    filling = measured.filling
    assert filling.waves == "separate" and 100 < filling.time_to_peak_ms < 250
    assert max(filling.early_peak_rate_ml_s, filling.atrial_peak_rate_ml_s) == measured.peak_filling_rate_ml_s


def test_a_basal_right_ventricle_holds_its_inflow_and_its_outflow(dicom_studies):
    """At ES, slice 8 shows them as two pools. The inflow alone spans less than 60° of the left ventricle."""
    options = lvmesh.Options(no_strain=True)
    result = lvmesh.segment(dicom_studies / "SC-HF-I-01", options=options)
    labels = result.labels[result.measurements.right_ventricle.es_frame, 8]
    offsets = (np.argwhere(labels == 3) - np.argwhere(labels == 1).mean(axis=0)) @ [1, 1j]
    assert np.ptp(np.angle(offsets / offsets.mean(), deg=True)) > 100


def test_stack_missing_base_is_marked_for_review(acdc):
    cine = lvmesh.Cine.from_array(acdc.cine.voxels[0, 4:].T, spacing_mm=(1.5625, 1.5625, 10))
    assert "short of the base" in " ".join(lvmesh.segment(cine).measurements.quality.reasons)


def test_handedness_is_inferred_and_mirrored_header_is_flagged(dicom_studies):
    cine = read_study(dicom_studies / "SC-HF-I-04").cine
    original = replace(cine, voxels=cine.voxels[[17]], times_ms=None)
    mirrored = original.voxels[..., ::-1]
    placeholder = lvmesh.Cine.from_array(
        mirrored.T, spacing_mm=(*cine.stack.pixel_mm, cine.stack.slice_mm[1])
    )
    expected, actual, mislabelled = (
        lvmesh.segment(item).measurements
        for item in (original, placeholder, replace(original, voxels=mirrored))
    )
    thickness = [[segment.thickness_ed_mm for segment in item.segments] for item in (expected, actual)]
    assert thickness[1] == pytest.approx(thickness[0], abs=0.2)
    assert ["mirror image" in " ".join(item.quality.reasons) for item in (expected, actual, mislabelled)] == [
        0,
        0,
        1,
    ]


def test_ef_is_invariant_to_storage_order(heart_failure):
    cine = heart_failure.cine
    spacing_mm = (*cine.stack.pixel_mm, cine.stack.slice_mm[1])
    transposed = lvmesh.Cine.from_array(cine.voxels.mT[:, ::-1].T, spacing_mm=spacing_mm, whole_cycle=True)
    actual = lvmesh.segment(transposed, options=lvmesh.Options(no_strain=True)).measurements
    assert actual.ef_percent == pytest.approx(heart_failure.measurements.ef_percent, abs=0.1)


def test_half_scale_heart_is_segmented(acdc):
    result = lvmesh.segment(lvmesh.Cine.from_array(acdc.cine.voxels[0].T, spacing_mm=(0.75, 0.75, 5)))
    assert compute_dice(result.labels == 1, acdc.labels == 1) > 0.94


def test_held_out_sunnybrook_scans_are_segmented(shared_data):
    model = Path(__file__).parents[1] / "models" / "held-out.lvmesh"
    selection = Selection(only=["SC-HF-I-0[14]"])
    evaluation = lvmesh.evaluate(shared_data / "sunnybrook", model, selection=selection)
    assert len(evaluation.cases) == 4 and not evaluation.seen_in_training
    assert min(case.cavity_dice for case in evaluation.cases) > 0.89


def test_fit_reproduces_the_experts_labels(shared_data):
    evaluation = lvmesh.evaluate(
        shared_data / "acdc", method="labels", selection=Selection(only=["patient0?7"])
    )
    for row in evaluation.summary():
        assert row["cavity_dice"] > 0.985 and row["myocardium_dice"] > 0.975


def test_dicom_cine_has_expert_es_frame_and_constant_wall_volume(heart_failure):
    actual = heart_failure.measurements
    wall = np.array([frame.myocardium_ml for frame in actual.frames])
    assert abs(actual.es_frame - 6) <= 1 and 17 < actual.ef_percent < 27
    assert wall.std() / wall.mean() < 0.07
    assert actual.heart_rate_bpm == pytest.approx(65, abs=0.1)


def test_stack_is_selected_from_mixed_study_and_atrium_is_excluded(dicom_studies):
    result = lvmesh.segment(dicom_studies / "siemens-mixed-views")
    assert 52 < result.measurements.ef_percent < 72
    assert not result.labels[result.measurements.es_frame, 5].any()
    assert (result.labels[:, 1:4] == 1).any(axis=(2, 3)).all()


@pytest.mark.parametrize(
    "form",
    [*list(DICOM_FORMS.values())[::7], *list(VOLUME_FORMS.values())[::5]],
    ids=[*list(DICOM_FORMS)[::7], *list(VOLUME_FORMS)[::5]],
)
def test_equivalent_forms_give_the_same_volumes(heart_failure, form, tmp_path):
    expected, actual = (
        heart_failure.measurements,
        lvmesh.segment(form(heart_failure.cine, tmp_path)).measurements,
    )
    assert (actual.edv_ml, actual.esv_ml) == pytest.approx((expected.edv_ml, expected.esv_ml), rel=0.01)


def test_missing_slice_is_interpolated_and_marked_for_review(heart_failure, tmp_path):
    cine, expected = heart_failure.cine, heart_failure.measurements
    stack = Stack(
        (9, 256, 256), cine.stack.pixel_mm, np.delete(cine.stack.slice_mm, 5), cine.stack.to_patient, True
    )
    gapped = replace(cine, voxels=np.delete(cine.voxels, 5, axis=1), stack=stack)
    actual = lvmesh.segment(write_classic(gapped, tmp_path)).measurements
    assert (actual.edv_ml, actual.esv_ml) == pytest.approx((expected.edv_ml, expected.esv_ml), rel=0.04)
    assert actual.quality.status == "review"


@pytest.mark.parametrize("features", ["network", "profile"])
@pytest.mark.parametrize("series", ["Se6", "Se7", "Se8", "Se9", "Se10"])
def test_long_axis_frames_as_stack_raise_no_ventricle_error(dicom_studies, series, features):
    images = sorted(
        map(pydicom.dcmread, (dicom_studies / "siemens-mixed-views" / series).iterdir()),
        key=lambda image: image.TriggerTime,
    )
    stack = np.stack([image.pixel_array for image in images[:16:2]])
    with pytest.raises(lvmesh.NoVentricleError):
        lvmesh.segment(lvmesh.Cine.from_array(stack.T, spacing_mm=(1.4, 1.4, 8)), features=features)


def test_long_axis_reslice_raises_no_ventricle_error(shared_data):
    cine = read_study(shared_data / "acdc/patient085/patient085_frame01.nii.gz").cine
    resliced = ndimage.zoom(cine.voxels[0, :, 100:190:8].transpose(1, 0, 2), (1, 5 / 1.215, 1), order=1)
    with pytest.raises(lvmesh.NoVentricleError):
        lvmesh.segment(lvmesh.Cine.from_array(resliced.T, spacing_mm=(1.215, 1.215, 9.7)))
