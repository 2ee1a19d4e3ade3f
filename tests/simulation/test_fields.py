from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support import ellipsoids

from lvmesh.anatomy.mesh import Mesh
from lvmesh.measurements.segments import assign_vertex_segments
from lvmesh.simulation.build import build_volume_mesh
from lvmesh.simulation.settings import MeshSettings
from lvmesh.tracking.values import Motion

LIMITS = {"helix_deg": 6, "sheet_deg": 6, "transmural": 0.035, "apicobasal": 0.012, "rotational_rad": 1e-6}


@pytest.fixture(scope="module")
def coarse_mesh(build_mesh):
    return build_mesh(ellipsoids.create_heart(), edge_length_mm=4)


@pytest.mark.parametrize(("fibre_deg", "sheet_deg"), [((60, -60), (-65, 25)), ((40, -50), (0, 0))])
def test_fibres_and_coordinates_match_the_ellipsoids(build_mesh, fibre_deg, sheet_deg):
    mesh = build_mesh(ellipsoids.create_heart(), fibre_angles_deg=fibre_deg, sheet_angles_deg=sheet_deg)
    for name, errors in ellipsoids.measure_errors(mesh, fibre_deg, sheet_deg).items():
        assert np.quantile(errors, 0.95) < LIMITS[name], name
        assert errors.mean() < LIMITS[name] / 3, name


def test_septal_helix_angle_is_linear_between_endocardia(biventricular_mesh):
    depth, level = ellipsoids.compute_exact_coordinates(biventricular_mesh.centres_mm)
    x, y, _ = biventricular_mesh.centres_mm.T
    septum = (biventricular_mesh.region == 1) & (np.abs(np.arctan2(y, x)) < 0.5) & (level > 0.7)
    helix, _ = ellipsoids.measure_angles_deg(biventricular_mesh)
    assert np.abs(helix - (60 - 120 * depth))[septum].mean() < 2


def test_fibres_and_coordinates_are_continuous_at_base_step(stepped_mesh):
    mesh, heart = stepped_mesh
    depth, _ = ellipsoids.compute_exact_coordinates(mesh.centres_mm)
    x, y, z = mesh.centres_mm.T
    seam_mm = max(heart.right.mesh.extent_mm[0, 0], 0)
    septum = (mesh.region == 1) & (np.abs(np.arctan2(y, x)) < 0.5) & (np.abs(z - seam_mm) < 4)
    helix, _ = ellipsoids.measure_angles_deg(mesh)
    assert np.quantile(np.abs(helix - (60 - 120 * depth))[septum], 0.95) < LIMITS["helix_deg"]
    _, level = ellipsoids.compute_exact_coordinates(mesh.points_mm)
    left = mesh.coordinates["ventricle"] == 1
    assert np.abs(mesh.coordinates["apicobasal"] - level)[left].max() < 0.1


def test_right_free_wall_has_separate_helix_and_transmural_coordinate(biventricular_mesh):
    x, y, z = biventricular_mesh.centres_mm.T
    wall = (biventricular_mesh.region == 2) & (np.abs(y) < 4) & (x > 35) & (z < 12)
    depth = biventricular_mesh.coordinates["transmural"][biventricular_mesh.tetrahedra].mean(axis=1)
    helix, _ = ellipsoids.measure_angles_deg(biventricular_mesh)
    assert np.abs(helix - (60 - 120 * depth))[wall].mean() < 4
    for tag, expected in ((4, 0), (2, 1)):
        nodes = biventricular_mesh.get_surface_nodes(tag)
        nodes = nodes[biventricular_mesh.coordinates["ventricle"][nodes] == 2]
        assert np.all(biventricular_mesh.coordinates["transmural"][nodes] == expected)


def test_element_segments_match_vertex_segments(biventricular_mesh):
    left = ellipsoids.create_heart().left
    _, nearest = KDTree(biventricular_mesh.centres_mm[biventricular_mesh.region == 1]).query(
        left.mesh.vertices[0]
    )
    assert (
        np.mean(
            biventricular_mesh.aha_segment[biventricular_mesh.region == 1][nearest]
            == assign_vertex_segments(left, 0)
        )
        > 0.85
    )
    assert set(biventricular_mesh.aha_segment[biventricular_mesh.region == 1]) == set(range(1, 18))
    assert not biventricular_mesh.aha_segment[biventricular_mesh.region == 2].any()


def test_mesh_is_equivariant_under_rigid_transform(build_mesh, coarse_mesh):
    to_patient = np.eye(4)
    to_patient[:3, :3], to_patient[:3, 3] = Rotation.from_rotvec([0.4, -1, 2]).as_matrix(), [30, -80, 12]
    mesh = build_mesh(
        ellipsoids.create_heart(placement=ellipsoids.create_placement(to_patient)), edge_length_mm=4
    )
    assert np.allclose((mesh.points_mm - to_patient[:3, 3]) @ to_patient[:3, :3], coarse_mesh.points_mm)
    assert np.allclose(mesh.fibre @ to_patient[:3, :3], coarse_mesh.fibre, atol=1e-3)


@pytest.mark.parametrize("detected_handedness", [0, -1])
def test_fibres_are_mirrored_only_for_known_mirror_image(build_mesh, coarse_mesh, detected_handedness):
    placement = replace(ellipsoids.create_placement(oriented=False), detected_handedness=detected_handedness)
    mesh = build_mesh(ellipsoids.create_heart(placement=placement), edge_length_mm=4)
    assert placement.mirrored
    assert mesh.volumes_mm3.min() > 0
    assert mesh.compute_cavity_volume_ml(1) == pytest.approx(coarse_mesh.compute_cavity_volume_ml(1))
    helix, expected = ellipsoids.measure_angles_deg(mesh)[0], ellipsoids.measure_angles_deg(coarse_mesh)[0]
    assert np.abs(helix - (-expected if detected_handedness else expected)).mean() < 5
    assert any("mirror" in note for note in mesh.description["notes"]) == bool(detected_handedness)
    assert (mesh.aha_segment is None) == (not detected_handedness)


@pytest.mark.parametrize("frame", [0, 1])
def test_displacements_match_tissue_motion_from_meshed_frame(frame):
    def contract_points(points_mm):
        """Apply a contraction with torsion to (n, 3) `points_mm`."""
        position, z = points_mm[:, 0] + 1j * points_mm[:, 1], points_mm[:, 2]
        position = position * np.sqrt(1 - 90 / (np.abs(position) ** 2 + 200)) * np.exp(0.005j * z)
        return np.c_[position.real, position.imag, 4 + 0.9 * z]

    relaxed = ellipsoids.create_left_mesh()
    paths = np.array([relaxed.vertices[0], contract_points(relaxed.vertices[0])])
    heart = ellipsoids.create_heart(Mesh.concatenate_frames([relaxed, Mesh.from_vertices(paths[1:])]))
    motion = Motion(0, paths, *[None] * (len(Motion.__dataclass_fields__) - 2))
    mesh = build_volume_mesh(heart, MeshSettings(edge_length_mm=4), frame=frame, motion=motion)
    before, after = mesh.points_mm + mesh.displacement_mm
    assert np.abs(mesh.displacement_mm[frame]).max() == 0
    assert np.linalg.norm(after - contract_points(before), axis=1).max() < 0.25
