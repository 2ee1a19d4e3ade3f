"""Results of studies that have long-axis views and no short-axis stack."""

import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from pydicom import dcmread
from support.dicom_files import build_classic_series, write_datasets
from support.studies import read_measurements
from support.synthetic_results import make_viewed_study

import lvmesh
from lvmesh.cohort.task import run_task
from lvmesh.geometry.cine import Cine
from lvmesh.readers import read_study
from lvmesh.results import Result, load, read_heart, read_summary, update
from lvmesh.results.corrections import MovedHinge
from lvmesh.training.results import select_result_directories


def write_planes(view, path, plane_count=1):
    """Write `view` as a NIfTI cine of `plane_count` planes 8 mm apart, each 15 pixels further along x."""
    voxels = np.stack([np.roll(view.voxels.T, 15 * index, axis=0) for index in range(plane_count)], axis=2)
    nib.save(nib.Nifti1Image(voxels, view.to_patient @ np.diag([*view.pixel_mm, 8, 1])), path)
    return path


@pytest.fixture(scope="module")
def view_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("views")
    views = make_viewed_study().long_axis
    return [write_planes(view, directory / f"view{index}.nii.gz") for index, view in enumerate(views)]


@pytest.fixture(scope="module")
def result(view_paths):
    return lvmesh.segment(view_paths)


def move_hinge_apically(result):
    wall_mm = result.state.long_axis.views[0].wall_mm[0, 0]
    target_mm = wall_mm[0] + 0.1 * (wall_mm[len(wall_mm) // 2] - wall_mm[0])
    return result.correct(MovedHinge(0, 0, 0, tuple(target_mm.tolist())))


def test_top_level_volumes_are_null_and_the_views_are_measured(result):
    document = result.to_dict()
    assert [document[key] for key in ("edv_ml", "esv_ml", "ef_percent", "mass_g", "mesh")] == [None] * 5
    assert document["long_axis"]["ef_percent"] == pytest.approx(60, abs=12)
    assert result.measurements.summary().startswith("No short-axis volumes, quality")
    assert document["strain"]["longitudinal_percent"] < -5


def test_corrections_are_stored_kept_by_a_rerun_and_undone(result, tmp_path):
    result.save(tmp_path, outputs=["labels", "meshes", "report", "thumbnail"])
    assert read_summary(tmp_path).is_complete() and (tmp_path / "report.html").is_file()
    assert load(tmp_path).measurements == result.measurements
    corrected = update(tmp_path, lambda loaded: move_hinge_apically(loaded).correct(accept=True))
    assert corrected.measurements.long_axis.edv_ml != result.measurements.long_axis.edv_ml
    assert result.save(tmp_path).measurements == load(tmp_path).measurements == corrected.measurements
    lapsed = update(tmp_path, move_hinge_apically)
    assert lapsed.measurements.sign_off is None
    for _ in lapsed.steps:
        update(tmp_path, Result.undo)
    assert load(tmp_path).measurements == result.measurements


def test_rerun_with_another_model_keeps_reviewed_contours_and_applies_the_body_size(result, tmp_path):
    accepted = result.correct(accept=True).save(tmp_path, outputs=[])
    origin = replace(result.origin, options=lvmesh.Options(height_cm=180, weight_kg=80))
    long_axis = move_hinge_apically(result).state.long_axis
    rerun = Result.from_automatic(result.scan, replace(result.automatic, origin=origin, long_axis=long_axis))
    merged = rerun.save(tmp_path, outputs=[]).measurements
    assert merged.long_axis == accepted.measurements.long_axis and merged.sign_off.decision == "accepted"
    assert merged.indexed.body_surface_m2 == 2


def test_operations_that_need_a_stack_raise_input_errors(result, view_paths, tmp_path):
    result.save(tmp_path, outputs=[])
    for operation in (
        lambda: result.labels,
        lambda: result.vertices,
        lambda: result.correct(es_base=2),
        lambda: result.correct(ed_frame=1),
        lambda: result.correct(exclude_slices=[0]),
        lambda: read_heart(tmp_path),
        lambda: lvmesh.segment(view_paths, options=lvmesh.Options(ed_frame=1)),
    ):
        with pytest.raises(lvmesh.InputError, match=r"short-axis stack|only long-axis views"):
            operation()
    assert select_result_directories(tmp_path) == {tmp_path: False}


def test_batch_gives_a_row_and_does_not_repeat_the_study(view_paths, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("lvmesh.cohort.run.run_locally", lambda tasks, *_: (run_task(task) for task in tasks))
    arguments = [shutil.copytree(view_paths[0].parent, tmp_path / "study")], tmp_path / "cohort"
    lvmesh.batch(*arguments, outputs=["labels", "stl"])
    assert "gets no stl" in caplog.text
    path = tmp_path / "cohort" / "study" / "measurements.json"
    modification_time = path.stat().st_mtime_ns
    lvmesh.batch(*arguments, outputs=["labels", "stl"])
    assert path.stat().st_mtime_ns == modification_time
    (row,) = lvmesh.cohort_rows(tmp_path / "cohort")
    assert row["edv_ml"] is None and read_measurements(path.parent)["long_axis"]["edv_ml"] in row.values()


def test_single_slice_without_a_heart_is_rejected(tmp_path):
    view = make_viewed_study().long_axis[0]
    noise = np.random.default_rng(0).integers(0, 500, view.voxels.shape, np.int16)
    with pytest.raises(lvmesh.InputError, match="single slice"):
        lvmesh.segment(write_planes(replace(view, voxels=noise), tmp_path / "noise.nii.gz"))


def test_stack_of_long_axis_planes_is_measured_as_views(tmp_path):
    path = write_planes(make_viewed_study().long_axis[0], tmp_path / "planes.nii.gz", plane_count=4)
    result = lvmesh.segment(path).correct(accept=True).save(tmp_path / "out", outputs=[])
    assert not result.has_stack and len(result.state.long_axis.views) == 1
    assert read_summary(tmp_path / "out").matches_scan(read_study(path))


def test_stack_of_long_axis_planes_is_measured_with_the_other_views(view_paths, tmp_path):
    path = write_planes(make_viewed_study().long_axis[2], tmp_path / "planes.nii.gz", plane_count=4)
    for result in (
        lvmesh.segment([path, view_paths[0]]),
        lvmesh.segment(path, options=lvmesh.Options(long_axis=(str(view_paths[0]),))),
    ):
        assert result.measurements.left_atrium.method == "biplane"


def test_localiser_beside_the_views_does_not_stop_them(view_paths, tmp_path):
    noise = np.random.default_rng(0).integers(0, 500, (128, 128, 5), np.int16)
    nib.save(nib.Nifti1Image(noise, np.diag([2, 2, 10, 1])), path := tmp_path / "localiser.nii")
    measurements = lvmesh.segment([path, view_paths[2]]).measurements
    assert measurements.edv_ml is None and measurements.long_axis.ef_percent > 40
    with pytest.raises(lvmesh.NoVentricleError):
        lvmesh.segment(path)


def test_labels_and_listed_frames_match_the_input_file(result, view_paths, tmp_path):
    document = result.save(tmp_path, outputs=["labels", "report"]).to_dict()
    assert len(document["views"]) == len(view_paths)
    for view in document["views"]:
        image = nib.load(view_paths[view["input_index"]])
        labels = nib.load(tmp_path / "long-axis" / f"{view['name']}_labels.nii.gz")
        assert labels.shape == image.shape
        np.testing.assert_allclose(labels.affine, image.affine, atol=1e-4)
        cavity_sizes = (labels.get_fdata() == 1).sum(axis=(0, 1, 2))
        assert cavity_sizes[view["es_frame"]] < 0.8 * cavity_sizes[view["ed_frame"]]
    assert "biplane" in (tmp_path / "report.html").read_text("utf-8")


def test_dicom_views_get_a_structured_report_that_follows_corrections(view_paths, tmp_path):
    pytest.importorskip("highdicom", reason='needs the "dicom" extra')
    view = make_viewed_study().long_axis[2]
    affine = view.to_patient @ np.diag([*view.pixel_mm, 8, 1])
    cine = Cine.from_array(np.stack([view.voxels.T] * 2, axis=2), affine=affine, times_ms=view.times_ms)
    datasets = build_classic_series(cine)[0]
    write_datasets(datasets, tmp_path / "study")
    lvmesh.segment(tmp_path / "study").save(tmp_path / "out", outputs=["dicom"])
    corrected = update(tmp_path / "out", move_hinge_apically)
    report = dcmread(tmp_path / "out" / "dicom-results" / "report.dcm")
    values = [float(element.value) for element in report.iterall() if element.keyword == "NumericValue"]
    assert corrected.to_dict()["long_axis"]["edv_ml"] in values
    (series,) = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    assert len(series.ReferencedSOPSequence) == len(datasets) and report.PatientID == datasets[0].PatientID
    with pytest.raises(lvmesh.InputError, match="need a DICOM study"):
        lvmesh.segment(view_paths[0]).save(tmp_path / "other", outputs=["dicom"])
