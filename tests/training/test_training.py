import shutil

import numpy as np
import pytest
from support.studies import save_frames

import lvmesh
from lvmesh.anatomy.rings import ENDO
from lvmesh.evaluation.metrics import compute_dice
from lvmesh.model.motion import compute_cycle_phases
from lvmesh.phantom import generate_phantom
from lvmesh.training.build import Training
from lvmesh.training.dataset import Selection, read_dataset


def test_a_model_from_a_few_scans_segments_another_and_records_them(phantom_dataset, tmp_path):
    lvmesh.train(phantom_dataset, Training(features="profile", description="five phantoms")).save(
        tmp_path / "own.lvmesh"
    )
    model, heart = (
        lvmesh.load_model(tmp_path / "own.lvmesh"),
        generate_phantom(frames=1, seed=9, septum_deg=33),
    )
    result = lvmesh.segment(heart.cine, model=model)
    assert compute_dice(result.labels == 1, heart.labels == 1) > 0.93
    assert (model.record.patients, len(model.record.volume_hashes), model.record.description) == (
        5,
        10,
        "five phantoms",
    )
    assert model.networks is None and model.record.fine_tuned_from is None
    assert (model.appearance.signs[: len(ENDO.triangles)] == -1).all() and (model.appearance.signs == 1).any()
    with pytest.raises(lvmesh.ModelError, match='no "network" features'):
        lvmesh.segment(heart.cine, model=model, features="network")


def test_one_labelled_series_gives_its_own_motion(phantom, tmp_path):
    save_frames(phantom.cine, phantom.cine.voxels, tmp_path / "a.nii.gz")
    save_frames(phantom.cine, phantom.labels, tmp_path / "a_gt.nii.gz")
    model = lvmesh.train(tmp_path, Training(features="profile"))
    fitted = lvmesh.fit(tmp_path / "a_gt.nii.gz", model=model).ventricle.mesh.vertices
    series = model.motion.predict_series(model.shape, fitted[2], compute_cycle_phases(phantom.cavity_ml))
    assert (
        np.linalg.norm(series - fitted, axis=-1).mean()
        < 0.3 * np.linalg.norm(fitted[2] - fitted, axis=-1).mean()
    )


@pytest.mark.parametrize(
    ("image", "labels", "patient"),
    [
        ("imagesTr/p1_0000.nii.gz", "labelsTr/p1.nii.gz", "p1"),
        ("p1/p1_frame07.nii.gz", "p1/p1_frame07_gt.nii.gz", "p1"),
        ("1001/sa_ED.nii.gz", "1001/sa_ED_gt.nii.gz", "1001/sa"),
        ("p1/image.nii.gz", "p1/labels.nii.gz", "p1"),
    ],
)
def test_each_layout_is_read(phantom_dataset, tmp_path, image, labels, patient):
    for name, source in ((image, "case0_ED.nii.gz"), (labels, "case0_ED_gt.nii.gz")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(phantom_dataset / source, tmp_path / name)
    (scan,) = read_dataset(tmp_path)
    assert scan.patient == patient and set(np.unique(scan.labels)) == {0, 1, 2, 3}


def test_acdcs_phases_and_its_repeated_patient_are_recognised(shared_data):
    scans = read_dataset(shared_data / "acdc", Selection(only=["patient07[456]"], phase="ED"))
    assert [(scan.patient[-2:], scan.group[-2:]) for scan in scans] == [
        ("74", "74"),
        ("75", "75"),
        ("76", "74"),
    ]


def test_directory_without_labelled_scans_is_refused(tmp_path):
    with pytest.raises(lvmesh.InputError, match="no labelled scans"):
        lvmesh.train(tmp_path, Training(features="profile"))
