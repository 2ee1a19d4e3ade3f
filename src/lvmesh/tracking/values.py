"""What tracking finds. `Tracks` and `LongAxis` come from the images; a `Motion` is solved from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.anatomy.long_axis_regions import FOUR_CHAMBER, THREE_CHAMBER, VIEW_NAMES
from lvmesh.anatomy.polygons import compute_lengths, compute_polygon_areas
from lvmesh.arrays import Bools, Floats, Ints
from lvmesh.geometry.timing import compute_step_limit, count_beats

TRACKED_RAYS = 24
"""Points followed on each contour of a slice: one on every other ray of the mesh."""
MIN_MATCH = 0.7
"""A well-tracked wall matches itself by 0.8 to 0.98. A slice under this limit is left out of the motion."""
POINT_COUNT, APEX = 33, 16
"""The points of a long-axis contour, and the index of a ventricle's apex among them."""
VALVES = ("mitral", "tricuspid", "aortic")
_JUNCTION = (("aortic_root", 0), ("left_atrium", -1))
"""The contour ends between the aortic and the mitral valve."""


@dataclass(frozen=True, eq=False)
class Tracks:
    """Where the short-axis images say that points of the wall went, in heart space."""

    points_mm: Floats
    """(frame, slice, surface, point, 2) on the endocardium, then the epicardium."""
    match: Floats
    """(frame, slice, point) from 0 to 1: how like itself the wall looks there. Zero where not tracked."""
    drawn_mm: Floats
    """(frame, slice, surface, point, 2) the contours when the images were read. A correction departs from
    them, and is then believed over the images."""
    cyclic: bool


@dataclass(frozen=True)
class ContourEvidence:
    """How well a view supports one automatic contour."""

    uncertainty: float
    """The network's expected error in the region's area, as a fraction of that area."""
    jitter_mm: float
    """The RMS distance by which smoothing in time moved the contour."""
    outside_mm: float
    """How far the contour reaches beyond the image. It is negative if the contour stays inside."""


@dataclass(frozen=True, eq=False)
class TrackedView:
    """The contours of one long-axis cine, in that cine's own frames.

    Points are in the view's mm: pixel [y, x] is at (x * pixel_mm[0], y * pixel_mm[1]). Each contour is an
    open line from the hinge on side 0 to that on side 1. Side 1 is toward the septum and the right heart.
    """

    source: int
    """Index into the study's long-axis views."""
    name: str
    """One of `VIEW_NAMES`."""
    to_heart: Floats | None
    """(3, 3) takes (x, y, 1) to heart space, without the breath-hold's shift. None if not registered."""
    shift_mm: Floats | None
    """(2,) how far this breath-hold displaced the heart within the view."""
    frames: Floats
    """(reference frame,) the fractional frame of this view that shows the same phase."""
    wall_mm: Floats
    """(frame, surface, POINT_COUNT, 2) tracked points of the left endocardium, then the epicardium."""
    match: Floats
    """(frame, point) as for `Tracks`."""
    contraction: Floats
    """(frame,) from 0 at ED to 1 at ES."""
    chambers_mm: dict[str, Floats] = field(default_factory=dict)
    """(frame, POINT_COUNT, 2) contours of the other regions that were found, by `REGION_NAMES`."""
    evidence: dict[str, ContourEvidence] = field(default_factory=dict)
    """By region name."""
    slice_correlation: float | None = None
    """Of the grey values along the lines that the view shares with the slices, if it has a position."""
    times_ms: Floats | None = None
    cycle_ms: float | None = None
    """None unless the last frame leads back to the first."""
    largest_step: float | None = None
    """Of `compute_frame_steps`. None if DICOM headers ordered the frames."""
    aortic_fraction: float = 0.0
    """The aortic root's area as a fraction of the left cavity's, over all frames."""

    @property
    def ed_frame(self) -> int:
        return int(self.contraction.argmin())

    @property
    def es_frame(self) -> int:
        return int(self.contraction.argmax())

    @property
    def is_cine(self) -> bool:
        return len(self.wall_mm) >= MIN_SERIES_FRAMES

    @property
    def beat_count(self) -> int:
        return count_beats(1 - self.contraction)

    @property
    def is_in_time_order(self) -> bool:
        return self.largest_step is None or self.largest_step <= compute_step_limit(len(self.wall_mm))

    @cached_property
    def area_change(self) -> float:
        """The range of the left cavity's area, as a fraction of the largest."""
        areas_mm2 = np.abs(compute_polygon_areas(self.wall_mm[:, 0]))
        return float(np.ptp(areas_mm2) / areas_mm2.max())

    @cached_property
    def ventricle_lengths_mm(self) -> Floats:
        """(frame,) from the mitral centre to the furthest point of the left endocardium."""
        centre_mm = np.nanmean(self.hinges_mm["mitral"], axis=1, keepdims=True)
        return np.asarray(compute_lengths(self.polygons_mm["left_ventricle"] - centre_mm).max(axis=1))

    @property
    def contours_mm(self) -> dict[str, Floats]:
        """All contours by region name. That of the myocardium is the epicardium."""
        return {"left_ventricle": self.wall_mm[:, 0], "myocardium": self.wall_mm[:, 1], **self.chambers_mm}

    def get_hinge_ends(self, valve: str, side: int) -> list[str]:
        """Return the regions whose contours end at that hinge. There are none if it does not exist."""
        regions = {
            "mitral": ["left_ventricle", "left_atrium"],
            "tricuspid": ["right_ventricle", "right_atrium"] if self.name == FOUR_CHAMBER else [],
            "aortic": ["left_ventricle", "aortic_root"] if self.name == THREE_CHAMBER else [],
        }.get(valve, [])
        # In a three-chamber view, the wall runs from the mitral valve to the aortic valve.
        if self.name == THREE_CHAMBER and (valve, side) in (("mitral", 1), ("aortic", 0)):
            regions = regions[1:]
        return [region for region in regions if side in (0, 1) and region in self.contours_mm]

    @cached_property
    def hinges_mm(self) -> dict[str, Floats]:
        """(frame, side, 2) by valve. A hinge is NaN if only the valve's other hinge was found."""
        hinges: dict[str, Floats] = {}
        for valve, side in product(VALVES, (0, 1)):
            if regions := self.get_hinge_ends(valve, side):
                points = hinges.setdefault(valve, np.full((len(self.wall_mm), 2, 2), np.nan, np.float32))
                points[:, side] = self.contours_mm[regions[0]][:, -side]
        return hinges

    @cached_property
    def polygons_mm(self) -> dict[str, Floats]:
        """(frame, corner, 2) closed outlines by region name."""
        endocardium, epicardium = self.wall_mm.swapaxes(0, 1)
        junction = [self.chambers_mm[name][:, [end]] for name, end in _JUNCTION if name in self.chambers_mm]
        return self.chambers_mm | {
            "left_ventricle": np.hstack([endocardium, *(junction if self.name == THREE_CHAMBER else ())]),
            "myocardium": np.hstack([epicardium, endocardium[:, ::-1]]),
        }

    def to_heart_space(self, points_mm: Floats) -> Floats:
        """Return (..., 2) points of a registered view as (..., 3) points of heart space."""
        assert self.to_heart is not None
        return np.asarray(points_mm @ self.to_heart[:, :2].T + self.to_heart[:, 2])

    def to_reference_frames(self, values: Floats) -> Floats:
        """Interpolate (frame, ...) `values` at the reference frames."""
        return interpolate_frames(values, self.frames)

    @cached_property
    def wall_in_heart_mm(self) -> Floats:
        """(reference frame, surface, point, 3)"""
        return self.to_heart_space(self.to_reference_frames(self.wall_mm))


def select_reference_view(views: Sequence[TrackedView]) -> TrackedView:
    """Return the view of one ordered beat with the most frames, and then with the most chambers."""

    def rank_view(view: TrackedView) -> tuple[bool, int, int]:
        return view.beat_count == 1 and view.is_in_time_order, len(view.wall_mm), VIEW_NAMES.index(view.name)

    return max(views, key=rank_view)


def interpolate_frames(values: Floats, frames: Floats) -> Floats:
    """Interpolate (frame, ...) `values` of one cycle linearly at (n,) fractional `frames`."""
    before = np.floor(frames).astype(int)
    earlier, later = (values.take(before + step, axis=0, mode="wrap") for step in (0, 1))
    return np.asarray(earlier + (frames - before).reshape(-1, *[1] * (values.ndim - 1)) * (later - earlier))


@dataclass(frozen=True, eq=False)
class LongAxis:
    """The long-axis views of a study. The *reference frames* are the stack's, or else the longest view's."""

    views: tuple[TrackedView, ...]
    """Those that show a standard plane. There may be none."""
    phases: tuple[int, int]
    """The reference frames at ED and ES."""
    notes: tuple[str, ...] = ()
    """Views that were left out, and why."""
    corrected: bool = False
    """Whether a person has moved a hinge of the left ventricle."""
    has_chambers: bool = True
    """False in results of lvmesh 0.3, which outlined only the left ventricle's wall."""


@dataclass(frozen=True, eq=False)
class Motion:
    """The ED anatomy, carried through the beat with the tissue."""

    ed_frame: int
    vertices_mm: Floats
    """(frame, vertex, 3) in heart space. At ED they are the left mesh's vertices."""
    ring_weights: Floats
    """(ring,) of the endocardium: 1 among the tracked slices, fading to 0 where rings only follow them."""
    through_plane: bool
    """Whether long-axis views gave the motion along z. Without them it is zero."""
    points_mm: Floats
    """(frame, slice, point, 2) mid-wall points as they show in the slices, in stack space; NaN in slices
    that are not tracked."""
    match: Floats
    """(frame, slice) from 0 to 1: how like itself the wall looks; NaN in slices that are not tracked."""
    in_outflow: Bools
    """(ring, ray) where the outflow tract enters the nearest slice, so that the wall is not measured."""
    is_outflow_slice: Bools
    """(slice,)"""

    @property
    def slice_indices(self) -> Ints:
        """The slices that the motion follows. Those that were tracked poorly have only a `match`."""
        return np.flatnonzero(np.isfinite(self.points_mm[0, :, 0, 0]))

    @property
    def tracked(self) -> Bools:
        """(ring,) those that count in the measures."""
        return np.asarray(self.ring_weights > 0)

    @property
    def displacement_mm(self) -> Floats:
        """(frame, vertex, 3) from ED, in heart space."""
        return np.asarray(self.vertices_mm - self.vertices_mm[self.ed_frame])
