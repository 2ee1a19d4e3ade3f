"""Random planes through whole hearts, each with the probabilities of its view classes."""

from dataclasses import dataclass

import numpy as np

from lvmesh.anatomy.long_axis_regions import AORTIC_ROOT, LEFT_ATRIUM, REGION_NAMES
from lvmesh.arrays import Floats, Voxels

OTHER_VESSELS = len(REGION_NAMES)
"""Label of blood outside all regions. It is background to the networks, but is never painted over."""
TWO_CHAMBER_DEG = -117.0
"""About the long axis, from the tricuspid valve (0°) past the aortic valve (about -55°)."""
OFF_AXIS_RANGE = (0.11, 0.24)
"""A plane's distance from the mitral centre or the apex, in ventricle lengths, over which the probability
of the class `other` rises from 0 to 1."""


@dataclass(frozen=True, eq=False)
class Landmarks:
    """(3,) voxel coordinates of the valves' centres and the ventricles' apices."""

    mitral: Floats
    tricuspid: Floats
    aortic: Floats
    pulmonary: Floats
    apex: Floats
    right_apex: Floats

    @property
    def axes(self) -> Floats:
        """(3, 3) unit rows: toward the tricuspid valve, away from the aortic valve, and toward the apex."""
        along = _normalise(self.apex - self.mitral)
        inferior = _normalise(np.cross(along, self.tricuspid - self.mitral))
        across = np.cross(inferior, along)
        return np.array([across, -np.sign((self.aortic - self.mitral) @ inferior) * inferior, along])

    @property
    def view_angles_rad(self) -> Floats:
        """(view,) rotation of each standard plane about the long axis, in the order of `VIEW_NAMES`."""
        x, y, _ = self.axes @ (self.aortic - self.mitral)
        return np.array([np.radians(TWO_CHAMBER_DEG), np.arctan2(y, x), 0.0])


@dataclass(frozen=True, eq=False)
class LabelledHeart:
    image: Floats
    """Isotropic, with the left ventricle's blood at 1."""
    regions: Voxels
    landmarks: Landmarks


def draw_planes(heart: LabelledHeart, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return (count, 4, 3) frames and (count, view + 1) class probabilities.

    A frame's rows are its centre, x axis, y axis (toward the apex) and normal, in voxels. Each axis is as
    long as the heart, from the atrial roof to the apex.
    """
    marks = heart.landmarks
    axes, length = marks.axes, np.linalg.norm(marks.apex - marks.mitral)
    roof = -np.quantile((np.argwhere(heart.regions == LEFT_ATRIUM) - marks.mitral) @ axes[2], 0.005)
    chambers_centre = np.argwhere((heart.regions > 0) & (heart.regions < AORTIC_ROOT)).mean(axis=0)

    # Each kind of plane: its frequency, two points on it, and their standard deviation in ventricle lengths.
    kinds = [
        (0.72, marks.mitral, marks.apex, 0.04),
        (0.10, marks.mitral, marks.apex, 0.22),
        (0.06, marks.tricuspid, marks.right_apex, 0.08),
        (0.04, marks.pulmonary, marks.right_apex, 0.15),
        (0.02, marks.aortic, (marks.apex + marks.right_apex) / 2, 0.15),
        (0.06, chambers_centre, chambers_centre, 0.3),
    ]
    frequencies, bases, tips, deviations = (np.array(column) for column in zip(*kinds, strict=True))
    kind = rng.choice(len(kinds), count, p=frequencies)
    base, tip = (
        points[kind] + length * deviations[kind, None] * rng.normal(size=(count, 3))
        for points in (bases, tips)
    )
    angles = rng.choice(marks.view_angles_rad, count, p=[0.33, 0.29, 0.38]) + rng.normal(0, 0.2, count)
    along = _normalise(tip - base)
    normal = _normalise(np.cross(np.column_stack([np.cos(angles), np.sin(angles)]) @ axes[:2], along))
    is_short_axis = (kind == len(kinds) - 1) & (rng.random(count) < 0.5)
    normal[is_short_axis] = _normalise(axes[2] + rng.normal(0, 0.15, (is_short_axis.sum(), 3)))
    across = _normalise(np.cross(along, normal))
    along = np.cross(normal, across)

    sideways = ((chambers_centre - base) * across).sum(axis=1, keepdims=True)
    centre = base + along * (length - roof) / 2 * (kind[:, None] < len(kinds) - 1) + 0.8 * sideways * across
    frames = np.stack([centre, *((length + roof) * axis for axis in (across, along, normal))], axis=1)
    return frames.astype(np.float32), _classify_planes(marks, base, normal).astype(np.float32)


def _classify_planes(marks: Landmarks, points: Floats, normals: Floats) -> Floats:
    offsets = [np.abs(((mark - points) * normals).sum(axis=1)) for mark in (marks.mitral, marks.apex)]
    other = np.interp(
        np.maximum(*offsets) / np.linalg.norm(marks.apex - marks.mitral), OFF_AXIS_RANGE, (0, 1)
    )
    x, y, _ = marks.axes @ normals.T
    # A plane repeats every 180°, hence the doubled angle.
    weights = np.exp(8 * np.cos(2 * (np.arctan2(x, -y)[:, None] - marks.view_angles_rad)))
    return np.column_stack([weights / weights.sum(axis=1, keepdims=True) * (1 - other[:, None]), other])


def _normalise(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
