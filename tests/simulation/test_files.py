import json
import runpy
from pathlib import Path

import gmsh
import meshio
import numpy as np
import pytest
from support import ellipsoids
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersVerdict import vtkMeshQuality
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

from lvmesh import OutputError

EXAMPLES = Path(__file__).parents[2] / "examples"


def list_names(directory):
    return {path.name for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("reader", "suffix"), [(vtkXMLUnstructuredGridReader, "vtu"), (vtkXdmfReader, "xdmf")]
)
def test_vtk_reads_the_mesh_and_its_fields(biventricular_mesh, mesh_directory, reader, suffix):
    def read_file(name):
        source = reader()
        source.SetFileName(str(mesh_directory / f"{name}.{suffix}"))
        source.Update()
        return source.GetOutputDataObject(0)

    grid = read_file("heart")
    assert np.allclose(vtk_to_numpy(grid.GetPoints().GetData()), biventricular_mesh.points_mm, atol=1e-4)
    for name in ("region", "aha_segment", "fibre", "sheet"):
        assert np.allclose(
            vtk_to_numpy(grid.GetCellData().GetArray(name)), getattr(biventricular_mesh, name), atol=1e-6
        )
    for name, values in biventricular_mesh.coordinates.items():
        assert np.allclose(vtk_to_numpy(grid.GetPointData().GetArray(name)), values, atol=1e-6)
    assert np.array_equal(
        vtk_to_numpy(read_file("heart_surfaces").GetCellData().GetArray("surface")),
        biventricular_mesh.surface,
    )
    quality = vtkMeshQuality()
    quality.SetInputData(grid)
    quality.SetTetQualityMeasureToVolume()
    quality.Update()
    volumes_mm3 = vtk_to_numpy(quality.GetOutput().GetCellData().GetArray("Quality"))
    assert np.allclose(volumes_mm3, biventricular_mesh.volumes_mm3, atol=1e-3)


def test_gmsh_reads_named_groups_and_fibres(biventricular_mesh, mesh_directory):
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    try:
        gmsh.open(str(mesh_directory / "heart.msh"))
        counts = {
            gmsh.model.getPhysicalName(dimension, tag): sum(
                len(gmsh.model.mesh.getElements(dimension, entity)[1][0])
                for entity in gmsh.model.getEntitiesForPhysicalGroup(dimension, tag)
            )
            for dimension, tag in gmsh.model.getPhysicalGroups()
        }
        elements, _ = gmsh.model.mesh.getElementsByType(4)
        volumes_mm3 = gmsh.model.mesh.getElementQualities(np.sort(elements), "volume")
        _, numbers, fibres, *_ = gmsh.view.getHomogeneousModelData(gmsh.view.getTags()[0], 0)
    finally:
        gmsh.finalize()
    groups = ["left_endocardium", "epicardium", "base", "right_endocardium", "left_wall", "right_wall"]
    assert counts == dict(
        zip(
            groups,
            np.r_[np.bincount(biventricular_mesh.surface)[1:], np.bincount(biventricular_mesh.region)[1:]],
            strict=True,
        )
    )
    assert np.allclose(volumes_mm3, biventricular_mesh.volumes_mm3)
    assert np.allclose(fibres.reshape(-1, 3)[np.argsort(numbers)][: len(elements)], biventricular_mesh.fibre)


def test_opencarp_files_use_micrometres_and_zero_based_indices(biventricular_mesh, mesh_directory):
    def read_file(name):
        header, *lines = (mesh_directory / name).read_text("ascii").splitlines()
        return int(header), np.array([line.split() for line in lines])

    count, points = read_file("heart.pts")
    assert count == len(points)
    assert np.allclose(points.astype(float), 1000 * biventricular_mesh.points_mm, atol=1e-3)
    count, elements = read_file("heart.elem")
    assert (count, set(elements[:, 0])) == (len(elements), {"Tt"})
    assert np.array_equal(
        elements[:, 1:].astype(int), np.c_[biventricular_mesh.tetrahedra, biventricular_mesh.region]
    )
    directions, fibres = read_file("heart.lon")
    assert directions == 2
    assert np.allclose(
        fibres.astype(float), np.c_[biventricular_mesh.fibre, biventricular_mesh.sheet], atol=1e-6
    )
    count, triangles = read_file("heart_base.surf")
    assert (count, set(triangles[:, 0])) == (len(triangles), {"Tr"})
    assert np.array_equal(
        triangles[:, 1:].astype(int), biventricular_mesh.triangles[biventricular_mesh.surface == 3]
    )
    count, (domain, *nodes) = read_file("heart_base.vtx")
    assert (count, domain) == (len(nodes), "intra")
    assert np.array_equal(np.ravel(nodes).astype(int), biventricular_mesh.get_surface_nodes(3))


def test_save_removes_previous_mesh_and_keeps_user_files(biventricular_mesh, tmp_path):
    biventricular_mesh.save(tmp_path, formats=["xdmf", "msh"])
    (tmp_path / "notes.txt").write_text("mine")
    biventricular_mesh.save(tmp_path, formats=["vtu"])
    assert list_names(tmp_path) == {"heart.vtu", "heart_surfaces.vtu", "volume-mesh.json", "notes.txt"}


@pytest.mark.parametrize(
    "name", ["heart.vtu", "heart.msh", "volume-mesh.json"], ids=["other", "edited", "json"]
)
def test_foreign_file_is_replaced_only_with_overwrite(biventricular_mesh, tmp_path, name):
    if name == "heart.msh":
        biventricular_mesh.save(tmp_path, formats=["msh"])
    (tmp_path / name).write_text("[1]")
    before = list_names(tmp_path)
    with pytest.raises(OutputError, match=f"{name} was (changed since|not written by) lvmesh"):
        biventricular_mesh.save(tmp_path, formats=["vtu"])
    assert (list_names(tmp_path), (tmp_path / name).read_text()) == (before, "[1]")
    biventricular_mesh.save(tmp_path, formats=["vtu"], overwrite=True)
    assert list_names(tmp_path) == {"heart.vtu", "heart_surfaces.vtu", "volume-mesh.json"}


def test_manifest_path_outside_directory_is_ignored(biventricular_mesh, tmp_path):
    (tmp_path / "kept").write_text("")
    (tmp_path / "heart").mkdir()
    document = {"format": 1, "lvmesh": "0.3", "files": {"../kept": "00000000"}}
    (tmp_path / "heart" / "volume-mesh.json").write_text(json.dumps(document))
    biventricular_mesh.save(tmp_path / "heart", formats=["msh"], overwrite=True)
    assert (tmp_path / "kept").exists()


@pytest.fixture
def run_example(build_mesh, tmp_path, monkeypatch):
    """Runs a program of `examples/` on an ellipsoid with these fibres, and returns its variables."""
    monkeypatch.chdir(tmp_path)

    def run_program(name, helix_deg):
        build_mesh(
            ellipsoids.create_heart(), edge_length_mm=3.5, fibre_angles_deg=(helix_deg, helix_deg)
        ).save("heart")
        return runpy.run_path(str(EXAMPLES / name))

    return run_program


def test_inflation_example_expands_cavity_and_twists_with_fibres(run_example):
    twists = []
    for helix_deg in (45, -45):
        variables = run_example("inflation.py", helix_deg)
        points, moved = variables["heart"].points, meshio.read("inflated.vtu").point_data["displacement_mm"]
        # Lamé's thick sphere of these radii gains 7 % of its 30 mL; fibres and the fixed base reduce that.
        assert 1 < variables["gain_ml"] < 2.2
        assert not moved[points[:, 2] == 0].any()
        twists.append(np.cross(points, moved)[:, 2].mean())
    assert abs(twists[0]) > 1
    assert twists[0] == pytest.approx(-twists[1], rel=0.05)


def test_activation_example_has_expected_conduction_velocities(run_example):
    variables = run_example("activation.py", 0)
    at, time_ms = variables["at"], meshio.read("activated.vtu").point_data["time_ms"]
    points, site = variables["heart"].points, variables["site"]
    turned_rad = np.pi - np.abs(at["rotational"])
    ring = (
        (np.abs(points[:, 2] - points[site, 2]) < 2)
        & (at["transmural"] == 0)
        & (np.abs(turned_rad - 1.7) < 0.7)
    )
    arc_mm = turned_rad[ring] * np.hypot(*points[ring, :2].T).mean()
    assert 1 / np.polyfit(arc_mm, time_ms[ring], 1)[0] == pytest.approx(0.6, rel=0.2)
    line = (turned_rad < 0.15) & (at["transmural"] == 1) & (np.abs(points[:, 2] - 10) < 7)
    assert -1 / np.polyfit(points[line, 2], time_ms[line], 1)[0] == pytest.approx(0.25, rel=0.25)
