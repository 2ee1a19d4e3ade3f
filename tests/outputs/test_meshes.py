from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from support.phantoms import build_exact_ventricle, replace_placement
from support.right import fit_phantom_heart
from support.studies import read_contents
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOGeometry import vtkSTLReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.rings import ENDO
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.outputs.meshes import write_meshes
from lvmesh.phantom import generate_phantom

SPACING_MM = (1.2, 1.4, 2.0)


@pytest.fixture(scope="module")
def phantom():
    return generate_phantom(
        frames=3, spacing_mm=SPACING_MM, septum_deg=140, base_first=False, thinned_deg=60, offset_mm=(15, -20)
    )


def write_test_meshes(heart, directory, **changes):
    options = {"frame_numbers": range(3), "times_ms": None, "ed_frame": 0, "stl": True}
    write_meshes(heart if isinstance(heart, Heart) else Heart(heart), directory, **options | changes)


def read_mesh_file(path):
    reader = vtkSTLReader() if path.suffix == ".stl" else vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    data = reader.GetOutput()
    triangles = vtk_to_numpy(data.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return reader, vtk_to_numpy(data.GetPoints().GetData()).astype(float), triangles


def is_watertight(triangles):
    edges = Counter(
        zip(triangles.ravel().tolist(), np.roll(triangles, 1, axis=1).ravel().tolist(), strict=True)
    )
    return all(count == edges[b, a] == 1 for (a, b), count in edges.items())


@pytest.mark.parametrize(("times_ms", "steps"), [(None, ["0", "2"]), (np.array([0, 30.5, 61]), ["0", "61"])])
def test_the_series_lists_each_labelled_frame_at_its_time(phantom, tmp_path, times_ms, steps):
    ventricle = Ventricle(build_exact_ventricle(phantom).mesh.select_frames([0, 2]), phantom.placement)
    write_test_meshes(ventricle, tmp_path, frame_numbers=[0, 2], times_ms=times_ms, stl=False)
    entries = ElementTree.parse(tmp_path / "ventricle.pvd").findall("Collection/DataSet")
    files = ["ventricle_000.vtp", "ventricle_002.vtp"]
    assert [entry.get("timestep") for entry in entries] == steps
    assert [entry.get("file") for entry in entries] == files
    assert {path.name for path in tmp_path.iterdir()} == {"ventricle.pvd", *files}


def test_vtk_reads_the_data_and_the_coordinate_system(phantom, tmp_path):
    write_test_meshes(build_exact_ventricle(phantom), tmp_path)
    data = read_mesh_file(tmp_path / "ventricle_000.vtp")[0].GetOutput()
    thickness, segment = (
        vtk_to_numpy(data.GetPointData().GetArray(n)) for n in ("thickness_mm", "aha_segment")
    )
    assert thickness[segment == 11] == pytest.approx(7.8, abs=0.3)
    assert np.median(thickness[segment == 8]) < 4
    assert data.GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "RAS"
    assert "SPACE=RAS" in read_mesh_file(tmp_path / "cavity_000.stl")[0].GetHeader()


def test_segments_that_are_unknown_are_not_written(phantom, tmp_path):
    write_test_meshes(replace_placement(build_exact_ventricle(phantom), is_septum_detected=False), tmp_path)
    data = read_mesh_file(tmp_path / "ventricle_000.vtp")[0].GetOutput().GetPointData()
    assert [data.GetArrayName(index) for index in range(data.GetNumberOfArrays())] == ["thickness_mm"]


@pytest.mark.parametrize(("tag", "behind", "ahead"), [(1, {2}, {1}), (2, {2}, {0, 3})])
def test_tagged_surfaces_align_with_labels(phantom, tmp_path, tag, behind, ahead):
    write_test_meshes(build_exact_ventricle(phantom), tmp_path)
    reader, points, triangles = read_mesh_file(tmp_path / "ventricle_001.vtp")
    tags = vtk_to_numpy(reader.GetOutput().GetCellData().GetArray("surface"))
    corners = points[triangles[tags == tag][300:1200]]  # between the base and the apex
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    to_voxel = np.linalg.inv(phantom.cine.stack.to_patient @ np.diag([*SPACING_MM, 1]))
    for step_mm, expected in ((-1.6, behind), (1.6, ahead)):
        probes = np.c_[corners.mean(axis=1) + step_mm * normals, np.ones(len(normals))]
        x, y, index, _ = np.rint(to_voxel @ probes.T).astype(int)
        assert set(phantom.labels[1, index, y, x].tolist()) == expected


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("name", ["cavity_001.stl", "myocardium_001.stl", "ventricle_001.vtp"])
def test_solids_are_watertight_and_face_outward(phantom, tmp_path, name, mirrored):
    to_patient = np.diag([1.0, 1, -1 if mirrored else 1, 1])
    ventricle = replace_placement(
        build_exact_ventricle(phantom),
        stack=replace(phantom.cine.stack, to_patient=to_patient, oriented=False),
    )
    assert ventricle.placement.mirrored == mirrored
    write_test_meshes(ventricle, tmp_path)
    _, points, triangles = read_mesh_file(tmp_path / name)
    assert is_watertight(triangles)
    expected_ml = phantom.cavity_ml[1] if name.startswith("cavity") else phantom.myocardium_ml
    assert np.linalg.det(points[triangles]).sum() / 6000 == pytest.approx(expected_ml, rel=0.01)


def test_stl_facets_carry_their_tags_and_normals(phantom, tmp_path):
    write_test_meshes(build_exact_ventricle(phantom), tmp_path)
    layout = [("normal", "<f4", 3), ("corners", "<f4", 9), ("tag", "<u2")]
    facets = np.fromfile(tmp_path / "myocardium_000.stl", layout, offset=84)
    assert set((facets["tag"] & 7).tolist()) == {1, 2, 3}
    # MeshLab decodes the attribute as three colour channels of 5 bits.
    assert min((facets["tag"] >> shift & 31).min() for shift in (0, 5, 10)) >= 24
    away_from_apex = np.tile([2 / 3, -1 / 3, 2 / 3], (96, 1))
    np.testing.assert_allclose(facets["normal"][facets["tag"] & 7 == 3], away_from_apex, atol=1e-3)


@pytest.mark.parametrize("mirrored", [False, True])
def test_right_cavity_is_watertight_and_left_files_are_unchanged(phantom, tmp_path, mirrored):
    stack = replace(
        phantom.cine.stack, to_patient=np.diag([1.0, 1, -1 if mirrored else 1, 1]), oriented=False
    )
    left = replace_placement(build_exact_ventricle(phantom), stack=stack)
    write_test_meshes(
        Heart(left, replace(fit_phantom_heart(phantom).right, placement=left.placement)), tmp_path / "both"
    )
    write_test_meshes(left, tmp_path / "left")
    assert read_contents(tmp_path / "left").items() < read_contents(tmp_path / "both").items()
    _, points, triangles = read_mesh_file(tmp_path / "both" / "right_cavity_001.stl")
    assert is_watertight(triangles)
    assert np.linalg.det(points[triangles]).sum() / 6000 == pytest.approx(
        phantom.right_cavity_ml[1], rel=0.04
    )
    listed = ElementTree.parse(tmp_path / "both" / "right_ventricle.pvd").findall("Collection/DataSet")
    reader, points, triangles = read_mesh_file(tmp_path / "both" / listed[1].get("file"))
    tags = vtk_to_numpy(reader.GetOutput().GetCellData().GetArray("surface"))
    away_mm = np.linalg.norm((points - left.vertices_in_patient()[1].mean(axis=0))[:, :2], axis=1)[triangles]
    assert away_mm[tags == 4].mean() > away_mm[tags == 5].mean() + 5


def test_extra_point_arrays_are_written_per_frame(phantom, tmp_path):
    ventricle = build_exact_ventricle(phantom)
    displacements = ventricle.mesh.vertices - ventricle.mesh.vertices[0]
    write_test_meshes(ventricle, tmp_path, stl=False, arrays={"displacement_mm": displacements})
    data = read_mesh_file(tmp_path / "ventricle_001.vtp")[0].GetOutput().GetPointData()
    assert np.array_equal(vtk_to_numpy(data.GetArray("displacement_mm")), displacements[1])
    assert data.GetScalars().GetName() == "thickness_mm"


def test_placeholder_epicardium_is_not_written(phantom, tmp_path):
    write_test_meshes(
        replace(build_exact_ventricle(phantom), epicardium_mask=np.array([True, False, True])), tmp_path
    )
    assert sorted(path.name for path in tmp_path.glob("myo*")) == ["myocardium_000.stl", "myocardium_002.stl"]
    reader, points, triangles = read_mesh_file(tmp_path / "ventricle_001.vtp")
    assert len(points) == triangles.max() + 1 == ENDO.apex + 1
    assert reader.GetOutput().GetPointData().GetArray("thickness_mm") is None
    assert is_watertight(read_mesh_file(tmp_path / "ventricle_002.vtp")[2])
