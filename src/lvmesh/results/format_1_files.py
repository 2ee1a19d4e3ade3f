"""The mesh and the images of a format 1 result, read from its VTK files and its report."""

import re
import zlib
from base64 import b64decode
from dataclasses import replace
from io import BytesIO
from json import JSONDecoder
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lvmesh.anatomy.contours import Contours
from lvmesh.anatomy.mesh import Mesh
from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.rings import ENDO, EPI, RAYS
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Floats, Ints, Voxels
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.stack import Stack
from lvmesh.options import Options
from lvmesh.outputs.file_names import MESHES
from lvmesh.storage.summary import Summary

VTK_HEADER_LENGTH = 24
"""Base64 characters before the compressed data of an array."""
REPORT_MIN_SIDE_MM, REPORT_SIDE_TO_HEART_RATIO = 100.0, 1.4
"""The square that the report of format 1 shows."""


def read_vertices(summary: Summary) -> Floats | None:
    """Return (frame, vertex, 3) in RAS mm, or None if a frame's mesh file is missing."""
    frame_numbers = summary.document["mesh"]["frames"]
    paths = [summary.directory / MESHES / f"ventricle_{frame:03}.vtp" for frame in frame_numbers]
    return np.stack([_read_points(path) for path in paths]) if all(map(Path.is_file, paths)) else None


def orient_triangles(vertices_mm: Floats) -> Ints:
    """Return the template's (triangle, 3) indices, wound outward for the (vertex, 3) `vertices_mm`."""
    basal_ring = vertices_mm[EPI.grid[0]]
    x, y = (basal_ring[ray] - basal_ring[ray + RAYS // 2] for ray in (0, RAYS // 4))
    is_mirrored = np.cross(x, y) @ (vertices_mm[EPI.grid[-1, 0]] - basal_ring[0]) < 0
    return Mesh.template.triangles[:, ::-1] if is_mirrored else Mesh.template.triangles


def rebuild_ventricle(document: dict[str, Any], stack: Stack, vertices_mm: Floats) -> Ventricle:
    """Return the ventricle that has exactly the (frame, vertex, 3) RAS `vertices_mm`."""
    to_stack = np.linalg.inv(stack.to_patient)
    stack_mm = vertices_mm @ to_stack[:3, :3].T + to_stack[:3, 3]
    # Ray 0 points toward the septum.
    x, y, _ = stack_mm[0, EPI.grid[0, 0]] - stack_mm[0, EPI.grid[0, RAYS // 2]]
    shifts_mm = np.array([entry["shift_mm"] for entry in document["slices"]], float)
    base_first, septum_ras = document["mesh"]["base_first"], document["mesh"]["septum_ras"]
    placement = Placement(stack, base_first, float(np.arctan2(y, x)), shifts_mm, bool(septum_ras))
    return Ventricle(_build_mesh((stack_mm @ placement.axes).astype(np.float32)), placement)


def fit_ventricle(
    document: dict[str, Any], labels: Cine, frame_numbers: list[int], options: Options
) -> Ventricle:
    """Fit a mesh to `labels`, for a result that was saved without meshes."""
    from lvmesh.adaptation.series import adapt_series
    from lvmesh.evidence.label_values import standardise_labels
    from lvmesh.localisation.from_labels import initialise_from_labels
    from lvmesh.localisation.series_options import SeriesOptions
    from lvmesh.model.file import load_model

    septum_rad = None
    if septum_ras := document["mesh"]["septum_ras"]:
        x, y = septum_ras @ labels.stack.to_patient[:3, :2]
        septum_rad = float(np.arctan2(y, x))
    values = standardise_labels(
        labels.voxels[frame_numbers], cavity=options.cavity_label, myocardium=options.myocardium_label
    )
    series_options = replace(SeriesOptions.from_cine(labels, options, exact=True), series=False)
    start = initialise_from_labels(values, labels.stack, series_options, septum_rad=septum_rad)
    return Ventricle(adapt_series(start, load_model().shape, None, "alone", cyclic=False), start.placement)


def read_report_images(path: Path, ventricle: Ventricle, shape: tuple[int, ...]) -> Voxels:
    """Resample the report's images to the scan's (frame, slice, y, x) `shape`. Zero if there is no report."""
    voxels = np.zeros(shape, np.uint8)
    page = path.read_text("utf-8") if path.is_file() else ""
    if not (match := re.search(r'\{"absent":', page)):
        return voxels
    player, _ = JSONDecoder().raw_decode(page, match.start())
    outline_mm = ventricle.compute_outlines_mm()[1].reshape(-1, 2)
    low, high = outline_mm.min(axis=0), outline_mm.max(axis=0)
    side_mm = max(REPORT_MIN_SIDE_MM, REPORT_SIDE_TO_HEART_RATIO * float((high - low).max()))
    pixel_mm = np.array(ventricle.placement.stack.pixel_mm)
    for frame, encoded in zip(player["frames"], player["sheets"], strict=True):
        sprite_sheet = Image.open(BytesIO(b64decode(encoded)), formats=["JPEG"])
        size = sprite_sheet.width
        x_scale, y_scale = pixel_mm * size / side_mm
        left, top = size * (0.5 - (low + high + pixel_mm) / 2 / side_mm)
        for index in range(shape[1]):
            resampled = sprite_sheet.crop((0, index * size, size, (index + 1) * size)).transform(
                (shape[3], shape[2]),
                Image.Transform.AFFINE,
                (x_scale, 0, left, 0, y_scale, top),
                Image.Resampling.BICUBIC,
            )
            voxels[frame["number"], index] = np.asarray(resampled)
    return voxels


def _read_points(path: Path) -> Floats:
    (text,) = re.findall(r"<Points><DataArray[^>]*>([^<]*)", path.read_text("ascii"))
    return np.frombuffer(zlib.decompress(b64decode(text[VTK_HEADER_LENGTH:])), "<f4").reshape(-1, 3)


def _build_mesh(vertices_mm: Floats) -> Mesh:
    """Invert `Mesh.vertices`. Four rays lie along the axes, so they give each ring's centre exactly."""
    endo, epi = vertices_mm[:, ENDO.grid], vertices_mm[:, EPI.grid]
    centre = np.stack([epi[:, :, RAYS // 4, 0], epi[:, :, 0, 1]], axis=-1)
    epi_mm = np.linalg.norm(epi[..., :2] - centre[:, :, None], axis=-1)
    endo_mm = np.zeros_like(epi_mm)
    endo_mm[:, : ENDO.rings] = np.linalg.norm(endo[:, :-1, :, :2] - centre[:, : ENDO.rings, None], axis=-1)
    extent_mm = np.stack([endo[:, 0, 0, 2], endo[:, -1, 0, 2], epi[:, -1, 0, 2]], axis=1)
    return Mesh(extent_mm, Contours(centre, endo_mm, epi_mm))
