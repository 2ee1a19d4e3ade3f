"""The view model of one result, shared by the report, the review page and the static images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lvmesh.anatomy.chamber import Chamber
from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.papillary import PapillaryMuscles
from lvmesh.anatomy.structures import Structure
from lvmesh.arrays import Labels
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.measurements.definitions import get_nested_value
from lvmesh.measurements.measurements import Measurements
from lvmesh.measurements.reference_ranges import Assessment
from lvmesh.options import Sex
from lvmesh.tracking.values import LongAxis, Motion, TrackedView, select_reference_view

STATUS_TITLES = {
    "ok": "Automatic checks passed",
    "review": "Review before use",
    "accepted": "Accepted at review",
    "rejected": "Rejected at review",
}


@dataclass(frozen=True)
class ListedCorrection:
    text: str
    status: str = "in_force"
    """Or `replaced`, `partly_replaced` or `unmet`."""
    origin: str = ""
    """Its reader and time."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ReportViewModel:
    """`cine`, `heart` and `labels` are None in a study that has only long-axis views."""

    cine: Cine | None
    heart: Heart | None
    labels: Labels | None
    """(frame, slice, y, x) like the cine. A contour is drawn only where they have its region."""
    measurements: Measurements
    frame_numbers: Sequence[int]
    """The cine frame index of each mesh frame."""
    muscles: PapillaryMuscles | None = None
    motion: Motion | None = None
    long_axis: LongAxis | None = None
    views: Sequence[LongAxisView] = ()
    """The study's long-axis cines, to which `long_axis` refers."""
    name: str = ""
    """The name of the result directory; never taken from the scan's header."""
    cohort_page: str | None = None
    """URL of the page of the cohort that contains the result."""
    provenance: Mapping[str, str] = field(default_factory=dict)
    """Provenance for the footer, such as the version and the model's checksum."""
    ed_pinned: bool = False
    es_pinned: bool = False
    excluded_slices: Sequence[int] = ()
    corrections: Sequence[ListedCorrection] = ()
    sign_off_origin: str = ""
    """The reader and time of the decision."""
    sex: Sex | None = None
    age_years: float | None = None
    assessments: Mapping[str, Assessment] | None = None
    """By column. None if the result has no reference ranges."""

    @property
    def subject(self) -> str:
        """The sex and age as far as they are known, as in "female, 54 years"."""
        age = None if self.age_years is None else f"{self.age_years:g} years"
        return ", ".join(filter(None, [self.sex and {"f": "female", "m": "male"}[self.sex], age]))

    @property
    def chambers(self) -> Sequence[Chamber]:
        return self.heart.chambers if self.heart else ()

    @property
    def tracked_views(self) -> Sequence[TrackedView]:
        return self.long_axis.views if self.long_axis else ()

    @property
    def reference_cine(self) -> Cine | LongAxisView:
        """The cine whose frames the player counts: the stack, or else the view with the most frames."""
        return self.cine or self.views[select_reference_view(self.tracked_views).source]

    @property
    def frame_count(self) -> int:
        return len(self.reference_cine.voxels)

    @property
    def frame_times_ms(self) -> list[float] | None:
        times_ms = self.reference_cine.times_ms
        return None if times_ms is None else list(times_ms.tolist())

    @property
    def phases(self) -> dict[str, int]:
        """The reference frames of `ed` and `es`, as far as they are known."""
        frames = self.measurements.ed_frame, self.measurements.es_frame
        return {phase: frame for phase, frame in zip(("ed", "es"), frames, strict=True) if frame is not None}

    @property
    def status(self) -> str:
        """A key of `STATUS_TITLES`. A reviewer's decision takes precedence over the automatic status."""
        sign_off = self.measurements.sign_off
        return (sign_off and sign_off.decision) or self.measurements.quality.status

    @property
    def status_title(self) -> str:
        return STATUS_TITLES[self.status]

    def get_phases(self, structure: Structure) -> dict[str, int]:
        """Like `phases`, for a structure that may be measured in other frames than the left ventricle."""
        chamber_frames = {
            phase: get_nested_value(self.measurements, f"{structure.name}.{phase}_frame")
            for phase in self.phases
        }
        return self.phases | {phase: frame for phase, frame in chamber_frames.items() if frame is not None}

    def is_pinned(self, phase: str) -> bool:
        return self.ed_pinned if phase == "ed" else self.es_pinned

    @property
    def base_to_apex(self) -> list[int]:
        """The slice indices in that order; empty without a stack."""
        if self.heart is None:
            return []
        slices = list(range(self.heart.placement.stack.shape[0]))
        return slices if self.heart.placement.base_first else slices[::-1]
