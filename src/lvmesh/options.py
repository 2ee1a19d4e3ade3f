"""The user's options for one study, and their parsers."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from lvmesh.errors import InputError, MissingExtraError

Features = Literal["network", "profile"]
Phase = Literal["ed", "es"]
VolumeMethod = Literal["short-axis", "valve-plane"]
Convention = Literal["default", "acdc"]
Papillary = Literal["cavity", "mass"]
Sex = Literal["f", "m"]

DEFAULT_OUTPUTS = ("labels", "meshes", "report")
BATCH_OUTPUTS = (*DEFAULT_OUTPUTS, "thumbnail")
OUTPUTS = (*BATCH_OUTPUTS, "stl", "dicom", "rtstruct", "slicer", "volume-mesh")
DICOM_OUTPUTS = frozenset({"dicom", "rtstruct"})
"""The outputs that refer to the source images, and so identify the patient."""

ROLES = ("endocardium", "epicardium", "myocardium", "right_endocardium", "papillary", "ignore")
"""What a structure of a contour file can be mapped to."""

HEIGHTS_CM = (30.0, 260.0)
WEIGHTS_KG = (1.0, 400.0)
AGES_YEARS = (0.0, 120.0)
SEX_BY_SPELLING: dict[str, Sex] = {
    **dict.fromkeys(("f", "female", "woman", "women", "w"), "f"),
    **dict.fromkeys(("m", "male", "man", "men"), "m"),
}
"""By lower-case cell of a table. Numeric codes are absent, because data sets assign them differently."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """Slices and frames count from 0, as in the result's `labels.nii.gz`."""

    series: str | None = None
    """The DICOM series to use, as `lvmesh info` lists them."""
    spacing_mm: tuple[float, float, float] | None = None
    """Voxel spacing for a volume file whose header lacks it."""
    height_cm: float | None = None
    weight_kg: float | None = None
    sex: Sex | None = None
    age_years: float | None = None
    """With `sex`, it selects the reference ranges. Neither is read from the scan's header."""
    ed_frame: int | None = None
    es_frame: int | None = None
    exclude_slices: tuple[int, ...] = ()
    """The mesh does not end in these slices, and is interpolated across them."""
    cavity_label: int | None = None
    """The cavity's value in a label image. By default it is inferred from the geometry."""
    myocardium_label: int | None = None
    structures: tuple[str, ...] = ()
    """NAME=ROLE for each structure of a contour file that is not recognised, or is to be read otherwise."""
    phase: Phase | None = None
    """The phase of a study of one frame, if neither its file name nor `Info.cfg` gives it."""
    long_axis: tuple[Path | str, ...] = ()
    """Paths of long-axis cines, which replace any that the study contains."""
    no_long_axis: bool = False
    no_strain: bool = False
    volumes: VolumeMethod = "short-axis"
    """What bounds the headline volumes, the labels and the meshes at the base."""
    convention: Convention = "default"
    """The labelling convention that the network's contours follow."""
    papillary: Papillary = "cavity"
    """What the left ventricle's papillary muscles count as, in the measures and the labels."""

    def __post_init__(self) -> None:
        vars(self).update(  # Callers also pass an array of slices, and a series number.
            exclude_slices=tuple(map(int, self.exclude_slices)),
            series=None if self.series is None else str(self.series),
        )
        if self.phase not in (None, "ed", "es"):
            raise InputError(f'The phase must be "ed" or "es", not "{self.phase}".')
        if self.sex not in (None, *get_args(Sex)):
            raise InputError(f'sex must be "f" or "m", not "{self.sex}".')
        if self.volumes not in get_args(VolumeMethod):
            raise InputError(f'volumes must be "short-axis" or "valve-plane", not "{self.volumes}".')
        if self.convention not in get_args(Convention):
            raise InputError(f'convention must be "default" or "acdc", not "{self.convention}".')
        if self.papillary not in get_args(Papillary):
            raise InputError(f'papillary must be "cavity" or "mass", not "{self.papillary}".')
        if self.volumes == "valve-plane" and self.no_long_axis:
            raise InputError("--volumes valve-plane needs long-axis views: leave out --no-long-axis.")
        if isinstance(self.long_axis, str | Path):
            raise InputError("`long_axis` must be a list of files, not one path.")
        parse_structures(self.structures)
        if self.long_axis and self.no_long_axis:
            raise InputError("Give either --long-axis or --no-long-axis, not both.")
        for name, value, (low, high), unit in (
            ("A height", self.height_cm, HEIGHTS_CM, "cm"),
            ("A weight", self.weight_kg, WEIGHTS_KG, "kg"),
            ("An age", self.age_years, AGES_YEARS, "years"),
        ):
            if value is not None and not low <= value <= high:
                raise InputError(
                    f"{name} of {value:g} is outside {low:g} to {high:g} {unit}: give it in {unit}."
                )
        if self.ed_frame is not None and self.ed_frame == self.es_frame:
            raise InputError(f"ED and ES cannot both be frame {self.ed_frame}.")

    def check_against(self, frames: int, slices: int) -> None:
        numbers = [
            ("frame", number, frames) for number in (self.ed_frame, self.es_frame) if number is not None
        ]
        for kind, number, count in numbers + [("slice", number, slices) for number in self.exclude_slices]:
            check_number(kind, number, count)
        if slices - len(set(self.exclude_slices)) < 2:
            raise InputError("Fewer than two slices are left after the exclusions.")


def check_number(kind: str, number: int, count: int) -> None:
    if not 0 <= number < count:
        raise InputError(f"There is no {kind} {number}: the study has {kind}s 0 to {count - 1}.")


def check_outputs(outputs: Collection[str]) -> None:
    if unknown := sorted(set(outputs) - set(OUTPUTS)):
        raise InputError(f'There is no output "{unknown[0]}": choose from {", ".join(OUTPUTS)}.')
    if DICOM_OUTPUTS & set(outputs) and not has_dicom_extra():
        raise MissingExtraError("Writing DICOM results", "dicom")


def has_dicom_extra() -> bool:
    return find_spec("highdicom") is not None


def parse_spacing(text: str) -> tuple[float, float, float]:
    """Parse three lengths in mm from `text`, as in `1.5,1.5,10`, `1.5x1.5x10` or `1,5 1,5 10`."""
    parts = re.split(r",?\s*[x×;\s]\s*", text.strip())
    parts = [part.replace(",", ".") for part in parts] if len(parts) == 3 else text.split(",")
    try:
        x, y, z = map(float, parts)
    except ValueError as error:
        raise InputError(f'The spacing "{text}" is not three lengths in mm, such as 1.5,1.5,10.') from error
    return x, y, z


def parse_structures(values: Collection[str]) -> dict[str, str]:
    """Return roles by case-folded structure name, from `values` such as `LV inner=endocardium`."""
    if isinstance(values, str | Mapping):
        raise InputError('`structures` must be a list of strings, such as ["LV inner=endocardium"].')
    roles = {}
    for value in values:
        name, _, role = (part.strip().casefold() for part in value.rpartition("="))
        if not name or role not in ROLES:
            raise InputError(f'--structure "{value}" is not NAME=ROLE, with a role among {", ".join(ROLES)}.')
        roles[name] = role
    return roles


def parse_slices(text: str) -> tuple[int, ...]:
    """Parse slice indices from `text`, as in `0,9` or `0 9`."""
    parts = re.split(r"[,;\s]+", text.strip().removesuffix(".0"))
    if not all(part.isdecimal() for part in parts):
        raise InputError(f'"{text}" is not a list of slice numbers, such as 0,9.')
    return tuple(map(int, parts))
