"""Applying corrections to the automatic segmentation, so that all that are in force hold together."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace

from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.structures import get_structure_by_side
from lvmesh.errors import InputError
from lvmesh.measurements.measurements import SignOff
from lvmesh.measurements.phases import select_heart_phases
from lvmesh.readers import Study
from lvmesh.results import corrections as kinds
from lvmesh.results.automatic import AutomaticSegmentation
from lvmesh.results.constraints import evaluate_constraints, is_end_satisfied, select_active_constraints
from lvmesh.results.corrections import Correction
from lvmesh.results.effects import Effects
from lvmesh.results.state import CorrectedState


class Replay:
    def __init__(self, automatic: AutomaticSegmentation, study: Study) -> None:
        self._automatic, self._study = automatic, study

    def apply_all(self, corrections: Sequence[Correction]) -> CorrectedState:
        """Return the automatic segmentation with `corrections` applied in order."""
        state = self._create_initial_state(_list_included_slices(corrections))
        for index, correction in enumerate(corrections):
            # An exclusion that is taken back later is skipped, so that the slice keeps its own contours.
            if isinstance(correction, kinds.ExcludedSlices):
                remaining = set(correction.slices) - _list_included_slices(corrections[index:])
                correction = kinds.ExcludedSlices(tuple(remaining))
            with _skip_obsolete_drag(correction):
                state = self._apply_effect(state, corrections[:index], correction)
        return state

    def iterate_states(
        self, corrections: Sequence[Correction], start: tuple[int, CorrectedState] | None = None
    ) -> Iterator[CorrectedState]:
        """Yield the state before `corrections`, and then the state that each gave when it was made.

        `start` is a number of corrections to skip, and the state that they gave.
        """
        skipped_count, state = start or (0, self.apply_all(()))
        yield state
        for index in range(skipped_count, len(corrections)):
            with _skip_obsolete_drag(corrections[index]):
                state = self.apply_correction(state, corrections[:index], corrections[index])
            yield state

    def apply_correction(
        self, state: CorrectedState, history: Sequence[Correction], correction: Correction
    ) -> CorrectedState:
        """Return `state`, which the corrections `history` gave, with `correction` applied."""
        if not isinstance(correction, kinds.IncludedSlices):
            return self._apply_effect(state, history, correction)
        for index in correction.slices:
            if index in self._automatic.excluded:
                raise InputError(f"Slice {index} was never segmented: segment the scan again with it.")
            if index not in state.options.exclude_slices:
                raise InputError(f"Slice {index} is not excluded.")
        return self.apply_all([*history, correction])

    def _create_initial_state(self, included_slices: set[int]) -> CorrectedState:
        automatic, options = self._automatic, self._automatic.origin.options
        # Formats 1 and 2 stored no phases, and measured all structures at the left ventricle's.
        phases = automatic.phases or dict(
            select_heart_phases(
                Heart(automatic.heart.left), automatic.frame_numbers, self._study.cine, options
            )
        )
        state = CorrectedState(
            automatic.heart,
            automatic.frame_numbers,
            replace(options, exclude_slices=automatic.excluded),
            phases,
            label_frames=automatic.label_frames,
            candidates=automatic.candidates,
            long_axis=automatic.long_axis,
            edited_frames=automatic.origin.corrected_frames,
        )
        exclusion = kinds.ExcludedSlices(tuple(set(options.exclude_slices) - included_slices))
        return self._apply_effect(state, (), exclusion)

    def _apply_effect(
        self, before: CorrectedState, history: Sequence[Correction], correction: Correction
    ) -> CorrectedState:
        effects = Effects(self._automatic, self._study, history)
        after = effects.apply_correction(before, correction)
        is_unchanged = (after.heart, after.phases, after.long_axis) == (
            before.heart,
            before.phases,
            before.long_axis,
        )
        if is_unchanged and not isinstance(correction, kinds.IncludedSlices):
            return after
        # A chosen base or apex follows its phase to another frame, and takes precedence over a valve plane.
        for end in after.ends:
            structure = get_structure_by_side(end.side)
            has_moved = after.get_frame(end.phase, structure) != before.get_frame(end.phase, structure)
            if (has_moved or isinstance(correction, kinds.MovedHinge)) and not is_end_satisfied(end, after):
                with suppress(InputError):
                    after = effects.apply_correction(after, end)
        return _record_overrides(before, _revoke_acceptance(after), history)


def _skip_obsolete_drag(correction: Correction) -> AbstractContextManager[None]:
    """In a replay, the contour of a drag can be absent, if a base that was once replaced now holds.

    The drag is then listed as unmet. An error would block every undo.
    """
    return suppress(InputError) if isinstance(correction, kinds.Drag) else nullcontext()


def _list_included_slices(corrections: Sequence[Correction]) -> set[int]:
    inclusions = (correction for correction in corrections if isinstance(correction, kinds.IncludedSlices))
    return {index for inclusion in inclusions for index in inclusion.slices}


def _record_overrides(
    before: CorrectedState, after: CorrectedState, history: Sequence[Correction]
) -> CorrectedState:
    """Return `after` with the constraints of `history` that it newly violates marked as replaced."""
    current = evaluate_constraints(history, after)
    overrides = [
        (*identifier, len(history))
        for identifier, constraint in select_active_constraints(history, before).items()
        if constraint.is_violated_by(current[identifier])
    ]
    ends = tuple(end for end in after.ends if is_end_satisfied(end, after))
    return replace(after, ends=ends, overrides=(*after.overrides, *overrides))


def _revoke_acceptance(state: CorrectedState) -> CorrectedState:
    """An acceptance applies only to the reviewed measurements. A note or a rejection is kept."""
    if state.sign_off is None or state.sign_off.decision != "accepted":
        return state
    note = state.sign_off.note
    return replace(state, sign_off=SignOff(None, note) if note else None, acceptance_lapsed=True)
