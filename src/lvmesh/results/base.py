"""The in-memory part of a result: the automatic segmentation, and the corrections applied to it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.papillary import PapillaryMuscles
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Labels
from lvmesh.errors import InputError
from lvmesh.geometry.cine import Cine
from lvmesh.measurements.measurements import Measurements, SignOff
from lvmesh.measurements.reference_ranges import Assessment, ReferenceRanges, assess_measures
from lvmesh.options import Options, Sex
from lvmesh.readers import Study
from lvmesh.results import requests
from lvmesh.results.automatic import AutomaticSegmentation, Origin
from lvmesh.results.constraints import CorrectionStatus, derive_statuses
from lvmesh.results.corrections import METADATA_CORRECTIONS, ApicalSlice, BasalSlice, Correction, EditedLabels
from lvmesh.results.label_planes import build_labels
from lvmesh.results.measuring import attach_sign_off, compute_measurements, compute_motion
from lvmesh.results.papillary import derive_muscles, separate_muscles
from lvmesh.results.replay import Replay
from lvmesh.results.scan import Scan
from lvmesh.results.serialization import compute_digest, get_archive
from lvmesh.results.state import CorrectedState
from lvmesh.results.steps import Step, find_sign_off_step
from lvmesh.results.undo import States, add_state, restore_state
from lvmesh.tracking.values import Motion

if TYPE_CHECKING:
    from lvmesh.report.view_model import ReportViewModel


@dataclass(frozen=True, eq=False, repr=False)
class BaseResult:
    """All of `Result` that does not depend on result directories. The output writers take this type."""

    scan: Scan
    automatic: AutomaticSegmentation
    state: CorrectedState
    steps: tuple[Step, ...] = ()
    reported_measurements: Measurements | None = None
    """The stored measurements, which are reported until a correction other than a sign-off is applied."""
    undone_step_ids: frozenset[str] = frozenset()
    previous_states: States = field(default_factory=dict)
    """Some of the states before `state`, which shorten the replay of an undo."""
    label_files: Mapping[str, str] = field(default_factory=dict)
    """By SHA-256 of each label file that was applied, the `labels_key` that it gave."""
    label_inputs: tuple[Path, ...] = ()
    """The label files that the mesh was fitted to."""
    reference_ranges: ReferenceRanges | None = None
    """The ranges that its directory stores. They are not a correction, and change no measure."""

    @classmethod
    def from_automatic(cls, scan: Scan, automatic: AutomaticSegmentation, steps: Sequence[Step] = ()) -> Self:
        state = Replay(automatic, scan.study).apply_all(
            [correction for step in steps for correction in step.corrections]
        )
        return cls(scan, automatic, state, tuple(steps))

    @property
    def study(self) -> Study:
        return self.scan.study

    @property
    def cine(self) -> Cine:
        """After `load`, its voxels are blank outside a square around the heart."""
        return self.study.cine

    @property
    def origin(self) -> Origin:
        return self.automatic.origin

    @property
    def options(self) -> Options:
        """With the body size, pinned frames and excluded slices that are in force."""
        return self.state.options

    @property
    def heart(self) -> Heart:
        return self.state.heart

    @property
    def has_stack(self) -> bool:
        """False with only long-axis views. `cine`, `labels` and `vertices` then raise `InputError`."""
        return bool(self.heart.chambers)

    @property
    def ventricle(self) -> Ventricle:
        return self.heart.left

    @property
    def frame_numbers(self) -> list[int]:
        """The frames of the cine that have a mesh: all of them, unless labels were given for only some."""
        return self.state.frame_numbers

    @property
    def excluded_slices(self) -> tuple[int, ...]:
        return self.options.exclude_slices

    @property
    def corrections(self) -> tuple[Correction, ...]:
        """Oldest first."""
        return tuple(correction for step in self.steps for correction in step.corrections)

    @cached_property
    def correction_statuses(self) -> tuple[CorrectionStatus, ...]:
        """Whether each of `corrections` is in force, or was replaced by a later one."""
        return derive_statuses(self.corrections, self.state)

    @property
    def correction_steps(self) -> list[Step]:
        """The step of each of `corrections`, which has its `time` and `reader`."""
        return [step for step in self.steps for _ in step.corrections]

    @property
    def sign_off_step(self) -> Step | None:
        """The step that accepted or rejected the result; None if no decision is in force."""
        sign_off = self.state.sign_off
        return find_sign_off_step(self.steps) if sign_off and sign_off.decision else None

    @property
    def corrected(self) -> bool:
        """Whether it was fitted to labels, or has a correction other than a sign-off."""
        return self.origin.features == "labels" or not all(
            isinstance(correction, SignOff) for correction in self.corrections
        )

    @cached_property
    def revision(self) -> str:
        """A digest of the automatic segmentation and the steps."""
        return compute_digest(get_archive(self.automatic).digest, [step.id for step in self.steps])

    @cached_property
    def measurements(self) -> Measurements:
        measurements = self.reported_measurements or compute_measurements(
            self.study, self.automatic, self.state, self.motion, self.papillary_muscles, self.corrections
        )
        listed = (item.text for item in self.correction_statuses if not isinstance(item.correction, SignOff))
        return replace(measurements, corrections=tuple(listed))

    @property
    def reference_assessments(self) -> dict[str, Assessment]:
        """By column of `cohort.csv`, the limits that apply to the subject, and where its value lies."""
        return assess_measures(self.measurements, self.reference_ranges or (), self.options)

    @cached_property
    def motion(self) -> Motion | None:
        return compute_motion(self.automatic, self.state)

    @cached_property
    def papillary_muscles(self) -> PapillaryMuscles | None:
        """In every frame if they count as mass, else at ED and ES. None if no image or label shows them."""
        return derive_muscles(self.study, self.automatic, self.state, self.corrections)

    @property
    def muscles_in_mass(self) -> PapillaryMuscles | None:
        """`papillary_muscles` if they count as mass, and otherwise None."""
        return self.papillary_muscles if self.options.papillary == "mass" else None

    @cached_property
    def labels(self) -> Labels:
        """(frame, slice, y, x) like `cine.voxels`: 1 left cavity, 2 myocardium, 3 right cavity."""
        return build_labels(
            self.heart, self.frame_numbers, len(self.cine.voxels), self.state.planes, self.muscles_in_mass
        )

    @cached_property
    def labels_key(self) -> str:
        """A digest of everything that `labels` depends on."""
        if not self.has_stack:
            return compute_digest(self.state.long_axis)
        key = compute_digest(self.heart, self.frame_numbers, self.state.planes, self.study.grid.affine)
        return compute_digest(key, self.muscles_in_mass) if self.muscles_in_mass else key

    def correct(
        self,
        *corrections: Correction,
        ed_base: int | None = None,
        es_base: int | None = None,
        ed_apex: int | None = None,
        es_apex: int | None = None,
        ventricle: str = "left",
        ed_frame: int | Literal["auto"] | None = None,
        es_frame: int | Literal["auto"] | None = None,
        exclude_slices: Sequence[int] = (),
        include_slices: Sequence[int] = (),
        height_cm: float | None = None,
        weight_kg: float | None = None,
        sex: Sex | None = None,
        age_years: float | None = None,
        accept: bool = False,
        reject: bool = False,
        reopen: bool = False,
        note: str | None = None,
        reader: str | None = None,
    ) -> Self:
        """Return the result with one more step, which `undo` reverts as a whole.

        Slices and frames count from 0: `result.correct(es_base=2, accept=True, reader="AB")`.

        Args:
            corrections: values of `lvmesh.results.corrections`, such as a `Drag` or a `DrawnContour`.
            ed_base, es_base: the first slice that counts, at ED and at ES.
            ed_apex, es_apex: the last slice with a cavity.
            ventricle: `left` or `right`, whose base or apex is given.
            ed_frame, es_frame: a frame to pin the phase to, or `auto` to unpin it.
            exclude_slices, include_slices: further slices to ignore, and excluded ones to count again.
            height_cm, weight_kg: for the indexed measures.
            sex, age_years: for the reference ranges.
            accept, reject, reopen: sign the result off, or withdraw the sign-off.
            note: text for the report and the tables.
            reader: the name that is recorded with the step's time.
        """
        # Exclusions and pinned frames precede the ends, which depend on them.
        corrections = (
            *map(self._separate_muscles, corrections),
            *requests.build_slice_corrections(include_slices, exclude_slices),
            *requests.build_pins(ed_frame, es_frame),
            *requests.build_end_corrections(BasalSlice, ventricle, ed_base, es_base),
            *requests.build_end_corrections(ApicalSlice, ventricle, ed_apex, es_apex),
            *requests.build_subject_corrections(height_cm, weight_kg, sex, age_years),
        )
        replay, state = Replay(self.automatic, self.study), self.state
        for position, correction in enumerate(corrections):
            state = replay.apply_correction(state, (*self.corrections, *corrections[:position]), correction)
        sign_off = requests.build_sign_off(
            state.sign_off, accept=accept, reject=reject, reopen=reopen, note=note
        )
        if sign_off:
            state = replay.apply_correction(state, (*self.corrections, *corrections), sign_off)
            corrections = (*corrections, sign_off)
        if not corrections:
            raise InputError("No correction was given.")
        corrected = replace(
            self,
            state=state,
            steps=(*self.steps, Step.from_corrections(corrections, reader)),
            reported_measurements=self._retain_measurements(corrections, state),
            previous_states=add_state(self.previous_states, len(self.steps), self.state),
        )
        if all(isinstance(correction, METADATA_CORRECTIONS) for correction in corrections):
            corrected.copy_cached_properties(self, ("motion", "papillary_muscles", "labels", "labels_key"))
        return corrected

    def _separate_muscles(self, correction: Correction) -> Correction:
        """Store edited labels independently of `options.papillary`, which a later run may change."""
        if isinstance(correction, EditedLabels) and correction.muscles is None and self.muscles_in_mass:
            return separate_muscles(correction, self.muscles_in_mass)
        return correction

    def _retain_measurements(
        self, corrections: Sequence[Correction], state: CorrectedState
    ) -> Measurements | None:
        """A sign-off applies to `reported_measurements`, even if this version would compute other values."""
        if self.reported_measurements and all(isinstance(correction, SignOff) for correction in corrections):
            return attach_sign_off(self.reported_measurements, state)
        return None

    def copy_cached_properties(self, other: BaseResult, names: Collection[str]) -> None:
        """Copy the cached properties `names` that `other` has computed. The caller knows them to be equal."""
        vars(self).update({name: value for name, value in vars(other).items() if name in names})

    def undo(self) -> Self:
        """Return the result without its last step."""
        if not self.steps:
            raise InputError("There is no correction to undo.")
        *steps, last = self.steps
        state, previous_states = restore_state(
            Replay(self.automatic, self.study), steps, self.previous_states
        )
        return type(self)(
            self.scan,
            self.automatic,
            state,
            tuple(steps),
            self._retain_measurements(last.corrections, state),
            undone_step_ids=self.undone_step_ids | {last.id},
            previous_states=previous_states,
            reference_ranges=self.reference_ranges,
        )

    def build_view_model(self, name: str = "", cohort_page: str | None = None) -> ReportViewModel:
        """Return the view model of the report and the review page. `cohort_page` is a relative URL."""
        from lvmesh.report.view_model import ListedCorrection, ReportViewModel

        origin = self.origin
        return ReportViewModel(
            cine=self.cine if self.has_stack else None,
            heart=self.heart if self.has_stack else None,
            measurements=self.measurements,
            frame_numbers=self.frame_numbers,
            name=name,
            cohort_page=cohort_page,
            provenance={
                "lvmesh": origin.version,
                "Features": origin.features,
                "Model": origin.model_sha256[:12],
            },
            ed_pinned=self.options.ed_frame is not None,
            es_pinned=self.options.es_frame is not None,
            excluded_slices=self.excluded_slices,
            corrections=[
                ListedCorrection(item.text, item.status, step.describe_origin())
                for item, step in zip(self.correction_statuses, self.correction_steps, strict=True)
                if not isinstance(item.correction, SignOff)
            ],
            sign_off_origin=self.sign_off_step.describe_origin() if self.sign_off_step else "",
            sex=self.options.sex,
            age_years=self.options.age_years,
            assessments=self.reference_assessments if self.reference_ranges else None,
            labels=self.labels if self.has_stack else None,
            muscles=self.papillary_muscles,
            motion=self.motion,
            long_axis=self.state.long_axis,
            views=self.study.long_axis,
        )
