import json
import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from support.dicom_forms import write_classic
from support.extras import requires_dicom_extra
from support.results import (
    create_base_eraser,
    get_basal_slice,
    get_main_values,
    get_small_phantom,
    get_small_result,
)
from support.studies import edit_labels, read_contents, read_measurements, replace_voxels, save_frames
from support.synthetic_results import make_viewed_result, make_viewed_study

import lvmesh
from lvmesh import InputError, Options, OutputError
from lvmesh.results import Result, load, refresh_outputs, update
from lvmesh.results.corrections import Drag, DrawnContour, MovedHinge, SignOff, from_json, to_json
from lvmesh.results.measuring import LAPSED_ACCEPTANCE_NOTE


def find_changed_keys(before, after):
    first, second = before.to_dict(), after.to_dict()
    bookkeeping = {"corrections", "corrected", "revision", "settings", "acquisition"}
    return {key for key in first if first[key] != second[key]} - bookkeeping


def lower_base(result, phase="ed"):
    return result.correct(**{f"{phase}_base": get_basal_slice(result, phase) + 1})


def replace_options(result, **options):
    """Return `result` as if it had been segmented with `options`."""
    origin = replace(result.origin, options=Options(**options))
    return Result.from_automatic(result.scan, replace(result.automatic, origin=origin))


def test_base_correction_changes_only_volume_of_its_phase(segmented):
    before = segmented.measurements
    at_ed, at_es = (lower_base(segmented, phase).measurements for phase in ("ed", "es"))
    assert at_ed.edv_ml < before.edv_ml - 5 and at_ed.esv_ml == pytest.approx(before.esv_ml, abs=0.01)
    assert at_es.esv_ml < before.esv_ml - 2 and at_es.edv_ml == pytest.approx(before.edv_ml, abs=0.01)
    both = lower_base(lower_base(segmented), "es").measurements
    assert (both.edv_ml, both.esv_ml) == pytest.approx((at_ed.edv_ml, at_es.esv_ml), abs=0.01)
    assert (both.ed_frame, both.es_frame) == (before.ed_frame, before.es_frame)
    assert both.ef_range_percent == pytest.approx((both.ef_percent,) * 2)
    assert both.strain.circumferential_percent < -5


def test_right_base_correction_preserves_left_volumes(segmented):
    after = segmented.correct(
        ed_base=get_basal_slice(segmented, "ed", "right") + 1, ventricle="right"
    ).measurements
    assert after.right_ventricle.edv_ml < segmented.measurements.right_ventricle.edv_ml - 3
    assert after.frames == segmented.measurements.frames


def test_body_size_and_sign_off_change_only_their_keys(segmented):
    sized = segmented.correct(height_cm=180).correct(weight_kg=80)
    assert sized.measurements.indexed.body_surface_m2 == 2
    assert find_changed_keys(segmented, sized) == {"indexed", "right_ventricle"}
    signed = segmented.correct(accept=True, note="fine").correct(note="=1+1 <b>")
    assert find_changed_keys(segmented, signed) == {"sign_off", "sign_off_time"} and not signed.corrected
    assert signed.to_dict()["sign_off"] == {"decision": "accepted", "note": "=1+1 <b>"}
    assert signed.correct(reopen=True).measurements.sign_off is None


@pytest.mark.parametrize(
    "change",
    [
        lower_base,
        lambda result: result.correct(es_base=get_basal_slice(result, "es") + 1, note="Seen"),
        lambda result: result.correct(ed_frame=3),
        lambda result: result.correct(exclude_slices=[4]),
        lambda result: result.correct(include_slices=[6]),
    ],
)
def test_acceptance_lapses_on_change_and_is_restored_by_undo(change, tmp_path):
    get_small_result().correct(exclude_slices=[6], accept=True, note="Seen").save(tmp_path, outputs=[])
    changed = update(tmp_path, change)
    replayed = Result.from_automatic(changed.scan, changed.automatic, changed.steps)
    for result in (changed, load(tmp_path), replayed):
        assert (
            result.measurements.sign_off == SignOff(None, "Seen")
            and LAPSED_ACCEPTANCE_NOTE in result.measurements.notes
        )
    assert changed.to_row()["sign_off"] is None
    assert LAPSED_ACCEPTANCE_NOTE not in load(tmp_path).correct(accept=True).measurements.notes
    undone = update(tmp_path, Result.undo).measurements
    assert undone.sign_off == SignOff("accepted", "Seen") and LAPSED_ACCEPTANCE_NOTE not in undone.notes


def test_rejection_and_acceptance_of_unchanged_contours_persist():
    result = get_small_result()
    assert lower_base(result.correct(reject=True)).measurements.sign_off.decision == "rejected"
    same = result.correct(accept=True).correct(ed_frame=result.measurements.ed_frame, weight_kg=60)
    assert same.measurements.sign_off.decision == "accepted"


def test_base_correction_moves_with_pinned_frame_and_pin_is_reversible(segmented):
    ed, base = segmented.measurements.ed_frame, get_basal_slice(segmented, "ed")
    pinned = segmented.correct(ed_base=base + 1).correct(ed_frame=ed + 2)
    assert pinned.measurements.ed_frame == ed + 2 and get_basal_slice(pinned, "ed") == base + 1
    assert not find_changed_keys(segmented, segmented.correct(ed_frame=ed + 2).correct(ed_frame="auto"))


def test_exclusions_accumulate_and_inclusion_restores_slice(segmented):
    base = get_basal_slice(segmented, "ed")
    excluded = segmented.correct(exclude_slices=[base]).correct(exclude_slices=[base + 3])
    assert excluded.excluded_slices == (base, base + 3)
    # The right ventricle may reach above that slice, and is then interpolated across it.
    assert excluded.labels[:, base].any() == (segmented.labels[:, base - 1] == 3).any()
    assert not np.isin(excluded.labels[:, base], (1, 2)).any()
    assert not find_changed_keys(segmented, excluded.correct(include_slices=[base, base + 3]))


def test_undo_is_exact_in_memory_and_after_loading(segmented, tmp_path):
    ed = segmented.measurements.ed_frame
    point = segmented.ventricle.compute_outlines_mm()[0][ed, 4, 0].tolist()
    ring = segmented.ventricle.compute_outlines_mm()[1][ed, 5, ::6] + 1
    steps = [
        lambda result: result.correct(Drag(ed, 4, "endocardium", tuple(point), (point[0] + 3, point[1]))),
        lambda result: result.correct(DrawnContour(ed, 5, "epicardium", tuple(map(tuple, ring.tolist())))),
        lambda result: lower_base(result, "es"),
        lambda result: result.correct(exclude_slices=[3], weight_kg=60, height_cm=160, reject=True),
    ]
    history = [segmented.save(tmp_path, outputs=[])]
    for step in steps:
        history.append(update(tmp_path, step))
        assert get_main_values(history[-1]) != get_main_values(history[-2])
    assert [item["step"] for item in read_measurements(tmp_path)["corrections"]] == [1, 2, 3, 4, 4, 4]
    in_memory = update(tmp_path, lambda result: result).correct(note="x").undo()
    for previous in history[-2::-1]:
        in_memory = in_memory.undo()
        assert update(tmp_path, Result.undo).to_dict() == previous.to_dict() == in_memory.to_dict()
    with pytest.raises(InputError, match="no correction to undo"):
        update(tmp_path, Result.undo)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "No correction"),
        ({"ed_base": 99}, "no slice 99"),
        ({"es_base": -1}, "no slice -1"),
        ({"es_frame": 4}, "no frame 4"),
        ({"ed_frame": 1, "es_frame": 1}, "cannot both"),
        ({"weight_kg": 7000}, "give it in kg"),
        ({"height_cm": float("nan")}, "give it in cm"),
        ({"accept": True, "reject": True}, "only one"),
        ({"include_slices": [2]}, "not excluded"),
        ({"exclude_slices": [3], "ed_base": 3}, "is excluded"),
        ({"ed_base": 3, "ventricle": "both"}, "left"),
    ],
)
def test_invalid_correction_raises_input_error(settings, cause):
    with pytest.raises(InputError, match=cause):
        get_small_result().correct(**settings)


@pytest.mark.parametrize(
    "tree",
    [
        [],
        {"kind": "EditedLabels"},
        {"kind": "BasalSlice", "phase": "mid", "slice": 1},
        {"kind": "BasalSlice", "phase": "ed", "slice": True},
        {"kind": "BasalSlice", "phase": "ed"},
        {"kind": "BodySize", "weight_lb": 150},
        {"kind": "MovedHinge", "view": 0, "side": 0, "frame": 0, "to_mm": [1, float("nan")]},
        {"kind": "MovedHinge", "view": 0, "side": 0, "frame": 0, "to_mm": [1, 2, 3]},
        {"kind": "SignOff", "decision": "accepted", "note": {"$array": None}},
    ],
)
def test_invalid_correction_json_raises_input_error(tree):
    with pytest.raises(InputError):
        from_json(tree)


def test_corrections_round_trip_through_json():
    corrections = [Drag(0, 4, "epicardium", (1.5, 2), (3, 4)), MovedHinge(0, 1, 2, (3, 4))]
    corrections += (
        get_small_result()
        .correct(ed_base=2, es_frame=1, exclude_slices=[4], weight_kg=70, accept=True)
        .corrections
    )
    assert [from_json(json.loads(json.dumps(to_json(item)))) for item in corrections] == corrections


def test_rerun_keeps_corrections_and_applies_changed_weight(tmp_path):
    corrected = lower_base(get_small_result()).correct(height_cm=180, weight_kg=70).save(tmp_path, outputs=[])
    assert get_main_values(get_small_result().save(tmp_path, outputs=[])) == get_main_values(corrected)
    reweighed = replace_options(get_small_result(), weight_kg=80)
    for _ in range(2):
        again = reweighed.save(tmp_path, outputs=[])
        assert again.measurements.indexed.body_surface_m2 == 2 and len(again.steps) == 3
    assert again.measurements.edv_ml == corrected.measurements.edv_ml
    assert not get_small_result().save(tmp_path, outputs=[], overwrite=True).corrected


def test_new_model_inherits_settings_and_keeps_reviewed_contours(tmp_path):
    newer = lvmesh.segment(
        get_small_phantom().cine, features="profile", options=Options(height_cm=180, weight_kg=80)
    )
    previous = {
        "pinned": get_small_result().correct(ed_frame=3),
        "corrected": lower_base(get_small_result()),
        "signed": get_small_result().correct(accept=True),
    }
    for name, result in previous.items():
        result.save(tmp_path / name, outputs=[])
        again = newer.save(tmp_path / name, outputs=[])
        assert again.corrections == result.corrections and again.measurements.indexed.body_surface_m2 == 2
        if name == "pinned":
            assert (again.origin.features, again.measurements.ed_frame) == ("profile", 3)
        else:
            assert find_changed_keys(result, again) <= {"indexed", "right_ventricle"}
    assert not again.corrected
    with pytest.raises(OutputError, match="signed-off"):
        replace_options(get_small_result(), ed_frame=3).save(tmp_path / "signed")


@pytest.mark.parametrize("kind", ["corrected", "signed", "fitted"])
def test_reviewed_result_is_not_overwritten_by_another_scan(tmp_path, kind):
    heart = get_small_phantom()
    result = {
        "corrected": lambda: lower_base(get_small_result()),
        "signed": lambda: get_small_result().correct(accept=True),
        "fitted": lambda: lvmesh.fit(replace_voxels(heart.cine, heart.labels), image=heart.cine),
    }[kind]().save(tmp_path, outputs=[])
    with pytest.raises(OutputError, match="other images"):
        get_small_result(1).save(tmp_path)
    assert get_main_values(get_small_result().save(tmp_path, outputs=[])) == get_main_values(result)


def test_rerun_with_another_spacing_is_rejected(tmp_path):
    lower_base(get_small_result()).save(tmp_path, outputs=[])
    with pytest.raises(OutputError, match="another spacing"):
        lvmesh.segment(get_small_phantom().cine.voxels.T, spacing_mm=(2, 2, 10)).save(tmp_path)


def test_fit_of_unedited_directory_changes_no_file(tmp_path):
    cine = replace(get_small_phantom().cine, concerns=("A slice is missing.",))
    result = lvmesh.segment(cine, options=Options(ed_frame=1, exclude_slices=(4,)))
    result.save(tmp_path, outputs=["labels", "stl", "report"])
    before = read_contents(tmp_path)
    for labels in (tmp_path, tmp_path / "labels.nii.gz"):
        lvmesh.fit(labels).save(tmp_path)
    assert read_contents(tmp_path) == before and read_measurements(tmp_path)["quality"]["status"] == "review"


def test_wall_edit_changes_only_mass_with_uneven_slices(tmp_path):
    cine, included_slices = (
        get_small_phantom().cine,
        np.delete(np.arange(get_small_phantom().cine.stack.shape[0]), 5),
    )
    stack = replace(
        cine.stack,
        shape=(len(included_slices), *cine.stack.shape[1:]),
        slice_mm=cine.stack.slice_mm[included_slices],
    )
    before = lvmesh.segment(replace(cine, voxels=cine.voxels[:, included_slices], stack=stack)).save(tmp_path)
    ed = before.measurements.ed_frame

    def thicken_wall(labels):
        near = np.roll(labels[ed] == 2, 1, axis=-1) | np.roll(labels[ed] == 2, -1, axis=-1)
        labels[ed][near & (labels[ed] == 0)] = 2

    edit_labels(tmp_path, thicken_wall)
    after = lvmesh.fit(tmp_path).save(tmp_path)
    added_g = 1.05 * ((after.labels[ed] == 2).sum(axis=(1, 2)) - (before.labels[ed] == 2).sum(axis=(1, 2)))
    added_g = added_g @ stack.slab_mm * stack.pixel_area_mm2 / 1000
    assert (
        after.measurements.mass_g - before.measurements.mass_g == pytest.approx(added_g, rel=0.2)
        and added_g > 10
    )
    assert after.measurements.ed_frame == ed
    assert after.measurements.edv_ml == pytest.approx(before.measurements.edv_ml, rel=0.003)
    assert after.measurements.esv_ml == before.measurements.esv_ml


def test_pending_label_edit_is_applied_before_correction_and_backed_up(tmp_path):
    get_small_result().save(tmp_path, outputs=["labels"])
    edit_labels(tmp_path, create_base_eraser(0))
    edited = (tmp_path / "labels.nii.gz").read_bytes()
    with pytest.raises(OutputError, match="was edited"):
        update(tmp_path, Result.undo)
    update(tmp_path, lambda result: result.correct(weight_kg=70))
    get_small_result().save(tmp_path, outputs=["labels"])
    assert (tmp_path / "labels.nii.gz").read_bytes() == edited

    after = update(tmp_path, lambda result: lower_base(result, "es"))
    assert [item["kind"] for item in read_measurements(tmp_path)["corrections"]] == [
        "EditedLabels",
        "BodySize",
        "BasalSlice",
    ]
    assert get_basal_slice(after, "ed") == get_basal_slice(get_small_result(), "ed") + 1
    assert [path.read_bytes() for path in (tmp_path / "replaced-labels").iterdir()] == [edited]


def test_labels_with_other_values_can_be_edited_and_refitted(tmp_path):
    heart = get_small_phantom()
    save_frames(heart.cine, np.array([0, 3, 2, 1], np.uint8)[heart.labels], tmp_path / "labels.nii.gz")
    before = lvmesh.fit(tmp_path / "labels.nii.gz").save(tmp_path, outputs=["labels"])
    edit_labels(tmp_path, lambda labels: labels[0, get_basal_slice(before, "ed")].fill(0))
    after = lvmesh.fit(tmp_path, image=heart.cine).save(tmp_path, outputs=["labels"])
    assert after.corrections[0].places == ((0, get_basal_slice(before, "ed")),)
    assert after.measurements.edv_ml < before.measurements.edv_ml - 5
    assert load(tmp_path).study.identity == get_small_result().study.identity
    with pytest.raises(InputError, match="not the scan"):
        lvmesh.fit(tmp_path, image=replace(heart.cine, voxels=heart.cine.voxels + 1))


def test_edited_slicer_segmentation_becomes_correction(tmp_path):
    before = get_small_result().save(tmp_path, outputs=["labels", "slicer"])
    es, base = before.measurements.es_frame, get_basal_slice(before, "es")
    path = tmp_path / "slicer" / f"labels_frame{es:03}.seg.nrrd"
    segmentation, image = sitk.ReadImage(path), sitk.ReadImage(path.with_name(f"image_frame{es:03}.nrrd"))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), before.cine.voxels[es])
    corner = nib.load(tmp_path / "labels.nii.gz").affine @ [3, 4, 5, 1] * [-1, -1, 1, 1]
    np.testing.assert_allclose(segmentation.TransformIndexToPhysicalPoint((3, 4, 5)), corner[:3], atol=1e-3)

    # Slicer may crop what it saves to the extent of the segments.
    cropped = segmentation[2:-2, 2:-2, base + 1 :]
    for key in filter(lambda key: key.startswith("Segment"), segmentation.GetMetaDataKeys()):
        cropped.SetMetaData(key, segmentation.GetMetaData(key))
    sitk.WriteImage(cropped, path)
    after = lvmesh.fit(tmp_path).save(tmp_path)
    assert (
        get_basal_slice(after, "es") == base + 1 and after.measurements.edv_ml == before.measurements.edv_ml
    )
    assert not np.asarray(nib.load(tmp_path / "labels.nii.gz").dataobj)[:, :, base, es].any()
    assert len(lvmesh.fit(tmp_path).steps) == 1


@requires_dicom_extra
def test_dicom_outputs_are_regenerated_without_scan(tmp_path):
    out = tmp_path / "out"
    result = lvmesh.segment(write_classic(get_small_phantom().cine, tmp_path / "study")).save(
        out, outputs=["labels", "dicom"]
    )
    image = (out / "image.nii.gz").read_bytes()
    for draw, change in ((True, lower_base), (False, Result.undo)):
        before, result = result, update(out, change, draw=draw)
        assert (out / "dicom-results").exists() == draw
        refresh_outputs(out)
        report = pydicom.dcmread(out / "dicom-results" / "report.dcm")
        values = np.array([float(item.value) for item in report.iterall() if item.keyword == "NumericValue"])
        assert np.isclose(values, result.measurements.edv_ml, atol=0.06).any()
        assert not np.isclose(values, before.measurements.edv_ml, atol=0.06).any()
    assert (out / "image.nii.gz").read_bytes() == image and len(list(out.glob("dicom*"))) == 1

    shutil.rmtree(out / "dicom-results")
    lvmesh.segment(tmp_path / "study").save(out)
    assert not (out / "dicom-results").exists()


def test_hinge_correction_is_stored_with_long_axis_views(tmp_path):
    before = make_viewed_result().save(tmp_path, outputs=[])
    view = before.state.long_axis.views[0]
    hinge, apex = view.wall_mm[0, 0, 0], view.wall_mm[0, 0, view.wall_mm.shape[2] // 2]
    to_mm = tuple((hinge + 0.1 * (apex - hinge)).tolist())
    after = update(tmp_path, lambda result: result.correct(MovedHinge(0, 0, 0, to_mm)))
    assert after.measurements.valve_plane.edv_ml < before.measurements.valve_plane.edv_ml - 1
    assert after.measurements.edv_ml == before.measurements.edv_ml and after.measurements.strain.mapse_mm
    assert load(tmp_path).measurements == after.measurements
    np.testing.assert_array_equal(
        load(tmp_path).study.long_axis[0].voxels, make_viewed_study().long_axis[0].voxels
    )
    assert update(tmp_path, Result.undo).measurements == before.measurements
