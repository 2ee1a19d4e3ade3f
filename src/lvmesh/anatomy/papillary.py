"""The left ventricle's papillary muscles: pixels inside the endocardium, which have no mesh."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats, Ints, Labels
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, Stack

_KEY_FACTORS = 1 << np.array([48, 32, 16, 0])
"""They pack a pixel's four indices into one integer."""


@dataclass(frozen=True, eq=False)
class PapillaryMuscles:
    is_known: Bools
    """(cine frame, slice) the planes that `pixels` describe. A known plane may have no muscle."""
    pixels: Ints
    """(pixel, 4) cine frame, slice, y and x."""

    @classmethod
    def from_planes(cls, shape: tuple[int, ...], planes: Sequence[Sequence[int]], masks: Bools) -> Self:
        """`masks` is (plane, y, x), `planes` their (frame, slice), and `shape` the frame and slice counts."""
        is_known, (plane, y, x) = np.zeros(shape, bool), np.unravel_index(np.flatnonzero(masks), masks.shape)
        is_known[*np.transpose(planes)] = True
        return cls(is_known, np.column_stack([np.array(planes)[plane], y, x]))

    def merge(self, later: Self) -> Self:
        """Return the planes of both; where both know one, that of `later`."""
        retained = self.pixels[~later.is_known[*self.pixels.T[:2]]]
        return type(self)(self.is_known | later.is_known, np.concatenate([retained, later.pixels]))

    def compute_areas_mm2(self, stack: Stack) -> Floats:
        """Return the (cine frame, slice) areas."""
        planes = np.ravel_multi_index(tuple(self.pixels.T[:2]), self.is_known.shape)
        counts = np.bincount(planes, minlength=self.is_known.size).reshape(self.is_known.shape)
        return np.asarray(counts * stack.pixel_area_mm2)

    def list_edges_px(self) -> tuple[Ints, Floats]:
        """Return the (edge, 2) frame and slice, and (edge, end, 2) x and y, of the muscles' pixel borders."""
        planes, edges_px = [], []
        for step in np.array([[0, 1], [0, -1], [1, 0], [-1, 0]]):
            pixels = self.pixels[
                ~np.isin((self.pixels + np.r_[0, 0, step]) @ _KEY_FACTORS, self.pixels @ _KEY_FACTORS)
            ]
            planes.append(pixels[:, :2])
            edges_px.append((pixels[:, None, 2:] + (step + np.outer([-1, 1], step[::-1])) / 2)[..., ::-1])
        return np.concatenate(planes), np.concatenate(edges_px)

    def draw_into(self, labels: Labels) -> None:
        """Relabel the muscles from cavity to myocardium in (cine frame, slice, y, x) `labels`, in place."""
        labels[*self.pixels[labels[*self.pixels.T] == CAVITY].T] = MYOCARDIUM

    def count_as_mass(self, left: Ventricle, frame_numbers: Sequence[int]) -> Ventricle:
        """Return `left`, whose meshes are of the cine `frame_numbers`, with the muscles in its myocardium."""
        muscle_mm2 = self.compute_areas_mm2(left.placement.stack)[frame_numbers]
        return _VentricleWithMuscles(
            left.mesh, left.placement, left.base_slope, left.epicardium_mask, muscle_mm2=muscle_mm2
        )


@dataclass(frozen=True, eq=False)
class _VentricleWithMuscles(Ventricle):
    """For measuring only: its frames cannot be selected or replaced, and it is not stored."""

    muscle_mm2: Floats = field(kw_only=True)
    """(frame, slice)"""

    @property
    def region_areas_mm2(self) -> Floats:
        cavity_mm2, wall_mm2 = super().region_areas_mm2
        moved_mm2 = np.minimum(self.muscle_mm2 * self.coverage, cavity_mm2)
        return np.stack([cavity_mm2 - moved_mm2, wall_mm2 + moved_mm2])
