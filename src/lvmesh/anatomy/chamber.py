"""The interface that all short-axis structures share once they are placed in a scan."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.structures import Structure
from lvmesh.anatomy.template import Template
from lvmesh.arrays import Bools, Floats, Ints


def find_nearest_frames(frames: Sequence[int], frame_numbers: Sequence[int]) -> list[int]:
    """Return the nearest mesh frame to each of the cine `frames`. `frame_numbers` lists those with a mesh."""
    return [int(index) for index in np.abs(np.subtract.outer(frames, frame_numbers)).argmin(axis=1)]


class RingMesh(Protocol):
    """Surfaces made of rings that are parallel to the slices, in heart space."""

    @property
    def template(self) -> Template: ...

    @property
    def extent_mm(self) -> Floats:
        """(frame, 1 + surface) z of the base, then of each surface's apex."""

    @property
    def heights_mm(self) -> Floats:
        """(frame, row) z of the rings."""

    @property
    def vertices(self) -> Floats:
        """(frame, vertex, 3)"""

    def __len__(self) -> int: ...


class Chamber(ABC):
    """The mesh of one `Structure` in every frame, with the `Placement` that maps it into the scan."""

    if TYPE_CHECKING:
        # Subclasses declare these as dataclass fields, for which a property would be taken as the default.
        @property
        def structure(self) -> Structure: ...

        @property
        def mesh(self) -> RingMesh: ...

        @property
        def placement(self) -> Placement: ...

    @property
    @abstractmethod
    def surface_outlines_mm(self) -> dict[str, Floats]:
        """Per surface, (frame, slice, corner, 2) contours in stack space, valid within `surface_masks`."""

    @property
    @abstractmethod
    def region_areas_mm2(self) -> Floats:
        """(region, frame, slice) areas, weighted by `coverage`. NaN where a region was not contoured."""

    @abstractmethod
    def select_frames(self, indices: Ints | list[int]) -> Self:
        """Return the chamber in the mesh frames `indices`."""

    @abstractmethod
    def replace_frames(self, indices: list[int], source: Self) -> Self:
        """Return the chamber with the frames of `source` at the mesh frames `indices`."""

    @property
    def vertices(self) -> Floats:
        """(frame, vertex, 3) in heart space."""
        return self.mesh.vertices

    @cached_property
    def coverage(self) -> Floats:
        """(frame, slice) the fraction of each slice's slab that lies below the base."""
        return self.placement.compute_coverage(self.mesh.extent_mm[:, 0])

    @property
    def crosses(self) -> Bools:
        """(frame, slice) whether the mesh intersects the slice's plane."""
        return self._intersect_slices(-1)

    @property
    def has_cavity(self) -> Bools:
        """(frame, slice) whether the innermost surface intersects the slice's plane."""
        return self._intersect_slices(1)

    @cached_property
    def surface_masks(self) -> dict[str, Bools]:
        """Per surface, (frame, slice) whether the slice has that contour."""
        surfaces = enumerate(self.structure.surfaces, start=1)
        return {surface: self._intersect_slices(column) for column, surface in surfaces}

    @property
    def region_volumes_ml(self) -> Floats:
        """(region, frame) volumes by summation of slices. NaN where a region was not contoured."""
        return np.asarray(self.region_areas_mm2 @ self.placement.stack.slab_mm / 1000)

    def vertices_in_patient(self) -> Floats:
        """Return (frame, vertex, 3) vertices in RAS mm, without the slice shifts."""
        return self.placement.to_patient(self.vertices)

    def _intersect_slices(self, apex_column: int) -> Bools:
        z_mm, extent_mm = self.placement.slice_z_mm, self.mesh.extent_mm
        return np.asarray((z_mm >= extent_mm[:, :1]) & (z_mm < extent_mm[:, apex_column, None]))
