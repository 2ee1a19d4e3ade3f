"""The views and the valves of a phantom whose slices have their true contours."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.long_axis_regions import REGION_NAMES
from lvmesh.anatomy.polygons import compute_polygon_areas
from lvmesh.anatomy.raster import draw_labels
from lvmesh.anatomy.right import PolygonChamber, PolygonMesh
from lvmesh.anatomy.rings import ENDO, ENDO_LEVELS, RAYS
from lvmesh.anatomy.structures import LA
from lvmesh.measurements.area_length import measure_atrium
from lvmesh.measurements.volumes import compute_ejection_fraction_percent, count_label_volumes_ml
from lvmesh.model.file import load_model
from lvmesh.phantom.anatomy import compute_contraction
from lvmesh.phantom.views import generate_viewed_phantom
from lvmesh.quality.long_axis import MAX_AORTIC_FRACTION
from lvmesh.tracking.alignment import is_position_confirmed
from lvmesh.tracking.bounds import bound_right_mesh
from lvmesh.tracking.long_axis import track_views
from lvmesh.tracking.valve import bound_heart, compute_valve_plane, find_valve_fault
from lvmesh.tracking.view_checks import find_contour_fault
from lvmesh.tracking.view_corrections import move_hinge
from lvmesh.tracking.view_labels import rasterise_view

ED, ES = 0, 5


def measure_ef_percent(ventricle):
    return compute_ejection_fraction_percent(*ventricle.region_volumes_ml[0, [ED, ES]])


def shift_plane(view, along_normal_mm):
    to_patient = view.to_patient.copy()
    to_patient[:3, 3] += along_normal_mm * to_patient[:3, 2]
    return replace(view, to_patient=to_patient)


def lower_views(long_axis, *distances_mm):
    """Move the first views toward the apex, each by its distance."""
    views = list(long_axis.views)
    for index, distance_mm in enumerate(distances_mm):
        views[index] = replace(views[index], to_heart=views[index].to_heart + np.diag([0, 0, distance_mm]))
    return replace(long_axis, views=tuple(views))


def test_network_names_the_views_and_finds_their_chambers(long_axis):
    assert {view.name: set(view.hinges_mm) for view in long_axis.views} == {
        "two-chamber": {"mitral"},
        "three-chamber": {"mitral", "aortic"},
        "four-chamber": {"mitral", "tricuspid"},
    }
    assert long_axis.notes == ()


def test_valve_is_found_despite_the_shifts_and_frame_counts(viewed, sliced, long_axis):
    heights_mm, slopes = compute_valve_plane(long_axis, sliced)
    for frame, squeeze in ((ED, 0), (ES, 1)):
        assert heights_mm[frame] == pytest.approx(
            viewed.origin_mm[2] + squeeze * viewed.tissue.descent_mm, abs=1.2
        )
        true_slope = np.add(viewed.tissue.slope, np.multiply(squeeze, viewed.tissue.slope_change))
        # The network puts the phantom's septal hinge 2 to 3 mm too high. A level plane would be 0.16 off.
        assert slopes[frame] == pytest.approx(true_slope, abs=0.06)


def test_valve_corrects_the_ef_of_whole_slices(viewed, sliced, bounded):
    assert abs(measure_ef_percent(sliced) - viewed.tissue.ef_percent) > 2
    assert measure_ef_percent(bounded) == pytest.approx(viewed.tissue.ef_percent, abs=1)


def test_tilted_valve_bounds_the_mesh_and_the_labels(viewed, bounded):
    assert np.ptp(bounded.vertices[ED, ENDO.grid[0], 2]) > 4
    counted_ml = count_label_volumes_ml(draw_labels(bounded), viewed.cine.stack)[0]
    assert counted_ml == pytest.approx(bounded.region_volumes_ml[0], rel=0.05)


def test_bounding_keeps_the_contours_in_the_slices_and_is_idempotent(sliced, long_axis, bounded):
    both = sliced.has_cavity & bounded.has_cavity
    assert bounded.contours.endo_mm[both] == pytest.approx(sliced.contours.endo_mm[both], abs=0.4)
    again = bound_heart(Heart(bounded), long_axis).left
    assert measure_ef_percent(again) == pytest.approx(measure_ef_percent(bounded), abs=0.1)


def test_first_frame_and_order_of_views_do_not_move_the_valve(viewed, sliced, track_against_stack, long_axis):
    views = [replace(view, voxels=np.roll(view.voxels, 4, axis=0)) for view in viewed.views[::-1]]
    expected_mm = compute_valve_plane(long_axis, sliced)[0]
    assert compute_valve_plane(track_against_stack(views), sliced)[0] == pytest.approx(expected_mm, abs=0.01)


def test_transposed_views_give_the_same_valve(viewed, sliced, track_against_stack, long_axis):
    views = [
        replace(
            view,
            voxels=view.voxels.swapaxes(1, 2),
            to_patient=view.to_patient[:, [1, 0, 2, 3]] * [1, 1, -1, 1],
        )
        for view in viewed.views
    ]
    expected_mm = compute_valve_plane(long_axis, sliced)[0]
    # Any change in the input's last bits changes the 8-bit network's rounding, and a hinge by 0.07 mm RMS.
    assert compute_valve_plane(track_against_stack(views), sliced)[0] == pytest.approx(expected_mm, abs=0.4)


def test_rotated_and_rescaled_view_without_a_position_gives_the_same_atrium(viewed, track_against_stack):
    view = viewed.views[2]
    voxels = 0.01 * ndimage.rotate(view.voxels.astype(np.float32), 115, axes=(1, 2), order=1)
    expected, unregistered = (
        track_against_stack([view]),
        track_against_stack([replace(view, voxels=voxels, is_registered=False)]),
    )
    assert unregistered.views[0].to_heart is None
    assert measure_atrium(unregistered, LA, None).max_volume_ml == pytest.approx(
        measure_atrium(expected, LA, None).max_volume_ml, rel=0.03
    )


def test_unusable_views_get_a_note_and_leave_the_best_one(viewed, track_against_stack):
    two, three, four = viewed.views
    unusable = {
        "does not run along": replace(shift_plane(two, 45), series=7),
        "only one frame": replace(three, voxels=three.voxels[:1], times_ms=None),
        "left ventricle": replace(two, voxels=np.random.default_rng(0).integers(0, 600, two.voxels.shape)),
        "does not beat": replace(three, voxels=three.voxels[[0, 0]], times_ms=None),
    }
    long_axis = track_against_stack([*unusable.values(), four, four])
    assert [view.source for view in long_axis.views] == [4]
    for note, reason in zip(long_axis.notes, [*unusable, "another four-chamber"], strict=True):
        assert reason in note


def test_volume_file_whose_images_refute_its_position_is_measured_alone(viewed, track_against_stack):
    long_axis = track_against_stack([replace(shift_plane(viewed.views[2], 90), series=None)])
    assert [(view.name, view.to_heart) for view in long_axis.views] == [("four-chamber", None)]
    assert "measured alone" in long_axis.notes[0]
    assert all(is_position_confirmed(view, viewed.cine) for view in viewed.views)


def test_sound_cine_is_preferred_to_faulty_and_two_frame_repeats(viewed, track_against_stack):
    view = viewed.views[2]
    frames = np.arange(len(view.voxels))
    repeats = [
        replace(view, voxels=view.voxels[indices], times_ms=None)
        for indices in ([ED, ES], np.tile(frames, 2))
    ]
    assert [tracked.source for tracked in track_against_stack([*repeats, view]).views] == [2]


def test_frames_sorted_as_text_give_no_measures():
    view = generate_viewed_phantom(frames=2, view_frames=(2, 2, 25), seed=7).views[2]
    frames = sorted(range(25), key=lambda frame: str(frame + 1))
    ordered, disordered = (
        track_views([replace(view, voxels=voxels)], load_model().long_axis).views[0]
        for voxels in (view.voxels, view.voxels[frames])
    )
    assert find_contour_fault(ordered, "left_ventricle") is None
    assert find_contour_fault(disordered, "left_ventricle").code == "frame_order"


def test_only_the_three_chamber_view_shows_the_aortic_root(long_axis):
    assert [view.aortic_fraction > MAX_AORTIC_FRACTION for view in long_axis.views] == [False, True, False]


def test_whole_cycle_is_inferred_from_the_images(viewed, track_against_stack):
    view = replace(viewed.views[2], whole_cycle=None, cycle_ms=None)
    (tracked,) = track_against_stack([view]).views
    assert tracked.cycle_ms == pytest.approx(view.times_ms[1] * len(view.voxels))
    systole = np.arange(8) // 2 + 1
    (partial,) = track_against_stack(
        [replace(view, voxels=view.voxels[systole], times_ms=view.times_ms[:8])]
    ).views
    assert partial.cycle_ms is None


def test_views_of_ed_and_es_bound_the_ventricle(viewed, sliced, track_against_stack, long_axis):
    frames = [[tracked.es_frame, tracked.ed_frame] for tracked in long_axis.views]
    ends = [
        replace(view, voxels=view.voxels[pair], times_ms=None)
        for view, pair in zip(viewed.views, frames, strict=True)
    ]
    heights_mm = compute_valve_plane(track_against_stack(ends), sliced)[0]
    assert heights_mm[[ED, ES]] == pytest.approx(compute_valve_plane(long_axis, sliced)[0][[ED, ES]], abs=1)


def test_view_that_does_not_match_the_slices_is_not_registered(viewed, sliced, track_against_stack):
    long_axis = track_against_stack([replace(viewed.views[2], voxels=viewed.views[2].voxels[:, ::-1, ::-1])])
    assert long_axis.views[0].to_heart is None
    assert bound_heart(Heart(sliced), long_axis) is None


@pytest.mark.parametrize(
    ("distances_mm", "code"),
    [
        ((14,), "valve_views_disagree"),
        ((18,) * 3, "valve_contradicts_base"),
        ((-40,) * 3, "valve_above_stack"),
    ],
)
def test_faulty_valve_does_not_bound(sliced, long_axis, distances_mm, code):
    faulty = lower_views(long_axis, *distances_mm)
    assert find_valve_fault(faulty, sliced).code == code
    assert bound_heart(Heart(sliced), faulty) is None


@pytest.mark.parametrize(("delay_frames", "code"), [(0, None), (5, "valve_out_of_phase")])
def test_right_ventricle_must_empty_as_its_valve_descends(sliced, long_axis, delay_frames, code):
    radii_mm = 20 - 6 * np.roll(compute_contraction(len(sliced.mesh)), delay_frames)
    angles = np.tile(np.linspace(0, 2 * np.pi, RAYS, endpoint=False), (len(ENDO_LEVELS), 1))
    rings_mm = np.multiply.outer(radii_mm, np.stack([np.cos(angles), np.sin(angles)], axis=-1))
    right = PolygonChamber(PolygonMesh(sliced.mesh.extent_mm[:, :2], rings_mm), sliced.placement)
    right = replace(right, mesh=bound_right_mesh(right.mesh, compute_valve_plane(long_axis, right)[0]))
    assert getattr(find_valve_fault(long_axis, right), "code", None) == code
    assert (bound_heart(Heart(sliced, right), long_axis).right is None) == bool(code)


def test_moved_hinge_overrules_the_base_of_the_slices(sliced, long_axis):
    faulty = lower_views(long_axis, 18, 18, 18)
    assert bound_heart(
        Heart(sliced), move_hinge(faulty, 0, 0, ED, faulty.views[0].hinges_mm["mitral"][ED, 0])
    )


def test_hinge_moved_at_es_changes_only_the_es_volume(long_axis, bounded):
    corrected = move_hinge(long_axis, 0, 1, ES, long_axis.views[0].hinges_mm["mitral"][ES, 1] + [0, 5])
    before, after = (
        bounded.region_volumes_ml[0],
        bound_heart(Heart(bounded), corrected).left.region_volumes_ml[0],
    )
    assert after[ED] == pytest.approx(before[ED], abs=0.3)
    assert after[ES] < before[ES] - 0.5


def test_label_image_has_the_areas_of_the_contours(viewed, long_axis):
    for view, source in zip(long_axis.views, viewed.views, strict=True):
        labels = rasterise_view(view, source)
        for name, polygon in view.polygons_mm.items():
            counted_mm2 = (labels == REGION_NAMES.index(name)).sum(axis=(1, 2)) * np.prod(source.pixel_mm)
            assert counted_mm2.mean() == pytest.approx(
                np.abs(compute_polygon_areas(polygon)).mean(), rel=0.06
            )
