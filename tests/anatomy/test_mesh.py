from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support.phantoms import build_exact_ventricle, replace_placement

from lvmesh.anatomy.contours import compute_area_mm2, resample_radii
from lvmesh.anatomy.mesh import Mesh
from lvmesh.anatomy.raster import draw_labels
from lvmesh.anatomy.rings import RAY_DIRECTIONS
from lvmesh.geometry.similarity import Similarity
from lvmesh.geometry.timing import is_cyclic
from lvmesh.geometry.window import Window
from lvmesh.measurements.volumes import compute_rate_per_s
from lvmesh.phantom import generate_phantom

seeds = given(st.integers(0, 10**6))
quick = settings(max_examples=25, deadline=None, derandomize=True)


@quick
@seeds
def test_similarity_is_recovered_and_inverted(seed):
    random = np.random.default_rng(seed)
    points, linear = (
        random.normal(size=(20, 3)),
        random.uniform(0.5, 2) * Rotation.random(rng=random).as_matrix(),
    )
    moved = points @ linear.T + random.normal(0, 50, 3)
    estimate = Similarity.from_points(points, moved)
    assert np.allclose(estimate.linear, linear)
    assert np.allclose(estimate.invert()(moved), points)


def test_similarity_has_positive_determinant():
    points = np.random.default_rng(0).normal(size=(20, 3))
    assert np.linalg.det(Similarity.from_points(points, points * [1, -1, 1]).linear) > 0


@quick
@seeds
def test_resampled_circle_preserves_area(seed):
    centre = np.random.default_rng(seed).uniform(-8, 8, (1, 2))
    radii = resample_radii(25 * RAY_DIRECTIONS[None], centre)
    assert np.allclose(np.linalg.norm(centre + radii[0, :, None] * RAY_DIRECTIONS, axis=1), 25, atol=0.05)
    assert compute_area_mm2(radii)[0] == pytest.approx(np.pi * 25**2, rel=0.005)


def test_mesh_round_trips_through_vertices(phantom):
    mesh = build_exact_ventricle(phantom).mesh
    assert np.abs(Mesh.from_vertices(mesh.vertices).vertices - mesh.vertices).max() < 0.02


@pytest.mark.parametrize("slice_mm", [5.0, 10.0])
def test_slice_summation_matches_analytic_volumes(slice_mm):
    heart = generate_phantom(frames=12, spacing_mm=(2, 2, slice_mm))
    cavity, wall = build_exact_ventricle(heart).region_volumes_ml
    assert cavity == pytest.approx(heart.cavity_ml, rel=0.025)
    assert wall == pytest.approx(heart.myocardium_ml, rel=0.03)


def test_labels_match_pixels_inside_outlines():
    heart = generate_phantom(
        frames=1, shift_mm=3, septum_deg=37, spacing_mm=(1.2, 1.7, 10.0), base_first=False
    )
    ventricle = build_exact_ventricle(heart)
    labels, (endo, _) = draw_labels(ventricle)[0], ventricle.compute_outlines_mm()
    pixels = np.indices(labels.shape[1:])[::-1].reshape(2, -1).T * heart.cine.stack.pixel_mm
    assert ventricle.has_cavity.sum() > 5
    for index, has_cavity in enumerate(ventricle.has_cavity[0]):
        inside = Path(endo[0, index]).contains_points(pixels) & has_cavity
        assert np.count_nonzero(inside != (labels[index] == 1).ravel()) <= 1


@pytest.mark.parametrize("pixel_mm", [0.7, 3.5])
def test_window_samples_ramp_at_axis_coordinates(pixel_mm):
    y, x = np.indices((150, 120))
    window = Window((80.0, 110.0), pixel_mm, 16)
    expected = window.get_coordinates_mm(0) + 2 * window.get_coordinates_mm(1)[:, None]
    assert np.allclose(window.resample(1.3 * x + 2 * 1.5 * y, (1.3, 1.5)), expected, atol=0.1)


def test_cycle_is_closed_only_if_last_frame_adjoins_first(phantom):
    untimed = replace(phantom.cine, whole_cycle=None, times_ms=None)
    assert all(is_cyclic(replace(untimed, voxels=np.roll(untimed.voxels, k, 0))) for k in range(12))
    assert not is_cyclic(replace(untimed, voxels=untimed.voxels[2:9]))


def test_flow_equals_volume_derivative():
    times = np.arange(50) * 20.0
    flow = compute_rate_per_s(100 + 40 * np.sin(2 * np.pi * times / 1000), times, 1000)
    assert np.allclose(flow, 80 * np.pi * np.cos(2 * np.pi * times / 1000), atol=1)


def test_small_disconnected_cavity_is_not_rasterised():
    ventricle = build_exact_ventricle(generate_phantom(frames=1))
    last = np.flatnonzero(ventricle.has_cavity[0])[-1]
    shifts = ventricle.placement.shifts_mm.copy()
    shifts[last] = 24, 0
    labels = draw_labels(replace_placement(ventricle, shifts_mm=shifts))[0]
    assert (draw_labels(ventricle)[0, last] == 1).any() and not (labels[last] == 1).any()
    assert ndimage.label(labels == 1)[1] == ndimage.label(labels > 0)[1] == 1
