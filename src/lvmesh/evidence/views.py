"""The geometry of the short-axis networks' inputs. Training and inference must agree on all of it."""

from dataclasses import dataclass

import numpy as np

from lvmesh.anatomy.placement import compute_in_plane_axes
from lvmesh.arrays import Floats, Ints
from lvmesh.geometry.view import View
from lvmesh.model.networks import Networks

VIEW_SIZE = 96
"""Pixel sizes here are for a square view of this width. A `Framing` may use finer pixels, or more."""
LOCATOR_PIXEL_MM = 3.5
NEIGHBOUR_MM = 10.0

INSIDE_ENDO, INSIDE_EPI, INSIDE_RV = range(3)
"""Indices of a network's maps."""
HAS_CAVITY, HAS_WALL, LEVEL, HAS_RV, IS_BASAL, IS_MIRRORED = range(6)
"""Indices of a network's numbers, as in `NUMBER_NAMES`.

They are the probabilities that the slice intersects each surface, and its level from base (0) to apex (1).
Only a posed network has the last three: the probabilities that the slice intersects the right ventricle and
that it is at or above the base, and the log-odds that the view is a mirror image.
"""


@dataclass(frozen=True)
class Framing:
    """The size of a network's input, and the left ventricle's position in it."""

    shape: tuple[int, int]
    """(y, x)"""
    zoom: float
    """The number of input pixels per pixel of `compute_view_pixel_mm`."""
    ventricle_at: tuple[float, float] = (0.0, 0.0)
    """(x, y) pixels from the view's centre to the left ventricle's."""

    @classmethod
    def from_size(cls, size: int) -> Framing:
        return cls((size, size), size / VIEW_SIZE)


POSED = Framing((128, 144), 1.19, (22.0, 4.0))
"""In the standard pose, only the right ventricle's side needs a wider view."""


def get_framing(networks: Networks) -> Framing:
    return POSED if networks.posed else Framing.from_size(networks.view_size)


@dataclass(frozen=True, eq=False)
class Pose:
    """The position, orientation and scale of a heart in its stack."""

    centre_mm: Floats
    """(2,) the left ventricle's, in stack space."""
    septum_rad: float
    handedness: int
    """As in `Placement`."""
    base_first: bool
    pixel_mm: float
    """From `compute_view_pixel_mm`."""

    def to_view(self, framing: Framing) -> View:
        """Return the view with the septum on the left and the inferior wall below."""
        axes, step = (
            compute_in_plane_axes(self.septum_rad, self.handedness) * [-1, 1],
            self.pixel_mm / framing.zoom,
        )
        return View(self.centre_mm - step * axes @ framing.ventricle_at, axes, step, framing.shape)


def compute_view_pixel_mm(largest_section_mm2: float) -> float:
    """Return the view's pixel size, which enlarges a child's heart and reduces a dilated one."""
    diameter_mm = 2 * np.sqrt(largest_section_mm2 / np.pi)
    return float(1.25 * (diameter_mm / 72) ** 0.75)


def find_neighbour_triplets(slice_mm: Floats, distance_mm: float = NEIGHBOUR_MM) -> Ints:
    """Return (slice, 3) indices of the previous, same and next slice. An end is its own neighbour."""
    indices = np.arange(len(slice_mm))
    # The factor breaks ties toward the nearer slice, in either direction of the stack.
    apart = np.abs(np.abs(slice_mm[:, None] - slice_mm) - 0.99 * distance_mm)
    before = np.where(indices < indices[:, None], apart, np.inf).argmin(axis=1)
    after = np.where(indices > indices[:, None], apart, np.inf).argmin(axis=1)
    return np.stack([before, indices, np.where(indices < indices[-1], after, indices)], axis=1)
