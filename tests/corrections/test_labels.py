"""Edited label planes change the contours of the edited slices only."""

import numpy as np
import pytest
from support.hearts import assert_valid_heart, make_random_heart, measure_change_mm

import lvmesh
from lvmesh.anatomy.raster import draw_labels
from lvmesh.corrections.ends import find_end_slices
from lvmesh.corrections.labels import fit_label_planes
from lvmesh.corrections.sections import Sections
from lvmesh.errors import InputError
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, RIGHT_VENTRICLE
from lvmesh.measurements.volumes import count_label_volumes_ml
from lvmesh.training.dataset import Selection, read_dataset

FRAMES = [0, 1, 2]


@pytest.fixture(params=[0, 1], ids=["apex first", "base first"])
def heart(request):
    return make_random_heart(request.param, frames=3)[0]


def find_changed_planes(before, after):
    changed = np.argwhere((before != after).any(axis=(2, 3))).tolist()
    return {(frame, index): after[frame, index] for frame, index in changed}


def apply_edit(heart, edit):
    """Apply `edit` to the labels of `heart` in place. Returns the fitted heart, its frames and the labels."""
    labels = draw_labels(heart)
    edit(labels)
    after, frames = fit_label_planes(heart, FRAMES, find_changed_planes(draw_labels(heart), labels))
    assert_valid_heart(after)
    return after, frames, labels


def compute_mesh_volumes_ml(heart):
    return np.vstack([heart.left.region_volumes_ml, heart.right.region_volumes_ml[0]])


def compute_label_volumes_ml(labels, heart):
    return count_label_volumes_ml(labels, heart.placement.stack, (CAVITY, MYOCARDIUM, RIGHT_VENTRICLE))


def erode_label(plane, value, replacement):
    """Erode `value` in `plane` by two pixels where it adjoins `replacement`."""
    for _ in range(2):
        beside = np.any(
            [np.roll(plane == replacement, step, axis) for step in (1, -1) for axis in (0, 1)], axis=0
        )
        plane[beside & (plane == value)] = replacement


def test_unedited_labels_leave_heart_unchanged(heart):
    assert apply_edit(heart, lambda _: None)[0] is heart
    same = {(1, index): plane for index, plane in enumerate(draw_labels(heart)[1])}
    assert np.array_equal(
        compute_mesh_volumes_ml(fit_label_planes(heart, FRAMES, same)[0]), compute_mesh_volumes_ml(heart)
    )


@pytest.mark.parametrize(
    ("value", "replacement"), [(CAVITY, MYOCARDIUM), (MYOCARDIUM, 0), (RIGHT_VENTRICLE, 0)]
)
def test_volume_change_matches_label_change_in_edited_slice(heart, value, replacement):
    index = sum(find_end_slices(heart, "left", 1)) // 2
    after, _, labels = apply_edit(heart, lambda labels: erode_label(labels[1, index], value, replacement))
    expected_ml = compute_label_volumes_ml(labels, heart) - compute_label_volumes_ml(
        draw_labels(heart), heart
    )
    assert np.abs(expected_ml).max() > 1.5
    assert compute_mesh_volumes_ml(after) - compute_mesh_volumes_ml(heart) == pytest.approx(
        expected_ml, abs=0.25
    )
    moved = (
        measure_change_mm(Sections.from_heart(heart, "left"), Sections.from_heart(after, "left"))
        * heart.left.crosses
    )
    moved[1, index] = 0
    assert moved.max() < 0.01
    assert not moved[[0, 2]].any()
    if value != CAVITY:
        assert after.left.region_volumes_ml[0] == pytest.approx(heart.left.region_volumes_ml[0], abs=0.001)


@pytest.mark.parametrize("end", [0, 1], ids=["base", "apex"])
def test_editing_end_slices_moves_base_and_apex(heart, end):
    ends = find_end_slices(heart, "left", 0)
    outward = np.sign(ends[end] - ends[1 - end])

    def erase_end(labels):
        labels[0, ends[end] :: outward] = 0

    def paint_end(labels):
        labels[0, ends[end] + outward] = labels[0, ends[end]]

    for edit, moved in ((erase_end, -outward), (paint_end, outward)):
        after, _, labels = apply_edit(heart, edit)
        assert find_end_slices(after, "left", 0)[end] == ends[end] + moved
        assert np.mean(draw_labels(after)[labels > 0] == labels[labels > 0]) > 0.99
        assert np.array_equal(draw_labels(after).any(axis=(2, 3)), labels.any(axis=(2, 3)))


def test_outlier_pixels_change_no_volume(heart):
    def paint_outlier(labels):
        labels[0, :, 3:5, 3:5] = CAVITY

    assert compute_mesh_volumes_ml(apply_edit(heart, paint_outlier)[0]) == pytest.approx(
        compute_mesh_volumes_ml(heart), abs=0.01
    )


def test_erased_frame_is_dropped_and_can_be_relabelled(heart):
    fewer, frames, _ = apply_edit(heart, lambda labels: labels[1].fill(0))
    assert frames == [0, 2]
    assert np.array_equal(
        compute_mesh_volumes_ml(fewer), compute_mesh_volumes_ml(heart.select_frames(frames))
    )
    labels = draw_labels(heart)
    again, frames = fit_label_planes(
        fewer, frames, {(1, index): plane for index, plane in enumerate(labels[1])}
    )
    assert frames == FRAMES
    assert compute_mesh_volumes_ml(again)[:, 1] == pytest.approx(
        compute_label_volumes_ml(labels, heart)[:, 1], rel=0.015
    )


def test_right_ventricle_erased_in_all_frames_is_removed(heart):
    after = apply_edit(heart, lambda labels: np.putmask(labels, labels == RIGHT_VENTRICLE, 0))[0]
    assert after.right is None
    assert np.array_equal(after.left.mesh.vertices, heart.left.mesh.vertices)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda labels: labels.fill(0), "empty in every frame"),
        (lambda labels: np.putmask(labels[1], labels[1] == CAVITY, 0), "Frame 1 needs a cavity"),
        (lambda labels: np.putmask(labels[2], labels[2] == RIGHT_VENTRICLE, 0), "Frame 2 has no right"),
    ],
)
def test_invalid_labels_raise_input_error(heart, edit, cause):
    with pytest.raises(InputError, match=cause):
        apply_edit(heart, edit)


@pytest.mark.parametrize("patient", ["patient025", "patient090"])
def test_expert_labels_as_correction_give_expert_volumes(shared_data, patient):
    scan = read_dataset(shared_data / "acdc", Selection(only=[patient], phase="ES"))[0]
    heart = lvmesh.segment(scan.cine).heart
    after = fit_label_planes(heart, [0], find_changed_planes(draw_labels(heart), scan.labels))[0]
    assert_valid_heart(after)
    assert compute_mesh_volumes_ml(after) == pytest.approx(
        compute_label_volumes_ml(scan.labels, heart), rel=0.025
    )
