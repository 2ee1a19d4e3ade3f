"""The geometric effect of each kind of correction."""

from dataclasses import replace

import numpy as np
import pytest
from support.hearts import (
    assert_valid_heart,
    get_outline,
    make_random_heart,
    measure_change_mm,
    measure_distance_mm,
)

from lvmesh.anatomy.contours import compute_area_mm2
from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.polygons import compute_polygon_areas
from lvmesh.corrections.beat import Beat
from lvmesh.corrections.candidates import Candidates
from lvmesh.corrections.dragging import drag_contour
from lvmesh.corrections.drawing import draw_contour
from lvmesh.corrections.ends import find_end_slices, set_apex, set_base
from lvmesh.corrections.exclusion import exclude_slices
from lvmesh.corrections.sections import Sections
from lvmesh.errors import InputError
from lvmesh.evidence.maps import Evidence

SURFACES = ("endocardium", "epicardium", "right_endocardium")
HEART, BEAT = make_random_heart(1, frames=20)
BASAL, APICAL = find_end_slices(HEART, "left", 0)
MID = BASAL + 3


def make_circle(centre, radius_mm, count=5):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return centre + radius_mm * np.column_stack([np.cos(angles), np.sin(angles)])


def test_dropping_basal_slice_subtracts_its_volume():
    after = set_base(HEART, "left", 0, BASAL + 1, BEAT)
    slabs_ml = compute_area_mm2(HEART.left.contours.endo_mm[0]) * HEART.placement.stack.slab_mm / 1000
    assert after.left.region_volumes_ml[0, 0] == pytest.approx(slabs_ml[BASAL + 1 :].sum(), abs=0.01)


def test_base_change_propagates_with_contraction():
    moved = (
        set_base(HEART, "left", BEAT.es, BASAL + 2, BEAT).left.mesh.extent_mm - HEART.left.mesh.extent_mm
    )[:, 0]
    assert moved[0] == 0
    assert (np.diff(moved[: BEAT.es + 1]) > 0).all()
    assert np.diff(moved).max() < 0.2 * moved[BEAT.es]


def test_non_consecutive_frames_are_corrected_independently():
    heart, _ = make_random_heart(1, frames=3)
    after = set_base(heart, "left", 0, BASAL + 1, Beat(0, 1))
    assert np.array_equal(after.left.mesh.vertices[1:], heart.left.mesh.vertices[1:])


def make_weak_evidence(heart, index, endo_mm, epi_mm):
    """Return rotated evidence with a low-probability ring in slice `index`, and the ring's centre."""
    cos, sin = np.cos(0.7), np.sin(0.7)
    axes, centre = (
        np.array([[cos, -sin], [sin, cos]]),
        get_outline(heart, "epicardium", 0, index).mean(axis=0) + 2,
    )
    distances = np.hypot(*np.mgrid[-45:46, -45:46])
    inside = np.zeros((*heart.left.crosses.shape, 2, 91, 91), np.float32)
    inside[:, index] = 0.3 * (np.array([endo_mm, epi_mm])[:, None, None] + 0.5 - distances).clip(0, 1)
    return Evidence(inside, None, centre - axes @ [45, 45], np.ones(2), axes), centre


@pytest.mark.parametrize(("move", "index", "endo_mm"), [(set_base, BASAL - 1, 19), (set_apex, APICAL + 1, 5)])
def test_added_slice_gets_candidate_contour(move, index, endo_mm):
    heart = set_base(HEART, "left", 0, BASAL, BEAT)
    evidence, centre = make_weak_evidence(heart, index, endo_mm, endo_mm + 6)
    stored = Candidates.from_evidence(heart, {"left_ventricle": evidence})
    after = move(heart, "left", 0, index, BEAT, stored)
    for surface, radius_mm in (("endocardium", endo_mm), ("epicardium", endo_mm + 6)):
        assert np.linalg.norm(get_outline(after, surface, 0, index) - centre, axis=1) == pytest.approx(
            radius_mm, abs=0.3
        )


def test_added_slice_with_fragment_gets_basal_contour():
    candidates = Candidates.from_evidence(
        HEART, {"left_ventricle": make_weak_evidence(HEART, BASAL - 1, 4, 7)[0]}
    )
    after = set_base(HEART, "left", 0, BASAL - 1, BEAT, candidates)
    assert after.left.contours.endo_mm[0, BASAL - 1] == pytest.approx(
        HEART.left.contours.endo_mm[0, BASAL], abs=0.3
    )


@pytest.mark.parametrize("side", ["left", "right"])
def test_restored_slice_gets_original_contour(side):
    dropped = set_base(HEART, side, 0, BASAL + 2, BEAT)
    again = set_base(dropped, side, 0, BASAL, BEAT, Candidates.from_heart(None, HEART))
    assert (
        measure_change_mm(Sections.from_heart(HEART, side), Sections.from_heart(again, side))[
            0, BASAL : BASAL + 2
        ].max()
        < 0.3
    )


@pytest.mark.parametrize("surface", SURFACES)
@pytest.mark.parametrize("pull_mm", [-5, 0.5, 9])
def test_drag_reaches_target_and_fixes_opposite_side(surface, pull_mm):
    before = get_outline(HEART, surface, 0, MID)
    start = 0.7 * before[14] + 0.3 * before[15]
    target = start + pull_mm * (start - before.mean(axis=0)) / np.linalg.norm(start - before.mean(axis=0))
    after = get_outline(drag_contour(HEART, surface, 0, MID, start, target, BEAT), surface, 0, MID)
    assert measure_distance_mm(target, after) < 0.25
    assert after[36:41] == pytest.approx(before[36:41], abs=0.1)
    moved = np.linalg.norm(after - before, axis=1)
    assert moved[13:17].min() > 0.8 * abs(pull_mm), "the bend has a cusp"


def test_drag_decays_over_neighbouring_frames():
    start = get_outline(HEART, "endocardium", 0, MID)[20]
    after = drag_contour(HEART, "endocardium", 0, MID, start, start + 3, BEAT)
    moved = measure_change_mm(Sections.from_heart(HEART, "left"), Sections.from_heart(after, "left"))[:, MID]
    assert (np.diff(moved[:6]) < 0).all()
    assert moved[1] > 0.8 * moved[0]
    assert moved[-1] == pytest.approx(moved[1], rel=0.01)
    assert not moved[5:16].any()


def test_septal_drag_displaces_right_ventricle():
    wall = get_outline(HEART, "epicardium", 0, MID)
    after = drag_contour(
        HEART, "epicardium", 0, MID, wall[0], wall[0] + 0.2 * (wall[0] - wall.mean(axis=0)), BEAT
    )
    gained_ml = (after.left.region_volumes_ml - HEART.left.region_volumes_ml)[1, 0]
    assert gained_ml > 2
    assert (HEART.right.region_volumes_ml[0] - after.right.region_volumes_ml[0])[0] == pytest.approx(
        gained_ml, rel=0.15
    )
    assert_valid_heart(after)


@pytest.mark.parametrize("index", [BASAL - 1, MID, APICAL + 1])
@pytest.mark.parametrize("away_mm", [0, 22, 45])
@pytest.mark.parametrize("direction", [1, -1])
def test_five_drawn_points_give_interpolating_circle(index, away_mm, direction):
    centre = get_outline(HEART, "epicardium", 0, index).mean(axis=0) - away_mm * HEART.placement.axes[:2, 0]
    after = draw_contour(HEART, "endocardium", 0, index, make_circle(centre, 15)[::direction], BEAT)
    assert after.left.has_cavity[0, index]
    assert after.left.coverage[0, index] == pytest.approx(1)
    assert np.linalg.norm(get_outline(after, "endocardium", 0, index) - centre, axis=1) == pytest.approx(
        15, abs=0.3
    )
    assert_valid_heart(after)


def test_epicardium_drawn_beyond_apex_adds_only_wall_volume():
    heart = set_apex(HEART, "left", 0, APICAL - 1, BEAT)
    after = draw_contour(
        heart, "epicardium", 0, APICAL, make_circle(get_outline(heart, "epicardium", 0, APICAL)[0], 10), BEAT
    )
    slab_ml = np.pi * 10**2 * heart.placement.stack.slab_mm[APICAL] / 1000
    assert (after.left.region_volumes_ml - heart.left.region_volumes_ml)[:, 0] == pytest.approx(
        [0, slab_ml], abs=0.1
    )


@pytest.mark.parametrize("index", [BASAL - 1, MID])
def test_drawn_right_contour_interpolates_points(index):
    corners = get_outline(HEART, "right_endocardium", 0, index)
    septum = corners[38]
    clicks = np.vstack([septum + 0.85 * (corners[[3, 8, 14, 20, 25]] - septum), corners[[32, 38, 44]]])
    after = draw_contour(HEART, "right_endocardium", 0, index, clicks, BEAT)
    assert after.right.crosses[0, index]
    assert (
        max(measure_distance_mm(click, get_outline(after, "right_endocardium", 0, index)) for click in clicks)
        < 1
    )
    assert_valid_heart(after)


def test_excluded_slice_is_interpolated():
    spoiled = draw_contour(
        HEART,
        "endocardium",
        0,
        MID,
        make_circle(get_outline(HEART, "epicardium", 0, MID).mean(axis=0), 6),
        BEAT,
    )
    after = exclude_slices(spoiled, [MID])
    assert after.left.region_volumes_ml == pytest.approx(HEART.left.region_volumes_ml, rel=0.01)
    assert compute_polygon_areas(after.right.contours[:, MID]) == pytest.approx(
        compute_polygon_areas(HEART.right.contours[:, MID]), rel=0.08
    )


def test_excluded_end_slices_are_dropped():
    after = exclude_slices(HEART, [BASAL, APICAL])
    for sections in map(Sections.from_chamber, after.chambers):
        assert not (sections.counts & (sections.coverage > 1e-5))[:, [BASAL, APICAL]].any()


@pytest.mark.parametrize(
    ("correct", "cause"),
    [
        (lambda: set_base(HEART, "left", 0, APICAL + 1, BEAT), "beyond the apical slice"),
        (lambda: set_apex(HEART, "right", 0, BASAL - 1, BEAT), "above the basal slice"),
        (lambda: set_base(HEART, "left", 0, -1, BEAT), "no slice -1"),
        (lambda: set_base(Heart(HEART.left), "right", 0, MID, BEAT), "no right ventricle"),
        (lambda: exclude_slices(HEART, range(APICAL)), "Too few slices"),
        (lambda: drag_contour(HEART, "endocardium", 0, 0, (90, 90), (91, 91), BEAT), "draw it first"),
        (lambda: drag_contour(HEART, "endocardium", 0, MID, (90, 90), (900, 91), BEAT), "outside the image"),
        (
            lambda: drag_contour(HEART, "endocardium", 0, MID, (90, 90), (np.nan, 91), BEAT),
            "outside the image",
        ),
        (lambda: draw_contour(HEART, "epicardium", 0, MID, [(80, 80), (90, 90)], BEAT), "not 2"),
        (lambda: draw_contour(HEART, "epicardium", 0, MID, [(80, 80), (90, 90), (99, 99)], BEAT), "no area"),
        (
            lambda: draw_contour(HEART, "epicardium", 0, MID, make_circle(90, 20)[[0, 2, 1, 3, 4]], BEAT),
            "crosses itself",
        ),
        (
            lambda: draw_contour(HEART, "right_endocardium", 0, MID, make_circle(96, 9), BEAT),
            "within the left ventricle",
        ),
    ],
)
def test_invalid_correction_raises_input_error(correct, cause):
    with pytest.raises(InputError, match=cause):
        correct()


def test_base_slope_survives_drag_and_is_zeroed_by_base_correction():
    tilted = HEART.replace_chambers(replace(HEART.left, base_slope=np.full((20, 2), 0.1)))
    assert (
        drag_contour(tilted, "endocardium", 0, MID, (90, 90), (91, 91), BEAT).left.base_slope == 0.1
    ).all()
    slope = set_base(tilted, "left", BEAT.ed, BASAL, BEAT).left.base_slope
    assert slope[[BEAT.ed, BEAT.es], 0] == pytest.approx([0, 0.1])
