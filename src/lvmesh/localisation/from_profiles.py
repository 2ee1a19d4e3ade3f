"""The initialisation without a network: select the ventricle's rings, and fit a mesh through them."""

import numpy as np

from lvmesh.adaptation.loop import Settings
from lvmesh.adaptation.series import Initialisation
from lvmesh.anatomy.contours import Contours
from lvmesh.anatomy.mesh import Mesh
from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.rings import ENDO, EPI
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats
from lvmesh.evidence.profile import GreyValues, ProfileFeatures
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.timing import find_medoid_frame
from lvmesh.localisation.circles import build_mesh_from_circles, estimate_slice_shifts
from lvmesh.localisation.column import Column, choose_column
from lvmesh.localisation.discs import find_rings
from lvmesh.localisation.septum import find_septum_from_image, get_default_septum_rad
from lvmesh.localisation.series_options import SeriesOptions
from lvmesh.model.appearance import Appearance
from lvmesh.model.shape import ShapeModel

SETTINGS = Settings(alpha=0.015, beta=0.02, gamma=0.1, iterations=8)


def initialise_from_profiles(
    cine: Cine, shape: ShapeModel, appearance: Appearance, series_options: SeriesOptions
) -> Initialisation:
    frame = find_medoid_frame(cine)
    for _ in range(2):
        # The mesh is fitted in the fullest frame, which is known only after a first pass.
        ventricle = _locate_ventricle(cine, frame, shape, appearance, series_options.excluded)
        grey = GreyValues.from_ventricle(cine.voxels, ventricle, frame)
        cavity, reference_frame = _measure_blood_mm2(grey, ventricle), frame
        frame = int(cavity.argmax())
        if frame == reference_frame:
            break
    mesh = _scale_cavity(ventricle.mesh, cavity / max(cavity[reference_frame], 1e-9))
    features = ProfileFeatures(grey, appearance, series_options.excluded)
    return Initialisation(ventricle.placement, mesh, features, SETTINGS, cavity, follows_motion=False)


def centre_mean_shape(cine: Cine, shape: ShapeModel) -> Ventricle:
    """Return the paper's initialisation, for the ablation: the mean shape at the centre of the volume."""
    stack = cine.stack
    placement = Placement(
        stack, True, get_default_septum_rad(stack), np.zeros((stack.shape[0], 2)), is_septum_detected=False
    )
    middle = np.r_[(np.array(stack.shape[:0:-1]) - 1) * stack.pixel_mm, stack.slice_mm[-1]] / 2
    return Ventricle(
        Mesh.from_vertices((shape.mean - shape.mean.mean(axis=0) + middle @ placement.axes)[None]), placement
    )


def _locate_ventricle(
    cine: Cine, frame: int, shape: ShapeModel, appearance: Appearance, excluded: Bools
) -> Ventricle:
    """Return a mesh of circular rings through the ventricle's candidates in `frame`."""
    stack, volume = cine.stack, cine.voxels[frame]
    column = choose_column(find_rings(volume, stack), appearance.ring_weights, stack.slice_mm, excluded)
    septum = find_septum_from_image(
        volume, stack, column.centres_mm, column.radii_mm * column.is_detected[:, None]
    )
    placement = Placement(
        stack,
        column.base_first,
        get_default_septum_rad(stack) if septum is None else septum,
        estimate_slice_shifts(column.centres_mm, column.probabilities, stack.slice_mm),
        is_septum_detected=septum is not None,
    )
    extent = _estimate_extent_mm(placement, column, shape, excluded | column.above_base)
    centres, is_detected = (
        np.stack([column.centres_mm] * 2, axis=1)[None],
        np.stack([column.is_detected] * 2, axis=1)[None],
    )
    mesh = build_mesh_from_circles(
        placement, extent[None], centres, np.pi * column.radii_mm[None] ** 2, is_detected
    )
    return Ventricle(mesh, placement)


def _estimate_extent_mm(placement: Placement, column: Column, shape: ShapeModel, excluded: Bools) -> Floats:
    """Return the base and both apices, from the rings' levels and the model's length."""
    z, slab, is_detected = placement.slice_z_mm, float(np.median(placement.stack.slab_mm)), column.is_detected
    endo, epi = shape.mean[ENDO.vertices], shape.mean[EPI.vertices]
    width = np.linalg.norm(epi[:, :2] - epi[:, :2].mean(axis=0), axis=1)
    typical_length = np.ptp(endo[:, 2]) * np.sqrt(
        column.radii_mm[is_detected, 1].max() / np.percentile(width, 80)
    )
    # z = base + level × length, regularised toward the typical length.
    system = np.vstack([np.column_stack([np.ones(is_detected.sum()), column.levels[is_detected]]), [0, 0.7]])
    base, length = np.linalg.lstsq(system, np.r_[z[is_detected], 0.7 * typical_length])[0]
    top, bottom = z[~excluded].min(), z[~excluded].max()
    apex = np.clip(base + length, z[is_detected].max() + 0.6 * slab, bottom + 0.6 * slab)
    first = z[
        np.abs(
            z - np.clip(base + slab / 2, max(top, z[is_detected].min() - slab), z[is_detected].min())
        ).argmin()
    ]
    return np.array([first - slab / 2, apex, apex + np.ptp(epi[:, 2]) - np.ptp(endo[:, 2])])


def _measure_blood_mm2(grey: GreyValues, ventricle: Ventricle) -> Floats:
    """(frame,) the bright area within the given cavity, in its middle slices."""
    contours = ventricle.contours[0]
    radii = contours.endo_mm.mean(axis=1)
    base, apex, _ = ventricle.mesh.extent_mm[0]
    middle = np.abs(ventricle.placement.slice_z_mm - (base + apex) / 2) < 0.3 * (apex - base)
    centres = contours.centre_mm @ ventricle.placement.axes[:2, :2].T
    dx, dy = (grey.window.get_coordinates_mm(axis) - centres[:, axis, None] for axis in range(2))
    within = np.hypot(dx[:, None], dy[:, :, None]) < (radii + 1)[:, None, None] * middle[:, None, None]
    return np.asarray(((grey.voxels[:, within] - 0.2) / 0.4).clip(0, 1).sum(axis=1) * grey.window.pixel_mm**2)


def _scale_cavity(mesh: Mesh, fractions: Floats) -> Mesh:
    """Return one frame for each fraction of the cavity's area, with the wall's area unchanged."""
    rows = mesh.select_frames([0] * len(fractions)).rows
    endo = rows.endo_mm * np.sqrt(fractions.clip(0.05, 3), dtype=np.float32)[:, None, None]
    epi = np.sqrt(rows.epi_mm**2 - rows.endo_mm**2 + endo**2)
    return Mesh.from_rows(mesh.extent_mm.repeat(len(fractions), axis=0), Contours(rows.centre_mm, endo, epi))
