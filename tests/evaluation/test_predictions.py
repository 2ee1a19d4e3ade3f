import shutil

import nibabel as nib
import numpy as np
import pytest
from support.studies import run_command, save_frames

import lvmesh
from lvmesh.arrays import ignore_progress
from lvmesh.training import dataset
from lvmesh.training.dataset import Selection, read_dataset
from lvmesh.training.studies import group_by_study

TWO_PATIENTS = Selection(only=["case[01]"])


def copy_labels(source, target, change=lambda labels: labels):
    image = nib.load(source)
    target.parent.mkdir(exist_ok=True)
    nib.save(nib.Nifti1Image(change(np.asarray(image.dataobj)), image.affine), target)


def test_predictions_are_matched_by_name_and_missing_file_scores_zero(phantom_dataset, tmp_path):
    swap = np.array([0, 3, 2, 1], np.uint8).__getitem__
    copy_labels(phantom_dataset / "case0_ED_gt.nii.gz", tmp_path / "case0_ED.nii.gz", swap)
    copy_labels(phantom_dataset / "case0_ES_gt.nii.gz", tmp_path / "a" / "CASE0_es_seg.nii", lambda a: a % 3)
    copy_labels(phantom_dataset / "case1_ED_gt.nii.gz", tmp_path / "case1_ED" / "labels.nii.gz")
    shutil.copy(phantom_dataset / "case1_ED.nii.gz", tmp_path)
    evaluation = lvmesh.evaluate(phantom_dataset, predictions=tmp_path, selection=TWO_PATIENTS)
    assert [(case.status, case.cavity_dice, case.right_dice) for case in evaluation.cases] == [
        ("ok", 1, 1),
        ("ok", 1, 0),
        ("ok", 1, 1),
        ("failed", 0, 0),
    ]
    assert evaluation.cases[0].vertex_mean_mm is None


def test_predictions_with_identity_affine_are_scored(phantom_dataset, tmp_path):
    labels = np.asarray(nib.load(phantom_dataset / "case0_ED_gt.nii.gz").dataobj)
    nib.save(nib.Nifti1Image(labels, np.eye(4)), tmp_path / "case0_ED.nii.gz")
    selection = Selection(only=["case0"], phase="ED")
    (case,) = lvmesh.evaluate(phantom_dataset, predictions=tmp_path, selection=selection).cases
    assert (case.status, case.cavity_dice) == ("ok", 1)


def test_saved_result_scores_equal_direct_evaluation(phantom_dataset, tmp_path):
    files = [phantom_dataset / f"case0_{phase}.nii.gz" for phase in ("ED", "ES")]
    lvmesh.segment(files).save(tmp_path / "case0", outputs=["labels"])
    direct, stored = (
        lvmesh.evaluate(phantom_dataset, selection=Selection(only=["case0"]), predictions=directory)
        for directory in (None, tmp_path)
    )
    for model_case, stored_case in zip(direct.cases, stored.cases, strict=True):
        assert (model_case.scan, model_case.frame, model_case.cavity_dice) == (
            stored_case.scan,
            0,
            stored_case.cavity_dice,
        )
        assert model_case.right_dice == stored_case.right_dice > 0.7
    assert [row["measure"] for row in direct.compute_agreement()][-3:] == ["RV EDV", "RV ESV", "RV EF"]


def test_acdc_frame_is_selected_from_4d_prediction_without_right_ventricle(phantom, tmp_path):
    save_frames(phantom.cine, phantom.cine.voxels[[6]], tmp_path / "true" / "p_frame07.nii.gz")
    save_frames(phantom.cine, phantom.labels[[6]], tmp_path / "true" / "p_frame07_gt.nii.gz")
    save_frames(phantom.cine, phantom.labels % 3, tmp_path / "tool" / "p_4d.nii.gz")
    process = run_command("evaluate", "true", "--predictions", "tool", "-o", "scores", cwd=tmp_path)
    assert process.returncode == 0 and process.stdout.count("1.000") == 2 and "RV" not in process.stdout
    assert (tmp_path / "scores" / "bland-altman.svg").exists()


def test_unmatched_and_ambiguous_names_raise_input_error(phantom_dataset, tmp_path):
    with pytest.raises(lvmesh.InputError, match="such as case0_ED"):
        lvmesh.evaluate(phantom_dataset, predictions=tmp_path, selection=TWO_PATIENTS)
    for directory in "ab":
        copy_labels(phantom_dataset / "case0_ED_gt.nii.gz", tmp_path / directory / "case0_ED.nii.gz")
    with pytest.raises(lvmesh.InputError, match="keep one"):
        lvmesh.evaluate(phantom_dataset, predictions=tmp_path, selection=TWO_PATIENTS)


def test_only_frames_on_same_grid_are_grouped(phantom_dataset, tmp_path):
    for source, target in (
        ("case0_ED", "a_ED"),
        ("case0_ES", "a_ES"),
        ("case0_ED", "b_ED"),
        ("case1_ES", "b_ES"),
    ):
        for end in (".nii.gz", "_gt.nii.gz"):
            shutil.copy(phantom_dataset / (source + end), tmp_path / (target + end))
    studies = group_by_study(read_dataset(tmp_path))
    assert [[scan.name for scan in study] for study in studies] == [["a_ED", "a_ES"], ["b_ED"], ["b_ES"]]


def test_scans_beyond_the_cache_are_read_again_and_score_the_same(phantom_dataset, monkeypatch):
    def evaluate_labels():
        return lvmesh.evaluate(phantom_dataset, method="labels", selection=TWO_PATIENTS).cases

    expected = evaluate_labels()
    monkeypatch.setattr(dataset, "MAX_CACHED_BYTES", 0)
    handles = dataset.index_dataset(phantom_dataset, TWO_PATIENTS, ignore_progress)
    assert [handle.cached for handle in handles] == [None] * 4
    assert evaluate_labels() == expected
