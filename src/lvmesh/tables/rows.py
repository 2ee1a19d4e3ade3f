"""One result as table rows. A key that an earlier version did not write gives an empty cell."""

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from lvmesh.anatomy.structures import LV, STRUCTURES
from lvmesh.measurements.catalogue import MEASURES
from lvmesh.measurements.definitions import SECTIONS, get_nested_value
from lvmesh.measurements.strain import DIRECTIONS
from lvmesh.tables.curves import CURVE_COLUMNS

Row = dict[str, Any]
Document = Mapping[str, Any]
"""The content of a `measurements.json`."""

_STRUCTURES = [
    structure for name, structure in STRUCTURES.items() if name in SECTIONS and structure is not LV
]
_QUALITY_SECTIONS = {
    **{f"{structure.abbreviation}_": SECTIONS[structure.name] for structure in _STRUCTURES},
    "tracking_": SECTIONS["strain"],
    "": SECTIONS[LV.name],
}
"""By column prefix, the sections that have their own status and reasons."""
PROVENANCE_COLUMNS = {
    "lvmesh_version": "version",
    "model_sha256": "model_sha256",
    "features": "settings.features",
    "convention": "settings.convention",
    "volume_method": "volume_method",
    "papillary": "papillary",
    "reference_ranges": "reference_ranges_digest",
    "long_axis_method": "long_axis.method",
    **{
        f"{item.abbreviation}_method": f"{item.name}.method"
        for item in _STRUCTURES
        if item.view == "long_axis"
    },
}
"""The columns that record how a study was measured, with their paths in `measurements.json`."""
_SEGMENT_STRAIN_KEYS = {
    "circumferential_strain_percent": "circumferential_percent",
    "radial_strain_percent": "radial_percent",
    "longitudinal_strain_percent": "longitudinal_percent",
}
_SEGMENT_TIMING_PATHS = {
    f"{direction}_strain_{key}": f"{direction}.{key}"
    for direction in DIRECTIONS
    for key in ("systolic_rate_per_s", "early_diastolic_rate_per_s", "time_to_peak_ms")
}
_SEGMENT_STRAIN_PATHS = _SEGMENT_STRAIN_KEYS | _SEGMENT_TIMING_PATHS
_SEGMENT_WALL_KEYS = ("thickness_ed_mm", "thickness_es_mm", "thickening_percent", "motion_mm")

SUBJECT_COLUMNS = {"sex": "sex", "age": "age_years", "age_years": "age_years"}
"""By the heading of a kept manifest column, the setting that it is merged with."""

COLUMNS = (
    "study", "status", "corrected", *MEASURES, *(f"{prefix}status" for prefix in _QUALITY_SECTIONS if prefix),
    "sex", "age_years", "below_reference", "above_reference", "unmatched_reference", "sign_off",
    "sign_off_note", "sign_off_reader", "sign_off_time", "corrections", "readers", "last_change_time",
    "same_images_as", *PROVENANCE_COLUMNS,
    *(f"{prefix}reasons" for prefix in _QUALITY_SECTIONS),
)  # fmt: skip
SEGMENT_COLUMNS = ("segment", "segment_name", *_SEGMENT_WALL_KEYS, *_SEGMENT_STRAIN_PATHS)
OWN_COLUMNS = frozenset((*COLUMNS, *SEGMENT_COLUMNS, *CURVE_COLUMNS)).difference(SUBJECT_COLUMNS)
"""The names that a kept manifest column cannot have."""


def build_row(document: Document, study: str | None = None) -> Row:
    """Return the row of `cohort.csv` for `document`, with every one of `COLUMNS` and `study` as its name."""
    sign_off = document["sign_off"] or {}
    corrections = [item["text"] for item in document["corrections"] if item["kind"] != "SignOff"]
    readers = dict.fromkeys(item["reader"] for item in document["corrections"] if item.get("reader"))
    positions = {column: item["position"] for column, item in document.get("reference", {}).items()}
    row = dict.fromkeys(COLUMNS) | {
        "study": study,
        "corrected": document["corrected"],
        **{column: measure.get_value(document) for column, measure in MEASURES.items()},
        **{column: get_nested_value(document, path) for column, path in PROVENANCE_COLUMNS.items()},
        "sign_off": sign_off.get("decision"),
        "sign_off_note": sign_off.get("note") or None,
        "sign_off_reader": document.get("sign_off_reader"),
        "sign_off_time": document.get("sign_off_time"),
        "corrections": " ".join(corrections) or None,
        "readers": "; ".join(readers) or None,
        "last_change_time": document["corrections"][-1].get("time") if document["corrections"] else None,
        "sex": document["settings"].get("sex"),
        "age_years": document["settings"].get("age_years"),
    }
    if row["volume_method"]:
        row["papillary"] = row["papillary"] or "cavity"  # The only convention before 0.4.
    if row["reference_ranges"]:
        for side in ("below", "above", "unmatched"):
            row[f"{side}_reference"] = " ".join(name for name in positions if positions[name] == side) or None
    for prefix, section in _QUALITY_SECTIONS.items():
        if quality := get_nested_value(section.get_values(document), "quality"):
            row |= {f"{prefix}status": quality["status"], f"{prefix}reasons": " ".join(quality["reasons"])}
    return row


def build_failed_row(study: str, reason: str) -> Row:
    return dict.fromkeys(COLUMNS) | {
        "study": study,
        "status": "failed",
        "corrected": False,
        "reasons": reason,
    }


def build_segment_values(document: Document) -> list[list[Any]]:
    """Return the values of `SEGMENT_COLUMNS` for each AHA segment of `document`."""
    strains = {item["number"]: item for item in get_nested_value(document, "strain.segments") or ()}
    return [
        [segment["number"], segment["name"], *(segment[key] for key in _SEGMENT_WALL_KEYS)]
        + [get_nested_value(strains.get(segment["number"]), path) for path in _SEGMENT_STRAIN_PATHS.values()]
        for segment in document["segments"] or ()
    ]


def transpose_rows(rows: Sequence[Row], columns: Sequence[str]) -> dict[str, list[Any]]:
    """Return the values of `rows` in each of two or more `columns`. One pass beats one for each column."""
    return {name: values for name, *values in zip(columns, *map(itemgetter(*columns), rows), strict=True)}


def list_outside_columns(row: Row, side: str) -> list[str]:
    """Return the columns of `row` whose values lie `below` or `above` their reference range."""
    return list((row[f"{side}_reference"] or "").split())


def format_study_count(count: int) -> str:
    return "1 study" if count == 1 else f"{count} studies"


def format_status_counts(rows: Sequence[Row]) -> str:
    counts = Counter(row["status"] for row in rows)
    studies = format_study_count(len(rows))
    return f"{studies}: {counts['ok']} ok, {counts['review']} to review, {counts['failed']} failed"
