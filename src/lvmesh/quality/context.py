"""The single argument of every check."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lvmesh.anatomy.base_choices import BaseChoices
from lvmesh.anatomy.chamber import Chamber
from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.structures import LV
from lvmesh.arrays import Bools, Floats, Ints, Labels
from lvmesh.geometry.cine import Cine
from lvmesh.measurements.definitions import get_nested_value
from lvmesh.measurements.findings import QualityFinding
from lvmesh.measurements.measurements import Measurements
from lvmesh.options import Phase
from lvmesh.quality.evidence import ChamberEvidence, ImageStatistics
from lvmesh.tracking.values import LongAxis, Motion

MIN_SLICE_COUNT = 3
"""Fewer slices than this cannot be compared with each other, or stand for a ventricle."""


class PhaseFrame(NamedTuple):
    phase: Phase
    """A single frame counts as `ed`, whatever it shows."""
    frame: int
    """Index into the cine, and into the evidence."""
    mesh_frame: int


@dataclass(frozen=True, eq=False)
class ChamberContext:
    """One corrected chamber, with its evidence and the user's decisions about it."""

    chamber: Chamber
    phases: tuple[PhaseFrame, ...]
    """ED and ES, or the only frame."""
    evidence: ChamberEvidence
    is_edited: Bools
    """(cine frame, slice) whether the user drew or labelled this chamber there."""
    base_choices: BaseChoices | None = None
    chosen_bases: Mapping[Phase, int] = field(default_factory=dict)
    counted: Chamber | None = None
    """`chamber` with the papillary muscles where the measures count them, if that differs."""

    @property
    def name(self) -> str:
        return self.chamber.structure.name

    @property
    def title(self) -> str:
        return self.chamber.structure.title

    @cached_property
    def cavity_mm2(self) -> Floats:
        """(mesh frame, slice)"""
        return np.asarray(self.chamber.region_areas_mm2[0])

    @cached_property
    def counted_mm2(self) -> Floats:
        """(mesh frame, slice) the cavity that EF is measured on. `cavity_mm2` is that inside the contours."""
        return np.asarray((self.counted or self.chamber).region_areas_mm2[0])

    def get_counted_volumes_ml(self) -> list[float]:
        """Return the volume of `counted_mm2` in each of `phases`."""
        volumes_ml = self.counted_mm2 @ self.chamber.placement.stack.slab_mm / 1000
        return [float(volumes_ml[phase.mesh_frame]) for phase in self.phases]

    def list_cavity_slices(self, mesh_frame: int) -> Ints:
        """Return the indices of the slices that have a cavity contour, from base to apex."""
        order = self.chamber.placement.order
        return np.asarray(order[self.chamber.has_cavity[mesh_frame, order]])

    def describe_phase(self, phase: PhaseFrame) -> str:
        """Return " at ED" or " at ES", or an empty string for a single frame."""
        return f" at {phase.phase.upper()}" if len(self.phases) > 1 else ""


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckContext:
    cine: Cine
    """In a loaded result, its voxels are blank outside a square around the heart."""
    heart: Heart
    frame_numbers: list[int]
    """The cine frame of each mesh frame."""
    chambers: tuple[ChamberContext, ...]
    """The left ventricle is first."""
    measurements: Measurements
    is_excluded: Bools
    """(slice,) whether the user excluded the slice."""
    image: ImageStatistics | None = None
    is_fitted: bool = False
    """Whether the automatic contours came from the user's labels."""
    edited_labels: Mapping[tuple[int, int], Labels] = field(default_factory=dict)
    """The (y, x) label planes that the user edited, by (cine frame, slice)."""
    motion: Motion | None = None
    long_axis: LongAxis | None = None
    requests_valve_plane: bool = False
    """Whether the user asked for valve-plane volumes as the headline."""
    uses_valve_plane: bool = False
    recorded_findings: tuple[QualityFinding, ...] = ()
    """The warnings of a result of format 1 or 2, which stored no evidence."""

    @property
    def left(self) -> ChamberContext:
        return self.chambers[0]

    @cached_property
    def is_ignored(self) -> Bools:
        """(slice,) whether the slice is excluded or blank, so that its contours are interpolated."""
        return np.asarray(self.is_excluded | (self.image.is_blank if self.image else False))

    def is_valve_bounded(self, item: ChamberContext) -> bool:
        """Whether a valve plane, and not a basal slice, bounds the chamber's headline volumes."""
        path = f"valve_plane.{item.chamber.structure.abbreviation}_edv_ml"
        return self.uses_valve_plane and (
            item.name == LV.name or get_nested_value(self.measurements, path) is not None
        )


type Check = Callable[[CheckContext], Iterator[QualityFinding]]
