"""Corrections hold together in any order, and one that is contradicted later is listed as replaced."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import binary_dilation
from support.hearts import measure_distance_mm
from support.results import get_basal_slice
from support.studies import edit_labels, read_measurements, save_frames
from support.synthetic_results import make_synthetic_result, make_viewed_result

import lvmesh
from lvmesh import InputError
from lvmesh.anatomy.base_choices import BaseChoices
from lvmesh.anatomy.structures import LV, RV, get_structure_by_side, get_structure_by_surface
from lvmesh.corrections.ends import find_end_slices
from lvmesh.results import load, read_summary, update
from lvmesh.results.corrections import (
    ApicalSlice,
    BasalSlice,
    BodySize,
    Drag,
    DrawnContour,
    EditedLabels,
    ExcludedSlices,
    IncludedSlices,
    MovedHinge,
    PinnedFrame,
    SignOff,
    from_json,
)
from lvmesh.results.edited_files import apply_label_edits, resolve_label_file
from lvmesh.results.steps import Step

SURFACES = (*LV.surfaces, *RV.surfaces)


def get_outline(result, surface, frame, index):
    chamber = result.heart.get_chamber(get_structure_by_surface(surface))
    return chamber.surface_outlines_mm[surface][frame, index]


def make_drag(result, frame, index, surface="endocardium", corner=14, distance_mm=-3.0):
    outline = get_outline(result, surface, frame, index)
    outward = outline[corner] - outline.mean(axis=0)
    target = outline[corner] + distance_mm * outward / np.linalg.norm(outward)
    return Drag(frame, index, surface, tuple(outline[corner].tolist()), tuple(target.tolist()))


def make_drawing(result, frame, index, surface="endocardium", scale=0.9):
    points = get_outline(result, surface, frame, index)[::6]
    points = points.mean(axis=0) + scale * (points - points.mean(axis=0))
    return DrawnContour(frame, index, surface, tuple(map(tuple, points.tolist())))


def make_label_edit(result, frame, index):
    """Add one pixel of wall along x."""
    plane = result.labels[frame, index].copy()
    plane[np.roll(plane == 2, 1, axis=1) & (plane == 0)] = 2
    return EditedLabels(((frame, index),), plane[None])


def make_hinge_move(result, frame, distance_mm, view=0, side=0):
    wall = result.state.long_axis.views[view].wall_mm[frame, 0]
    hinge, toward_apex = wall[-side], wall[len(wall) // 2] - wall[-side]
    return MovedHinge(
        view, side, frame, tuple((hinge + distance_mm * toward_apex / np.hypot(*toward_apex)).tolist())
    )


def make_random_correction(result, random):
    """Return a correction near the base or the apex, in few frames, so that corrections often interact."""
    state, phase, side = result.state, str(random.choice(["ed", "es"])), str(random.choice(["left", "right"]))
    side = side if result.heart.right else "left"
    frame = (state.get_frame(phase) + int(random.choice([0, 0, 1]))) % len(state.frame_numbers)
    basal, apical = find_end_slices(result.heart, side, frame)
    step = 1 if apical > basal else -1
    index, offset = basal + step * int(random.integers(3)), int(random.integers(-1, 2))
    surface = str(random.choice(get_structure_by_side(side).surfaces))
    makers = [
        lambda: BasalSlice(phase, basal + offset, side),
        lambda: ApicalSlice(phase, apical + offset, side),
        lambda: PinnedFrame(phase, frame if offset else None),
        lambda: ExcludedSlices((int(random.choice([index - step, index, apical])),)),
        lambda: IncludedSlices(result.excluded_slices[:1] or (0,)),
        lambda: BodySize(weight_kg=60.0 + index) if offset else SignOff("accepted"),
        lambda: make_drag(result, frame, index, surface, int(random.integers(8, 21)), 2.0 * offset + 1),
        lambda: make_drag(result, frame, index, surface, int(random.integers(8, 21)), 3.0),
        lambda: make_drawing(result, frame, index, str(random.choice(LV.surfaces)), 1 + offset / 20),
        lambda: make_label_edit(result, frame, index),
    ]
    if state.long_axis:
        makers += [lambda: make_hinge_move(result, frame, 4.0 * offset + 1.5, side=step * offset % 2)] * 4
    return makers[random.integers(len(makers))]()


def is_satisfied(correction, result):
    """An oracle that reads the result's public values, and none of `results/constraints.py`."""
    state, heart = result.state, result.heart
    match correction:
        case BasalSlice(phase, index, side) | ApicalSlice(phase, index, side):
            chamber = heart.get_chamber(structure := get_structure_by_side(side))
            frame, order = state.get_frame(phase, structure), heart.placement.order
            counted = order[chamber.region_areas_mm2[0, frame, order] > 0.1]
            if isinstance(correction, ApicalSlice):
                return order[chamber.has_cavity[frame, order]][-1] == index
            return counted[0] == index and chamber.coverage[frame, index] > 0.999
        case PinnedFrame(phase, frame):
            return frame in (None, getattr(result.measurements, f"{phase}_frame"))
        case ExcludedSlices((index,)):
            # The slice counts only with a cavity below it in that frame, and one above it in any frame.
            counts = np.array([chamber.region_areas_mm2[0] > 0.1 for chamber in heart.chambers])
            depths_mm = heart.placement.slice_z_mm - heart.placement.slice_z_mm[index]
            has_above = counts[..., depths_mm < 0].any(axis=(1, 2))[:, None]
            is_inside = has_above & counts[..., depths_mm > 0].any(axis=2)
            return index in result.excluded_slices and not (counts[..., index] & ~is_inside).any()
        case IncludedSlices((index,)):
            return index not in result.excluded_slices
        case BodySize(_, weight_kg):
            return result.options.weight_kg == weight_kg
        case SignOff():
            return result.measurements.sign_off == correction
        case EditedLabels(((frame, index),), planes):
            return np.array_equal(result.labels[frame, index], planes[0])
        case Drag(frame, index, surface) | DrawnContour(frame, index, surface):
            points = correction.points_mm if isinstance(correction, DrawnContour) else [correction.to_mm]
            outline = get_outline(result, surface, frame, index)
            counts = heart.get_chamber(get_structure_by_surface(surface)).coverage[frame, index] > 0
            return counts and max(measure_distance_mm(point, outline) for point in points) < 1
        case MovedHinge(view, side, frame, to_mm):
            return np.allclose(state.long_axis.views[view].wall_mm[frame, 0, -side], to_mm, atol=0.3)


def list_statuses(result):
    return [status.status for status in result.correction_statuses]


@pytest.mark.parametrize("seed", range(8))
def test_every_listed_correction_is_satisfied_or_replaced(seed):
    random = np.random.default_rng(seed)
    result = make_viewed_result("valve-plane") if seed % 4 == 3 else make_synthetic_result(seed)
    for _ in range(14):
        with suppress(InputError):
            result = result.correct(make_random_correction(result, random))
        for number, status in enumerate(result.correction_statuses, start=1):
            if status.replaced_by:
                assert min(status.replaced_by) > number and "eplaced by a later" in status.text
            else:
                assert status.status == "in_force" and is_satisfied(status.correction, result), status
    assert list_statuses(result).count("in_force") >= 4
    replayed = type(result).from_automatic(result.scan, result.automatic, result.steps)
    assert list_statuses(replayed) == list_statuses(result)
    assert np.array_equal(replayed.vertices, result.vertices)


@pytest.mark.parametrize("order", [1, -1], ids=["base first", "hinge first"])
def test_base_and_hinge_hold_together(order):
    before = make_viewed_result("valve-plane")
    es_frame, base = before.state.es_frame, BasalSlice("es", get_basal_slice(before, "es") + 1)
    hinge = make_hinge_move(before, es_frame, 1.5)
    after = before.correct(*[base, hinge][::order])
    assert list_statuses(after) == ["in_force"] * 2
    assert is_satisfied(base, after) and is_satisfied(hinge, after)
    assert after.measurements.esv_ml == pytest.approx(before.correct(base).measurements.esv_ml, abs=0.3)


@pytest.mark.parametrize("volumes", ["short-axis", "valve-plane"])
def test_hinge_does_not_restore_excluded_slice(volumes):
    before = make_viewed_result(volumes)
    # A first hinge confirms the valve, which would otherwise contradict the base that the exclusion leaves.
    before = before.correct(make_hinge_move(before, before.state.es_frame, 0.0))
    index = get_basal_slice(before, "ed")
    excluded = before.correct(exclude_slices=[index])
    after = excluded.correct(make_hinge_move(before, before.state.ed_frame, -1.5))
    assert not np.isin(after.labels[:, index], LV.label_values).any()
    assert after.measurements.valve_plane.edv_ml == pytest.approx(
        excluded.measurements.valve_plane.edv_ml, abs=0.3
    )
    assert after.measurements.valve_plane.edv_ml < before.measurements.valve_plane.edv_ml - 5


def test_side_effects_do_not_move_a_contour_drawn_in_another_frame():
    before = make_synthetic_result(1)
    index = get_basal_slice(before, "ed") + 1
    drawing = make_drawing(before, 2, index)
    after = before.correct(drawing)
    after = after.correct(make_drag(after, 1, index), BasalSlice("ed", index + 2))
    assert list_statuses(after) == ["in_force", "in_force", "in_force"]
    assert is_satisfied(drawing, after)


def test_drags_on_one_contour_hold_together_unless_they_move_the_same_point():
    result = make_synthetic_result(1)
    for corner in (10, 14, 10):
        result = result.correct(make_drag(result, 0, 5, corner=corner))
    assert list_statuses(result) == ["replaced", "in_force", "in_force"]
    assert all(is_satisfied(drag, result) for drag in result.corrections[1:])


def test_excluded_slice_is_interpolated_in_either_order():
    before = make_synthetic_result(1)
    corrections = [ExcludedSlices((5,)), make_drawing(before, 0, 6, scale=0.7)]
    first, second = (before.correct(*corrections[::order]) for order in (1, -1))
    assert first.measurements.edv_ml == pytest.approx(second.measurements.edv_ml, abs=0.1)


@pytest.mark.parametrize("seed", [1, 2])
def test_excluding_a_slice_that_the_base_descends_into_keeps_the_volume_curves(seed):
    before = make_synthetic_result(seed)
    index = get_basal_slice(before, "es")
    assert index != get_basal_slice(before, "ed")
    after = before.correct(exclude_slices=[index])
    assert list_statuses(after) == ["in_force"]
    for chamber, original in zip(after.heart.chambers, before.heart.chambers, strict=True):
        assert chamber.region_volumes_ml[0] == pytest.approx(original.region_volumes_ml[0], rel=0.03)


def test_excluded_slice_is_dropped_in_all_frames_once_the_base_is_below_it():
    before = make_synthetic_result(1)
    index = get_basal_slice(before, "es")
    corrections = [ExcludedSlices((index,)), BasalSlice("ed", index + 1)]
    for order in (1, -1):
        after = before.correct(*corrections[::order])
        assert list_statuses(after) == ["in_force"] * 2
        assert not np.isin(after.labels[:, index], LV.label_values).any()


def test_replacement_is_saved_listed_and_undone(tmp_path):
    before = make_synthetic_result(1).save(tmp_path, outputs=[])
    index = get_basal_slice(before, "ed") + 1
    update(tmp_path, lambda result: result.correct(ed_base=index, height_cm=170, weight_kg=70))
    update(tmp_path, lambda result: result.correct(exclude_slices=[index], weight_kg=80))
    listed = read_measurements(tmp_path)["corrections"]
    assert [(item["status"], item["replaced_by"]) for item in listed] == [
        ("replaced", [3]),
        ("partly_replaced", [4]),
        ("in_force", []),
        ("in_force", []),
    ]
    assert list(load(tmp_path).measurements.corrections) == [item["text"] for item in listed]
    assert listed[0]["text"].startswith("Replaced by a later correction: ")
    assert tuple(map(from_json, listed)) == load(tmp_path).corrections
    assert list_statuses(load(tmp_path).correct(include_slices=[index]))[::2] == [
        "in_force",
        "replaced",
        "in_force",
    ]
    assert list_statuses(update(tmp_path, lambda result: result.undo())) == ["in_force"] * 2


def test_labels_in_an_excluded_slice_replace_its_exclusion():
    excluded = make_synthetic_result(1).correct(exclude_slices=[5])
    after = excluded.correct(make_label_edit(excluded, 0, 5))
    assert list_statuses(after) == ["replaced", "in_force"] and after.excluded_slices == ()


def test_replayed_drag_of_an_absent_contour_is_listed_as_unmet():
    before = make_synthetic_result(1)
    index = get_basal_slice(before, "ed")
    step = Step("0", (BasalSlice("ed", index + 1), make_drag(before, 0, index)))
    assert list_statuses(before.from_automatic(before.scan, before.automatic, [step])) == [
        "in_force",
        "unmet",
    ]


def test_unreachable_drag_is_listed_as_unmet():
    before = make_synthetic_result(1)
    drag = make_drag(before, 0, 5, "right_endocardium", corner=38)
    inside_left = tuple(get_outline(before, "endocardium", 0, 5).mean(axis=0).tolist())
    assert list_statuses(before.correct(replace(drag, to_mm=inside_left))) == ["unmet"]


@pytest.mark.parametrize("frame_count", [2, 12])
@pytest.mark.parametrize("offset", [-1, 1], ids=["slice added", "slice dropped"])
def test_labels_copied_before_a_base_correction_do_not_revert_it(tmp_path, frame_count, offset):
    before = make_synthetic_result(1, frame_count).save(tmp_path / "out", outputs=["labels"])
    base = BasalSlice("ed", get_basal_slice(before, "ed") + offset)
    corrected = update(tmp_path / "out", lambda result: result.correct(base))
    labels = before.labels.copy()
    for index in (5, 6):
        labels[0, index] = make_label_edit(before, 0, index).planes[0]
        path = save_frames(before.cine, labels, tmp_path / "copy.nii.gz")
        file = resolve_label_file(read_summary(tmp_path / "out"), path)
        after = update(tmp_path / "out", lambda result, file=file: apply_label_edits(result, [file]))
        assert after.corrections[-1].places == ((0, index),)
    assert list_statuses(after) == ["in_force"] * 3 and is_satisfied(base, after)
    assert after.measurements.edv_ml == pytest.approx(corrected.measurements.edv_ml, abs=0.05)
    assert after.measurements.mass_g > corrected.measurements.mass_g + 0.5


def test_outdated_labels_saved_in_place_are_merged_by_structure(tmp_path):
    before = make_synthetic_result(1).save(tmp_path, outputs=["labels"])
    index = get_basal_slice(before, "ed")
    update(tmp_path, lambda result: result.correct(ed_base=index + 1))

    def save_outdated_labels(labels):
        labels[:] = before.labels
        labels[0, index][labels[0, index] == 3] = 0

    edit_labels(tmp_path, save_outdated_labels)
    after = lvmesh.fit(tmp_path).save(tmp_path)
    assert (get_basal_slice(after, "ed"), get_basal_slice(after, "ed", "right")) == (index + 1, index + 1)
    assert list_statuses(after) == ["in_force"] * 2
    edit_labels(tmp_path, lambda labels: np.testing.assert_array_equal(labels, after.labels))


@pytest.mark.parametrize("frame_count", [2, 12])
def test_erasing_an_added_basal_slice_replaces_the_base_correction(tmp_path, frame_count):
    before = make_synthetic_result(1, frame_count)
    index = get_basal_slice(before, "ed") - 1
    before.correct(ed_base=index).save(tmp_path, outputs=["labels"])
    edit_labels(tmp_path, lambda labels: labels[0, index].fill(0))
    after = lvmesh.fit(tmp_path)
    assert list_statuses(after) == ["replaced", "in_force"] and get_basal_slice(after, "ed") == index + 1


def test_right_ventricle_labels_do_not_settle_the_left_base():
    before = make_synthetic_result(1)
    index, es_index = get_basal_slice(before, "ed"), get_basal_slice(before, "es")
    areas_mm2 = before.heart.left.region_areas_mm2[0, [0, 6]]
    choices = BaseChoices(((index, es_index), (index + 1, es_index)), np.array([0.55, 0.45]), areas_mm2)
    before = before.from_automatic(before.scan, replace(before.automatic, bases={LV.name: choices}))
    plane = before.labels[0, index]
    # The brush also covers part of the septum.
    wider = np.where(binary_dilation(plane == 3, iterations=2) & (plane != 1), 3, plane)
    thinner = np.where(binary_dilation(plane == 2) & (plane == 1), 2, plane)
    results = [
        before.correct(EditedLabels(((0, index),), edit[None].astype(np.uint8))) for edit in (wider, thinner)
    ]
    codes = [
        {finding.code for finding in result.measurements.quality.doubts} for result in (before, *results)
    ]
    assert ["basal_slice_uncertain" in item for item in codes] == [True, True, False]


def test_acceptance_keeps_the_existing_note():
    noted = make_synthetic_result(1).correct(note="Base checked")
    assert noted.correct(accept=True).measurements.sign_off == SignOff("accepted", "Base checked")
    assert noted.correct(accept=True, note="").measurements.sign_off == SignOff("accepted", "")
