"""Contour files through `fit`, `batch`, `evaluate` and `train`, and lvmesh's own DICOM results read back."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmread
from support.contour_files import (
    CONTOUR_WRITERS,
    CVI42_KEYS,
    build_ellipse,
    compute_area_mm2,
    trace_phantom,
    write_cvi42,
)
from support.dicom_files import PATIENT_ID, PATIENT_NAME, build_classic_series, flatten_slices, write_datasets
from support.dicom_forms import DICOM_FORMS
from support.extras import requires_dicom_extra
from support.studies import read_measurements, run_command
from support.sunnybrook import compute_polygon_measures, read_original_polygons

import lvmesh
from lvmesh.cohort.run import Workers
from lvmesh.evaluation.metrics import compute_dice
from lvmesh.phantom import generate_phantom
from lvmesh.readers import read_study
from lvmesh.training.build import Training
from lvmesh.training.dataset import Selection, read_dataset

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR UI")  # Sunnybrook has invalid UIDs.
ED_FRAME, ES_FRAME = 0, 2
write_rtstruct = CONTOUR_WRITERS["RTSTRUCT"]


@pytest.fixture(scope="module")
def heart():
    return generate_phantom(frames=5, spacing_mm=(2.0, 1.8, 10.0), base_first=False)


@pytest.fixture(scope="module")
def traced(heart, tmp_path_factory):
    """The DICOM study of `heart`, and its polygons at ED and ES."""
    slices = build_classic_series(heart.cine)
    study = write_datasets(flatten_slices(slices), tmp_path_factory.mktemp("study"))
    return study, trace_phantom(heart, slices, (ED_FRAME, ES_FRAME))


def sum_volume_ml(polygons, name, frame):
    selected = [item for item in polygons if item[0] == name and (item[1].InstanceNumber - 1) % 5 == frame]
    return sum(compute_area_mm2(image, points) for _, image, points in selected) / 100


def sum_whole_slices_mm2(result):
    """Return (region, frame) areas. Contours cannot state that a basal slice counts in part."""
    return np.concatenate(
        [
            (item.region_areas_mm2 * item.crosses / item.coverage.clip(1e-6)).sum(axis=-1)
            for item in result.heart.chambers
        ]
    )


@pytest.fixture(scope="module", params=["SC-HF-I-01", "SC-HF-I-04"])
def sunnybrook(request, dicom_studies):
    directory = dicom_studies / request.param
    return read_study(directory / "dicom"), read_original_polygons(directory)


@pytest.mark.parametrize("format", ["cvi42", "RTSTRUCT", "binary SEG", "label map SEG", "occupancy SEG"])
def test_sunnybrook_polygons_give_their_own_volumes(sunnybrook, format, tmp_path):
    study, polygons = sunnybrook
    measurements = lvmesh.fit(
        CONTOUR_WRITERS[format](polygons, tmp_path / "contours"), image=study
    ).measurements
    expected = compute_polygon_measures(polygons, study.cine.stack.slab_mm.mean())
    np.testing.assert_allclose(
        [measurements.edv_ml, measurements.esv_ml, measurements.mass_g], expected, rtol=0.01
    )


def test_mesh_follows_polygons_below_the_pixel_size(traced, tmp_path):
    study, polygons = read_study(traced[0]), traced[1]
    shift_px = np.array([0.2, -0.15])
    shifted = [(name, image, points + shift_px) for name, image, points in polygons]
    first, second = (
        lvmesh.fit(write_rtstruct(items, tmp_path / "contours"), image=study) for items in (polygons, shifted)
    )
    mask = first.heart.left.has_cavity
    before, after = (
        item.heart.left.surface_outlines_mm["endocardium"][mask].mean(axis=(0, 1)) for item in (first, second)
    )
    np.testing.assert_allclose(after - before, shift_px * [2.0, 1.8], atol=0.05)
    right = first.measurements.right_ventricle
    assert (right.edv_ml, right.esv_ml) == pytest.approx(
        [sum_volume_ml(polygons, "RV endo", frame) for frame in (ED_FRAME, ES_FRAME)], rel=0.02
    )


def test_open_basal_contours_keep_their_volumes(sunnybrook, tmp_path):
    study, polygons = sunnybrook
    base = min(image.InstanceNumber for _, image, _ in polygons) // 20
    centre_x = np.mean(
        [points[:, 0].mean() for _, image, points in polygons if (image.InstanceNumber - 1) // 20 == base]
    )
    opened, named = [], []
    for name, image, points in polygons:
        is_basal = (image.InstanceNumber - 1) // 20 == base
        # Both surfaces end on one line, as at the outflow tract.
        opened.append((name, image, points[points[:, 0] > centre_x - 10] if is_basal else points))
        named.append(
            (CVI42_KEYS[name].replace("Contour", "OpenContour" if is_basal else "Contour"), *opened[-1][1:])
        )
    measurements = lvmesh.fit(write_cvi42(named, tmp_path / "contours.xml"), image=study).measurements
    expected = compute_polygon_measures(opened, study.cine.stack.slab_mm.mean())
    np.testing.assert_allclose(
        [measurements.edv_ml, measurements.esv_ml, measurements.mass_g], expected, rtol=0.01
    )


def test_endocardium_alone_gives_volumes_and_no_mass(traced, tmp_path):
    study, polygons = traced
    path = write_cvi42([item for item in polygons if item[0] != "LV epi"], tmp_path / "contours.xml")
    measurements = lvmesh.fit(path, image=study).measurements
    assert measurements.mass_g is None and measurements.frames[1].cavity_ml is None
    assert measurements.esv_ml == pytest.approx(sum_volume_ml(polygons, "LV endo", ES_FRAME), rel=0.01)
    assert measurements.right_ventricle.edv_ml == pytest.approx(
        sum_volume_ml(polygons, "RV endo", ED_FRAME), rel=0.03
    )


def test_right_ventricle_of_a_nearby_frame_is_used_unless_it_overlaps_the_left(heart, tmp_path):
    slices = build_classic_series(heart.cine)
    study = read_study(write_datasets(flatten_slices(slices), tmp_path / "study"))
    next_images = {images[ES_FRAME].SOPInstanceUID: images[ES_FRAME + 1] for images in slices}
    ed, es, later = (trace_phantom(heart, slices, [frame]) for frame in (ED_FRAME, ES_FRAME, ES_FRAME + 1))
    right = [item for item in es if item[0] == "RV endo"]
    relabelled = [(name, next_images[image.SOPInstanceUID], points) for name, image, points in es]
    fitting, overlapping = (
        lvmesh.fit(
            write_cvi42(ed + right + [item for item in left if item[0] != "RV endo"], tmp_path / "a.xml"),
            image=study,
        ).measurements
        for left in (relabelled, later)
    )
    assert fitting.right_ventricle.esv_ml == pytest.approx(sum_volume_ml(es, "RV endo", ES_FRAME), rel=0.02)
    assert "drawn in frame 2 is reported in frame 3" in fitting.notes[0]
    assert overlapping.right_ventricle is None and "has no left one" in overlapping.notes[0]


def test_right_ventricle_of_one_phase_is_reported_as_unused(traced, tmp_path):
    study, polygons = traced
    kept = [item for item in polygons if item[0] != "RV endo" or item[1].InstanceNumber % 5 == 1]
    measurements = lvmesh.fit(write_cvi42(kept, tmp_path / "contours.xml"), image=study).measurements
    assert measurements.right_ventricle is None and "missing or partial in frame 2" in measurements.notes[-1]


@requires_dicom_extra
@pytest.mark.parametrize("format", ["cvi42", "label map SEG"])
def test_outlined_papillary_muscles_count_as_mass_on_request(format, traced, tmp_path):
    study, polygons = read_study(traced[0]), traced[1]
    cavities = sorted((item for item in polygons if item[0] == "LV endo"), key=lambda item: -len(item[2]))
    muscles = [
        ("Papillary", image, build_ellipse(points.mean(axis=0), 4.4)) for _, image, points in cavities[:3]
    ]
    path = CONTOUR_WRITERS[format](polygons + muscles, tmp_path / "contours")
    inside, outside = (
        lvmesh.fit(path, image=study, options=lvmesh.Options(papillary=name)) for name in ("cavity", "mass")
    )
    muscle_ml = sum_volume_ml(muscles, "Papillary", ED_FRAME)
    assert inside.measurements.edv_ml == pytest.approx(sum_volume_ml(polygons, "LV endo", ED_FRAME), rel=0.01)
    assert inside.measurements.edv_ml - outside.measurements.edv_ml == pytest.approx(muscle_ml, rel=0.05)
    # The segmentations of that convention hold the muscles as myocardium.
    outside.save(tmp_path / "out", outputs=["dicom"])
    restored = lvmesh.fit(tmp_path / "out" / "dicom-results", image=study).measurements
    assert restored.edv_ml == pytest.approx(inside.measurements.edv_ml, rel=0.015)
    assert restored.papillary_mass_g == pytest.approx(1.05 * muscle_ml, rel=0.05)


def test_command_maps_structures_and_stores_no_identifier(traced, tmp_path):
    study, polygons = traced
    renamed = [(PATIENT_ID if name == "LV endo" else name, *rest) for name, *rest in polygons]
    arguments = (
        "fit",
        write_rtstruct(renamed, tmp_path / f"{PATIENT_ID}.dcm"),
        "--image",
        study,
        "-o",
        tmp_path / "out",
    )
    assert f'"{PATIENT_ID}"' in run_command(*arguments).stderr
    process = run_command(*arguments, "--structure", f"{PATIENT_ID}=endocardium")
    assert process.returncode == 0 and process.stderr == "" and PATIENT_ID not in process.stdout
    document = read_measurements(tmp_path / "out")
    assert document["edv_ml"] == pytest.approx(sum_volume_ml(polygons, "LV endo", ED_FRAME), rel=0.01)
    assert document["given_labels"]["format"] == "RTSTRUCT"
    for archive in (tmp_path / "out" / "stored").glob("*.zip"):
        shutil.unpack_archive(archive, archive.with_suffix(""))
    for path in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        assert not any(
            text.encode() in path.read_bytes() for text in (PATIENT_ID, polygons[0][1].SOPInstanceUID)
        )


@pytest.mark.parametrize("form", ["classic", "enhanced stack"])
@requires_dicom_extra
def test_own_dicom_results_are_valid_and_read_back(form, heart, tmp_path):
    study, output_directory = read_study(DICOM_FORMS[form](heart.cine, tmp_path / "study")), tmp_path / "out"
    original = lvmesh.segment(study).save(output_directory, outputs=["rtstruct"])
    directory = output_directory / "dicom-results"
    for paths, tolerance in (([directory], 0.01), (sorted(directory.glob("seg_*")), 0.03)):
        restored = lvmesh.fit(paths, image=study)
        np.testing.assert_allclose(
            sum_whole_slices_mm2(restored), sum_whole_slices_mm2(original), rtol=tolerance
        )
        assert compute_dice(restored.labels == 1, original.labels == 1) > 0.99
    assert dcmread(directory / "rtstruct_004.dcm").PatientName == PATIENT_NAME
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy, from dicom3tools")
    output = subprocess.run(["dciodvfy", directory / "rtstruct_000.dcm"], capture_output=True).stderr.decode()
    assert "RTStructureSet" in output and "Error" not in output


@requires_dicom_extra
def test_structure_sets_follow_a_correction_until_they_are_removed(traced, tmp_path):
    study, polygons = traced
    output_directory, options = tmp_path / "out", lvmesh.Options(spacing_mm=(2.2, 1.8, 9))
    path = write_cvi42([item for item in polygons if item[0] == "LV endo"], tmp_path / "contours.xml")
    lvmesh.fit(path, image=study, options=options).save(output_directory, outputs=["rtstruct"])
    basal_index = max((image.InstanceNumber - 1) // 5 for name, image, _ in polygons if name == "LV endo")
    directory = output_directory / "dicom-results"
    before = lvmesh.fit(directory, image=study, options=options).measurements.edv_ml
    assert run_command("correct", output_directory, "--exclude-slices", basal_index).returncode == 0
    corrected = lvmesh.load(output_directory).measurements.edv_ml
    assert corrected < before - 5
    assert lvmesh.fit(directory, image=study, options=options).measurements.edv_ml == pytest.approx(
        corrected, rel=0.005
    )
    assert [path.name for path in sorted(directory.glob("rt*"))] == ["rtstruct_000.dcm", "rtstruct_002.dcm"]
    assert [roi.ROIName for roi in dcmread(directory / "rtstruct_000.dcm").StructureSetROISequence] == [
        "LV endocardium"
    ]
    shutil.rmtree(directory)
    lvmesh.load(output_directory).correct(height_cm=170).save(output_directory)
    assert not directory.exists()


@pytest.fixture
def contour_dataset(traced, tmp_path):
    """Three studies: a workspace beside a directory, contours beside a zip, and contours among the images."""
    (study, polygons), directory = traced, tmp_path / "lab"
    write_cvi42(polygons, directory / "a.cvi42wsx")
    shutil.copytree(study, directory / "a")
    write_rtstruct([(name.replace("LV epi", "Rand"), *rest) for name, *rest in polygons], directory / "b.dcm")
    shutil.make_archive(directory / "b", "zip", study)
    CONTOUR_WRITERS["label map SEG"](polygons, shutil.copytree(study, directory / "c") / "SE9" / "IM1")
    return directory


def test_batch_pairs_contours_with_their_studies(contour_dataset, traced, tmp_path):
    def run_batch(studies, **options):
        return lvmesh.batch(
            studies, tmp_path / "out", fit=True, outputs=(), workers=Workers(jobs=1), **options
        )

    rows = run_batch(sorted(contour_dataset.iterdir()))
    assert [(row["study"], row["status"] == "failed") for row in rows] == [
        ("a", False),
        ("b", True),
        ("c", False),
    ]
    assert "--structure" in rows[1]["reasons"] and "Rand" not in rows[1]["reasons"]
    rows = run_batch([contour_dataset], structures=["Rand=epicardium"])
    expected_ml = sum_volume_ml(traced[1], "LV endo", ED_FRAME)
    assert {row["study"]: row["edv_ml"] for row in rows} == pytest.approx(
        dict.fromkeys("abc", expected_ml), rel=0.01
    )


def test_evaluation_compares_contours_at_their_own_volumes(contour_dataset, traced, tmp_path):
    polygons, selection = traced[1], Selection(structures=("Rand=epicardium",))
    write_rtstruct(polygons, tmp_path / "predictions" / "a.dcm")
    write_cvi42(
        [item for item in polygons if item[1].InstanceNumber % 5 == 1], tmp_path / "predictions" / "b.xml"
    )
    cases = lvmesh.evaluate(contour_dataset, predictions=tmp_path / "predictions", selection=selection).cases
    assert [(case.scan, case.phase, case.status) for case in cases[:3]] == [
        ("a", "ED", "ok"),
        ("a", "ES", "ok"),
        ("b", "ED", "failed"),
    ]
    expected_ml = sum_volume_ml(polygons, "LV endo", ES_FRAME)
    assert (cases[1].cavity_ml, cases[1].true_cavity_ml) == pytest.approx((expected_ml,) * 2, rel=1e-3)
    assert cases[1].right_dice > 0.99 and "lack frame 2" in cases[2].reason and len(cases) == 6


def test_training_learns_from_contoured_studies(contour_dataset, heart):
    (contour_dataset / "b.dcm").unlink()
    model = lvmesh.train(contour_dataset, Training(features="profile"))
    assert model.record.patients == 2
    result = lvmesh.segment(replace(heart.cine, voxels=heart.cine.voxels[:1], times_ms=None), model=model)
    assert compute_dice(result.labels[0] == 1, heart.labels[0] == 1) > 0.9
    shutil.rmtree(contour_dataset / "a")
    with pytest.raises(lvmesh.InputError, match=r"have no DICOM study a or a\.zip"):
        read_dataset(contour_dataset)
