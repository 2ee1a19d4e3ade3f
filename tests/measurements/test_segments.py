from dataclasses import replace

import numpy as np
import pytest
from support.phantoms import build_exact_ventricle, replace_placement
from support.shapes import build_open_base, build_tube, build_ventricle

import lvmesh
from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.rings import ENDO, ENDO_LEVELS, EPI
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.measurements.segments import assign_vertex_segments, explain_missing_segments, measure_segments
from lvmesh.phantom import generate_phantom

# A heart worked by hand, in RAS: the apex points to the left and the septum to the front, so that the
# anterior wall is the one toward the head.
APEX, SEPTUM, HEAD = np.array([-1.0, 0, 0]), np.array([0, 1.0, 0]), np.array([0, 0, 1.0])


@pytest.mark.parametrize(
    ("x", "y", "normal", "septum_deg"),
    [
        (-SEPTUM, -HEAD, APEX, 180),
        (-SEPTUM, -HEAD, -APEX, 180),
        (SEPTUM, -HEAD, APEX, 0),
        (-SEPTUM, HEAD, -APEX, 180),
        (HEAD, SEPTUM, APEX, 90),
        (HEAD, -SEPTUM, APEX, 270),
    ],
)
def test_segment_angles_match_patient_axes(x, y, normal, septum_deg):
    reference = build_ventricle(build_tube(25, 33))
    to_patient = np.eye(4)
    to_patient[:3, :3] = np.c_[x, y, normal]
    stack = replace(reference.placement.stack, to_patient=to_patient)
    placement = Placement(
        stack, bool(normal @ APEX > 0), np.radians(septum_deg), reference.placement.shifts_mm
    )
    ventricle = Ventricle(reference.mesh, placement)
    numbers, points = assign_vertex_segments(ventricle, 0), ventricle.vertices_in_patient()[0]
    centres = np.array([points[numbers == number].mean(axis=0) for number in range(1, 18)])

    degrees = np.degrees(np.arctan2(centres @ SEPTUM, centres @ HEAD))[:16]
    expected = [0, 60, 120, 180, 240, 300] * 2 + [0, 90, 180, 270]
    assert np.abs((degrees - expected + 180) % 360 - 180).max() < 4
    assert np.all(np.diff((centres @ APEX)[[0, 6, 12, 16]]) > 10)


@pytest.mark.parametrize(
    ("thinned_deg", "number", "name"), [(60, 8, "mid anteroseptal"), (240, 11, "mid inferolateral")]
)
def test_thinned_wall_is_assigned_to_expected_segment(thinned_deg, number, name):
    ventricle = build_exact_ventricle(generate_phantom(frames=1, thinned_deg=thinned_deg))
    thinnest, *others = sorted(measure_segments(ventricle, 0, None)[6:12], key=lambda s: s.thickness_ed_mm)
    assert (thinnest.number, thinnest.name) == (number, name)
    assert thinnest.thickness_ed_mm < 0.6 * others[0].thickness_ed_mm
    assert others[0].thickness_ed_mm == pytest.approx(others[1].thickness_ed_mm)  # its two neighbours
    assert thinnest.thickness_es_mm is thinnest.thickening_percent is thinnest.motion_mm is None


@pytest.mark.parametrize("from_apex", [True, False])
@pytest.mark.parametrize(("base_first", "septum_deg"), [(True, 200), (False, 75)])
@pytest.mark.parametrize("source", ["image", "labels"])
def test_thinned_segment_is_invariant_to_array_orientation(source, base_first, septum_deg, from_apex):
    phantom = generate_phantom(
        frames=1, thinned_deg=300, base_first=base_first, septum_deg=septum_deg, from_apex=from_apex
    )
    labels = replace(phantom.cine, voxels=phantom.labels)
    result = lvmesh.segment(phantom.cine) if source == "image" else lvmesh.fit(labels)
    assert min(result.measurements.segments[6:12], key=lambda segment: segment.thickness_ed_mm).number == 12


def test_thickening_and_motion_are_relative_to_ed():
    for segment in measure_segments(build_ventricle(build_tube(18, 30), build_tube(25, 33)), 1, 0)[:12]:
        actual = (
            segment.thickness_ed_mm,
            segment.thickness_es_mm,
            segment.thickening_percent,
            segment.motion_mm,
        )
        assert actual == pytest.approx((8, 12, 50, 7), abs=0.01)


def test_the_thirds_start_below_an_open_basal_wall():
    numbers = assign_vertex_segments(build_ventricle(build_open_base()), 0)
    anterior = numbers[ENDO.grid[:-1, 36]]
    assert not numbers[ENDO.grid[:3]].any()
    # From 0.15 to 1, the thirds meet at 0.43 and 0.72.
    assert [ENDO_LEVELS[np.argmax(anterior == n)] for n in (1, 7, 13)] == pytest.approx([0.15, 0.45, 0.75])
    assert numbers[ENDO.apex] == numbers[EPI.apex] == 17


def test_open_basal_wall_at_es_is_excluded_from_thickness():
    assert (
        measure_segments(build_ventricle(build_tube(25, 33), build_open_base()), 0, 1)[0].thickness_es_mm
        > 7.3
    )


def test_segments_beyond_the_stack_have_no_values():
    segments = measure_segments(build_ventricle(build_tube(25, 33), slices=6), 0, None)
    assert [s.number for s in segments if s.thickness_ed_mm is None] == [13, 14, 15, 16, 17]


def test_missing_segments_have_explanatory_note():
    ventricle = build_ventricle(build_tube(25, 33), slices=3)
    placeholder = replace(ventricle.placement.stack, oriented=False)
    assert explain_missing_segments(ventricle) is None
    assert "nor the image" in explain_missing_segments(replace_placement(ventricle, stack=placeholder))
    assert (
        explain_missing_segments(replace_placement(ventricle, stack=placeholder, detected_handedness=1))
        is None
    )
    assert "septum" in explain_missing_segments(replace_placement(ventricle, is_septum_detected=False))
    assert "fewer than 3 slices" in explain_missing_segments(build_ventricle(build_open_base(), slices=3))
