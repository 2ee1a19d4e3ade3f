"""The left ventricle's coupled surfaces, placed in a scan."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from lvmesh.anatomy.chamber import Chamber
from lvmesh.anatomy.contours import Contours, compute_area_mm2
from lvmesh.anatomy.mesh import Mesh
from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.structures import LV, Structure
from lvmesh.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Ventricle(Chamber):
    structure: ClassVar[Structure] = LV
    mesh: Mesh
    placement: Placement
    base_slope: Floats | None = None
    """(frame, 2) gradient of the valve plane's z along x and y, if long-axis views bound the mesh.

    The base of `mesh` is level and passes through the valve's centre, because a tilt about the centre does
    not change the volume. Labels and exported vertices are tilted.
    """
    epicardium_mask: Bools | None = None
    """(frame,) false where only the endocardium was contoured. None if all frames have both surfaces."""

    @property
    def has_epicardium(self) -> Bools:
        """(frame,) false where the mesh's epicardium is a placeholder that must not be measured or shown."""
        return np.ones(len(self.mesh), bool) if self.epicardium_mask is None else self.epicardium_mask

    @cached_property
    def contours(self) -> Contours:
        """(frame, slice) in heart space. Slices above the base repeat the basal ring."""
        return self.mesh.cut_contours(self.placement.slice_z_mm)

    @property
    def region_areas_mm2(self) -> Floats:
        cavity, total = compute_area_mm2(self.contours.endo_mm), compute_area_mm2(self.contours.epi_mm)
        wall = np.where(self.has_epicardium[:, None], total - cavity, np.nan)
        return np.asarray(np.stack([cavity, wall]) * self.coverage)

    @cached_property
    def surface_outlines_mm(self) -> dict[str, Floats]:
        return dict(zip(LV.surfaces, self.compute_outlines_mm(), strict=True))

    @cached_property
    def surface_masks(self) -> dict[str, Bools]:
        masks = self.has_cavity, self.crosses & self.has_epicardium[:, None]
        return dict(zip(LV.surfaces, masks, strict=True))

    def compute_outlines_mm(self) -> tuple[Floats, Floats]:
        """Return the endocardial and epicardial (frame, slice, ray, 2) contours in stack space."""
        contours, in_slices = self.contours, self.placement.to_slices
        return in_slices(contours.compute_points(contours.endo_mm)), in_slices(
            contours.compute_points(contours.epi_mm)
        )

    def select_frames(self, indices: Ints | list[int]) -> Self:
        slope, mask = self.base_slope, self.epicardium_mask
        return replace(
            self,
            mesh=self.mesh.select_frames(indices),
            base_slope=None if slope is None else slope[indices],
            epicardium_mask=None if mask is None else mask[indices],
        )

    def replace_frames(self, indices: list[int], source: Self) -> Self:
        order, slope = np.arange(len(self.mesh)), self.base_slope
        order[indices] = len(order) + np.arange(len(indices))
        if slope is not None:
            slope = slope.copy()
            slope[indices] = 0 if source.base_slope is None else source.base_slope
        return replace(
            self,
            mesh=Mesh.concatenate_frames([self.mesh, source.mesh]).select_frames(order),
            base_slope=slope,
        )

    def compute_tilt_mm(self, points_mm: Floats) -> Floats:
        """Return the valve plane's (frame, n) z offsets from the base at (frame or 1, n, 2) points."""
        if self.base_slope is None:
            return np.zeros((len(self.mesh), points_mm.shape[1]), np.float32)
        from_centre = points_mm - self.mesh.rows.centre_mm[:, :1]
        return np.asarray((from_centre @ self.base_slope[..., None])[..., 0])

    @cached_property
    def vertices(self) -> Floats:
        """(frame, vertex, 3) in heart space, with the valve plane's tilt decaying toward the apex."""
        if self.base_slope is None:
            return self.mesh.vertices
        vertices, (base, _, apex) = self.mesh.vertices.copy(), self.mesh.extent_mm.T[:, :, None]
        vertices[..., 2] += (
            self.compute_tilt_mm(vertices[..., :2]) * ((apex - vertices[..., 2]) / (apex - base)) ** 2
        )
        return vertices
