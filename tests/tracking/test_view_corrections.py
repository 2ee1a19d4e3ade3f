import numpy as np
import pytest
from support.long_axis_views import create_long_axis, create_view, replace_evidence

from lvmesh.errors import InputError
from lvmesh.tracking.view_checks import find_contour_fault
from lvmesh.tracking.view_corrections import move_hinge, redraw_contour

ED, ES = 0, 7
FOUR, THREE = 0, 1


@pytest.fixture
def views():
    return create_long_axis(create_view("four-chamber"), create_view("three-chamber"))


def list_moved_contours(before, after):
    return {name for name, points in after.contours_mm.items() if (points != before.contours_mm[name]).any()}


@pytest.mark.parametrize(
    ("index", "valve", "side", "expected"),
    [
        (FOUR, "mitral", 1, {"left_ventricle", "myocardium", "left_atrium"}),
        (FOUR, "tricuspid", 1, {"right_ventricle", "right_atrium"}),
        (THREE, "mitral", 1, {"left_atrium"}),
        (THREE, "aortic", 1, {"left_ventricle", "myocardium", "aortic_root"}),
    ],
)
def test_hinge_moves_the_contours_that_end_there_at_es_only(views, index, valve, side, expected):
    before = views.views[index]
    target_mm = before.hinges_mm[valve][ES, side] + [1, 4]
    after = move_hinge(views, index, side, ES, target_mm, valve).views[index]
    assert after.hinges_mm[valve][ES, side] == pytest.approx(target_mm, abs=1e-3)
    assert after.hinges_mm[valve][ES, 1 - side] == pytest.approx(before.hinges_mm[valve][ES, 1 - side])
    assert after.hinges_mm[valve][ED] == pytest.approx(before.hinges_mm[valve][ED])
    assert list_moved_contours(before, after) == expected


def test_fixed_frames_keep_an_earlier_correction(views):
    target_mm = views.views[FOUR].hinges_mm["mitral"][ES, 0] + [0, 4]
    first = move_hinge(views, FOUR, 0, ES, target_mm)
    second = move_hinge(first, FOUR, 0, ES - 1, target_mm + 5, fixed_frames=[ES])
    assert second.views[FOUR].hinges_mm["mitral"][ES, 0] == pytest.approx(target_mm, abs=1e-3)


@pytest.mark.parametrize(
    ("index", "valve", "frame", "point", "message"),
    [
        (2, "mitral", 0, (0, 0), "no view 2"),
        (THREE, "tricuspid", 0, (0, 0), "no tricuspid hinge"),
        (FOUR, "mitral", 20, (0, 0), "no frame 20"),
        (FOUR, "mitral", 0, (500, 0), "at most"),
        (FOUR, "mitral", 0, (np.nan, 0), "at most"),
    ],
)
def test_invalid_hinge_is_rejected(views, index, valve, frame, point, message):
    with pytest.raises(InputError, match=message):
        move_hinge(views, index, 0, frame, point, valve)


@pytest.mark.parametrize("direction", [1, -1])
def test_drawn_atrium_replaces_the_contour_and_its_fault(direction):
    view = replace_evidence(create_view(), "left_atrium", uncertainty=0.5)
    square = [(136.5, 92), (136, 50), (104, 50), (103.5, 92.5)][::direction]
    after = redraw_contour(create_long_axis(view), 0, ES, "left_atrium", square).views[0]
    contour = after.chambers_mm["left_atrium"][ES]
    assert np.ptp(contour, axis=0) == pytest.approx([32, 42], abs=1.2)
    assert contour[[0, -1]] == pytest.approx(view.hinges_mm["mitral"][ES])
    assert list_moved_contours(view, after) == {"left_atrium"}
    assert find_contour_fault(view, "left_atrium")
    assert not find_contour_fault(after, "left_atrium")


@pytest.mark.parametrize(
    ("structure", "points", "message"),
    [
        ("right_ventricle", [(136, 92), (120, 50), (104, 92)], "no contour right_ventricle"),
        ("left_atrium", [(136, 92), (120, 92), (104, 92)], "at least"),
        ("left_atrium", [(10, 10), (40, 10), (20, 40)], "from one hinge"),
        ("left_atrium", [(136, 92), (120, 140), (104, 92)], "from one hinge"),
        ("left_atrium", [(136, 92), (110, 60), (125, 50), (130, 66), (104, 92)], "crossing"),
    ],
)
def test_invalid_drawing_is_rejected(views, structure, points, message):
    with pytest.raises(InputError, match=message):
        redraw_contour(views, FOUR, ES, structure, points)


def test_atrium_drawn_between_its_extremes_changes_only_nearby_frames(views):
    frame = 3
    before = views.views[FOUR].chambers_mm["left_atrium"]
    points_mm = before[frame] * (1, 1.2) - (0, 0.2 * before[frame, 0, 1])
    after = (
        redraw_contour(views, FOUR, frame, "left_atrium", points_mm).views[FOUR].chambers_mm["left_atrium"]
    )
    moved_frames = set(np.flatnonzero((after != before).any(axis=(1, 2))).tolist())
    assert {frame - 1, frame} <= moved_frames <= set(range(ED + 1, ES))
