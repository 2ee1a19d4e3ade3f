from dataclasses import replace

import numpy as np
import pytest
from support.studies import edit_labels, read_measurements, replace_voxels

import lvmesh
from lvmesh.evaluation.metrics import compute_dice
from lvmesh.phantom import generate_phantom


def fit_phantom(heart, labels=None, **options):
    return lvmesh.fit(replace_voxels(heart.cine, heart.labels if labels is None else labels), **options)


@pytest.mark.parametrize(("ef", "frames"), [(15, 12), (45, 50), (75, 20)])
def test_exact_labels_give_analytic_ef(ef, frames):
    heart = generate_phantom(
        ef_percent=ef, frames=frames, ed_frame=7, descent_mm=0, spacing_mm=(1.8, 1.8, 8.0)
    )
    measured = fit_phantom(heart).measurements
    assert measured.ef_percent == pytest.approx(ef, abs=0.5)
    assert (measured.edv_ml, measured.mass_g) == pytest.approx((150, 1.05 * heart.myocardium_ml), rel=0.02)


def test_mesh_reproduces_labels_and_recovers_slice_shifts():
    heart = generate_phantom(frames=1, shift_mm=3, seed=4)
    result = fit_phantom(heart)
    assert min(compute_dice(result.labels == value, heart.labels == value) for value in (1, 2)) > 0.98
    has_cavity = result.ventricle.has_cavity[0]
    error = (result.ventricle.placement.shifts_mm - heart.placement.shifts_mm)[has_cavity]
    assert np.abs(np.diff(error, 2, axis=0)).max() < 0.6


def test_volume_curve_is_smoother_than_voxel_counts():
    measured = fit_phantom(
        generate_phantom(frames=40, descent_mm=12, spacing_mm=(1.8, 1.8, 10.0))
    ).measurements
    mesh, labels = ([frame.cavity_ml for frame in item] for item in (measured.frames, measured.label_frames))
    assert np.abs(np.diff(mesh, 2)).max() < np.abs(np.diff(labels, 2)).max() / 3
    assert (measured.edv_ml, measured.esv_ml) == pytest.approx((max(labels), min(labels)), rel=0.01)


@pytest.mark.parametrize(
    "storage", [{"septum_deg": 75}, {"base_first": False}, {"from_apex": False, "septum_deg": 300}]
)
def test_patient_vertices_are_invariant_to_storage_order(storage):
    usual, other = (
        fit_phantom(generate_phantom(frames=1, thinned_deg=240, **arguments)) for arguments in ({}, storage)
    )
    assert np.linalg.norm(usual.vertices - other.vertices, axis=-1).mean() < 1
    thinnest = min(other.measurements.segments[6:12], key=lambda segment: segment.thickness_ed_mm)
    assert thinnest.number == 11


def test_c_shaped_base_and_apex_without_cavity_are_preserved(phantom):
    labels = phantom.labels[2:3].copy()
    labels[labels == 3] = 0
    first, last = np.flatnonzero((labels[0] == 1).any(axis=(1, 2)))[[0, -1]]
    left = np.nonzero(labels[0, first] == 1)[1].min() + 4
    labels[0, first, :, :left][labels[0, first, :, :left] == 2] = 0
    labels[0, last][labels[0, last] == 1] = 2
    drawn = fit_phantom(phantom, labels).labels[0]
    row = int(np.nonzero(labels[0, first] == 1)[0].mean())
    assert not (drawn[first, row - 4 : row + 5, :left] == 2).any()
    assert compute_dice(drawn[first] == 2, labels[0, first] == 2) > 0.93
    assert set(np.unique(drawn[last])) == {0, 2}


def test_fragment_above_base_is_ignored(phantom):
    labels = phantom.labels[2:3].copy()
    first = np.flatnonzero((labels[0] == 1).any(axis=(1, 2)))[0]
    labels[0, first - 1, 70:73, 70:73] = 1
    assert not fit_phantom(phantom, labels).labels[0, first - 1].any()


def test_empty_frames_are_unlabelled(phantom):
    es = int(phantom.cavity_ml.argmin())
    labels = phantom.labels * np.isin(np.arange(12), [2, es])[:, None, None, None].astype(np.uint8)
    result = fit_phantom(phantom, labels)
    measured = result.measurements
    assert (measured.ed_frame, measured.es_frame, result.frame_numbers) == (2, es, [2, es])
    assert measured.frames[0].cavity_ml is None and measured.frames[1].time_ms == 75
    assert measured.peak_ejection_rate_ml_s is None and not result.labels[0].any()


def test_septum_without_right_ventricle_requires_image(phantom):
    labels = phantom.labels * (phantom.labels < 3)
    assert fit_phantom(phantom, labels).measurements.segments is None
    septum = fit_phantom(phantom, labels, image=phantom.cine).ventricle.placement.septum_rad
    assert np.cos(septum - phantom.placement.septum_rad) > 0.95


def test_label_edit_updates_volumes_and_preserves_timing_and_segments(segmented, tmp_path):
    before = segmented.measurements
    segmented.save(tmp_path)
    base = np.flatnonzero((segmented.labels[before.ed_frame] == 1).any(axis=(1, 2)))[0]
    edit_labels(tmp_path, lambda labels: labels[before.ed_frame, base].fill(0))
    edited = (tmp_path / "labels.nii.gz").read_bytes()
    for _ in range(2):  # A second run must still know which frame was corrected.
        lvmesh.fit(tmp_path / "labels.nii.gz").save(tmp_path)

    after = read_measurements(tmp_path)
    assert after["ed_frame"] == before.ed_frame
    assert after["edv_ml"] < before.edv_ml - 10
    assert after["edv_ml"] == pytest.approx(after["label_frames"][before.ed_frame]["cavity_ml"], rel=0.01)
    assert [frame["time_ms"] for frame in after["frames"]] == list(range(0, 900, 75))
    assert after["indexed"] and len(after["segments"]) == 17
    assert (tmp_path / "labels.nii.gz").read_bytes() == edited


def test_frame_with_one_labelled_slice_raises_input_error(phantom):
    labels = phantom.labels.copy()
    labels[4, :5] = labels[4, 6:] = 0
    with pytest.raises(lvmesh.InputError, match="Frame 4"):
        lvmesh.fit(replace(phantom.cine, voxels=labels))


def test_frame_with_endocardium_only_has_volumes_and_no_wall_measures(phantom, tmp_path):
    es = int(phantom.cavity_ml.argmin())
    complete = phantom.labels * np.isin(np.arange(12), [2, es])[:, None, None, None].astype(np.uint8)
    labels = complete.copy()
    labels[es][labels[es] == 2] = 0
    expected = fit_phantom(phantom, complete).measurements
    fit_phantom(phantom, labels, image=phantom.cine).save(
        tmp_path, outputs=["labels", "meshes", "stl", "report"]
    )
    result = lvmesh.load(tmp_path)
    measured = result.measurements
    assert (measured.esv_ml, measured.mass_g) == pytest.approx((expected.esv_ml, expected.mass_g), rel=0.005)
    assert measured.right_ventricle.esv_ml == pytest.approx(expected.right_ventricle.esv_ml, rel=0.02)
    assert measured.frames[es].myocardium_ml is measured.label_frames[es].myocardium_ml is None
    assert {(item.thickness_es_mm, item.thickening_percent) for item in measured.segments} == {(None, None)}
    assert measured.quality.status == expected.quality.status and not (result.labels[es] == 2).any()
    assert "NaN" not in (tmp_path / "measurements.json").read_text("utf-8")
    assert [path.name for path in (tmp_path / "meshes").glob("myocardium*")] == ["myocardium_002.stl"]

    edit_labels(tmp_path, lambda stored: np.copyto(stored, complete))
    completed = lvmesh.fit(tmp_path).measurements
    assert completed.frames[es].myocardium_ml == pytest.approx(expected.frames[es].myocardium_ml, rel=0.03)


def test_labels_without_any_wall_need_the_cavity_value_and_give_no_mass(phantom, tmp_path):
    labels = phantom.labels * (phantom.labels == 1)
    with pytest.raises(lvmesh.InputError, match="--cavity-label"):
        fit_phantom(phantom, labels)
    measured = (
        fit_phantom(phantom, labels, options=lvmesh.Options(cavity_label=1)).save(tmp_path).measurements
    )
    assert measured.edv_ml == pytest.approx(phantom.cavity_ml.max(), rel=0.03)
    assert measured.mass_g is measured.wall_thickness_max_mm is None
