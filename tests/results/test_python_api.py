"""The argument types that the Python interface accepts, and what a result returns."""

import inspect

import numpy as np
import pytest
from support.dicom_forms import write_classic
from support.results import get_small_phantom
from support.studies import replace_voxels
from support.synthetic_results import make_synthetic_result

import lvmesh
from lvmesh.anatomy.polygons import compute_polygon_areas
from lvmesh.inputs import resolve_study
from lvmesh.results.corrections import Drag, DrawnContour


@pytest.fixture
def result():
    return make_synthetic_result(0)


def test_measurements_have_a_one_line_repr(result):
    assert repr(result.measurements) == f"<lvmesh.Measurements: {result.measurements.summary()}>"


def test_correct_documents_every_keyword():
    parameters = inspect.signature(lvmesh.Result.correct).parameters
    assert [name for name in list(parameters)[1:] if name not in lvmesh.Result.correct.__doc__] == []


def test_contours_enclose_the_labels_of_their_slice(result):
    stack, frame = result.cine.stack, result.state.ed_frame
    counts = (result.labels[frame] == 1).sum(axis=(1, 2))
    index = int(counts.argmax())
    pixels, mm, patient = (
        result.get_contours(frame, index, space)["endocardium"] for space in ("pixel", "mm", "patient")
    )
    assert abs(compute_polygon_areas(pixels)) == pytest.approx(counts[index], rel=0.03)
    rows, columns = np.nonzero(result.labels[frame, index] == 1)
    assert pixels.mean(axis=0) == pytest.approx([columns.mean(), rows.mean()], abs=1)
    assert mm == pytest.approx(pixels * stack.pixel_mm)
    in_stack = np.c_[patient, np.ones(len(patient))] @ np.linalg.inv(stack.to_patient).T
    assert in_stack[:, :3] == pytest.approx(np.c_[mm, np.full(len(mm), stack.slice_mm[index])], abs=1e-6)
    with pytest.raises(lvmesh.InputError, match="no slice -1"):
        result.get_contours(frame, -1)


def test_arrays_of_get_contours_can_be_saved_as_corrections(result, tmp_path):
    frame = result.state.ed_frame
    index = int((result.labels[frame] == 1).sum(axis=(1, 2)).argmax())
    points_mm = result.get_contours(frame, index, "mm")["endocardium"]
    corrected = result.correct(
        DrawnContour(frame, index, "endocardium", points_mm[::4]),
        Drag(frame, index, "endocardium", points_mm[0], points_mm[0] + 1),
    )
    assert (
        lvmesh.load(corrected.save(tmp_path, outputs=()).scan.directory).corrections == corrected.corrections
    )


@pytest.mark.parametrize("indices", [[0], [0, 1]])
def test_slices_can_be_given_as_an_array(result, indices):
    corrected = result.correct(exclude_slices=np.array(indices), weight_kg=70)
    assert corrected.excluded_slices == tuple(indices)
    assert lvmesh.Options(exclude_slices=np.array(indices)) == lvmesh.Options(exclude_slices=tuple(indices))


def test_label_frames_must_match_the_frames_of_the_result(result, tmp_path):
    result.save(tmp_path, outputs=["slicer"])
    path = next(tmp_path.glob("slicer/labels_*")).copy(tmp_path / "slicer/labels_frame099.seg.nrrd")
    with pytest.raises(lvmesh.InputError, match="no frame 99"):
        lvmesh.fit(path)
    with pytest.raises(lvmesh.InputError, match="2 frames"):
        labels = replace_voxels(result.cine, result.labels[:2])
        lvmesh.fit(labels, image=result.cine, options=lvmesh.Options(ed_frame=0))


def test_series_can_be_given_as_an_integer(tmp_path):
    write_classic(get_small_phantom().cine, tmp_path)
    (number,) = resolve_study(tmp_path, lvmesh.Options()).provenance["series"]
    assert resolve_study(tmp_path, lvmesh.Options(series=number)).provenance["series"] == [number]
