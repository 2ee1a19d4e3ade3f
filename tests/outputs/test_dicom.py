import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmread
from support.dicom_files import (
    PATIENT_NAME,
    assign_series,
    build_classic_series,
    flatten_slices,
    write_datasets,
)
from support.dicom_forms import DICOM_FORMS
from support.patterns import generate_random_cine

from lvmesh.errors import InputError
from lvmesh.measurements import catalogue
from lvmesh.measurements.definitions import DicomCode, Measure
from lvmesh.outputs.dicom import check_exportable, recover_source, write_dicom
from lvmesh.readers import Study, read_study

hd = pytest.importorskip("highdicom", reason='needs the "dicom" extra')

CINE = generate_random_cine((15, 13, 4, 3))
hd = pytest.importorskip("highdicom", reason='needs the "dicom" extra')

CINE = replace(CINE, stack=replace(CINE.stack, slice_mm=np.array([0.0, 8, 24, 32])))
MEASURES = {
    "edv_ml": 150.25,
    "esv_ml": 60.0,
    "stroke_volume_ml": 90.25,
    "ef_percent": 60.07,
    "ef_interval_percent": [52.4, 64.5],
    "mass_g": 120.0,
    "heart_rate_bpm": 70.0,
    "cardiac_output_l_min": 6.32,
    "ed_frame": 0,
    "es_frame": 2,
    "quality": {"reasons": ["Slice 2 lies 14 mm out of line – or more."]},
    "sign_off": {"decision": "rejected", "note": "A note may name the patient."},
    "right_ventricle": {"edv_ml": 160.0, "esv_ml": 72.0, "stroke_volume_ml": 88.0, "ef_percent": 55.0},
    "strain": {
        "circumferential_percent": -18.5,
        "radial_percent": 35.0,
        "longitudinal_percent": -17.0,
        "twist_deg": 8.5,
        "right_circumferential_percent": -12.0,
    },
}
needs_validator = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from dicom3tools")


def export_dicom(path, directory, measures=MEASURES):
    study = read_study(path)
    write_dicom(study, (study.cine.voxels % 4).astype(np.uint8), measures, directory)
    return directory


def list_validator_errors(directory):
    paths = (directory / "seg_000.dcm", directory / "report.dcm")
    text = "".join(subprocess.run(["dciodvfy", path], capture_output=True).stderr.decode() for path in paths)
    assert "Segmentation" in text
    return [line for line in text.splitlines() if line.startswith("Error")]


def read_report_values(directory):
    report = hd.sr.srread(directory / "report.dcm").content
    groups = report.get_volumetric_roi_measurement_groups() + report.get_image_measurement_groups()
    return {
        item.name.value: (item.value, item.unit.value)
        for group in groups
        for item in group.get_measurements()
    }


@pytest.fixture(scope="module", params=["classic", "zip", "enhanced stack", "enhanced per slice"])
def exported(request, tmp_path_factory):
    source, directory = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("result")
    export_dicom(DICOM_FORMS[request.param](CINE, source), directory)
    files = [dcmread(path) for path in source.rglob("IM*")]
    return {file.SOPInstanceUID: file for file in files}, directory


def test_segment_frames_align_with_referenced_images(exported):
    sources, directory = exported
    for frame in range(3):
        segmentation = hd.seg.segread(directory / f"seg_{frame:03}.dcm")
        assert segmentation.PatientName == PATIENT_NAME
        assert segmentation.NumberOfFrames == 12
        listed = {
            (series.SeriesInstanceUID, item.ReferencedSOPInstanceUID)
            for series in segmentation.ReferencedSeriesSequence
            for item in series.ReferencedInstanceSequence
        }
        for mask, item in zip(
            segmentation.pixel_array, segmentation.PerFrameFunctionalGroupsSequence, strict=True
        ):
            reference = item.DerivationImageSequence[0].SourceImageSequence[0]
            position_source = source = sources[reference.ReferencedSOPInstanceUID]
            values = source.pixel_array
            if number := reference.get("ReferencedFrameNumber"):
                values = values[number - 1]
                position_source = source.PerFrameFunctionalGroupsSequence[number - 1].PlanePositionSequence[0]
            segment = item.SegmentIdentificationSequence[0].ReferencedSegmentNumber
            np.testing.assert_array_equal(mask, values % 4 == segment)
            assert any((values == image).all() for image in CINE.voxels[frame])
            position = item.PlanePositionSequence[0].ImagePositionPatient
            np.testing.assert_allclose(position, position_source.ImagePositionPatient, atol=1e-3)
            assert (source.SeriesInstanceUID, source.SOPInstanceUID) in listed


def test_report_values_round_trip_and_reference_segments(exported):
    _, directory = exported
    assert read_report_values(directory) == {
        "8821-1": (150.25, "ml"),
        "8823-7": (60, "ml"),
        "18087-7": (120, "g"),
        "90096001": (90.25, "ml"),
        "8811-2": (60.07, "%"),
        "8867-4": (70, "{H.B.}/min"),
        "82799009": (6.32, "l/min"),
        "8822-9": (160, "ml"),
        "8824-5": (72, "ml"),
        "429483009": (88, "ml"),
        "8818-7": (55, "%"),
        "130677": (-18.5, "%"),
        "130675": (35, "%"),
        "130670": (-17, "%"),
        "twist_deg": (8.5, "deg"),
        "rv_circumferential_strain_percent": (-12, "%"),
    }
    groups = hd.sr.srread(directory / "report.dcm").content.get_volumetric_roi_measurement_groups()
    expected = [dcmread(directory / f"seg_{frame:03}.dcm").SOPInstanceUID for frame in (0, 2, 0, 0, 2)]
    assert [group.referenced_segment.referenced_sop_instance_uid for group in groups] == expected
    assert [group.referenced_segment.referenced_segment_numbers[0] for group in groups] == [1, 1, 2, 3, 3]


def test_report_contains_reasons_and_decision_but_no_note(exported):
    texts = [
        item.value for item in dcmread(exported[1] / "report.dcm").iterall() if item.keyword == "TextValue"
    ]
    assert "Review: Slice 2 lies 14 mm out of line – or more." in texts
    assert "90 % interval of EF: 52 to 65 %." in texts
    assert "A reviewer has rejected this result." in texts
    assert not any("note" in text for text in texts)


@needs_validator
def test_the_files_are_valid(exported):
    assert list_validator_errors(exported[1]) == []


@needs_validator
@pytest.mark.filterwarnings("error::UserWarning")
def test_invalid_source_values_are_dropped_except_uids(tmp_path):
    errors = list_validator_errors(
        export_dicom(DICOM_FORMS["anonymised"](CINE, tmp_path / "study"), tmp_path / "out")
    )
    assert errors
    assert all("Leading zeroes" in error or "contains invalid data values" in error for error in errors)


@needs_validator
def test_a_real_study_with_a_series_to_each_slice_gives_valid_files(dicom_studies, tmp_path):
    assert list_validator_errors(export_dicom(dicom_studies / "siemens-mixed-views", tmp_path)) == []


def test_unknown_measures_and_empty_frames_are_allowed(tmp_path, caplog):
    study = read_study(DICOM_FORMS["classic"](CINE, tmp_path / "study"))
    write_dicom(
        study, np.zeros_like(CINE.voxels, np.uint8), dict.fromkeys(MEASURES) | {"mass_g": 99}, tmp_path
    )
    assert not caplog.records
    assert read_report_values(tmp_path) == {"18087-7": (99, "g")}
    assert not dcmread(tmp_path / "seg_001.dcm").pixel_array.any()


def test_new_catalogue_measure_reaches_the_report_with_its_ucum_unit(tmp_path, monkeypatch):
    code = DicomCode("42798000", "SCT", "Area")
    monkeypatch.setitem(
        catalogue.MEASURES, "area_cm2", Measure("area_cm2", "area_cm2", "Area", "Area", "cm²", dicom=code)
    )
    measures = MEASURES | {"area_cm2": 21.5, "volume_method": "valve-plane"}
    directory = export_dicom(DICOM_FORMS["classic"](CINE, tmp_path / "study"), tmp_path / "out", measures)
    assert read_report_values(directory)["42798000"] == (21.5, "cm2")
    assert b"Volume method: valve-plane." in (directory / "report.dcm").read_bytes()


def test_other_input_is_refused():
    with pytest.raises(InputError, match="need a DICOM study"):
        check_exportable(Study.from_cine(CINE))


def write_two_studies(cine, directory):
    slices = build_classic_series(cine)
    return write_datasets(
        flatten_slices(slices[:3]) + assign_series(slices[3], 6, StudyInstanceUID="1.2.3.4"), directory
    )


@needs_validator
def test_each_source_image_is_listed_under_its_own_study(tmp_path):
    directory = export_dicom(write_two_studies(CINE, tmp_path / "study"), tmp_path)
    segmentation = dcmread(directory / "seg_000.dcm")
    (other,) = segmentation.StudiesContainingOtherReferencedInstancesSequence
    counts = [
        len(item.ReferencedSeriesSequence[0].ReferencedInstanceSequence) for item in (segmentation, other)
    ]
    assert (other.StudyInstanceUID, counts, len(segmentation.ReferencedSeriesSequence)) == (
        "1.2.3.4",
        [3, 1],
        1,
    )
    assert list_validator_errors(directory) == []


@pytest.mark.parametrize(
    "form", [write_two_studies, DICOM_FORMS["enhanced stack"], DICOM_FORMS["anonymised"]]
)
def test_source_is_recovered_from_previous_segmentations(form, tmp_path):
    study = read_study(form(CINE, tmp_path / "study"), spacing_mm=(2, 2, 10))
    labels = np.zeros_like(CINE.voxels, np.uint8)
    labels[:, 1] = 1
    write_dicom(study, labels, MEASURES | {"right_ventricle": None}, tmp_path / "before")
    source = recover_source(tmp_path / "before", study.cine)
    assert source.images == study.dicom.images
    assert source.stack.pixel_mm == pytest.approx(CINE.stack.pixel_mm)
    np.testing.assert_allclose(source.stack.slice_mm, CINE.stack.slice_mm, atol=1e-4)

    labels[:, 3] = 2
    write_dicom(replace(study, dicom=source), labels, MEASURES | {"corrected": True}, tmp_path / "after")
    before, after = (dcmread(tmp_path / name / "seg_001.dcm") for name in ("before", "after"))
    assert (after.PatientName, after.FrameOfReferenceUID) == (PATIENT_NAME, before.FrameOfReferenceUID)
    assert [item.SegmentAlgorithmType for item in before.SegmentSequence] == ["AUTOMATIC"] * 2
    assert (after.NumberOfFrames, after.SegmentSequence[0].SegmentAlgorithmType) == (2, "SEMIAUTOMATIC")

    (tmp_path / "before/seg_002.dcm").write_bytes(b"damaged")
    assert recover_source(tmp_path / "before", study.cine) is None
