"""Result format 3: the records in the archives of `stored/`.

A record with an unknown field, a missing field or a wrong type is rejected. `results/serialization.py` maps
each record to the runtime class with the same attribute names; those classes document units and shapes.

- To add a field, give it a default that is correct for results stored without it.
- To rename an attribute, keep its stored key with `field(name="stored_key")`.
- Any other change needs a conversion in `migrations.py`.
"""

from typing import Any, Literal

from msgspec import Struct, field

from lvmesh.arrays import Bools, Floats, Ints, Labels, Voxels

type Phase = Literal["ed", "es"]
type VolumeMethod = Literal["short-axis", "valve-plane"]
type Point = tuple[float, float]
type Number = int | float
"""For values that users type: `measurements.json` repeats 70 as 70, also after loading."""


class Record(Struct, forbid_unknown_fields=True, omit_defaults=True, eq=False):
    """Defaults are omitted, so that a new field does not change the digest of an existing result."""


# Scan


class Stack(Record):
    shape: tuple[int, int, int]
    pixel_mm: tuple[float, float]
    slice_mm: Floats
    to_patient: Floats
    oriented: bool


class Cine(Record):
    voxels: Voxels
    stack: Stack
    times_ms: Floats | None
    whole_cycle: bool | None
    cycle_ms: float | None
    height_cm: Number | None
    weight_kg: Number | None
    concerns: tuple[str, ...]
    phases: tuple[Phase | None, ...]


class NiftiHeader(Record):
    version: Literal[1, 2]
    hex: str


class Grid(Record):
    shape: tuple[int, ...]
    affine: Floats
    axes: tuple[int, int, int]
    slice_mm: Floats | None
    nifti: NiftiHeader | None


class LongAxisView(Record):
    voxels: Voxels
    pixel_mm: tuple[float, float]
    to_patient: Floats
    times_ms: Floats | None
    whole_cycle: bool | None
    cycle_ms: float | None
    series: int | None
    is_registered: bool = True
    slice_step_mm: float = 1.0


class Study(Record):
    cine: Cine
    provenance: dict[str, Any]
    grid: Grid
    long_axis: tuple[LongAxisView, ...]


class CroppedScan(Record):
    """The root of `images-*.zip`."""

    study: Study
    corner: tuple[int, int]
    crop: Voxels


class LongAxisStudy(Record):
    """The root of `images-*.zip` for a result without a short-axis stack."""

    provenance: dict[str, Any]
    long_axis: tuple[LongAxisView, ...]
    height_cm: Number | None
    weight_kg: Number | None


# Surfaces


class Contours(Record):
    centre_mm: Floats
    endo_mm: Floats
    epi_mm: Floats


class Mesh(Record):
    extent_mm: Floats
    rows: Contours


class Placement(Record):
    stack: Stack
    base_first: bool
    septum_rad: float
    shifts_mm: Floats
    is_septum_detected: bool = field(name="septum_seen")
    detected_handedness: int = field(name="seen_turn")


class Ventricle(Record):
    mesh: Mesh
    placement: Placement
    base_slope: Floats | None
    epicardium_mask: Bools | None = None


class PolygonMesh(Record):
    extent_mm: Floats
    rings_mm: Floats


class Heart(Record):
    left: Ventricle | None
    """None without a short-axis stack."""
    others: dict[str, PolygonMesh]
    """By structure name. They share the placement of `left`."""


# Evidence


class Options(Record):
    series: str | None
    spacing_mm: tuple[float, float, float] | None
    height_cm: Number | None
    weight_kg: Number | None
    ed_frame: int | None
    es_frame: int | None
    exclude_slices: tuple[int, ...]
    cavity_label: int | None
    myocardium_label: int | None
    phase: Phase | None
    no_long_axis: bool
    no_strain: bool
    volumes: VolumeMethod = "short-axis"
    convention: Literal["default", "acdc"] = "default"
    papillary: Literal["cavity", "mass"] = "cavity"
    sex: Literal["f", "m"] | None = None
    age_years: Number | None = None


class Origin(Record):
    features: str
    model_sha256: str
    options: Options
    cyclic: bool
    given_labels: dict[str, Any] | None
    corrected_frames: tuple[int, ...]
    redrawn: bool
    version: str


class BaseAnswer(Record):
    slice: int
    ef_percent: float | None


class QualityFinding(Record):
    code: str
    structure: str
    kind: str
    text: str
    remedy: str
    slice: int | None = None
    frame: int | None = None
    view: int | None = None
    value: float | None = None
    limit: float | None = None
    unit: str = ""
    answers: tuple[BaseAnswer, ...] = ()


class ErrorModel(Record):
    weights: dict[str, float]
    interval_factor: float
    review_threshold: float
    min_edge_support: float | None = None


class ChamberEvidence(Record):
    cavity_mm2: Floats | None
    clipped_mm: Floats | None
    edge_support: Floats | None
    levels: Floats | None
    head_areas_mm2: Floats | None = None
    variance_mm2: Floats | None = None
    error_model: ErrorModel | None = None
    basal: Floats | None = None


class ImageStatistics(Record):
    is_blank: Bools
    dissimilarity: Floats
    cell_signals: Floats


class QualityEvidence(Record):
    chambers: dict[str, ChamberEvidence]
    image: ImageStatistics | None


class Frame(Record):
    time_ms: float | None
    cavity_ml: float | None
    myocardium_ml: float | None


class Candidates(Record):
    sections: dict[str, Floats]


class BaseChoices(Record):
    slices: tuple[tuple[int, ...], ...]
    probabilities: Floats = field(name="chances")
    cavity_mm2: Floats


class Tracks(Record):
    points_mm: Floats
    match: Floats
    drawn_mm: Floats
    cyclic: bool


class ContourEvidence(Record):
    uncertainty: float
    jitter_mm: float
    outside_mm: float


class TrackedView(Record):
    source: int
    name: str
    to_heart: Floats | None
    shift_mm: Floats | None
    frames: Floats
    wall_mm: Floats
    match: Floats
    contraction: Floats
    chambers_mm: dict[str, Floats]
    evidence: dict[str, ContourEvidence]
    slice_correlation: float | None = None
    times_ms: Floats | None = None
    cycle_ms: float | None = None
    largest_step: float | None = None
    aortic_fraction: float = 0.0


class LongAxis(Record):
    views: tuple[TrackedView, ...]
    phases: tuple[int, int]
    notes: tuple[str, ...]
    corrected: bool
    has_chambers: bool = True


class PapillaryMuscles(Record):
    is_known: Bools
    pixels: Ints


class Automatic(Record):
    """The root of `automatic-*.zip`."""

    heart: Heart
    frame_numbers: list[int]
    origin: Origin
    evidence: QualityEvidence
    excluded: tuple[int, ...]
    label_frames: tuple[Frame, ...] | None
    candidates: Candidates | None
    tracks: Tracks | None
    long_axis: LongAxis | None
    phases: dict[str, tuple[int, int | None]]
    requested_volumes: VolumeMethod
    bases: dict[str, BaseChoices]
    recorded_findings: tuple[QualityFinding, ...]
    short_axis_ef_percent: float | None
    labelled_muscles: PapillaryMuscles | None = None


# Corrections


class CorrectionRecord(Record, tag=True, tag_field="kind"):
    """The class name is stored as `kind`."""


class BasalSlice(CorrectionRecord):
    phase: Phase
    slice: int
    side: str
    in_full: bool


class ApicalSlice(CorrectionRecord):
    phase: Phase
    slice: int
    side: str


class PinnedFrame(CorrectionRecord):
    phase: Phase
    frame: int | None


class ExcludedSlices(CorrectionRecord):
    slices: tuple[int, ...]


class IncludedSlices(CorrectionRecord):
    slices: tuple[int, ...]


class BodySize(CorrectionRecord):
    height_cm: Number | None
    weight_kg: Number | None


class Demographics(CorrectionRecord):
    sex: Literal["f", "m"] | None
    age_years: Number | None


class EditedLabels(CorrectionRecord):
    places: tuple[tuple[int, int], ...]
    planes: Labels
    muscles: Bools | None = None


class Drag(CorrectionRecord):
    frame: int
    slice: int
    surface: str
    from_mm: Point
    to_mm: Point
    reach_mm: float | None


class DrawnContour(CorrectionRecord):
    frame: int
    slice: int
    surface: str
    points_mm: tuple[Point, ...]


class MovedHinge(CorrectionRecord):
    view: int
    side: int
    frame: int
    to_mm: Point
    valve: str = "mitral"


class DrawnViewContour(CorrectionRecord):
    view: int
    frame: int
    structure: str
    points_mm: tuple[Point, ...]


class SignOff(CorrectionRecord):
    decision: Literal["accepted", "rejected"] | None
    note: str


type Correction = (
    BasalSlice | ApicalSlice | PinnedFrame | ExcludedSlices | IncludedSlices | BodySize | EditedLabels
    | Drag | DrawnContour | MovedHinge | DrawnViewContour | Demographics | SignOff
)  # fmt: skip


class Step(Record):
    id: str
    corrections: tuple[Correction, ...]
    time: str | None = None
    reader: str | None = None


class Corrected(Record):
    heart: Heart
    frame_numbers: list[int]
    options: Options
    phases: dict[str, tuple[int, int | None]]
    label_frames: tuple[Frame, ...] | None
    candidates: Candidates | None
    long_axis: LongAxis | None
    ends: tuple[BasalSlice | ApicalSlice, ...]
    edited_frames: tuple[int, ...]
    planes: EditedLabels | None
    sign_off: SignOff | None
    acceptance_lapsed: bool
    overrides: tuple[tuple[int, int, int], ...] = ()


class Outcome(Record):
    """The root of `corrected-*.zip`. `state` and `measurements` make later versions report equal values."""

    steps: tuple[Step, ...]
    state: Corrected | None
    """None if there are no steps."""
    measurements: dict[str, Any]
    """The documented keys of `measurements.json`, unrounded."""
    checkpoints: tuple[tuple[int, Corrected], ...] = ()
    """Earlier states, each with the number of steps that gave it. An undo replays from the latest."""
