"""Simulated scans of the 3D phantom: a short-axis stack, and long-axis cines from other breath-holds."""

from dataclasses import dataclass

import numpy as np

from lvmesh.anatomy.contours import Contours
from lvmesh.anatomy.mesh import Mesh, compute_row_heights
from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.rings import RAYS
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Floats, Voxels
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.long_axis import LongAxisView, build_plane_affine
from lvmesh.phantom.anatomy import compute_contraction
from lvmesh.phantom.scan import BLOOD_GREY, CYCLE_MS, NOISE, generate_phantom
from lvmesh.phantom.tissue import Tissue

VIEW_DEG = (90.0, 150.0, 30.0)
"""The two-, three- and four-chamber planes, from the septum toward the inferior wall."""
VIEW_SHAPE = (120, 112)
VIEW_PIXEL_MM = 1.5
SLAB_OFFSETS = (-0.3, 0.0, 0.3)
"""Offsets of three planes, as fractions of the slab thickness, that simulate partial volume."""
VIEW_THICKNESS_MM = 6.0


@dataclass(frozen=True, eq=False)
class ViewedHeart:
    cine: Cine
    views: tuple[LongAxisView, ...]
    tissue: Tissue
    placement: Placement
    origin_mm: Floats
    """(3,) the centre of the base at ED, in the placement's heart space."""

    @property
    def longitudinal_percent(self) -> float:
        """The true change in length of the mid-wall's meridians from ED to ES."""
        angles = np.radians(np.r_[VIEW_DEG, np.add(VIEW_DEG, 180)])
        walls = np.array(
            [
                [self.tissue.compute_meridian_mm(0.5, angle, systolic_fraction) for angle in angles]
                for systolic_fraction in (0, 1)
            ]
        )
        at_ed, at_es = np.linalg.norm(np.diff(walls, axis=2), axis=-1).sum(axis=(1, 2))
        return float(100 * (at_es / at_ed - 1))

    def build_sliced_ventricle(self) -> Ventricle:
        """Return the ventricle with true contours, and with its base at the nearest slab edge."""
        tissue, edges_mm = self.tissue, self.placement.stack.slab_edges_mm - self.origin_mm[2]
        extents, radii = [], []
        for systolic_fraction in compute_contraction(len(self.cine.voxels)).tolist():
            base_mm = edges_mm[np.abs(edges_mm - systolic_fraction * tissue.descent_mm).argmin()]
            walls = [tissue.compute_wall_profile_mm(depth, systolic_fraction) for depth in (0, 1)]
            extents.append([base_mm, *(z_mm[-1] for _, z_mm in walls)])
            heights = compute_row_heights(np.array(extents[-1:]))[0]
            radii.append([np.interp(heights, z_mm, radius_mm, right=0) for radius_mm, z_mm in walls])
        endo, epi = np.repeat(np.array(radii, np.float32).swapaxes(0, 1)[..., None], RAYS, axis=-1)
        centres = np.zeros((*endo.shape[:2], 2), np.float32) + self.origin_mm[:2].astype(np.float32)
        return Ventricle(
            Mesh.from_rows(np.array(extents) + self.origin_mm[2], Contours(centres, endo, epi)),
            self.placement,
        )


def generate_viewed_phantom(
    *,
    ef_percent: float = 60,
    edv_ml: float = 150,
    descent_mm: float = 13,
    tilt_deg: float = 8,
    base_offset_mm: float = 0,
    view_shift_mm: float = 0,
    frames: int = 20,
    view_frames: tuple[int, ...] = (20, 20, 20),
    spacing_mm: tuple[float, float, float] = (1.6, 1.6, 10.0),
    seed: int = 0,
) -> ViewedHeart:
    """Return simulated scans of a heart whose tilted base descends.

    Args:
        base_offset_mm: the distance of the base below the edge of a slice's slab at ED.
        view_shift_mm: the breath-hold displacement of each view, in a random direction.
        view_frames: the number of phases of each view.
    """
    random = np.random.default_rng(seed)
    static_phantom = generate_phantom(edv_ml=edv_ml, frames=1, spacing_mm=spacing_mm)
    placement, origin = static_phantom.placement, static_phantom.origin_mm + np.array([0, 0, base_offset_mm])
    slope = np.tan(np.radians(tilt_deg)) * np.exp(2j * np.pi * random.random())
    # The free wall descends further than the septum.
    tissue = Tissue(
        static_phantom.anatomy, ef_percent, descent_mm, 12, (slope.real, slope.imag), (-0.06, 0.02), seed
    )

    def render_frames(points_mm: Floats, slab_mm: Floats, count: int) -> Voxels:
        grey = np.mean(
            [
                tissue.sample_grey_values(points_mm + offset * slab_mm, compute_contraction(count))
                for offset in SLAB_OFFSETS
            ],
            0,
        )
        return np.asarray(BLOOD_GREY * np.abs(grey + NOISE * random.standard_normal(grey.shape)), np.int16)

    stack = placement.stack
    pixels = np.indices(stack.shape[1:])[::-1].reshape(2, -1).T * stack.pixel_mm
    heights = np.broadcast_to(placement.slice_z_mm[:, None, None], (stack.shape[0], len(pixels), 1))
    positions = np.concatenate([placement.from_slices(pixels), heights], axis=-1).reshape(-1, 3) - origin
    voxels = render_frames(positions, np.array([0, 0, 0.8 * spacing_mm[2]]), frames).reshape(
        frames, *stack.shape
    )
    cine = Cine(voxels, stack, np.arange(frames) * CYCLE_MS / frames, True, CYCLE_MS)

    views = []
    for degrees, count in zip(VIEW_DEG, view_frames, strict=False):
        x_axis, y_axis = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0]), np.eye(3)[2]
        corner = -VIEW_PIXEL_MM * VIEW_SHAPE[1] / 2 * x_axis - 62 * y_axis
        rows, columns = VIEW_PIXEL_MM * np.indices(VIEW_SHAPE).reshape(2, -1, 1)
        shift = random.standard_normal(3)
        positions = corner + columns * x_axis + rows * y_axis - view_shift_mm * shift / np.linalg.norm(shift)
        grey = render_frames(positions, VIEW_THICKNESS_MM * np.cross(x_axis, y_axis), count).reshape(
            count, *VIEW_SHAPE
        )
        start, right, below = placement.to_patient(origin + corner + np.array([0 * y_axis, x_axis, y_axis]))
        to_patient = build_plane_affine(right - start, below - start, start)
        times_ms = np.arange(count) * CYCLE_MS / count
        views.append(LongAxisView(grey, (VIEW_PIXEL_MM, VIEW_PIXEL_MM), to_patient, times_ms, True, CYCLE_MS))
    return ViewedHeart(cine, tuple(views), tissue, placement, origin)
