from dataclasses import replace

import gmsh
import numpy as np
import pytest
from scipy.spatial import KDTree
from support import ellipsoids

from lvmesh import InputError
from lvmesh.anatomy.polygons import compute_polygon_areas
from lvmesh.anatomy.rings import RAY_ANGLES, RAYS
from lvmesh.simulation import audit, meshing
from lvmesh.simulation.settings import MeshSettings
from lvmesh.simulation.solid import Solid
from lvmesh.simulation.surface import extract_boundary
from lvmesh.simulation.tetrahedra import FACES, compute_min_dihedral_deg


def assert_valid_mesh(mesh):
    """Assert positive volumes, angles of at least 10°, and tagged triangles equal to the boundary faces."""
    assert mesh.volumes_mm3.min() > 0
    assert mesh.dihedral_deg.min() >= 10
    faces = np.sort(mesh.tetrahedra[:, FACES].reshape(-1, 3)) @ len(mesh.points_mm) ** np.arange(3)
    codes, counts = np.unique(faces, return_counts=True)
    assert counts.max() == 2
    tagged = np.sort(mesh.triangles) @ len(mesh.points_mm) ** np.arange(3)
    assert np.array_equal(codes[counts == 1], np.sort(tagged))
    assert mesh.compute_cavity_volume_ml(1) > 0
    assert np.allclose(np.linalg.norm([mesh.fibre, mesh.sheet], axis=-1), 1)
    assert np.abs((mesh.fibre * mesh.sheet).sum(axis=1)).max() < 1e-6


def compute_wall_error(mesh):
    wall = mesh.description["volumes_ml"]["left_wall"]
    return abs(wall["tetrahedra"] / wall["surfaces"] - 1)


def test_dihedral_angles_match_known_elements():
    regular = np.array([[1, 1, 1], [1, -1, -1], [-1, -1, 1], [-1, 1, -1]], float)
    corner = np.r_[np.zeros((1, 3)), np.eye(3)]
    angles = compute_min_dihedral_deg(np.array([regular, corner, corner[[1, 0, 2, 3]]]))
    assert angles == pytest.approx([70.529, 54.736, -54.736], abs=1e-3)


def test_biventricular_mesh_is_valid_and_preserves_volumes(biventricular_mesh):
    assert_valid_mesh(biventricular_mesh)
    inner, outer = (
        r * r * np.hypot(r, ellipsoids.FOCUS_MM) for r in (ellipsoids.INNER_MM, ellipsoids.OUTER_MM)
    )
    assert biventricular_mesh.volumes_mm3[biventricular_mesh.region == 1].sum() == pytest.approx(
        2 / 3 * np.pi * (outer - inner), rel=0.02
    )
    assert biventricular_mesh.compute_cavity_volume_ml(1) == pytest.approx(
        2 / 3 * np.pi * inner / 1000, rel=0.02
    )
    right = biventricular_mesh.description["volumes_ml"]["right_cavity"]
    assert right["tetrahedra"] == pytest.approx(right["surfaces"], rel=0.05)


def test_surface_and_region_tags_match_geometry(biventricular_mesh):
    depth, _ = ellipsoids.compute_exact_coordinates(biventricular_mesh.points_mm)
    assert np.abs(depth[biventricular_mesh.get_surface_nodes(1)]).max() < 0.1
    assert depth[biventricular_mesh.get_surface_nodes(2, 4)].min() > 0.9
    assert np.all(biventricular_mesh.points_mm[biventricular_mesh.get_surface_nodes(3), 2] == 0)
    assert biventricular_mesh.points_mm[biventricular_mesh.get_surface_nodes(4), 0].min() > 0
    depth, _ = ellipsoids.compute_exact_coordinates(biventricular_mesh.centres_mm)
    assert depth[biventricular_mesh.region == 1].max() < 1.05
    assert depth[biventricular_mesh.region == 2].min() > 0.95


@pytest.mark.parametrize("wall_mm", [2, 6])
def test_right_wall_has_requested_thickness(build_mesh, wall_mm):
    left = ellipsoids.create_left_mesh()
    mesh = build_mesh(
        ellipsoids.create_heart(left, ellipsoids.create_right_mesh(left)),
        right_wall_mm=wall_mm,
        edge_length_mm=3,
    )
    inner = mesh.points_mm[mesh.get_surface_nodes(4)]
    free_wall = inner[inner[:, 0] > 35]
    outer = mesh.points_mm[mesh.triangles[mesh.surface == 2]]
    samples = np.concatenate([*outer.swapaxes(0, 1), outer.mean(axis=1)])
    assert np.median(KDTree(samples).query(free_wall)[0]) == pytest.approx(wall_mm, abs=0.25)
    assert mesh.edge_lengths_mm.mean() == pytest.approx(3, rel=0.15)


def test_membrane_and_scar_get_three_element_layers(build_mesh):
    def thin_wall(z_mm, endo_mm, epi_mm):
        outflow = (z_mm < 5) & (np.cos(RAY_ANGLES + 0.6) > 0.85)
        scar = (np.abs(z_mm - 20) < 5) & (np.cos(RAY_ANGLES) < -0.8)
        return endo_mm, np.where(outflow, endo_mm, np.where(scar, endo_mm + 2, epi_mm))

    left = ellipsoids.create_left_mesh(thin_wall)
    mesh = build_mesh(ellipsoids.create_heart(left, ellipsoids.create_right_mesh(left)))
    assert_valid_mesh(mesh)
    assert compute_wall_error(mesh) < 0.03
    inner = mesh.get_surface_nodes(1)
    middle = inner[np.abs(mesh.points_mm[inner, 2] - 20.3) < 6.7]
    assert mesh.compute_graph_distances(mesh.get_surface_nodes(2, 4))[middle].min() >= 3
    assert mesh.description["quality"]["least_elements_across_mid_wall"] == 3


def test_uniformly_thin_wall_preserves_volume(build_mesh):
    left = ellipsoids.create_left_mesh(
        lambda z_mm, endo_mm, epi_mm: (np.maximum(endo_mm, epi_mm - 2.7), epi_mm)
    )
    mesh = build_mesh(ellipsoids.create_heart(left), edge_length_mm=3)
    assert_valid_mesh(mesh)
    assert compute_wall_error(mesh) < 0.03


@pytest.mark.parametrize("seed", range(5))
def test_randomly_perturbed_heart_gives_valid_mesh(build_mesh, seed):
    """Kinks between rings, a closing cavity, and a right ventricle that is thin, apart or out of level."""
    random = np.random.default_rng(seed)

    def perturb_radii(z_mm, endo_mm, epi_mm):
        kinks = random.normal(0, 0.7, z_mm.shape) * np.cos(RAY_ANGLES + random.uniform(0, 7, z_mm.shape))
        closing = (random.uniform(1, 1.6) - z_mm / 25).clip(0, 1) * (1 - 0.6 * np.cos(RAY_ANGLES) ** 2)
        return endo_mm * closing + kinks, epi_mm + kinks

    left = ellipsoids.create_left_mesh(perturb_radii)
    base_mm, apex_mm, depth_mm, gap_mm = random.uniform([-10, 25, 4, -1], [10, 50, 20, 3])
    right = ellipsoids.create_right_mesh(left, base_mm, apex_mm, depth_mm, gap_mm)
    mesh = build_mesh(ellipsoids.create_heart(left, right), edge_length_mm=random.uniform(3, 5))
    assert_valid_mesh(mesh)
    assert set(mesh.surface) == {1, 2, 3, 4}
    assert compute_wall_error(mesh) < 0.03


def test_each_cavity_ends_at_its_own_base(stepped_mesh):
    mesh, heart = stepped_mesh
    assert_valid_mesh(mesh)
    assert compute_wall_error(mesh) < 0.01
    assert mesh.compute_cavity_volume_ml(4) == pytest.approx(heart.right.region_volumes_ml[0, 0], rel=0.04)
    assert not any(" mL" in note for note in mesh.description["notes"])
    z, right_base_mm = mesh.points_mm[:, 2], heart.right.mesh.extent_mm[0, 0]
    assert set(z[mesh.get_surface_nodes(3)]) == {0, right_base_mm}
    for tag, base_mm in ((1, 0), (4, right_base_mm)):
        # Any cap on a flat rim encloses the same volume.
        rim = np.intersect1d(mesh.get_surface_nodes(tag), mesh.get_surface_nodes(2, 3))
        assert set(z[rim]) == {base_mm} == {z[mesh.get_surface_nodes(tag)].min()}


def test_partial_basal_slice_preserves_right_cavity_volume(build_mesh):
    left = ellipsoids.create_left_mesh()
    right, narrow = (ellipsoids.create_right_mesh(left, 2.7, 24, depth_mm) for depth_mm in (24, 2))
    # The slice at 0 counts for 0.3 mm, and the surface tapers from the slice at 6 mm to its narrow contour.
    taper = np.interp(right.heights_mm, (2.7, 6), (1, 0))[..., None, None]
    pinched = replace(right, rings_mm=right.rings_mm + taper * (narrow.rings_mm - right.rings_mm))
    mesh = build_mesh(ellipsoids.create_heart(left, pinched), edge_length_mm=3)
    volumes = mesh.description["volumes_ml"]["right_cavity"]
    assert volumes["surfaces"] < 0.95 * volumes["slices"]
    assert volumes["tetrahedra"] == pytest.approx(volumes["slices"], rel=0.04)


def test_horizontal_wall_separates_endocardium_from_epicardium():
    left = ellipsoids.create_left_mesh()
    narrow, wide = (ellipsoids.create_right_mesh(left, depth_mm=depth_mm) for depth_mm in (5, 45))
    rings_mm = np.where((wide.heights_mm < 5)[..., None, None], narrow.rings_mm, wide.rings_mm)
    boundary = extract_boundary(Solid.from_meshes(left, replace(wide, rings_mm=rings_mm), 3.0))
    assert not np.intersect1d(boundary.get_surface_nodes(2), boundary.get_surface_nodes(4)).size


@pytest.mark.parametrize(("base_mm", "pool_count"), [(-6, 2), (0, 1), (2, 2), (8, 1)])
def test_steeply_flaring_right_base_is_meshed(build_mesh, base_mm, pool_count):
    left = ellipsoids.create_left_mesh()
    narrow, wide = (ellipsoids.create_right_mesh(left, base_mm, depth_mm=depth_mm) for depth_mm in (0, 45))
    basal_fraction = np.full(RAYS, 0.3)
    basal_fraction[10:19] *= pool_count == 1
    # The depth of the cavity triples within 2 mm of the base, where one pool may separate into two.
    ramp = np.interp(wide.heights_mm, (base_mm, base_mm + 2), (0, 1))[..., None]
    fraction = (basal_fraction + ramp * (1 - basal_fraction))[..., None]
    right = replace(wide, rings_mm=narrow.rings_mm + fraction * (wide.rings_mm - narrow.rings_mm))
    boundary = extract_boundary(Solid.from_meshes(left, right, 3.0))
    at_rim = (boundary.surface == 4) & (
        np.isin(boundary.triangles, boundary.get_rim_nodes(4)).sum(axis=1) == 2
    )
    a, b, c = boundary.points_mm[boundary.triangles[at_rim].T]
    normals = np.cross(b - a, c - a)
    assert np.quantile(np.abs(normals[:, 2]) / np.linalg.norm(normals, axis=1), 0.9) < 0.5
    mesh = build_mesh(ellipsoids.create_heart(left, right), edge_length_mm=4)
    assert_valid_mesh(mesh)
    volumes = mesh.description["volumes_ml"]["right_cavity"]
    assert volumes["tetrahedra"] == pytest.approx(volumes["surfaces"], rel=0.05)


def test_right_base_moves_down_to_the_first_open_section(build_mesh):
    left = ellipsoids.create_left_mesh()
    closed, wide = (ellipsoids.create_right_mesh(left, depth_mm=depth_mm) for depth_mm in (0.2, 18))
    rings_mm = np.where((wide.heights_mm < 6)[..., None, None], closed.rings_mm, wide.rings_mm)
    mesh = build_mesh(ellipsoids.create_heart(left, replace(wide, rings_mm=rings_mm)), edge_length_mm=4)
    assert_valid_mesh(mesh)
    (base_mm,) = set(mesh.points_mm[mesh.get_rim_nodes(4), 2])
    assert base_mm == pytest.approx(6, abs=1.6)
    heights_mm = np.linspace(base_mm, wide.extent_mm[0, 1])
    expected_ml = np.trapezoid(compute_polygon_areas(wide.cut_contours(heights_mm))[0], heights_mm) / 1000
    # The 1.5 mm next to the base keep the cross-section of the half-open ring.
    assert mesh.compute_cavity_volume_ml(4) == pytest.approx(expected_ml, rel=0.1)


def test_a_right_cavity_that_differs_from_the_reported_volume_is_noted():
    volumes = {"right_cavity": {"tetrahedra": 47.0, "surfaces": 47.0, "slices": 50.0}}
    notes = audit.list_notes(ellipsoids.create_heart(), MeshSettings(left_only=True), None, volumes)
    assert [note.split(":")[0] for note in notes] == [
        "The right cavity is 47.0 mL, against 50.0 mL in the slices"
    ]


def test_closed_right_cavity_raises_meshing_error(build_mesh):
    left = ellipsoids.create_left_mesh()
    heart = ellipsoids.create_heart(left, ellipsoids.create_right_mesh(left, depth_mm=0.5))
    with pytest.raises(meshing.MeshingError, match=r"right ventricle's cavity is closed.*--left-only"):
        build_mesh(heart)
    assert set(build_mesh(heart, left_only=True, edge_length_mm=5).region) == {1}


def test_unmet_dihedral_limit_raises_meshing_error(build_mesh, monkeypatch):
    monkeypatch.setattr(meshing, "DIHEDRAL_MARGIN_DEG", 50)
    with pytest.raises(meshing.MeshingError, match="could not be meshed"):
        build_mesh(ellipsoids.create_heart(), edge_length_mm=5)


def test_element_limit_error_suggests_valid_edge_length(build_mesh, monkeypatch):
    monkeypatch.setattr(meshing, "MAX_ELEMENT_COUNT", 1_000_000)
    with pytest.raises(InputError, match=r"about 3\.0 million.*0\.7\d mm or more"):
        build_mesh(ellipsoids.create_heart(), edge_length_mm=0.5)


def test_meshing_is_deterministic_and_preserves_gmsh_state(build_mesh):
    first = build_mesh(ellipsoids.create_heart(), edge_length_mm=5)
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    try:
        gmsh.model.add("mine")
        gmsh.option.setNumber("Mesh.Algorithm3D", 4)
        gmsh.option.setNumber("Mesh.ElementOrder", 2)
        again = build_mesh(ellipsoids.create_heart(), edge_length_mm=5)
        assert gmsh.model.getCurrent() == "mine"
        assert gmsh.option.getNumber("Mesh.Algorithm3D") == 4
    finally:
        gmsh.finalize()
    assert np.array_equal(first.points_mm, again.points_mm)
    assert np.array_equal(first.tetrahedra, again.tetrahedra)
