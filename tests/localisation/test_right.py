from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support.right import adapt_phantom, fit_phantom_heart

import lvmesh
from lvmesh.anatomy.polygons import compute_cross_product, find_crossing_sides
from lvmesh.anatomy.raster import draw_labels
from lvmesh.anatomy.right import FREE_WALL, SEPTAL_WALL, PolygonMesh
from lvmesh.anatomy.septum import Epicardium, clear_wall
from lvmesh.evaluation.metrics import compute_dice
from lvmesh.evidence.right import build_label_evidence
from lvmesh.phantom import generate_phantom
from lvmesh.quality.coverage import MAX_CLIPPED_MM
from lvmesh.quality.evidence import summarise_maps
from lvmesh.training.dataset import Selection, read_dataset

ED, ES = 0, 1


@pytest.fixture(scope="module")
def three_frame_phantom():
    """ED, ES and a frame between, with four slices above the base, which is slice 4 at ED and 5 at ES."""
    return generate_phantom(frames=3, slices=17, spacing_mm=(1.5, 1.5, 10.0), shift_mm=1.5, septum_deg=110)


def build_evidence(phantom, modify_maps=None):
    evidence = build_label_evidence(phantom.labels, phantom.cine.stack)
    if modify_maps:
        modify_maps(evidence.inside[:, :, 0])
    return evidence


def get_first_slices(heart):
    return heart.right.crosses.argmax(axis=1).tolist()


@pytest.mark.parametrize(("base_first", "from_apex"), [(True, False), (False, True)])
def test_mesh_has_the_analytic_volume_in_any_orientation(base_first, from_apex):
    phantom = generate_phantom(
        frames=3, base_first=base_first, from_apex=from_apex, septum_deg=50, spacing_mm=(1.3, 1.6, 5.0)
    )
    heart = fit_phantom_heart(phantom)
    # In the third frame the base lies within a slab, which labels cannot show.
    np.testing.assert_allclose(heart.right.region_volumes_ml[0][:2], phantom.right_cavity_ml[:2], rtol=0.015)
    assert compute_dice(draw_labels(heart) == 3, phantom.labels == 3) > 0.98
    # The phantom is symmetric about the septum's direction, and so are corresponding corners.
    rings = heart.right.mesh.rings_mm[:, 2:14] - phantom.origin_mm[:2]
    free = rings[:, :, FREE_WALL]
    assert (free[:, :, 0, 1] < -15).all() and np.abs(free - free[:, :, ::-1] * [1, -1]).mean() < 1
    assert not find_crossing_sides(heart.right.mesh.rings_mm[:, :-1].reshape(-1, 48, 2)).any()


@pytest.mark.parametrize("grown", [-1, 3])
def test_contour_meets_the_septum_for_eroded_and_dilated_evidence(three_frame_phantom, grown):
    def modify_maps(maps):
        near = np.ones((3, 3)) if grown > 0 else None
        morph = ndimage.binary_dilation if grown > 0 else ndimage.binary_erosion
        maps[:] = morph(maps, near, abs(grown), axes=(2, 3))

    heart = fit_phantom_heart(three_frame_phantom, build_evidence(three_frame_phantom, modify_maps))
    right, wall = heart.right, Epicardium.from_slices(heart.left)
    sides = np.roll(right.contours, -1, axis=2) - right.contours
    for fraction in np.linspace(0, 1, 9):
        assert wall.measure_gaps(right.contours + fraction * sides)[0][right.crosses].min() > 0
    at_rings = Epicardium.from_heights(heart.left, right.mesh.heights_mm).measure_gaps(right.mesh.rings_mm)[0]
    assert at_rings.min() > 0 and np.median(at_rings[:, :14, SEPTAL_WALL]) < 0.3

    labels = draw_labels(heart)
    assert np.array_equal(np.where(labels == 3, 0, labels), draw_labels(heart.left))
    for plane in labels[ED, 5:9]:
        assert np.array_equal(ndimage.binary_fill_holes(plane > 0), plane > 0)


def test_self_intersecting_ring_is_repaired(three_frame_phantom):
    heart = fit_phantom_heart(three_frame_phantom)
    rings = heart.right.mesh.rings_mm.copy()
    rings[0, 5, [12, 13]] = rings[0, 5, [13, 12]] + [[2, 0], [2, 0]]
    assert find_crossing_sides(rings[0, [5]]).any()
    repaired = clear_wall(PolygonMesh(heart.right.mesh.extent_mm, rings), heart.left).rings_mm
    assert not find_crossing_sides(repaired[0, [5]]).any()
    assert np.abs(repaired - heart.right.mesh.rings_mm).max() < 4
    assert (compute_cross_product(repaired[0, 5], np.roll(repaired[0, 5], -1, axis=0)).sum()) > 0


def test_the_base_does_not_rise_in_systole_when_the_atrium_looks_like_ventricle(three_frame_phantom):
    def add_atrium_at_es(maps):
        maps[ES, 1:5] = 0.7 * maps[ES, 5]

    assert get_first_slices(fit_phantom_heart(three_frame_phantom, build_evidence(three_frame_phantom)))[
        :2
    ] == [4, 5]
    assert get_first_slices(
        fit_phantom_heart(three_frame_phantom, build_evidence(three_frame_phantom, add_atrium_at_es))
    )[:2] == [4, 4]


def test_the_base_stays_within_two_slices_of_the_left_one(three_frame_phantom):
    def add_pulmonary_trunk(maps):
        maps[:, :5] = maps[:, 5:6]

    assert get_first_slices(
        fit_phantom_heart(three_frame_phantom, build_evidence(three_frame_phantom, add_pulmonary_trunk))
    )[:2] == [2, 3]


def test_base_is_smooth_in_time_and_robust_to_one_empty_frame(phantom):
    def clear_frame(maps):
        maps[9, :6] = 0

    intact, damaged = (
        fit_phantom_heart(phantom, build_evidence(phantom, modify_maps), series=True, cyclic=True).right
        for modify_maps in (None, clear_frame)
    )
    base_mm = intact.mesh.extent_mm[:, 0] - phantom.origin_mm[2]
    np.testing.assert_allclose(base_mm, phantom.anatomy.base_mm, atol=1.5)
    np.testing.assert_allclose(damaged.region_volumes_ml[0], intact.region_volumes_ml[0], rtol=0.08)


def test_apical_slices_that_are_lost_around_ed_do_not_shorten_the_ventricle(phantom):
    def clear_apex(maps):
        apical = np.flatnonzero(maps[2].any(axis=(1, 2)))[-3]
        maps[1:4, apical:] = 0  # ED is frame 2.

    intact, damaged = (
        fit_phantom_heart(phantom, build_evidence(phantom, modify_maps), series=True, cyclic=True).right
        for modify_maps in (None, clear_apex)
    )
    np.testing.assert_allclose(damaged.mesh.extent_mm, intact.mesh.extent_mm, atol=4)
    np.testing.assert_allclose(damaged.region_volumes_ml[0], intact.region_volumes_ml[0], rtol=0.04)


def test_an_excluded_slice_is_bridged(three_frame_phantom):
    def shift_slice(maps):
        maps[:, 7] = np.roll(maps[:, 7], 12, axis=-1)

    heart = fit_phantom_heart(
        three_frame_phantom, build_evidence(three_frame_phantom, shift_slice), excluded=np.arange(17) == 7
    )
    assert compute_dice(draw_labels(heart)[:, 7] == 3, three_frame_phantom.labels[:, 7] == 3) > 0.95


def test_slice_with_missing_evidence_is_bridged(three_frame_phantom):
    def erode_slice(maps):
        maps[:, 7] *= ndimage.binary_erosion(maps[:, 7], iterations=6, axes=(1, 2))

    heart = fit_phantom_heart(three_frame_phantom, build_evidence(three_frame_phantom, erode_slice))
    assert compute_dice(draw_labels(heart)[:, 7] == 3, three_frame_phantom.labels[:, 7] == 3) > 0.95


def test_faint_slice_above_the_base_is_an_alternative_basal_slice(three_frame_phantom):
    def add_faint_slice(maps):
        maps[ES, 4] = 0.3 * maps[ES, 5]

    choices = adapt_phantom(three_frame_phantom, build_evidence(three_frame_phantom, add_faint_slice))[1]
    assert (
        choices.slices[:2] == ((4, 5), (4, 4)) and choices.probabilities[0] > choices.probabilities[1] > 0.05
    )


@pytest.mark.parametrize("gap_fraction", [0.15, 0.35])
def test_a_basal_slice_holds_separate_inflow_and_outflow_pools(three_frame_phantom, gap_fraction):
    y, x = (
        np.indices(three_frame_phantom.labels.shape[2:])
        - np.argwhere(three_frame_phantom.labels[ES, 5] == 1).mean(axis=0)[:, None, None]
    )
    pool = three_frame_phantom.labels[ES, 5] == 3
    angles = np.angle((x + 1j * y) / (x + 1j * y)[pool].mean())
    labels = three_frame_phantom.labels.copy()
    labels[ES, 5][pool & (np.abs(angles - 0.2) < gap_fraction * angles[pool].max())] = 0
    assert (np.bincount(ndimage.label(labels[ES, 5] == 3)[0].ravel())[1:] > 20).sum() == 2
    heart = fit_phantom_heart(
        three_frame_phantom, build_label_evidence(labels, three_frame_phantom.cine.stack)
    )
    assert compute_dice(draw_labels(heart)[ES, 5] == 3, labels[ES, 5] == 3) > 0.9


def test_a_ventricle_ends_at_the_edge_of_the_view_and_is_marked(three_frame_phantom):
    intact = build_evidence(three_frame_phantom)
    cut = replace(intact, inside=np.ascontiguousarray(intact.inside[..., :-8, :]))
    heart = fit_phantom_heart(three_frame_phantom, cut)
    assert 0.6 < heart.right.region_volumes_ml[0][ED] / three_frame_phantom.right_cavity_ml[ED] < 0.95
    clipped_mm = [summarise_maps(maps, range(3), 3).clipped_mm[ED].max() for maps in (intact, cut)]
    assert clipped_mm[0] == 0 and clipped_mm[1] > MAX_CLIPPED_MM


def test_no_evidence_gives_no_ventricle(three_frame_phantom):
    assert (
        fit_phantom_heart(
            three_frame_phantom, build_evidence(three_frame_phantom, lambda maps: maps.fill(0))
        ).right
        is None
    )


def test_fit_measures_the_right_ventricle_if_labels_and_model_have_one(three_frame_phantom):
    labels = replace(three_frame_phantom.cine, voxels=three_frame_phantom.labels)
    measurements = lvmesh.fit(labels).measurements
    right, (edv, esv, _) = measurements.right_ventricle, three_frame_phantom.right_cavity_ml
    assert (right.edv_ml, right.esv_ml) == pytest.approx((edv, esv), rel=0.04)
    assert right.ef_percent == pytest.approx(100 * (1 - esv / edv), abs=2)
    assert right.indexed.edv_ml_m2 == pytest.approx(right.edv_ml / measurements.indexed.body_surface_m2)
    assert right.volumes_ml[measurements.es_frame] == right.esv_ml and right.quality.status == "ok"

    without = lvmesh.fit(replace(labels, voxels=three_frame_phantom.labels % 3))
    older = lvmesh.fit(labels, model=replace(lvmesh.load_model(), right_shape=None))
    for result in (without, older):
        assert result.measurements.right_ventricle is None and result.labels.max() == 2


def test_fit_keeps_the_experts_right_ventricle(shared_data):
    for scan in read_dataset(shared_data / "acdc", Selection(only=["patient0[2589]5"])):
        result = lvmesh.fit(replace(scan.cine, voxels=scan.labels))
        assert compute_dice(result.labels == 3, scan.labels == 3) > 0.98, scan.name
