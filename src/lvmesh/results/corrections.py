"""The kinds of correction. Slices and frames count from 0, and points are (x, y) in stack space, in mm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, get_args

import msgspec

from lvmesh.anatomy.structures import LV, get_structure_by_side, get_structure_by_surface
from lvmesh.arrays import Bools, Labels
from lvmesh.errors import InputError
from lvmesh.formatting import format_indices
from lvmesh.measurements.measurements import SignOff as SignOff
from lvmesh.options import Options, Phase, Sex

type Point = tuple[float, float]

MAX_COORDINATE_MM = 10_000.0


@dataclass(frozen=True)
class BasalSlice:
    """The first slice that counts, at ED or at ES."""

    phase: Phase
    slice: int
    side: str = "left"
    in_full: bool = field(default=True, compare=False)
    """If false and `slice` is already the basal slice, it is confirmed and keeps its partial coverage."""

    def __post_init__(self) -> None:
        _check_phase(self.phase)
        get_structure_by_side(self.side)

    def describe(self) -> str:
        return _describe_end("basal", self)


@dataclass(frozen=True)
class ApicalSlice:
    """The last slice with a cavity, at ED or at ES."""

    phase: Phase
    slice: int
    side: str = "left"

    def __post_init__(self) -> None:
        _check_phase(self.phase)
        get_structure_by_side(self.side)

    def describe(self) -> str:
        return _describe_end("apical", self)


@dataclass(frozen=True)
class PinnedFrame:
    phase: Phase
    frame: int | None
    """None selects the frame from the volumes again."""

    def __post_init__(self) -> None:
        _check_phase(self.phase)

    def describe(self) -> str:
        how = "is chosen automatically again" if self.frame is None else f"is frame {self.frame}"
        return f"{self.phase.upper()} {how}."


@dataclass(frozen=True)
class ExcludedSlices:
    """Excludes `slices`, in addition to those that are excluded already."""

    slices: tuple[int, ...]

    def __post_init__(self) -> None:
        vars(self).update(slices=tuple(map(int, self.slices)))

    def describe(self) -> str:
        return f"Excluded {format_indices('slice', self.slices)}."


@dataclass(frozen=True)
class IncludedSlices:
    """Reverts the exclusion of `slices`."""

    slices: tuple[int, ...]

    def __post_init__(self) -> None:
        vars(self).update(slices=tuple(map(int, self.slices)))

    def describe(self) -> str:
        return f"Included {format_indices('slice', self.slices)} again."


@dataclass(frozen=True)
class BodySize:
    """A value that is None is left unchanged."""

    height_cm: float | None = None
    weight_kg: float | None = None

    def __post_init__(self) -> None:
        Options(height_cm=self.height_cm, weight_kg=self.weight_kg)
        if self.height_cm is None and self.weight_kg is None:
            raise InputError("A body size needs a height, a weight or both.")

    def describe(self) -> str:
        sizes = (("height", self.height_cm, "cm"), ("weight", self.weight_kg, "kg"))
        return f"The {' and the '.join(f'{name} is {size:g} {unit}' for name, size, unit in sizes if size)}."


@dataclass(frozen=True)
class Demographics:
    """A value that is None is left unchanged."""

    sex: Sex | None = None
    age_years: float | None = None

    def __post_init__(self) -> None:
        Options(sex=self.sex, age_years=self.age_years)
        if self.sex is None and self.age_years is None:
            raise InputError("Demographics need a sex, an age or both.")

    def describe(self) -> str:
        parts = [f"sex is {'female' if self.sex == 'f' else 'male'}"] if self.sex else []
        parts += [] if self.age_years is None else [f"age is {self.age_years:g} years"]
        return f"The {' and the '.join(parts)}."


@dataclass(frozen=True, eq=False)
class EditedLabels:
    """The planes of a label image that the user changed."""

    places: tuple[tuple[int, int], ...]
    """(frame, slice) of each plane."""
    planes: Labels
    """(plane, y, x)"""
    muscles: Bools | None = None
    """(plane, y, x) the papillary muscles, which are cavity in `planes`; None if the labels hid them."""

    @property
    def frames(self) -> tuple[int, ...]:
        return tuple(sorted({frame for frame, _ in self.places}))

    def describe(self) -> str:
        slices = format_indices("slice", sorted({index for _, index in self.places}))
        return f"Edited the labels of {slices} in {format_indices('frame', self.frames)}."


@dataclass(frozen=True)
class Drag:
    """Moves the contour's nearest point to `from_mm` to `to_mm`, and deforms it within `reach_mm`."""

    frame: int
    slice: int
    surface: str
    from_mm: Point
    to_mm: Point
    reach_mm: float | None = None

    def __post_init__(self) -> None:
        get_structure_by_surface(self.surface)
        vars(self).update(from_mm=_normalise_point(self.from_mm), to_mm=_normalise_point(self.to_mm))
        if self.reach_mm is not None and not 0 < self.reach_mm < MAX_COORDINATE_MM:
            raise InputError(f"A drag's reach must be a positive length in mm, not {self.reach_mm}.")

    def describe(self) -> str:
        return f"Moved {_describe_contour(self)} by {math.dist(self.from_mm, self.to_mm):.1f} mm."


@dataclass(frozen=True)
class DrawnContour:
    """Replaces a contour by a closed spline through `points_mm`."""

    frame: int
    slice: int
    surface: str
    points_mm: tuple[Point, ...]

    def __post_init__(self) -> None:
        get_structure_by_surface(self.surface)
        vars(self).update(points_mm=tuple(map(_normalise_point, self.points_mm)))

    def describe(self) -> str:
        return f"Drew {_describe_contour(self)}."


@dataclass(frozen=True)
class MovedHinge:
    """A hinge of a valve, in one frame of one long-axis view, in that view's mm."""

    view: int
    side: int
    frame: int
    to_mm: Point
    valve: str = "mitral"
    """`mitral`, `tricuspid` or `aortic`."""

    def __post_init__(self) -> None:
        vars(self).update(to_mm=_normalise_point(self.to_mm))
        if self.side not in (0, 1):
            raise InputError(f"A view has hinges 0 and 1, not {self.side}.")

    def describe(self) -> str:
        article = "an" if self.valve == "aortic" else "a"
        return f"Moved {article} {self.valve} hinge in frame {self.frame} of long-axis view {self.view}."


@dataclass(frozen=True)
class DrawnViewContour:
    """A smooth closed curve around an atrium, in one frame of one long-axis view, in that view's mm."""

    view: int
    frame: int
    structure: str
    points_mm: tuple[Point, ...]

    def __post_init__(self) -> None:
        vars(self).update(points_mm=tuple(map(_normalise_point, self.points_mm)))

    def describe(self) -> str:
        title = self.structure.replace("_", " ")
        return f"Drew the {title} in frame {self.frame} of long-axis view {self.view}."


type Correction = (
    BasalSlice
    | ApicalSlice
    | PinnedFrame
    | ExcludedSlices
    | IncludedSlices
    | BodySize
    | Demographics
    | EditedLabels
    | Drag
    | DrawnContour
    | MovedHinge
    | DrawnViewContour
    | SignOff
)
METADATA_CORRECTIONS = (BodySize, Demographics, SignOff)
"""The kinds that change neither a contour nor a phase."""


def from_json(tree: Any) -> Correction:
    """Parse the output of `to_json`, such as {"kind": "BasalSlice", "phase": "ed", "slice": 1}."""
    kinds = {kind.__name__: kind for kind in get_args(Correction.__value__) if kind is not EditedLabels}
    name = tree.get("kind") if isinstance(tree, dict) else None
    if not isinstance(name, str) or name not in kinds:
        raise InputError(f"A correction needs a kind, which is one of {', '.join(kinds)}.")
    field_names = [item.name for item in fields(kinds[name])]
    if set(tree) - {"kind", "text", "step", "status", "replaced_by", "time", "reader", *field_names}:
        raise InputError(f"A correction of kind {name} has only {', '.join(field_names)}.")
    try:
        correction: Correction = msgspec.convert(tree, kinds[name])
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Invalid correction of kind {name}: {error}.") from error
    return correction


def to_json(correction: Correction) -> dict[str, Any]:
    """Return `correction` as JSON values. The pixels of `EditedLabels` are left out."""
    values = {item.name: getattr(correction, item.name) for item in fields(correction)}
    values = {name: value for name, value in values.items() if name not in ("planes", "muscles")}
    return {"kind": type(correction).__name__, "text": correction.describe(), **values}


def _describe_end(name: str, end: BasalSlice | ApicalSlice) -> str:
    title = get_structure_by_side(end.side).title
    return f"The {title}'s {name} slice at {end.phase.upper()} is slice {end.slice}."


def _describe_contour(edit: Drag | DrawnContour) -> str:
    structure = get_structure_by_surface(edit.surface)
    name = edit.surface if structure is LV else f"{structure.title}'s contour"
    return f"the {name} in slice {edit.slice}, frame {edit.frame}"


def _check_phase(phase: str) -> None:
    if phase not in get_args(Phase):
        raise InputError(f'The phase must be ed or es, not "{phase}".')


def _normalise_point(point: Sequence[float]) -> Point:
    """Return `point`, which may be a row of an array, as a tuple that can be compared and stored."""
    if len(point) != 2 or not all(abs(mm) < MAX_COORDINATE_MM for mm in point):
        raise InputError("A point must be two finite numbers: x and y in mm.")
    return float(point[0]), float(point[1])
