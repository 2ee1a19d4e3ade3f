from dataclasses import replace

import numpy as np
import pytest
from support.shapes import build_tube, build_ventricle

from lvmesh.anatomy.rings import EPI, RAY_ANGLES, RAYS
from lvmesh.geometry.cine import Cine
from lvmesh.measurements.left_ventricle import measure_left_ventricle
from lvmesh.measurements.max_thickness import find_max_thickness
from lvmesh.measurements.phases import select_phases
from lvmesh.options import Options


def measure_ventricle(ventricle, **options):
    stack, frames = ventricle.placement.stack, list(range(len(ventricle.mesh)))
    cine = Cine(np.zeros((len(frames), *stack.shape)), stack)
    left_phases = select_phases(ventricle.region_volumes_ml[0], frames, None, None)
    return measure_left_ventricle(
        ventricle, cine, frames, Options(**options), cyclic=False, phases=left_phases
    )


def create_bulging_tube(rings):
    """The wall is 10 mm thick, and up to 18 mm toward the inferior wall (ray 12) in `rings`."""
    epi_mm = np.full((EPI.rings + 1, RAYS), 35.0)
    sine, cosine = np.sin(RAY_ANGLES), np.cos(RAY_ANGLES)
    epi_mm[rings] = 4 * sine + np.sqrt(39**2 - (4 * cosine) ** 2)
    return build_tube(25, epi_mm)


def test_focal_hypertrophy_is_measured_at_its_slice_and_segment():
    measurements = measure_ventricle(build_ventricle(create_bulging_tube(slice(8, 10))), phase="ed")
    location = measurements.wall_thickness_max_location
    assert measurements.wall_thickness_max_mm == pytest.approx(18, abs=0.1)
    assert (location.frame, location.slice, location.segment) == (0, 4, 10)
    assert np.array(location.endpoints_mm) == pytest.approx(np.array([[0, 25], [0, 43]]), abs=0.6)
    assert max(segment.thickness_ed_mm for segment in measurements.segments[:16]) < 14


def test_end_slices_and_excluded_slices_are_ignored():
    assert find_max_thickness(
        build_ventricle(create_bulging_tube(slice(0, 2))), 0
    ).thickness_mm == pytest.approx(10, abs=0.1)
    maximum = find_max_thickness(build_ventricle(create_bulging_tube(slice(8, 10))), 0, excluded_slices=[4])
    assert maximum.thickness_mm == pytest.approx(10, abs=0.1)


def test_slices_with_a_small_cavity_are_ignored():
    endo_mm = np.where(np.arange(EPI.rings + 1)[:, None] < 13, 25.0, 10.0)
    assert find_max_thickness(build_ventricle(build_tube(endo_mm, 35)), 0).thickness_mm == pytest.approx(
        10, abs=0.1
    )


def test_maximum_needs_no_orientation():
    ventricle = build_ventricle(build_tube(25, 35))
    measurements = measure_ventricle(
        replace(ventricle, placement=replace(ventricle.placement, is_septum_detected=False))
    )
    assert measurements.segments is None and measurements.wall_thickness_max_location.segment is None
    assert measurements.wall_thickness_max_mm == pytest.approx(10, abs=0.1)


def test_single_es_frame_gives_a_marked_mass_and_no_maximum():
    measurements = measure_ventricle(build_ventricle(build_tube(20, 35)), phase="es")
    assert (measurements.mass_phase, measurements.wall_thickness_max_mm) == ("es", None)
    assert any("mass is measured at ES" in note for note in measurements.notes)


@pytest.mark.parametrize(
    ("mask", "mass_phase"), [((1, 1), "ed"), ((1, 0), "ed"), ((0, 1), "es"), ((0, 0), None)]
)
def test_wall_is_measured_only_in_frames_with_an_epicardium(mask, mass_phase):
    ventricle = replace(
        build_ventricle(build_tube(25, 35), build_tube(20, 32)), epicardium_mask=np.array(mask, bool)
    )
    measurements = measure_ventricle(ventricle)
    assert (measurements.mass_phase, measurements.mass_g is not None) == (mass_phase, any(mask))
    assert [frame.myocardium_ml is not None for frame in measurements.frames] == list(mask)
    assert (measurements.wall_thickness_max_mm is not None) == mask[0]
    if any(mask):
        segment = measurements.segments[6]
        assert (segment.thickness_ed_mm is not None, segment.thickness_es_mm is not None) == mask
        assert segment.motion_mm == pytest.approx(5)
