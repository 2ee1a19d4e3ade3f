"""Corrections as constraints: what each requires of a state, and whether it is still in force."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from lvmesh.anatomy.polygons import compute_lengths, project_onto_polygon
from lvmesh.anatomy.structures import LV, get_structure_by_side, get_structure_by_surface
from lvmesh.corrections.ends import is_basal_slice
from lvmesh.corrections.exclusion import is_chamber_end
from lvmesh.corrections.sections import MIN_COVERAGE, Sections
from lvmesh.corrections.solving import get_tolerance_mm
from lvmesh.results import corrections as kinds
from lvmesh.results.corrections import Correction
from lvmesh.results.state import CorrectedState

UNMET_ERROR_MM = 3.0
"""Smaller errors are by design: a drawn right ventricle is projected onto a septum up to 2.5 mm away."""
_STATUS_PREFIXES = {
    "in_force": "",
    "replaced": "Replaced by a later correction: ",
    "partly_replaced": "Partly replaced by a later correction: ",
    "unmet": "Not satisfied: ",
}


@dataclass(frozen=True)
class Constraint:
    """One independently replaceable part of a correction, evaluated on one state."""

    error_mm: float
    """A constraint that is not a distance has 0 if it is satisfied, and infinity otherwise."""
    key: Hashable = None
    """A later constraint with an equal key replaces it. None is equal to no key."""
    frame: int | None = None
    """The cine frame whose contours it fixes, if any."""
    tolerance_mm: float = get_tolerance_mm(LV)

    def is_violated_by(self, later: Constraint, margin: float = 0.5) -> bool:
        """Whether its error in `later` exceeds the tolerance, and has grown by `margin` times that."""
        return later.error_mm > max(self.tolerance_mm, self.error_mm + margin * self.tolerance_mm)


@dataclass(frozen=True)
class CorrectionStatus:
    correction: Correction
    status: Literal["in_force", "replaced", "partly_replaced", "unmet"]
    replaced_by: tuple[int, ...]
    """Positions in the list of corrections, counted from 1."""

    @property
    def text(self) -> str:
        return _STATUS_PREFIXES[self.status] + self.correction.describe()


type ConstraintId = tuple[int, int]
"""The index of a correction, and the index of one of its constraints."""


def evaluate_constraints(
    corrections: Sequence[Correction], state: CorrectedState
) -> dict[ConstraintId, Constraint]:
    return {
        (index, part): constraint
        for index, correction in enumerate(corrections)
        for part, constraint in enumerate(_evaluate_correction(correction, state))
    }


def find_replacements(
    constraints: dict[ConstraintId, Constraint], state: CorrectedState
) -> dict[ConstraintId, int]:
    """Return, for each of `constraints` that is no longer in force, the index of the replacing correction."""
    replacements: dict[ConstraintId, int] = {}
    latest: dict[Hashable, ConstraintId] = {}
    for identifier, constraint in constraints.items():
        previous = latest.get(constraint.key)
        if constraint.key is not None and previous and previous[0] != identifier[0]:
            replacements[previous] = identifier[0]
        latest[constraint.key] = identifier
    return replacements | {(index, part): later for index, part, later in state.overrides}


def select_active_constraints(
    corrections: Sequence[Correction], state: CorrectedState
) -> dict[ConstraintId, Constraint]:
    constraints = evaluate_constraints(corrections, state)
    replacements = find_replacements(constraints, state)
    return {identifier: item for identifier, item in constraints.items() if identifier not in replacements}


def derive_statuses(corrections: Sequence[Correction], state: CorrectedState) -> tuple[CorrectionStatus, ...]:
    """Return the status of each of `corrections`, which together gave `state`."""
    constraints = evaluate_constraints(corrections, state)
    replacements = find_replacements(constraints, state)
    statuses = []
    for index, correction in enumerate(corrections):
        identifiers = [identifier for identifier in constraints if identifier[0] == index]
        replaced_by = sorted({replacements[item] + 1 for item in identifiers if item in replacements})
        errors_mm = [constraints[item].error_mm for item in identifiers if item not in replacements]
        if max(errors_mm, default=0) > UNMET_ERROR_MM:
            statuses.append(CorrectionStatus(correction, "unmet", tuple(replaced_by)))
        elif replaced_by:
            status: Literal["replaced", "partly_replaced"] = "partly_replaced" if errors_mm else "replaced"
            statuses.append(CorrectionStatus(correction, status, tuple(replaced_by)))
        else:
            statuses.append(CorrectionStatus(correction, "in_force", ()))
    return tuple(statuses)


def is_end_satisfied(end: kinds.BasalSlice | kinds.ApicalSlice, state: CorrectedState) -> bool:
    structure = get_structure_by_side(end.side)
    if (chamber := state.heart.get_chamber(structure)) is None:
        return False
    frame = state.get_mesh_frame(state.get_frame(end.phase, structure))
    sections = Sections.from_chamber(chamber.select_frames([frame]))
    if isinstance(end, kinds.BasalSlice):
        return is_basal_slice(sections, 0, end.slice, in_full=end.in_full)
    return sections.find_ends(0)[1] == end.slice


def _evaluate_correction(correction: Correction, state: CorrectedState) -> Iterator[Constraint]:
    options = state.options
    match correction:
        case kinds.BasalSlice() | kinds.ApicalSlice():
            key = type(correction).__name__, correction.side, correction.phase
            yield _from_condition(is_end_satisfied(correction, state), key)
        case kinds.PinnedFrame(phase, frame):
            yield _from_condition(getattr(options, f"{phase}_frame") == frame, ("frame", phase))
        case kinds.ExcludedSlices(slices):
            for index in slices:
                is_excluded = index in options.exclude_slices and not is_chamber_end(state.heart, index)
                yield _from_condition(is_excluded, ("slice", index))
        case kinds.IncludedSlices(slices):
            for index in slices:
                yield _from_condition(index not in options.exclude_slices, ("slice", index))
        case kinds.BodySize() | kinds.Demographics():
            # The latest is satisfied by construction.
            yield from (Constraint(0, name) for name, value in vars(correction).items() if value is not None)
        case kinds.SignOff(decision):
            has_lapsed = decision == "accepted" and state.acceptance_lapsed
            yield _from_condition(not has_lapsed, "sign_off")
        case kinds.EditedLabels(places):
            valid = set(state.planes.places if state.planes else ())
            yield from (Constraint(0 if item in valid else math.inf, item, item[0]) for item in places)
        case kinds.Drag():
            yield from _evaluate_points(correction, [correction.to_mm], state)
        case kinds.DrawnContour():
            yield from _evaluate_points(correction, correction.points_mm, state)
        case kinds.MovedHinge(view, side, frame, to_mm, valve):
            assert state.long_axis
            error_mm = math.dist(state.long_axis.views[view].hinges_mm[valve][frame, side], to_mm)
            yield Constraint(error_mm, ("hinge", view, valve, side, frame))
        case kinds.DrawnViewContour(view, frame, structure, points_mm):
            assert state.long_axis
            points, outline = np.array(points_mm), state.long_axis.views[view].polygons_mm[structure][frame]
            # The median, because the hinges cut off the points that lie beyond the valve.
            error_mm = float(np.median(compute_lengths(project_onto_polygon(points, outline)[2] - points)))
            yield Constraint(error_mm, ("contour", view, structure, frame))


def _from_condition(is_satisfied: bool, key: Hashable) -> Constraint:
    return Constraint(0 if is_satisfied else math.inf, key)


def _evaluate_points(
    edit: kinds.Drag | kinds.DrawnContour, points_mm: Sequence[kinds.Point], state: CorrectedState
) -> Iterator[Constraint]:
    """The contour must pass through `points_mm`, in a slice that counts: in full, if it was drawn."""
    structure = get_structure_by_surface(edit.surface)
    chamber, errors_mm = state.heart.get_chamber(structure), (math.inf,) * len(points_mm)
    if chamber and edit.frame in state.frame_numbers:
        frame = state.get_mesh_frame(edit.frame)
        min_coverage = 1 - MIN_COVERAGE if isinstance(edit, kinds.DrawnContour) else MIN_COVERAGE
        apex_mm = chamber.mesh.extent_mm[frame, 1 + structure.surfaces.index(edit.surface)]
        if (
            chamber.coverage[frame, edit.slice] > min_coverage
            and chamber.placement.slice_z_mm[edit.slice] < apex_mm
            and chamber.surface_masks[edit.surface][frame].any()
        ):
            outline = chamber.surface_outlines_mm[edit.surface][frame, edit.slice]
            errors_mm = _measure_distances_mm(tuple(map(tuple, points_mm)), outline.tobytes(), outline.dtype)
    tolerance_mm = get_tolerance_mm(structure)
    return (Constraint(error_mm, None, edit.frame, tolerance_mm) for error_mm in errors_mm)


@lru_cache(maxsize=4096)
def _measure_distances_mm(
    points_mm: tuple[tuple[float, ...], ...], outline: bytes, dtype: np.dtype[Any]
) -> tuple[float, ...]:
    """Return the distances of `points_mm` from the polygon whose (corner, 2) array has the bytes `outline`.

    Cached, because each correction evaluates all earlier ones several times, and moves few contours.
    """
    points, corners = np.array(points_mm), np.frombuffer(outline, dtype).reshape(-1, 2)
    return tuple(compute_lengths(project_onto_polygon(points, corners)[2] - points).tolist())
