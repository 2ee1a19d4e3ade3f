"""The direct effect of each kind of correction on a state."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.structures import Structure, get_structure_by_side, get_structure_by_surface
from lvmesh.corrections.beat import Beat
from lvmesh.corrections.candidates import Candidates
from lvmesh.corrections.ends import set_apex, set_base
from lvmesh.corrections.exclusion import exclude_slices, is_chamber_end
from lvmesh.corrections.solving import restore_contours
from lvmesh.errors import InputError
from lvmesh.measurements.phases import pin_named_phases, select_phases
from lvmesh.options import Phase, check_number
from lvmesh.readers import Study
from lvmesh.results import corrections as kinds
from lvmesh.results import label_planes
from lvmesh.results.automatic import AutomaticSegmentation
from lvmesh.results.constraints import evaluate_constraints, is_end_satisfied, select_active_constraints
from lvmesh.results.corrections import Correction
from lvmesh.results.state import CorrectedState
from lvmesh.results.valve_plane import apply_valve_planes

SIDE_EFFECT_MARGIN = 0.1
"""The fraction of its tolerance by which a side effect may increase a constraint's error."""


@dataclass(frozen=True, eq=False)
class Effects:
    automatic: AutomaticSegmentation
    study: Study
    history: Sequence[Correction]
    """The earlier corrections, whose constraints limit the side effects on other frames."""

    def apply_correction(self, state: CorrectedState, correction: Correction) -> CorrectedState:
        match correction:
            case kinds.SignOff(decision, note):
                has_lapsed = state.acceptance_lapsed and decision is None
                sign_off = correction if decision or note else None
                return replace(state, sign_off=sign_off, acceptance_lapsed=has_lapsed)
            case kinds.BodySize() | kinds.Demographics():
                values = {name: value for name, value in vars(correction).items() if value is not None}
                return replace(state, options=replace(state.options, **values))
            case kinds.PinnedFrame(phase, frame):
                options = replace(state.options, **{f"{phase}_frame": frame})  # type: ignore[arg-type]
                options.check_against(*self.study.cine.voxels.shape[:2])
                return self._select_phases(replace(state, options=options), [phase])
            case kinds.ExcludedSlices(slices):
                return self._exclude_slices(state, slices)
            case kinds.IncludedSlices():
                return state  # `Replay` skips the exclusion that it takes back.
            case kinds.BasalSlice() | kinds.ApicalSlice():
                return self._set_end(state, correction)
            case kinds.Drag() | kinds.DrawnContour():
                return self._edit_contour(state, correction)
            case kinds.EditedLabels():
                return self._edit_labels(state, correction)
            case kinds.MovedHinge():
                return self._move_hinge(state, correction)
            case kinds.DrawnViewContour():
                return self._draw_view_contour(state, correction)
        raise InputError(f"{correction!r} is not a correction.")

    def _exclude_slices(self, state: CorrectedState, slices: Sequence[int]) -> CorrectedState:
        excluded = {*state.options.exclude_slices, *slices}
        if excluded == set(state.options.exclude_slices):
            return state
        options = replace(state.options, exclude_slices=tuple(sorted(excluded)))
        options.check_against(*self.study.cine.voxels.shape[:2])
        ends = tuple(end for end in state.ends if end.slice not in excluded)
        state = replace(
            _replace_heart(state, exclude_slices(state.heart, excluded)), options=options, ends=ends
        )
        # The excluded slice may have determined ED or ES, but frames that the user worked on are kept.
        return state if state.edited_frames or ends else self._select_phases(state, ["ed", "es"])

    def _set_end(self, state: CorrectedState, end: kinds.BasalSlice | kinds.ApicalSlice) -> CorrectedState:
        self._check_slice(state, end.slice)
        if not is_end_satisfied(end, state):
            structure = get_structure_by_side(end.side)
            frame, beat = state.get_frame(end.phase, structure), self._get_beat(state, structure)
            move = set_base if isinstance(end, kinds.BasalSlice) else set_apex
            heart = move(
                state.heart, end.side, state.get_mesh_frame(frame), end.slice, beat, state.candidates
            )
            state = self._constrain_heart(state, heart, [frame])
        others = (other for other in state.ends if other != replace(end, slice=other.slice))
        return replace(state, ends=(*others, end))

    def _edit_contour(self, state: CorrectedState, edit: kinds.Drag | kinds.DrawnContour) -> CorrectedState:
        from lvmesh.corrections.dragging import drag_contour
        from lvmesh.corrections.drawing import draw_contour

        self._check_slice(state, edit.slice)
        structure = get_structure_by_surface(edit.surface)
        contour = state.heart, edit.surface, state.get_mesh_frame(edit.frame), edit.slice
        beat = self._get_beat(state, structure)
        if isinstance(edit, kinds.Drag):
            fixed_mm = [
                other.to_mm
                for index, _ in select_active_constraints(self.history, state)
                if isinstance(other := self.history[index], kinds.Drag)
                and (other.surface, other.frame, other.slice) == (edit.surface, edit.frame, edit.slice)
            ]
            heart = drag_contour(*contour, edit.from_mm, edit.to_mm, beat, edit.reach_mm, fixed_mm)
        else:
            heart = draw_contour(*contour, np.array(edit.points_mm), beat, state.candidates)
        return self._add_edited_frames(self._constrain_heart(state, heart, [edit.frame]), [edit.frame])

    def _edit_labels(self, state: CorrectedState, edit: kinds.EditedLabels) -> CorrectedState:
        from lvmesh.corrections.labels import fit_label_planes

        planes = dict(zip(edit.places, edit.planes, strict=True))
        heart, frame_numbers = fit_label_planes(state.heart, state.frame_numbers, planes)
        # Labels in an excluded slice contradict its exclusion.
        labelled = {index for (_, index), plane in planes.items() if plane.any()}
        excluded = tuple(index for index in state.options.exclude_slices if index not in labelled)
        frames = [frame_numbers.index(frame) for frame in edit.frames if frame in frame_numbers]
        heart = self._enforce_exclusions(heart, excluded, frames)
        merged = label_planes.merge_planes(state.planes, edit)
        has_same_frames = frame_numbers == state.frame_numbers
        state = replace(
            state,
            heart=heart,
            frame_numbers=frame_numbers,
            options=replace(state.options, exclude_slices=excluded),
            candidates=Candidates.from_heart(state.candidates, state.heart) if has_same_frames else None,
            planes=merged,
            label_frames=label_planes.measure_label_frames(self.study.cine, heart, frame_numbers, merged),
        )
        return self._add_edited_frames(state, edit.frames)

    def _move_hinge(self, state: CorrectedState, hinge: kinds.MovedHinge) -> CorrectedState:
        from lvmesh.tracking.view_corrections import move_hinge

        if state.long_axis is None:
            raise InputError("The result has no long-axis view whose valve could be moved.")
        is_registered = any(view.to_heart is not None for view in state.long_axis.views)
        if is_registered and state.heart.left.has_epicardium.sum() < len(self.study.cine.voxels):
            raise InputError("A hinge can be moved only while every frame has a labelled cavity and wall.")
        fixed_frames = {
            other.frame
            for other in self.history
            if isinstance(other, kinds.MovedHinge)
            and (other.view, other.valve, other.side) == (hinge.view, hinge.valve, hinge.side)
        } - {hinge.frame}
        long_axis = move_hinge(
            state.long_axis, hinge.view, hinge.side, hinge.frame, hinge.to_mm, hinge.valve, fixed_frames
        )
        state = replace(state, long_axis=long_axis)
        if self.automatic.requested_volumes == "short-axis":
            return state
        heart = apply_valve_planes(state.heart, long_axis, state.options.exclude_slices)
        # Bounding resamples the rings, which shrinks the contours slightly. Format 2 is replayed with that.
        if state.options.volumes == "valve-plane":
            heart = restore_contours(heart, state.heart, list(range(len(state.frame_numbers))))
        return self._constrain_heart(state, heart, [])

    def _draw_view_contour(self, state: CorrectedState, edit: kinds.DrawnViewContour) -> CorrectedState:
        from lvmesh.corrections.drawing import sample_closed_spline
        from lvmesh.tracking.view_corrections import redraw_contour

        if state.long_axis is None:
            raise InputError("The result has no long-axis view to draw in.")
        fixed_frames = {
            other.frame
            for other in self.history
            if isinstance(other, kinds.DrawnViewContour)
            and (other.view, other.structure) == (edit.view, edit.structure)
        }
        curve_mm = sample_closed_spline(np.array(edit.points_mm, float)).tolist()
        long_axis = redraw_contour(
            state.long_axis, edit.view, edit.frame, edit.structure, curve_mm, fixed_frames
        )
        return replace(state, long_axis=long_axis)

    def _constrain_heart(
        self, state: CorrectedState, heart: Heart, target_frames: Collection[int]
    ) -> CorrectedState:
        """Return `state` with `heart`, made to satisfy the earlier constraints outside `target_frames`.

        A cine frame whose constraints are violated gets its contours back, and if need be its ends too.
        """
        if heart is state.heart:
            return state
        has_moved = (heart.left.mesh.vertices != state.heart.left.mesh.vertices).any(axis=(1, 2))
        for chamber, original in zip(heart.others, state.heart.others, strict=True):
            has_moved |= (chamber.mesh.vertices != original.mesh.vertices).any(axis=(1, 2))
        heart = self._enforce_exclusions(
            heart, state.options.exclude_slices, np.flatnonzero(has_moved).tolist()
        )
        protected = {
            identifier: constraint
            for identifier, constraint in select_active_constraints(self.history, state).items()
            if constraint.frame in state.frame_numbers and constraint.frame not in target_frames
        }

        def find_violated_frames(candidate: Heart) -> list[int]:
            current = evaluate_constraints(self.history, _replace_heart(state, candidate))
            frames = {
                constraint.frame
                for identifier, constraint in protected.items()
                if constraint.is_violated_by(current[identifier], SIDE_EFFECT_MARGIN)
            }
            return [index for index, frame in enumerate(state.frame_numbers) if frame in frames]

        if protected and (frames := find_violated_frames(heart)):
            heart = restore_contours(heart, state.heart, frames)
            if frames := find_violated_frames(heart):
                heart = heart.replace_frames(frames, state.heart.select_frames(frames))
        return _replace_heart(state, heart)

    def _enforce_exclusions(self, heart: Heart, excluded: Collection[int], frames: list[int]) -> Heart:
        """If only the adaptation excluded slices, they keep the contours that it interpolated."""
        later = set(excluded) - set(self.automatic.excluded)
        heart = exclude_slices(heart, excluded, frames, interpolate=bool(later))
        # A base that moves in `frames` can make a slice the chamber's end in the other frames too.
        return (
            exclude_slices(heart, excluded) if any(is_chamber_end(heart, index) for index in later) else heart
        )

    def _add_edited_frames(self, state: CorrectedState, frames: Sequence[int]) -> CorrectedState:
        """A frame that the user edited may become ED or ES, but an unedited neighbour may not."""
        state = replace(state, edited_frames=tuple(sorted({*state.edited_frames, *frames})))
        return self._select_phases(state, ["ed", "es"], after_edit=True)

    def _select_phases(
        self, state: CorrectedState, free_phases: Collection[Phase], *, after_edit: bool = False
    ) -> CorrectedState:
        """Select the unpinned `free_phases` of each chamber again, from its corrected volumes.

        With `after_edit`, only edited frames are eligible, and a phase with a chosen base or apex stays.
        """
        options, phases = pin_named_phases(state.options, self.study.cine), {}
        for chamber in (
            chamber for chamber in state.heart.chambers if chamber.structure.name in state.phases
        ):
            current = state.get_phases(chamber.structure)
            pins = {"ed": options.ed_frame, "es": options.es_frame}
            is_eligible = np.ones(len(state.frame_numbers), bool)
            if set(current) <= set(state.frame_numbers):
                chosen = {
                    end.phase for end in state.ends if after_edit and end.side == chamber.structure.side
                }
                for phase, frame in current._asdict().items():
                    is_fixed = phase in chosen or phase not in free_phases
                    if is_fixed and pins[phase] is None and frame not in pins.values():
                        pins[phase] = frame
                if after_edit:
                    is_eligible = np.isin(state.frame_numbers, [*state.edited_frames, *current])  # type: ignore[arg-type]
            frames = np.array(state.frame_numbers)[is_eligible].tolist()
            cavity_ml = chamber.region_volumes_ml[0, is_eligible]
            phases[chamber.structure.name] = select_phases(cavity_ml, frames, pins["ed"], pins["es"])
        return replace(state, phases=dict(phases))

    def _check_slice(self, state: CorrectedState, index: int) -> None:
        check_number("slice", index, self.study.cine.voxels.shape[1])
        if index in state.options.exclude_slices:
            raise InputError(f"Slice {index} is excluded: include it again first.")

    def _get_beat(self, state: CorrectedState, structure: Structure) -> Beat:
        is_series = len(state.frame_numbers) == len(self.study.cine.voxels) >= MIN_SERIES_FRAMES
        ed, es = state.get_phases(structure)
        es_index = None if es is None else state.get_mesh_frame(es)
        return Beat(state.get_mesh_frame(ed), es_index, is_series, is_series and self.automatic.origin.cyclic)


def _replace_heart(state: CorrectedState, heart: Heart) -> CorrectedState:
    """The previous contours become candidates, so that a dropped slice gets them back if it counts again."""
    return replace(
        state,
        heart=heart,
        candidates=Candidates.from_heart(state.candidates, state.heart),
        planes=label_planes.select_valid_planes(state.planes, state.heart, heart, state.frame_numbers),
        label_frames=None,
    )
