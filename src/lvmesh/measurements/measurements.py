"""The clinical measures of a study. A measure that the input does not determine is None."""

from dataclasses import dataclass
from typing import Literal

from lvmesh.errors import InputError
from lvmesh.measurements.catalogue import format_section
from lvmesh.measurements.definitions import SECTIONS
from lvmesh.measurements.filling import Filling
from lvmesh.measurements.findings import Quality
from lvmesh.measurements.long_axis_measures import AreaLengthMeasures, AtrialMeasures
from lvmesh.measurements.strain import Strain
from lvmesh.measurements.valve_plane import ValvePlaneMeasures
from lvmesh.options import Papillary, VolumeMethod

MAX_NOTE_LENGTH = 10_000


@dataclass(frozen=True)
class Frame:
    time_ms: float | None
    cavity_ml: float | None
    """None in a frame that a label image leaves unlabelled."""
    myocardium_ml: float | None


@dataclass(frozen=True)
class Segment:
    """One of the 17 AHA segments."""

    number: int
    name: str
    thickness_ed_mm: float | None
    thickness_es_mm: float | None
    thickening_percent: float | None
    motion_mm: float | None
    """How far the endocardium moves inward from ED to ES."""


@dataclass(frozen=True)
class Indexed:
    """Measures per square metre of body surface (Mosteller)."""

    body_surface_m2: float
    edv_ml_m2: float | None
    esv_ml_m2: float | None
    stroke_volume_ml_m2: float | None
    mass_g_m2: float | None
    cardiac_index_l_min_m2: float | None


@dataclass(frozen=True)
class IndexedVolumes:
    """Per square metre of the body surface that the left ventricle's measures use."""

    edv_ml_m2: float | None
    esv_ml_m2: float | None
    stroke_volume_ml_m2: float | None


@dataclass(frozen=True)
class ChamberMeasures:
    """For a single frame, only the measures of its phase are set, if the phase is known."""

    edv_ml: float | None
    esv_ml: float | None
    stroke_volume_ml: float | None
    ef_percent: float | None
    indexed: IndexedVolumes | None
    volumes_ml: tuple[float | None, ...]
    """One for each frame of the cine; None in a frame that a label image leaves unlabelled."""
    quality: Quality
    """Independent of the top-level `quality`."""
    cavity_ml: float | None = None
    """The volume in a study of one frame, whatever its phase."""
    ed_frame: int | None = None
    es_frame: int | None = None
    ef_range_percent: tuple[float, float] | None = None
    ef_interval_percent: tuple[float, float] | None = None
    ef_expected_error_points: float | None = None
    tapse_mm: float | None = None
    """From the four-chamber view."""


@dataclass(frozen=True)
class ThicknessLocation:
    frame: int
    slice: int
    segment: int | None
    """The AHA number, if the segments are known at that level."""
    endpoints_mm: tuple[tuple[float, float], tuple[float, float]]
    """(x, y) from the first pixel's centre: the endocardial end, then the epicardial end."""


@dataclass(frozen=True)
class SignOff:
    """A reviewer's decision. With `decision` None, it withdraws an earlier one or only adds a note."""

    decision: Literal["accepted", "rejected"] | None
    note: str = ""

    def __post_init__(self) -> None:
        if self.decision not in ("accepted", "rejected", None):
            raise InputError(f'A decision is "accepted" or "rejected", not "{self.decision}".')
        if len(self.note) > MAX_NOTE_LENGTH:
            raise InputError(f"A note has at most {MAX_NOTE_LENGTH} characters, not {len(self.note)}.")
        # A terminal in another encoding can pass bytes that are not valid Unicode.
        object.__setattr__(self, "note", self.note.encode(errors="replace").decode())

    def describe(self) -> str:
        decision = f"{self.decision.capitalize()} the result." if self.decision else "Not signed off."
        return f"{decision} Note: {self.note}" if self.note else decision


@dataclass(frozen=True, repr=False)
class Measurements:
    """For a single frame, only the measures of its phase are set, if the phase is known."""

    edv_ml: float | None
    esv_ml: float | None
    stroke_volume_ml: float | None
    ef_percent: float | None
    mass_g: float | None
    ed_frame: int | None
    es_frame: int | None
    peak_ejection_rate_ml_s: float | None
    peak_filling_rate_ml_s: float | None
    heart_rate_bpm: float | None
    cardiac_output_l_min: float | None
    circumferential_shortening_percent: float | None
    """Shortening of the endocardial contours from ED to ES. It is not a tracked strain."""
    indexed: Indexed | None
    segments: tuple[Segment, ...] | None
    frames: tuple[Frame, ...]
    label_frames: tuple[Frame, ...] | None
    """After `fit`: the volumes of the given labels themselves, by counting voxels."""
    quality: Quality
    notes: tuple[str, ...]
    """Information that needs no review, such as why a measure is missing or which slices are excluded."""
    cavity_ml: float | None = None
    """The volume in a study of one frame, whatever its phase."""
    ef_range_percent: tuple[float, float] | None = None
    """The lowest and highest EF that the plausible choices of basal slice give."""
    short_axis_ef_percent: float | None = None
    """Where long-axis views bound the volumes: the automatic EF without them."""
    ef_interval_percent: tuple[float, float] | None = None
    """The interval that is meant to hold another lab's expert EF in 90 % of studies."""
    ef_expected_error_points: float | None = None
    mass_phase: Literal["ed", "es"] | None = None
    """The phase at which `mass_g` was measured; None if it is unknown."""
    filling: Filling | None = None
    diameter_ed_mm: float | None = None
    diameter_es_mm: float | None = None
    mass_to_volume_g_ml: float | None = None
    """`mass_g` over `edv_ml`."""
    wall_thickness_max_mm: float | None = None
    wall_thickness_max_location: ThicknessLocation | None = None
    volume_method: VolumeMethod | None = "short-axis"
    """What bounds the top-level volumes at the base. None without a short-axis stack."""
    papillary: Papillary | None = "cavity"
    """What the papillary muscles count as in the short-axis measures. None without a short-axis stack."""
    papillary_mass_g: float | None = None
    """In the frame of `mass_g`, whichever they count as."""
    valve_plane: ValvePlaneMeasures | None = None
    right_ventricle: ChamberMeasures | None = None
    left_atrium: AtrialMeasures | None = None
    right_atrium: AtrialMeasures | None = None
    long_axis: AreaLengthMeasures | None = None
    strain: Strain | None = None
    sign_off: SignOff | None = None
    corrections: tuple[str, ...] = ()
    """One sentence for each correction, oldest first, less the sign-off. It marks a replaced one."""

    @property
    def main_frame(self) -> int:
        """The ED frame, or else the only frame that has a mesh."""
        if self.ed_frame is not None:
            return self.ed_frame
        return next(number for number, frame in enumerate(self.frames) if frame.cavity_ml is not None)

    def __repr__(self) -> str:
        return f"<lvmesh.Measurements: {self.summary()}>"

    def summary(self) -> str:
        """Return the headline measures and the quality status on one line."""
        headline = format_section(self, SECTIONS["left_ventricle"]) or "No short-axis volumes"
        return f"{headline}, quality {self.quality.status}"
