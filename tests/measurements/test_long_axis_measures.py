"""Measures of contours whose values have closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from support.long_axis_views import DESCENT_MM, create_long_axis, create_view, replace_evidence

from lvmesh.measurements.long_axis import measure_views_alone
from lvmesh.options import Options
from lvmesh.tracking.values import APEX, POINT_COUNT

# Half an ellipsoid has the volume 2π r² h / 3, and the area-length formula is exact for it.
EDV_ML, ESV_ML = (2 * np.pi * radius**2 * height / 3000 for radius, height in ((20, 90), (16, 78)))


def measure(*views, **options):
    return measure_views_alone(create_long_axis(*views), Options(**options))


def widen_atrium(view, factor):
    """The atrium keeps its width through the beat, times `factor`."""
    contour = view.chambers_mm["left_atrium"].copy()
    contour[..., 0] = 120 + factor * (contour[view.ed_frame, :, 0] - 120)
    return replace(view, chambers_mm=view.chambers_mm | {"left_atrium": contour})


@pytest.fixture
def four_chamber():
    return widen_atrium(create_view("four-chamber"), 1)


@pytest.fixture
def two_chamber():
    return widen_atrium(create_view("two-chamber", 13, first_frame=5), 1.5)


def test_area_length_volumes_equal_the_closed_form(four_chamber, two_chamber):
    measurements = measure(four_chamber, two_chamber)
    assert measurements.long_axis.edv_ml == pytest.approx(EDV_ML, rel=0.01)
    assert measurements.long_axis.esv_ml == pytest.approx(ESV_ML, rel=0.01)
    assert measurements.long_axis.method == "biplane"
    assert (measurements.edv_ml, measurements.ef_percent, measurements.mass_g) == (None, None, None)


def test_biplane_atrium_pairs_views_with_other_frame_counts_and_first_frames(four_chamber, two_chamber):
    atrium = measure(four_chamber, two_chamber, height_cm=180, weight_kg=80).left_atrium
    expected_ml = [2 * np.pi * 20 * 30 * height / 3000 for height in (52, 40)]
    assert [atrium.max_volume_ml, atrium.min_volume_ml] == pytest.approx(expected_ml, rel=0.01)
    assert atrium.ef_percent == pytest.approx(100 * 12 / 52, abs=0.2)
    assert atrium.max_area_cm2 == pytest.approx(np.pi * 20 * 52 / 200, rel=0.01)
    assert atrium.max_volume_ml_m2 == pytest.approx(atrium.max_volume_ml / 2)
    assert (len(atrium.volume_curve_ml), max(atrium.volume_curve_ml)) == (20, atrium.max_volume_ml)


def test_lowering_the_atrial_roof_in_one_view_reduces_the_volume(four_chamber, two_chamber):
    contour = four_chamber.chambers_mm["left_atrium"].copy()
    contour[..., 1] += 5 * np.exp(-np.square(np.linspace(-2.5, 2.5, contour.shape[1])))
    lowered = replace(four_chamber, chambers_mm=four_chamber.chambers_mm | {"left_atrium": contour})
    assert (
        measure(lowered, two_chamber).left_atrium.max_volume_ml
        < measure(four_chamber, two_chamber).left_atrium.max_volume_ml
    )


def test_reservoir_strain_is_the_lengthening_of_the_atrial_wall(four_chamber):
    def compute_perimeter(a, b):
        return np.pi * (3 * (a + b) - np.sqrt((3 * a + b) * (a + 3 * b)))

    measurements = measure(four_chamber)
    expected = 100 * (compute_perimeter(20, 52) / compute_perimeter(20, 40) - 1)
    assert measurements.left_atrium.reservoir_strain_percent == pytest.approx(expected, abs=0.2)
    assert measurements.right_atrium.reservoir_strain_percent is None


def test_excursions_equal_the_descent(four_chamber, two_chamber):
    measurements = measure(four_chamber, two_chamber, create_view("three-chamber"))
    assert measurements.strain.mapse_mm == pytest.approx(DESCENT_MM, abs=0.2)
    # The lateral hinge also moves 4 mm inward, along a line to the apex that is not vertical.
    assert measurements.right_ventricle.tapse_mm == pytest.approx(
        np.dot([4, 12], [20, 80]) / np.hypot(20, 80)
    )
    assert -17 < measurements.strain.right_longitudinal_percent < -15


def test_closing_of_a_cavity_apex_is_not_shortening(four_chamber):
    contraction = four_chamber.contraction[:, None]
    retraction_mm = 8 * contraction * np.exp(-np.square((np.arange(POINT_COUNT) - APEX) / 4))
    wall_mm, right_mm = four_chamber.wall_mm.copy(), four_chamber.chambers_mm["right_ventricle"].copy()
    wall_mm[:, 0, :, 1] -= retraction_mm
    right_mm[..., 1] -= retraction_mm
    closed = replace(
        four_chamber, wall_mm=wall_mm, chambers_mm=four_chamber.chambers_mm | {"right_ventricle": right_mm}
    )
    expected, strain = measure(four_chamber).strain, measure(closed).strain
    assert strain.longitudinal_percent == pytest.approx(expected.longitudinal_percent, abs=0.5)
    assert strain.right_longitudinal_percent == pytest.approx(expected.right_longitudinal_percent, abs=0.5)


def test_views_of_only_ed_and_es_give_the_same_values_and_no_curves(four_chamber):
    ends = widen_atrium(create_view("four-chamber", 2), 1)
    full, short = measure(four_chamber), measure(ends)
    assert short.left_atrium.max_volume_ml == pytest.approx(full.left_atrium.max_volume_ml)
    assert short.strain.longitudinal_percent == pytest.approx(full.strain.longitudinal_percent)
    assert (short.left_atrium.volume_curve_ml, short.strain.longitudinal) == (None, None)


def test_failed_view_leaves_the_single_plane_volume(four_chamber, two_chamber):
    atrium = measure(four_chamber, replace_evidence(two_chamber, "left_atrium", outside_mm=3)).left_atrium
    assert atrium == measure(four_chamber).left_atrium
    assert atrium.method == "single-plane"


def test_numbers_are_null_if_their_only_view_fails(four_chamber):
    for region in ("left_ventricle", "left_atrium", "right_ventricle"):
        four_chamber = replace_evidence(four_chamber, region, uncertainty=0.5)
    measurements = measure(four_chamber)
    assert measurements.left_atrium.max_volume_ml is None
    assert (measurements.long_axis, measurements.strain.longitudinal_percent) == (None, None)
    assert measurements.strain.right_longitudinal_percent is None


def test_right_heart_needs_the_four_chamber_view(two_chamber):
    measurements = measure(two_chamber)
    assert (measurements.right_atrium, measurements.right_ventricle) == (None, None)


def test_no_strain_option_changes_no_other_number(four_chamber):
    assert measure(four_chamber, no_strain=True) == replace(measure(four_chamber), strain=None)
