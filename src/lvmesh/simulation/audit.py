"""Quality metrics, volumes and user notes of a finished volume mesh."""

import numpy as np

from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.mesh import Mesh
from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.rings import ENDO
from lvmesh.arrays import Bools, Floats, Ints
from lvmesh.measurements.segments import explain_missing_segments
from lvmesh.simulation.meshing import MIN_DIHEDRAL_DEG
from lvmesh.simulation.settings import MeshSettings
from lvmesh.simulation.solid import (
    MIN_WALL_CHOICES_MM,
    MeshingError,
    compute_surface_volume_ml,
    compute_wall_volume_ml,
)
from lvmesh.simulation.tetrahedra import LEFT_ENDOCARDIUM, OUTSIDE, RIGHT_ENDOCARDIUM, Tetrahedra
from lvmesh.tracking.values import Motion

VOLUME_CHECKS = (
    ("left_wall", "surfaces", 0.03, f"walls are meshed at least {min(MIN_WALL_CHOICES_MM):g} mm thick"),
    ("left_cavity", "surfaces", 0.1, "a cavity that has closed is held open"),
    ("right_cavity", "slices", 0.05, "it is meshed smooth, without slits, and up to the septum"),
)
"""(part, reference volume, relative difference above which a note is added, cause of the difference)."""

Volumes = dict[str, dict[str, float | None]]


def compute_mid_wall_range_mm(left: Mesh) -> Floats:
    """Return the (2,) z range of the middle third of the left cavity."""
    base_mm, apex_mm, _ = left.extent_mm[0]
    return np.asarray(base_mm + (apex_mm - base_mm) * np.array([1 / 3, 2 / 3]))


def find_mid_wall_nodes(in_heart: Tetrahedra, left: Mesh) -> Ints:
    """Return the indices of the nodes on the middle third of the left endocardium."""
    nodes, (top_mm, bottom_mm) = in_heart.get_surface_nodes(LEFT_ENDOCARDIUM), compute_mid_wall_range_mm(left)
    z = in_heart.points_mm[nodes, 2]
    return np.asarray(nodes[(z >= top_mm) & (z <= bottom_mm)])


def measure_quality(mesh: Tetrahedra, mid_wall: Ints) -> dict[str, float]:
    """Return the size and quality metrics of `mesh`. Raise if an angle is below `MIN_DIHEDRAL_DEG`."""
    min_dihedral_deg = float(mesh.dihedral_deg.min())
    if not min_dihedral_deg >= MIN_DIHEDRAL_DEG:
        raise MeshingError(
            f"The scan's slices are so sheared that an element has an angle of {min_dihedral_deg:.0f}°;"
            f" the minimum is {MIN_DIHEDRAL_DEG:g}°."
        )
    across = mesh.compute_graph_distances(mesh.get_surface_nodes(*OUTSIDE))[mid_wall]
    return {
        "nodes": len(mesh.points_mm),
        "elements": len(mesh.tetrahedra),
        "mean_edge_mm": round(float(mesh.edge_lengths_mm.mean()), 3),
        "least_dihedral_deg": round(min_dihedral_deg, 2),
        "least_elements_across_mid_wall": int(across.min()),
    }


def measure_volumes_ml(mesh: Tetrahedra, in_left: Bools, heart: Heart) -> Volumes:
    """Return each part's volume in the tetrahedra and in the surfaces of the single-frame `heart`.

    The right cavity also has its sum of slices, which is the volume that the result reports.
    """
    left, right = heart.left.mesh, heart.right
    left_ml, right_ml = (float(mesh.volumes_mm3[part].sum()) / 1000 for part in (in_left, ~in_left))
    parts: Volumes = {
        "left_wall": {"tetrahedra": left_ml, "surfaces": compute_wall_volume_ml(left)},
        "left_cavity": {
            "tetrahedra": mesh.compute_cavity_volume_ml(LEFT_ENDOCARDIUM),
            "surfaces": compute_surface_volume_ml(left, ENDO),
        },
    }
    if right:
        parts["right_wall"] = {"tetrahedra": right_ml, "surfaces": None}
        parts["right_cavity"] = {
            "tetrahedra": mesh.compute_cavity_volume_ml(RIGHT_ENDOCARDIUM),
            "surfaces": compute_surface_volume_ml(right.mesh, right.mesh.template.surfaces[0]),
            "slices": right.region_volumes_ml[0, 0],
        }
    return {
        name: {source: None if ml is None else round(float(ml), 2) for source, ml in part.items()}
        for name, part in parts.items()
    }


def is_mirror_image(placement: Placement) -> bool:
    """Whether the scan's coordinates are known to mirror the patient, as a placeholder header's can."""
    return placement.mirrored and placement.sides_known


def list_notes(heart: Heart, settings: MeshSettings, motion: Motion | None, volumes: Volumes) -> list[str]:
    notes = []
    if heart.right:
        notes.append(f"The right ventricle's wall is assumed to be {settings.right_wall_mm:g} mm thick.")
    elif not settings.left_only:
        notes.append("The result has no right ventricle, so only the left is meshed.")
    for part, source, tolerance, cause in VOLUME_CHECKS:
        mesh_ml, source_ml = (volumes.get(part, {}).get(key) for key in ("tetrahedra", source))
        if mesh_ml is not None and source_ml is not None and abs(mesh_ml - source_ml) > tolerance * source_ml:
            name = part.replace("_", " ")
            notes.append(
                f"The {name} is {mesh_ml:.1f} mL, against {source_ml:.1f} mL in the {source}: {cause}."
            )
    if is_mirror_image(heart.placement):
        notes.append(
            "The scan's header has no true orientation, and its coordinates show the heart's mirror image."
            " The fibres are mirrored with it."
        )
    if reason := explain_missing_segments(heart.left):
        notes.append(reason)
    if motion and heart.right:
        notes.append("The right wall is not tracked, so its displacement is NaN.")
    if motion and not motion.through_plane:
        notes.append("Without long-axis views, the left wall's displacement has no part along the long axis.")
    return notes
