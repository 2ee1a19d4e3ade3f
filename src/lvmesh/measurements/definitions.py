"""How a measure is defined, read from a result and formatted, and the sections that hold the measures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from lvmesh.formatting import STORED_DECIMALS, format_number

type Role = Literal["primary", "secondary", "indexed", "detail", "fallback", "auxiliary"]
"""Primary measures are shown under their section, secondary ones under "Other", and indexed ones beside the
measure that names them. Details are only in tables and statistics. A fallback is shown for a single frame of
unknown phase, and is not averaged. Auxiliary ones (frame indices, interval bounds) are only table columns."""


class DicomCode(NamedTuple):
    value: str
    scheme: str
    meaning: str


@dataclass(frozen=True)
class Section:
    """An object of `measurements.json` that holds measures, and may have its own `quality`."""

    path: str
    """Its key in `measurements.json`; empty for the top level."""
    title: str
    label_prefix: str = ""
    """Precedes its measures' short names where sections are mixed, as in a table heading."""
    dicom_title: str = ""
    dicom_site: DicomCode | None = None

    def get_values(self, measurements: Any) -> Any:
        """This section of a `Measurements` or of a parsed `measurements.json`; None if it is absent."""
        return get_nested_value(measurements, self.path)


@dataclass(frozen=True)
class Measure:
    column: str
    """Its column in `cohort.csv`."""
    path: str
    """Its dotted path in `measurements.json`. An integer part indexes a list."""
    name: str
    short_name: str
    unit: str
    decimals: int = 0
    role: Role = "primary"
    indexed_column: str | None = None
    """The column of the same measure per m² of body surface."""
    dicom: DicomCode | None = None
    dicom_segment: tuple[str, int] | None = None
    """(key of the frame, label value) of the SEG segment that it is measured on."""
    interval_path: str | None = None
    """The dotted path of its 90 % interval."""
    reduce: Callable[[Any], float | None] | None = None
    """Computes the measure from the list at `path`."""

    @property
    def section(self) -> Section:
        return _SECTIONS_BY_PATH.get(self.path.partition(".")[0], _SECTIONS_BY_PATH[""])

    @property
    def heading(self) -> str:
        """The short name, unique across sections."""
        return f"{self.section.label_prefix} {self.short_name}".lstrip()

    @property
    def title(self) -> str:
        """The heading and the unit, if there is one."""
        return f"{self.heading}, {self.unit}" if self.unit else self.heading

    @property
    def is_quantity(self) -> bool:
        """Whether it has statistics and can have a reference range."""
        return self.role not in ("fallback", "auxiliary")

    def get_value(self, measurements: Any) -> Any:
        """The value in a `Measurements` or a parsed `measurements.json`, at the stored precision."""
        value = get_nested_value(measurements, self.path)
        if self.reduce and value is not None:
            value = self.reduce(value)
        return round(value, STORED_DECIMALS) if isinstance(value, float) else value

    def format_value(self, value: float | None) -> str:
        return "–" if value is None else format_number(value, self.decimals)

    def format_quantity(self, value: float | None) -> str:
        """The rounded value and its unit."""
        return f"{self.format_value(value)} {self.unit}".replace(" °", "°").rstrip()

    def format_interval(self, measurements: Any) -> str | None:
        """Return the measure's interval in `measurements` as "52 to 64 %"; None if it has none."""
        bounds = self.interval_path and get_nested_value(measurements, self.interval_path)
        return f"{self.format_value(bounds[0])} to {self.format_quantity(bounds[1])}" if bounds else None


def get_nested_value(source: Any, path: str) -> Any:
    """Follow a dotted `path` through mappings, sequences and attributes. A missing part gives None."""
    for key in filter(None, path.split(".")):
        if source is None:
            break
        if type(source) is dict:  # Tables make millions of calls, and the check for a `Mapping` is slow.
            source = source.get(key)
        elif key.isdigit():
            source = source[int(key)]
        else:
            source = source.get(key) if isinstance(source, Mapping) else getattr(source, key, None)
    return source


# fmt: off
SECTIONS = {
    "left_ventricle": Section("", "Left ventricle", "", "Left ventricular function",
                              DicomCode("87878005", "SCT", "Left ventricle")),
    "right_ventricle": Section("right_ventricle", "Right ventricle", "RV", "Right ventricular function",
                               DicomCode("53085002", "SCT", "Right ventricle")),
    "left_atrium": Section("left_atrium", "Left atrium", "LA", "Left atrial function",
                           DicomCode("82471001", "SCT", "Left atrium")),
    "right_atrium": Section("right_atrium", "Right atrium", "RA", "Right atrial function",
                            DicomCode("73829009", "SCT", "Right atrium")),
    "long_axis": Section("long_axis", "Left ventricle by area and length", "Area-length",
                         "Left ventricular function by the area-length method",
                         DicomCode("87878005", "SCT", "Left ventricle")),
    "valve_plane": Section("valve_plane", "Bounded by the valve plane", "Valve-plane",
                           "Ventricular volumes bounded by the valve planes",
                           DicomCode("80891009", "SCT", "Heart")),
    "strain": Section("strain", "Peak systolic strain", "", "Left ventricular global peak systolic strain",
                      DicomCode("49848007", "SCT", "Left Ventricle Myocardium")),
}

# fmt: on
_SECTIONS_BY_PATH = {section.path: section for section in SECTIONS.values()}
